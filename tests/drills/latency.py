"""One-row predictions while large fits run: python -m tests.drills.latency [SECONDS]."""

import http.client
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from tempfile import TemporaryDirectory

import numpy as np

from tests.drills.server import ONE_ROW, Server, table_file

FITTERS, PREDICTORS, PER_SECOND = 2, 4, 50


def drill(folder, seconds, rows=1_000_000, columns=50):
    with Server(folder) as server:
        model = server.fit(server.upload(table_file(0, 400)))["id"]
        large = server.upload(table_file(1, rows, columns, "parquet"))
        start = time.monotonic()

        def fit():
            fits = 0
            while time.monotonic() < start + seconds:
                fits += not server.fit(large, formula="y ~ .", confidence_level=random.uniform(0.5, 0.99))["cached"]
            return fits

        def predict():
            waits = []
            with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
                # Timed from when each was due, so that a stall counts against every request that it delays.
                for due in start + np.arange(random.random(), seconds * PER_SECOND) / PER_SECOND:
                    time.sleep(max(0, due - time.monotonic()))
                    connection.request("POST", f"/v1/models/{model}/predict", json.dumps(ONE_ROW).encode())
                    assert json.load(connection.getresponse())["status"] == ["ok"]
                    waits.append(1000 * (time.monotonic() - due))
            return waits

        with ThreadPoolExecutor(FITTERS + PREDICTORS) as pool:
            fitters = [pool.submit(fit) for _ in range(FITTERS)]
            predictors = [pool.submit(predict) for _ in range(PREDICTORS)]
        waits = np.concatenate([predictor.result() for predictor in predictors])
    milliseconds = {f"p{q} ms": round(float(np.percentile(waits, q)), 1) for q in (50, 99, 100)}
    return {"fits": sum(fitter.result() for fitter in fitters), "predictions": len(waits), **milliseconds}


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print(figures := drill(folder, float(sys.argv[1]) if sys.argv[1:] else 30))
    assert figures["p99 ms"] < 50
