"""A row of totals under a table would pass for one huge observation."""

import math
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmengine.errors import GlmError, quoted

LABEL = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|gesamtergebnis|insgesamt"
    r"|合计|合計|итого)( général| general| generale)? ?:?",
    re.IGNORECASE,
)
LAST_ROWS = 5
FEWEST_SUMMED_ROWS = 3


def refuse_totals(last: pa.RecordBatch, n_rows: int, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
    """Refuse a late row that alone is labelled as totals, or a last row that holds the sums of the others."""
    texts = [index for index, field in enumerate(last.schema) if pa.types.is_dictionary(field.type)]
    for index in texts:
        labels = last.column(index)[-LAST_ROWS:].to_pylist()
        for from_end, label in enumerate(reversed(labels)):
            is_labelled = label and LABEL.fullmatch(label) and n_rows - from_end > 2
            if is_labelled and _occurrences(label, index, batches()) == 1:
                raise _refusal(n_rows, from_end, f"is labelled {quoted(label)}")

    if n_rows <= FEWEST_SUMMED_ROWS:
        return
    numbers = [index for index, field in enumerate(last.schema) if field.type == pa.float64()]
    final = {index: value for index in numbers if (value := last.column(index)[-1].as_py())}
    # One sum can be chance, unless the row also lacks what labels the others.
    needed = 1 if any(not column[-1].is_valid for column in last.columns) else 2
    suspects = [index for index, value in final.items() if _could_be_sum(last.column(index), value)]
    if len(suspects) < needed:
        return
    sums, addends = np.zeros((2, len(suspects)))
    for batch in batches():
        sums += [pc.sum(batch.column(index), min_count=0).as_py() for index in suspects]
        addends += [pc.not_equal(batch.column(index), 0.0).true_count for index in suspects]
    halves = np.isclose(sums / 2, [final[index] for index in suspects], rtol=1e-9, atol=0)
    if np.count_nonzero(halves & (addends > FEWEST_SUMMED_ROWS)) >= max(needed, len(final) / 2):
        raise _refusal(n_rows, 0, "holds the sums of the rows above")


def _could_be_sum(column: pa.Array, value: float) -> bool:
    """A sum of positive numbers exceeds them all, which spares nearly every table a further pass."""
    above = column[-256:-1].to_numpy(zero_copy_only=False)
    return math.isfinite(value) and not (np.abs(above) >= abs(value)).any()


def _occurrences(label: str, index: int, batches: Iterator[pa.RecordBatch]) -> int:
    return sum(pc.equal(batch.column(index), label).true_count for batch in batches)


def _refusal(n_rows: int, from_end: int, sign: str) -> GlmError:
    return GlmError(
        "invalid_file",
        f"Row {n_rows - from_end} {sign}, so it looks like a row of totals. Leave it out with the file option "
        f"`skip_footer={from_end + 1}`, or keep it with `skip_footer=0`.",
        row=n_rows - from_end,
        field="skip_footer",
    )
