"""Models: JSON files under the hash of what made them, with the recent ones in memory."""

from dataclasses import dataclass

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from glmengine import Limits, Model
from glmengine.errors import GlmError, quoted
from service.cache import Current, Hot
from service.ingest import Note
from service.problems import ServiceError
from service.store.catalogue import Catalogue, Record
from service.store.tables import aliases, models
from service.store.vault import Vault

_ANY_SIZE = Limits(coefficients=2**62)  # Lowering a limit must not make stored models unreadable.
_ALIASED = select(aliases.c.model_id).where(aliases.c.name == bindparam("reference")).scalar_subquery()
_BY_REFERENCE = select(models).where(models.c.id == func.coalesce(_ALIASED, bindparam("reference")))


@dataclass(frozen=True)
class StoredModel:
    id: str
    dataset_id: str | None
    """None for an imported model."""
    created_at: float
    notes: tuple[Note, ...]
    """Warnings about how the model's columns were read."""
    model: Model
    size: int
    """Bytes in memory."""

    @property
    def na_codes(self) -> tuple[str, ...]:
        """The columns in which NA is a level."""
        return tuple(note.column for note in self.notes if note.code == "na_is_code" and note.column)


class Models:
    def __init__(self, catalogue: Catalogue, vault: Vault, cache_bytes: int) -> None:
        self._catalogue, self._vault = catalogue, vault
        self._hot: Hot[StoredModel] = Hot(cache_bytes * 3 // 4)
        self._files: Current[str] = Current(cache_bytes // 16, catalogue.epoch)
        """The file that an id or alias names."""
        self.replies: Current[bytes] = Current(cache_bytes * 3 // 16, catalogue.epoch)
        """The finished replies to fit requests that keep coming."""

    def recall(self, reference: str) -> StoredModel | None:
        """The model, if memory alone can vouch for it."""
        return self._hot.get(self._files.get(reference))

    def get(self, reference: str) -> StoredModel:
        """By id or alias."""
        if stored := self.recall(reference):
            return stored
        epoch = self._catalogue.epoch()
        row = self.row(reference)
        stored = self._load(row)
        self._files.put(reference, row.file, 0, epoch)
        return stored

    def row(self, reference: str) -> Record:
        with self._catalogue.read() as connection:
            return require_model(connection, reference)

    def reuse(self, id: str) -> StoredModel | None:
        """A model that need not be made again: one that is stored, and whose file is sound."""
        row = self._find(id)
        if row is None or not self._vault.is_sound(models, row):
            return None
        self._vault.renew(models, row)
        return self._load(row)

    def add(self, id: str, dataset_id: str | None, model: Model, notes: list[Note]) -> StoredModel:
        spec, known = model.spec, self._find(id)
        formula = spec.formula.replace("\0", "\ufffd")  # For listings. PostgreSQL's text cannot hold a NUL.
        values = {"id": id, "dataset_id": dataset_id, "formula": formula, "family": spec.family, "link": spec.link}
        damaged = known if known and not self._vault.is_sound(models, known) else None
        with self._vault.spool() as path:
            path.write_bytes(model.to_json())
            row = self._vault.add(models, {**values, "notes": msgspec.to_builtins(notes)}, path, ".json", damaged)
        return self._remember(row, model)

    def page(self, offset: int, limit: int, dataset_id: str | None) -> tuple[list[Record], int]:
        query = select(models).order_by(models.c.created_at.desc())
        return self._catalogue.page(
            query.where(models.c.dataset_id == dataset_id) if dataset_id else query, offset, limit
        )

    def remove(self, which: ColumnElement[bool]) -> None:
        self._vault.remove(models, which)

    def delete(self, reference: str) -> str:
        row = self.row(reference)

        def unless_aliased(connection: Connection) -> None:
            if name := connection.scalar(select(aliases.c.name).where(aliases.c.model_id == row.id)):
                raise ServiceError("conflict", f"The alias '{name}' points at this model. Move or delete it first.")

        self._vault.remove(models, models.c.id == row.id, unless_aliased)
        self._hot.discard(row.file)
        return str(row.id)

    def _find(self, id: str) -> Record | None:
        return self._catalogue.first(_BY_REFERENCE, reference=id)

    def _load(self, row: Record) -> StoredModel:
        return self._hot.get(row.file) or self._remember(row, Model.from_json(self._vault.read(models, row), _ANY_SIZE))

    def _remember(self, row: Record, model: Model) -> StoredModel:
        stored = StoredModel(
            row.id, row.dataset_id, row.created_at, msgspec.convert(row.notes, tuple[Note, ...]), model, model.nbytes
        )
        self._hot.put(row.file, stored, stored.size)
        return stored


def require_model(connection: Connection, reference: str) -> Record:
    if reference.isprintable() and (row := connection.execute(_BY_REFERENCE, {"reference": reference}).first()):
        return row
    raise GlmError("not_found", f"There is no model or alias {quoted(reference)}. GET /v1/models lists the models.")
