"""H2O through its REST API. This worker runs in a network namespace that has only loopback."""

import json
import socket
import time
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import urlencode

from benchmarks.entrants.serving import Server
from benchmarks.worker import Answer, Trial
from benchmarks.workloads import Skipped, load

PORT = 54321


def upload_and_fit(workload: str) -> Trial:
    if load(workload).link == "probit":
        raise Skipped("has no probit link")
    _warm_up()
    return _trial(workload)


@cache
def _warm_up() -> None:
    """Java compiles as it goes, and a service that has been up for a while is past that."""
    trial = _trial("small")
    for _ in range(20):
        trial.reset(trial.run())


def _trial(workload: str) -> Trial:
    w, file = load(workload).for_peers(), load(workload).csv().read_bytes()
    factors = w.factors + ([w.response] if w.family == "binomial" else [])
    model = {"family": w.family, "link": w.link, "response_column": w.response, "lambda": 0, "compute_p_values": "true"}
    if w.exposure:
        model["offset_column"] = "offset"
    # Spelling this out spares H2O its guess at the file's layout, which can take longer than the fit.
    columns = file[: file.index(b"\n")].decode().replace('"', "").split(",")
    parse = {"parse_type": "CSV", "separator": ord(","), "check_header": 1, "chunk_size": 2**22}
    parse |= {"number_columns": len(columns), "column_names": columns}
    parse["column_types"] = ["Enum" if name in factors else "Numeric" for name in columns]

    def run() -> bytes:
        _server().call("POST", "/3/PostFile?destination_frame=file", file, "application/octet-stream")
        _wait(_post("/3/Parse", source_frames=["file"], destination_frame="table", delete_on_done="true", **parse))
        _wait(_post("/3/ModelBuilders/glm", training_frame="table", model_id="model", **model))
        return _server().call("GET", "/3/Models/model")

    def read(reply: bytes) -> Answer:
        """Only the slopes, as H2O picks other reference levels."""
        names, estimates, errors, *_ = json.loads(reply)["models"][0]["output"]["coefficients_table"]["data"]
        return {name: [b, se] for name, b, se in zip(names, estimates, errors, strict=True) if name in w.numbers}

    def forget(_: bytes) -> None:
        _server().call("DELETE", "/3/Models/model")
        _server().call("DELETE", "/3/Frames/table")

    return Trial(run, read, forget)


@cache
def _server() -> Server:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise Skipped("is started only where loopback is the one network")
    try:
        jar = distribution("h2o").locate_file("h2o/backend/bin/h2o.jar")
    except PackageNotFoundError:
        raise Skipped("h2o is not installed") from None
    folder = Path(mkdtemp())
    (folder / "nodes").write_text(f"127.0.0.1:{PORT}\n")
    java = ["java", "-XX:MaxRAMPercentage=40", "-Dsys.ai.h2o.telemetry.disabled=true", "-jar", str(jar)]
    where = ["-ip", "127.0.0.1", "-web_ip", "127.0.0.1", "-port", str(PORT), "-flatfile", str(folder / "nodes")]
    server = Server([*java, *where, "-ice_root", str(folder), "-log_level", "ERRR"], PORT, "/3/Cloud")
    while not json.loads(server.call("GET", "/3/Cloud"))["consensus"]:
        time.sleep(0.1)
    return server


def _post(path: str, **fields: Any) -> Any:
    form = urlencode({name: json.dumps(value) if isinstance(value, list) else value for name, value in fields.items()})
    return json.loads(_server().call("POST", path, form.encode(), "application/x-www-form-urlencoded"))


def _wait(reply: Any) -> None:
    job, start = reply["job"], time.perf_counter()
    while job["status"] in ("CREATED", "RUNNING"):
        time.sleep(0.001 + (time.perf_counter() - start) / 50)  # Asking more often would slow the job.
        job = json.loads(_server().call("GET", f"/3/Jobs/{job['key']['name']}"))["jobs"][0]
    if job["status"] != "DONE":
        raise RuntimeError(job["exception"])
