"""The service that one would write by hand. Its routes are async, which spares them a hop to a thread."""

import sys
from typing import Any

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.entrants.python_peers import formula_model
from benchmarks.workloads import load


class Rows(BaseModel):
    rows: list[dict[str, Any]]


def create_app(workload: str) -> FastAPI:
    app, model = FastAPI(), formula_model(load(workload))

    @app.post("/empty")
    @app.get("/healthz")
    async def empty() -> None:
        pass

    @app.post("/predict")
    async def predict(body: Rows) -> dict[str, list[float]]:
        return {"mean": model.predict(pd.DataFrame(body.rows)).tolist()}

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[1]), host="127.0.0.1", port=int(sys.argv[-1]), access_log=False)
