"""dask-glm on the table of benchmarks/scale.py, in its own environment. It prints a line of JSON for each solver."""

import json
import sys
from time import perf_counter

import dask
import dask.array as da
import numpy as np
import pyarrow.parquet as pq
from dask_glm import algorithms
from distributed import Client, wait

# The loosest tolerance at which Newton's method is as exact as we are. It is quicker without scaled columns.
SOLVERS = {"newton": {"tol": 1e-3, "normalize": False}, "lbfgs": {"tol": 1e-2, "max_iter": 500}}


def design(path, group, numbers, levels):
    rows = pq.ParquetFile(path).read_row_group(group, use_threads=False)
    x = np.zeros((len(rows), 1 + len(numbers) + sum(levels.values()) - len(levels)), order="F")
    x[:, 0], column = 1, 1 + len(numbers)
    for place, name in enumerate(numbers):
        x[:, 1 + place] = rows[name].to_numpy()
    for name, size in levels.items():
        coded = rows[name].combine_chunks()
        ranks = np.argsort(np.argsort(coded.dictionary.to_pylist()))[coded.indices.to_numpy()]
        x[:, column : column + size - 1] = ranks[:, None] == np.arange(1, size)
        column += size - 1
    return x


def response(path, group):
    return pq.ParquetFile(path).read_row_group(group, ["y"])["y"].to_numpy().astype(float)


def load(path, numbers, levels, groups):
    footer, width = pq.read_metadata(path), design(path, 0, numbers, levels).shape[1]
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)][groups]
    x = [
        da.from_delayed(dask.delayed(design)(path, g, numbers, levels), (n, width), float) for g, n in enumerate(sizes)
    ]
    y = [da.from_delayed(dask.delayed(response)(path, g), (n,), float) for g, n in enumerate(sizes)]
    arrays = dask.persist(da.concatenate(x), da.concatenate(y))
    wait(arrays)
    return arrays


def main(address, **table):
    with Client(address):
        algorithms.newton(*load(**table, groups=slice(4)), max_iter=1)  # Warms the workers up.
        start = perf_counter()
        x, y = load(**table, groups=slice(None))
        loading = round(perf_counter() - start, 2)
        for name, options in SOLVERS.items():
            start = perf_counter()
            estimates = np.asarray(getattr(algorithms, name)(x, y, **options)).tolist()
            solving = round(perf_counter() - start, 2)
            print(json.dumps({"solver": name, "load": loading, "solve": solving, "estimates": estimates}), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
