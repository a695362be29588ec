"""The one interface between the statistics and wherever the rows are."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeVar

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
    """One item for each partition of a table.

    Functions of them may run again or in another process. So they must be pure, and must close over no run or table.
    """

    def map(self, function: Callable[[T_co], U]) -> "Shards[U]":
        """New items, made when a pass needs them."""

    def keep(self) -> "Shards[T_co]":
        """The same items, held between passes as far as there is room. Each must have `nbytes`."""

    def reduce(self, summarise: Callable[[T_co], U], merge: Callable[[U, U], U] = add) -> U:
        """One pass: each item's summary, merged in a fixed order. In a run, NumPy's warnings are off."""

    def close(self) -> None:
        """Gives up all that was kept of the table, by these shards or any others from the same `open`."""


class Executor(Protocol):
    def open(self, table: Table, checkpoint: Callable[[], None]) -> Shards[Partition]:
        """A table's partitions. `checkpoint` is called often, in the caller's thread, and raises to cancel."""


class Branch(NamedTuple):
    """The merged summary of `size` partitions, from the one at `first`."""

    first: int
    size: int
    summary: Any


def pair_up(branches: Iterable[Branch], merge: Callable[[Any, Any], Any]) -> list[Branch]:
    """Merges neighbours as far as one fixed binary tree allows, so no digit depends on how the work was shared out."""
    done: list[Branch] = []
    for branch in branches:
        while done and done[-1].size == branch.size and done[-1].first % (2 * branch.size) == 0:
            left = done.pop()
            branch = Branch(left.first, 2 * left.size, merge(left.summary, branch.summary))
        done.append(branch)
    return done


def merge_all(branches: Iterable[Branch], merge: Callable[[U, U], U]) -> U:
    summaries: list[U] = [branch.summary for branch in pair_up(branches, merge)]
    return reduce(merge, summaries)
