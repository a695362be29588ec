"""Ids that hash what a table or a model is, not how it was sent."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmengine.executors.local import usable_cores
from service.ingest.cells import text_bytes
from service.threads import ROWS_WORTH_THREADS

VERSION = 1
"""Changes whenever one table would come to hash differently."""

TEXT_BYTES_AT_ONCE = 2**24
THREADS = ThreadPoolExecutor(usable_cores(), "hash")


class _ColumnHasher:
    """Values and their framing go to separate streams, so that it does not matter where batches end."""

    def __init__(self) -> None:
        self.values, self.framing = sha256(), sha256()

    def update(self, column: pa.ChunkedArray) -> None:
        for chunk in column.chunks:
            self._update(chunk)

    def _update(self, column: pa.Array) -> None:
        if column.type == pa.float64():
            values = column.to_numpy(zero_copy_only=False) + 0.0  # The sum makes -0.0 into 0.0.
            if column.null_count:
                values[np.isnan(values)] = np.nan  # The bits of a computed NaN vary by processor.
            self.values.update(values.astype("<f8", copy=False).data)
        elif pa.types.is_dictionary(column.type):
            longest = pc.max(pc.binary_length(column.dictionary)).as_py() or 1
            step = max(TEXT_BYTES_AT_ONCE // longest, 1)
            for start in range(0, len(column), step):
                self._update_text(column[start : start + step].dictionary_decode())
        else:
            integers = (column.view(pa.int32()) if column.type == pa.date32() else column).cast(pa.int64())
            self.framing.update(column.is_null().to_numpy(zero_copy_only=False).data)
            self.values.update(integers.fill_null(0).to_numpy().astype("<i8", copy=False).data)

    def _update_text(self, strings: pa.Array) -> None:
        self.framing.update(pc.binary_length(strings).fill_null(-1).to_numpy().astype("<i4", copy=False).data)
        self.values.update(text_bytes(strings)[1].data)


class TableHasher:
    """The id of a table in canonical types, part by part. Threads hash a long part while the caller goes on."""

    def __init__(self, schema: pa.Schema) -> None:
        self._heading = json.dumps([VERSION, [(field.name, str(field.type)) for field in schema]]).encode()
        self._columns = [_ColumnHasher() for _ in schema]
        self._unfinished: Iterable[None] = ()

    def update(self, part: pa.Table) -> None:
        list(self._unfinished)
        spread = THREADS.map if part.num_rows >= ROWS_WORTH_THREADS else map
        self._unfinished = spread(_ColumnHasher.update, self._columns, part.columns)

    def dataset_id(self) -> str:
        list(self._unfinished)
        digests = b"".join(column.values.digest() + column.framing.digest() for column in self._columns)
        return _id("ds", self._heading + digests)


def dataset_id(table: pa.Table) -> str:
    hasher = TableHasher(table.schema)
    hasher.update(table)
    return hasher.dataset_id()


def source_id(location: str, versions: list[tuple[str, str | None]]) -> str:
    """Registered files are known by their places and versions, since hashing them would mean reading them all."""
    return _id("ds", json.dumps([VERSION, location, versions]).encode())


def model_id(dataset_id: str, resolved_spec_json: bytes, numerical_version: int) -> str:
    return _id("m", f"{VERSION} {numerical_version} {dataset_id} ".encode() + resolved_spec_json)


def _id(prefix: str, content: bytes) -> str:
    return f"{prefix}_{sha256(content).hexdigest()[:32]}"
