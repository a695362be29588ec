"""Create the catalogue."""

from secrets import token_hex
from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def _create_file_holder(name: str, *columns: Column[Any]) -> None:
    op.create_table(
        name,
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False, index=True),
        Column("renewed_at", Double, nullable=False),
        Column("file", Text, index=True),
        Column("size", BigInteger, nullable=False),
        Column("checksum", BigInteger),
        *columns,
    )


def upgrade() -> None:
    _create_file_holder(
        "datasets",
        Column("n_rows", BigInteger, nullable=False),
        Column("columns", JSON, nullable=False),
        Column("notes", JSON, nullable=False),
        Column("location", Text),
    )
    _create_file_holder(
        "models",
        Column("dataset_id", Text, index=True),
        Column("formula", Text, nullable=False),
        Column("family", Text, nullable=False),
        Column("link", Text, nullable=False),
        Column("notes", JSON, nullable=False),
    )
    _create_file_holder(
        "jobs",
        Column("operation", Text, nullable=False),
        Column("model_id", Text),
        Column("timeout_seconds", Double, nullable=False),
        Column("state", Text, nullable=False, index=True),
        Column("worker", Text),
        Column("attempts", Integer, nullable=False),
        Column("started_at", Double),
        Column("finished_at", Double),
        Column("progress", JSON),
        Column("error", JSON),
    )
    op.create_table(
        "aliases",
        Column("name", Text, primary_key=True),
        Column("model_id", Text, ForeignKey("models.id"), nullable=False, index=True),
        Column("version", Integer, nullable=False),
        Column("updated_at", Double, nullable=False),
    )
    op.create_table(
        "alias_history",
        Column("name", Text, ForeignKey("aliases.name", ondelete="CASCADE"), primary_key=True),
        Column("version", Integer, primary_key=True),
        Column("model_id", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("rolls_back_to", Integer),
        Column("created_at", Double, nullable=False),
    )
    op.create_table(
        "workers",
        Column("id", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
    )
    state = op.create_table(
        "state",
        Column("store_id", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False),
        Column("key_digest", Text),
    )
    op.execute(state.insert().values(store_id=token_hex(4), revision=0))
