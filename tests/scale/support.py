import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from glmengine.parquet import find_files, parquet_table


def needs(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Needs {what}.")


def on_disk(frame, folder, block_rows):
    """The frame as two Parquet files, whose row groups do not line up with the blocks."""
    folder, rows = Path(tempfile.mkdtemp(dir=folder)), pa.Table.from_pandas(frame, preserve_index=False)
    for name, part in {"a": rows[: len(rows) // 3], "b": rows[len(rows) // 3 :]}.items():
        pq.write_table(part, folder / f"{name}.parquet", row_group_size=block_rows + 1)
    return parquet_table(fs.LocalFileSystem(), find_files(fs.LocalFileSystem(), str(folder)), block_rows)


def claims(rows=1000):
    """Sorted by region, so that no block has every level."""
    random = np.random.default_rng(0)
    x, z, time = random.normal(size=rows), random.normal(size=rows), random.uniform(0.5, 2, rows)
    count = random.poisson(time * np.exp(0.6 * x))
    return pd.DataFrame(
        {
            "x": x,
            "z": np.where(random.random(rows) < 0.03, np.nan, z),
            "time": time,
            "region": np.repeat(["west", "north", "east", "south"], rows // 4),
            "agent": random.integers(60, size=rows),
            "copies": random.integers(4, size=rows),
            "count": count,
            "cost": random.gamma(2 * count),
            "hit": random.logistic(size=rows) < x,
        }
    )
