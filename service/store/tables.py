"""The catalogue's tables. A change here needs a revision in migrations/versions."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Double, ForeignKey, Integer, MetaData, Table, Text, bindparam, select

metadata = MetaData()


def _holding_a_file(name: str, *columns: Column[Any]) -> Table:
    """Times are seconds since 1970. Retention counts from `renewed_at`."""
    return Table(
        name,
        metadata,
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False, index=True),
        Column("renewed_at", Double, nullable=False),
        Column("file", Text, index=True),
        Column("size", BigInteger, nullable=False),
        Column("checksum", BigInteger),
        *columns,
    )


datasets = _holding_a_file(
    "datasets",
    Column("n_rows", BigInteger, nullable=False),
    Column("columns", JSON, nullable=False),
    Column("notes", JSON, nullable=False),
    Column("location", Text),  # Of a registered dataset, which has no file in the store.
)
models = _holding_a_file(
    "models",
    Column("dataset_id", Text, index=True),  # No foreign key: a model outlives its dataset.
    Column("formula", Text, nullable=False),
    Column("family", Text, nullable=False),
    Column("link", Text, nullable=False),
    Column("notes", JSON, nullable=False),
)
jobs = _holding_a_file(  # The file is the request until the job ends, and then its result if it has one.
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
FILE_HOLDERS = (datasets, models, jobs)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("model_id", Text, ForeignKey("models.id"), nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("updated_at", Double, nullable=False),
)
alias_history = Table(
    "alias_history",
    metadata,
    Column("name", Text, ForeignKey("aliases.name", ondelete="CASCADE"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("model_id", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("rolls_back_to", Integer),
    Column("created_at", Double, nullable=False),
)
workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
state = Table(  # One row.
    "state",
    metadata,
    Column("store_id", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("key_digest", Text),
)

BY_ID = {table: select(table).where(table.c.id == bindparam("id")) for table in (datasets, models, workers)}
"""Built once, since building a statement takes longer than running it."""
