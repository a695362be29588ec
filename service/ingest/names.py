"""Column names: made distinct, and matched to the names that a caller or a model uses."""

from collections import Counter
from collections.abc import Iterable

from glmengine.errors import GlmError, quoted, some_quoted
from service.ingest.options import Note, ReadOptions


def distinct_names(header: list[str], options: ReadOptions) -> tuple[list[str], list[Note]]:
    """Only the first column may go unnamed, as R and pandas write row numbers."""
    names = [name.strip() for name in header]
    taken, uses, notes = set(names), Counter[str](), []
    for position, name in enumerate(names):
        uses[name] += 1
        if name and uses[name] > 1 and options.duplicate_names == "error":
            raise GlmError(
                "invalid_file",
                f"Columns {names.index(name) + 1} and {position + 1} are both named {quoted(name)}. Rename one, "
                "or have them numbered with the file option `duplicate_names=number`.",
                column=name,
                field="duplicate_names",
            )
        if uses[name] > 1 or (position and not name):
            new = f"{name}_{uses[name]}" if name else f"column_{position + 1}"
            while new in taken:
                new += "_"
            taken.add(new)
            names[position] = new
            reason = f"repeats the name {quoted(name)}" if name else "has no name"
            notes.append(Note("renamed", f"Column {position + 1} {reason}, so it is called {quoted(new)}.", new))
    return names, notes


class Names:
    """Finds a column by its exact name or, when only one fits, in any case."""

    def __init__(self, names: Iterable[str]) -> None:
        self.positions = {name: position for position, name in enumerate(names)}
        self.folded: dict[str, list[int]] = {}
        for name, position in self.positions.items():
            self.folded.setdefault(name.casefold(), []).append(position)

    def find(self, name: str) -> int | None:
        if name in self.positions:
            return self.positions[name]
        alike = self.folded.get(name.casefold(), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, wanted_by: str, field: str | None = None) -> int:
        if (position := self.find(name)) is not None:
            return position
        known = some_quoted(list(self.positions))
        detail = f"{wanted_by} the column {quoted(name)}, but the table has {known}."
        raise GlmError("unknown_column", detail, column=name, field=field)
