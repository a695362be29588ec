"""glmengine over HTTP: one worker, with default settings."""

import json
from functools import cache
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet

from benchmarks.entrants.serving import Server, read_means
from benchmarks.variants import VARIANTS, mixed
from benchmarks.worker import Answer, Trial, sampled
from benchmarks.workloads import Workload, load
from service.identity import dataset_id
from service.ingest import read_file, write_table

FILE = "application/octet-stream"
BASELINE_COLUMNS = ["y", "x0", "x1", "x2", "x3", "a", "b"]
WRITERS = {
    "arrow": lambda table, sink: pyarrow.feather.write_feather(table, sink, compression="uncompressed"),
    "parquet": pyarrow.parquet.write_table,
    "csv": pyarrow.csv.write_csv,
}
READERS = {
    "arrow": lambda file: pa.ipc.open_stream(file).read_all(),
    "parquet": pyarrow.parquet.read_table,
    "csv": pyarrow.csv.read_csv,
}


def upload_and_fit(workload: str) -> Trial:
    w = load(workload).for_peers()
    file = load(workload).csv().read_bytes()
    request = {"formula": w.formula, "family": w.family, "link": w.link, "offset": w.exposure and "offset"}

    def read(reply: bytes) -> Answer:
        table = json.loads(reply)["coefficients"]
        return w.answer((row["estimate"] for row in table), (row["std_error"] for row in table))

    def run() -> bytes:
        return _server().call("POST", "/v1/models", json.dumps(request | _upload(file)).encode())

    _server()
    return Trial(run, read, _forget)


def one_row_predict(workload: str) -> Trial:
    w = load(workload)
    return _server().load(f"/v1/models/{_model(w)}/predict", {"rows": w.new_rows(1).to_dict("records")}, read_means)


def cache_hit(workload: str, stacked: int) -> Trial:
    w = load(workload)
    request = _fit_request(w, stacked)
    _server().post("/v1/models", request)

    def check(reply: Any) -> Answer:
        if not reply["cached"]:
            raise RuntimeError("the fit was not cached")
        return {}

    return _server().load("/v1/models", request, check)


def bulk_predict(workload: str, n_rows: int, format: Any) -> Trial:
    w = load(workload)
    path = f"/v1/models/{_model(w)}/predict/bulk?format={format}"
    WRITERS[format](pa.Table.from_pandas(w.new_rows(n_rows)), sink := pa.BufferOutputStream())
    file = bytes(sink.getvalue())
    return Trial(
        lambda: _server().call("POST", path, file, FILE),
        lambda reply: sampled(READERS[format](pa.BufferReader(reply))["mean"].to_numpy()),
    )


def hashing(n_rows: int) -> Trial:
    table = read_file(bytes(write_table(pa.Table.from_pandas(mixed(n_rows)[BASELINE_COLUMNS]), "arrow"))).table()
    return Trial(lambda: dataset_id(table))


def inline_fit(n_rows: int, layout: str) -> Trial:
    table = mixed(n_rows)[BASELINE_COLUMNS].round(6).to_dict("records" if layout == "rows" else "list")
    formula, options, _ = VARIANTS["baseline"]
    server, body = _server(), json.dumps({"formula": formula, layout: table, **options}).encode()
    return Trial(lambda: server.call("POST", "/v1/models", body), reset=_forget)


def start_up() -> Trial:
    def stop(server: Server) -> None:
        server.process.kill()
        server.process.wait()

    return Trial(_server.__wrapped__, reset=stop)


@cache
def _server() -> Server:
    return Server.start("service.cli", "serve", "--data-dir", mkdtemp())


def _upload(file: bytes) -> dict[str, str]:
    return {"dataset_id": json.loads(_server().call("POST", "/v1/datasets", file, FILE))["id"]}


def _fit_request(w: Workload, stacked: int = 1) -> dict[str, str]:
    table = pa.concat_tables([pa.Table.from_pandas(w.frame)] * stacked)
    return {"formula": w.formula, **w.options, **_upload(bytes(write_table(table, "arrow")))}


def _model(w: Workload) -> str:
    return str(_server().post("/v1/models", _fit_request(w))["id"])


def _forget(reply: bytes) -> None:
    """Deletes a fit and its table, so that the next run stores and fits them again."""
    model = json.loads(reply)
    if model["cached"]:
        raise RuntimeError("the fit came from the cache")
    _server().call("DELETE", f"/v1/models/{model['id']}")
    _server().call("DELETE", f"/v1/datasets/{model['dataset_id']}")
