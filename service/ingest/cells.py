"""What every format's reader hands over: named columns in batches, their meaning still open."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmengine.numerics import Mask
from service.ingest.options import Note

BATCH_ROWS = 2**17
BATCH_CELLS = 2**21
BATCH_BYTES = 2**25

Dots = Literal["decimal", "likely", "open"]
"""Whether the dot of 1.234 is a decimal point, is one unless other cells show otherwise, or is open."""


@dataclass
class Cells:
    names: list[str]
    batches: Callable[[list[int]], Iterator[list[pa.Array]]]
    """Reads the columns at the given positions from the start, each time it is called."""
    origin: Literal["text", "json", "typed"]
    """Only in text can a word mean missing. In a typed file, digits that it calls text are text."""
    dots: Dots = "decimal"
    notes: list[Note] = field(default_factory=list)
    size: int = 0
    """A guess at the table's bytes, to tell early that it is too large to keep."""
    pinned_bytes: int = 0
    """Memory that the columns may keep in use beyond their own, by being views of the file."""


def batch_rows(n_columns: int, most: int = BATCH_ROWS) -> int:
    return min(max(BATCH_CELLS // n_columns, 1024), most)


def gathered(batches: Iterable[pa.RecordBatch], most_rows: int) -> Iterator[pa.RecordBatch]:
    """The same rows with short batches joined, since each batch costs as much as thousands of rows."""
    waiting: list[pa.RecordBatch] = []
    n_rows = size = 0
    for batch in batches:
        own_size = batch.get_total_buffer_size()
        fits = n_rows + batch.num_rows <= most_rows and size + own_size <= BATCH_BYTES
        if waiting and not (fits and batch.schema == waiting[0].schema):
            yield _joined(waiting)
            waiting, n_rows, size = [], 0, 0
        if batch.num_rows:
            waiting.append(batch)
            n_rows, size = n_rows + batch.num_rows, size + own_size
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]


def mask(flags: pa.Array) -> Mask:
    result: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return result


def matches(values: pa.Array, pattern: str) -> Mask:
    """Which values are wholly of the pattern. The matcher takes linear time on any text."""
    return mask(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def without(values: pa.Array, missing: Mask) -> pa.Array:
    return pc.if_else(pa.array(missing), pa.scalar(None, values.type), values) if missing.any() else values


def text_bytes(strings: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each string starts (and the last ends), and the bytes of them all."""
    _, offsets, data = strings.buffers()
    starts = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    content = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return (starts - starts[0] if starts[0] else starts), content
