"""The one interface between the statistics and wherever the rows are."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from glmengine.table import Partition, Table

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


def add(left: Any, right: Any) -> Any:
    """Merge two summaries: tuples field by field, and anything else with `+`."""
    if not isinstance(left, tuple):
        return left + right
    merged = map(add, left, right)
    return type(left)(*merged) if hasattr(left, "_fields") else tuple(merged)


class Shards(Protocol[T_co]):
    """One item for each partition of a table. Functions of them must be pure, as they may run again or elsewhere."""

    def map(self, function: Callable[[T_co], U]) -> "Shards[U]":
        """New items, made when a pass needs them."""

    def keep(self) -> "Shards[T_co]":
        """The same items, held between passes as far as memory allows. Each must have `nbytes`."""

    def reduce(self, summarise: Callable[[T_co], U], merge: Callable[[U, U], U] = add) -> U:
        """One pass: each item's summary, merged in a fixed order. NumPy's floating-point warnings are off."""


class Executor(Protocol):
    def open(self, table: Table, checkpoint: Callable[[], None]) -> Shards[Partition]:
        """A table's partitions. `checkpoint` is called often, in the caller's thread, and raises to cancel."""
