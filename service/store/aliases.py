"""Aliases: names for models, which switch atomically and remember where they pointed."""

from time import time

from sqlalchemy import Connection, delete, insert, select, update

from glmengine.errors import GlmError, quoted
from service.problems import ServiceError
from service.store.catalogue import Catalogue, Record
from service.store.models import require_model
from service.store.tables import alias_history, aliases, models


class Aliases:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def get(self, name: str) -> Record:
        with self._catalogue.read() as connection:
            return _require(connection, name)

    def page(self, offset: int, limit: int) -> tuple[list[Record], int]:
        return self._catalogue.page(select(aliases).order_by(aliases.c.name), offset, limit)

    def history(self, name: str, offset: int, limit: int) -> tuple[list[Record], int]:
        query = select(alias_history).where(alias_history.c.name == self.get(name).name)
        return self._catalogue.page(query.order_by(alias_history.c.version.desc()), offset, limit)

    def point(self, name: str, reference: str, expected_version: int | None) -> Record:
        with self._catalogue.write(invalidates=True) as connection:
            model_id, current = require_model(connection, reference).id, _find(connection, name)
            _expect(current.version if current else 0, expected_version)
            if current and current.model_id == model_id:
                return current
            return _switch(connection, name, current, model_id, "set", current.version if current else None)

    def roll_back(self, name: str, expected_version: int | None) -> Record:
        """Undoes the latest switch that is not undone yet, so that repeating it goes further back."""
        with self._catalogue.write(invalidates=True) as connection:
            current = _require(connection, name)
            _expect(current.version, expected_version)
            version = _entry(connection, name, current.version).rolls_back_to
            if version is None:
                raise ServiceError("conflict", f"The alias '{name}' has no earlier model to go back to.")
            earlier = _entry(connection, name, version)
            if not connection.scalar(select(models.c.id).where(models.c.id == earlier.model_id)):
                detail = f"The earlier model, {earlier.model_id}, was deleted. Point the alias at another."
                raise ServiceError("conflict", detail)
            return _switch(connection, name, current, earlier.model_id, "rollback", earlier.rolls_back_to)

    def delete(self, name: str) -> None:
        with self._catalogue.write(invalidates=True) as connection:
            connection.execute(delete(aliases).where(aliases.c.name == _require(connection, name).name))


def _find(connection: Connection, name: str) -> Record | None:
    return connection.execute(select(aliases).where(aliases.c.name == name)).first()


def _require(connection: Connection, name: str) -> Record:
    if name.isprintable() and (row := _find(connection, name)):
        return row
    raise GlmError("not_found", f"There is no alias {quoted(name)}. GET /v1/aliases lists them.")


def _entry(connection: Connection, name: str, version: int) -> Record:
    return connection.execute(select(alias_history).filter_by(name=name, version=version)).one()


def _expect(version: int, expected: int | None) -> None:
    if expected is not None and expected != version:
        raise ServiceError("conflict", f"The alias is at version {version}, not {expected}. Look at it again.")


def _switch(
    connection: Connection, name: str, current: Record | None, model_id: str, action: str, rolls_back_to: int | None
) -> Record:
    values, now = {"name": name, "model_id": model_id, "version": current.version + 1 if current else 1}, time()
    statement = update(aliases).where(aliases.c.name == name) if current else insert(aliases)
    connection.execute(statement.values(updated_at=now, **values))
    connection.execute(
        insert(alias_history).values(action=action, rolls_back_to=rolls_back_to, created_at=now, **values)
    )
    return _require(connection, name)
