from itertools import repeat

import numpy as np
import pandas as pd
import pytest

import glmengine
from glmengine import LocalExecutor, Result, Runtime, Spec, Table
from tests.scale.support import on_disk

DASK_FITS = 20
"""A pass on Dask takes some 25 ms, so a test that makes more fits than this makes the rest from Parquet here."""


@pytest.fixture(params=["one block", "threads", "nothing kept", "parquet", "dask"])
def fit(request, tmp_path):
    """`glmengine.fit` on each executor, with blocks so small that every merge is exercised."""
    kind = request.param
    if kind == "one block":
        return glmengine.fit
    here = Runtime(LocalExecutor(2) if kind == "threads" else LocalExecutor(1, keep_bytes=-(2**40)))
    remote = repeat(Runtime(request.getfixturevalue("dask")), DASK_FITS) if kind == "dask" else iter(())

    def in_blocks(formula, frame, **options):
        runtime, block_rows = next(remote, here), max(2, len(frame) // 3)
        table = Table.from_pandas(frame, block_rows)
        if kind in ("parquet", "dask"):
            table = on_disk(frame, tmp_path, block_rows)
        spec = Spec.from_options({"formula": formula, **options})
        return Result(glmengine.fit_table(table, spec, runtime), table, runtime)

    return in_blocks


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 120))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "a": np.resize(list("pqr"), 120),
            "b": np.repeat(list("uv"), 60),
            "y": rng.poisson(np.exp(1 + 0.4 * x)),
            "hit": rng.random(120) < 1 / (1 + np.exp(-x)),
            "w": rng.integers(1, 4, 120),
        }
    )
