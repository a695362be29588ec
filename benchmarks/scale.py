"""The figures in docs/scale.md.

python -m benchmarks.scale memory FOLDER      # 10 and 100 million rows in one process: time and peak memory
python -m benchmarks.scale service FOLDER     # the same rows uploaded, fitted and predicted over HTTP
python -m benchmarks.scale dask FOLDER        # one Dask worker and two, and the bytes of a pass
python -m benchmarks.scale peer FOLDER --python PYTHON    # beside dask-glm, which PYTHON has installed

The tables are written to FOLDER once: 4 GB for 100 million rows. A fit spills 8 GB more while it runs.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from glmengine import Model, Runtime, Spec, fit_table
from glmengine.parquet import read_parquet
from tests.drills.server import Server
from tests.scale.cluster import Cluster

MILLION = 1_000_000
NUMBERS = ["x0", "x1", "x2", "x3", "x4", "age", "member"]
LEVELS = {"plan": 3, "channel": 5, "region": 12, "make": 24}
FIT = {"formula": f"y ~ {' + '.join([*NUMBERS, *LEVELS])}", "family": "binomial"}


def simulate(seed: int) -> pa.Table:
    """A million rows of twelve columns: a response, five reals, an integer, a boolean and four of text."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(5, MILLION)) + 0.5 * random.normal(size=MILLION)
    age, member = random.integers(18, 90, MILLION), random.random(MILLION) < 0.3
    eta = np.linspace(-0.5, 0.5, 5) @ x + 0.01 * age + 0.3 * member - 1
    columns = dict(zip(NUMBERS, [*x, age, member], strict=True))
    for name, size in LEVELS.items():
        codes = random.integers(size, size=MILLION, dtype=np.int32)
        columns[name] = pa.DictionaryArray.from_arrays(codes, [f"{name}{level:02}" for level in range(size)])
        eta += 0.3 * np.sin(np.arange(size))[codes]
    return pa.table({"y": (random.logistic(size=MILLION) < eta).astype(np.int8), **columns})


def table_file(folder: Path, millions: int) -> Path:
    path = folder / f"{millions}.parquet"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished, coded = path.with_suffix(".part"), ["y", "age", *LEVELS]
        with pq.ParquetWriter(unfinished, simulate(0).schema, use_dictionary=coded) as writer:
            for seed in range(millions):
                writer.write_table(simulate(seed), row_group_size=125_000)
        unfinished.rename(path)
    return path


def timed(task: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start, result = perf_counter(), task()
        times.append(perf_counter() - start)
    return round(min(times), 2), result


def fit(path: Path, runtime: Runtime | None = None) -> Model:
    return fit_table(read_parquet(path), Spec.from_options(FIT), runtime or Runtime())


def peak_megabytes(pid: int | str = "self") -> int:
    return round(int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)


def fit_in_this_process(small: Path, path: Path) -> dict[str, Any]:
    fit(small)
    seconds, model = timed(lambda: fit(path))
    return {"seconds": seconds, "peak_mb": peak_megabytes(), "iterations": model.statistics.iterations}


def memory(folder: Path, sizes: list[int], _: str) -> None:
    for millions in sizes or [10, 100]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(millions, pool.apply(fit_in_this_process, (table_file(folder, 1), table_file(folder, millions))))


def service(folder: Path, sizes: list[int], _: str) -> None:
    for millions in sizes or [100]:
        with tempfile.TemporaryDirectory(dir=folder) as home, Server(home) as server:
            server.http.timeout = 3600
            start = perf_counter()

            def report(step: str, start: float = start) -> None:
                print(step, f"done at {perf_counter() - start:.1f} s; peak {peak_megabytes(server.process.pid)} MB")

            with table_file(folder, millions).open("rb") as file:
                dataset = server.upload(iter(lambda: file.read(2**20), b""))
            report("upload")
            model = server.fit(dataset, **FIT)["id"]
            report("fit")
            query = {"dataset_id": dataset, "format": "arrow"}
            with server.http.stream("POST", f"/v1/models/{model}/predict/bulk", params=query) as reply:
                size = sum(map(len, reply.raise_for_status().iter_raw()))
            report(f"{size / 1e6:.0f} MB of predictions")


def on_dask(folder: Path, path: Path, workers: int) -> tuple[float, Model]:
    from glmengine.executors.dask import DaskExecutor

    with (
        tempfile.TemporaryDirectory(dir=folder) as home,
        Cluster(home, workers, memory="8GiB") as cluster,
        closing(DaskExecutor(cluster.address)) as executor,
    ):
        runtime = Runtime(executor)
        fit(table_file(folder, 1), runtime)
        seconds, model = timed(lambda: fit(path, runtime), 3)
        marks = {}  # The traffic so far, as each iteration begins.
        executor.traffic.clear()
        fit(path, runtime._replace(watch=lambda at: marks.setdefault(at.iteration, executor.traffic.copy()) and None))
        print(f"{workers} workers: {seconds} s; a fit {dict(executor.traffic)}; a step {dict(marks[2] - marks[1])}")
    return seconds, model


def dask(folder: Path, sizes: list[int], _: str) -> None:
    for millions in sizes or [20]:
        path = table_file(folder, millions)
        (one, first), (two, second) = on_dask(folder, path, 1), on_dask(folder, path, 2)
        print(f"{one / two:.2f} times as fast; estimates differ by {np.abs(first.estimates - second.estimates).max()}")


def peer(folder: Path, sizes: list[int], python: str) -> None:
    # The peer's workers get the allocator's settings that ours give themselves.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(64 * 2**20), MALLOC_MMAP_THRESHOLD_=str(32 * 2**20))
    for millions in sizes or [10]:
        path = table_file(folder, millions)
        ours, model = on_dask(folder, path, 2)
        with tempfile.TemporaryDirectory(dir=folder) as home, Cluster(home, 2, python, "8GiB") as cluster:
            task = json.dumps({"address": cluster.address, "path": str(path), "numbers": NUMBERS, "levels": LEVELS})
            script = Path(__file__).with_name("entrants") / "dask_glm_peer.py"
            with subprocess.Popen([python, "-P", script, task], stdout=subprocess.PIPE, text=True) as process:
                for run in map(json.loads, process.stdout or ()):
                    error = np.max(np.abs(run.pop("estimates") - model.estimates) / model.std_errors)
                    ratios = f"{(run['load'] + run['solve']) / ours:.1f} times ours, {run['solve'] / ours:.1f} unloaded"
                    print(f"dask-glm {run}: {ratios}; off by {error:.1e} standard errors", flush=True)


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (memory, service, dask, peer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=int, nargs="+", help="sizes of table")
    parser.add_argument("--python", help="of an environment with dask-glm, distributed, pyarrow and pandas")
    arguments = parser.parse_args()
    suites[arguments.suite](arguments.folder.resolve(), arguments.millions, arguments.python)
