"""One call or job in progress: its deadline, its memory, and its way to tables and fits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

import msgspec

from glmengine import NUMERICAL_VERSION, Executor, Progress, Runtime, Spec, Table, estimate_memory, fit_table, resolve
from glmengine.analyses.predict import Interval, prediction_inputs
from glmengine.errors import GlmError
from glmengine.parquet import FileChanged, FileDamaged, Unreachable, is_on_disk
from service import metrics
from service.access import Access, require
from service.admission import Gate
from service.cache import Flights
from service.identity import model_id
from service.ingest import Note, read_inline, read_new_rows
from service.problems import ServiceError
from service.schemas import TableRequest
from service.settings import Settings
from service.store import Record, Store, StoredModel

INLINE_GROWTH = 8
"""Reading an inline table takes about this many times the bytes of its JSON."""


@dataclass(frozen=True)
class Workshop:
    """What all the work of one process shares."""

    settings: Settings
    store: Store
    runtime: Runtime
    gate: Gate
    cluster: Executor | None = None
    fits: Flights[tuple[StoredModel, bool]] = field(default_factory=Flights)


class Work:
    def __init__(
        self, shop: Workshop, seconds: float, *, access: Access = "full", patience: float | None = None
    ) -> None:
        """`patience` is how long it may queue for admission."""
        self.settings, self.store, self._shop = shop.settings, shop.store, shop
        self.local_runtime = shop.runtime._replace(watch=self.watch)
        """For work that gives a value for every row, which would cost more to send than to compute."""
        self.runtime = self.local_runtime._replace(executor=shop.cluster or shop.runtime.executor)
        self.progress: Progress | None = None
        self.cancelled = self.has_ended = False
        self._access, self._patience = access, patience
        self._seconds, self._deadline = seconds, monotonic() + seconds
        self._reserved = self.most_reserved = 0
        self._streamed: Record | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.reserve(0)
        self.has_ended = True
        if isinstance(error, Unreachable):
            raise ServiceError("unavailable", f"{error} Try again shortly.") from error
        if isinstance(error, FileChanged | FileDamaged):
            if self._streamed is None:
                raise GlmError("invalid_file", str(error)) from None
            raise self.store.datasets.explain(self._streamed, error) from None

    def check(self) -> None:
        """Raises if the work should stop."""
        if self.cancelled:
            raise ServiceError("cancelled", "The work was cancelled.")
        if monotonic() > self._deadline:
            detail = f"The work was stopped at its deadline of {self._seconds:g} s. Send it as a job with more time."
            raise ServiceError("deadline_exceeded", detail)

    def watch(self, progress: Progress) -> None:
        self.progress = progress
        self.check()

    def reserve(self, size: int) -> None:
        """Waits for `size` bytes of working memory, in place of any held so far."""
        held, self._reserved, since = self._reserved, 0, monotonic()

        def check() -> None:
            self.check()
            if self._patience is not None and monotonic() - since > self._patience:
                raise ServiceError("overloaded", "The service is busy. Try again shortly, or send this as a job.")

        self._shop.gate.exchange(held, size, check)
        self._reserved, self.most_reserved = size, max(size, self.most_reserved)

    def reserve_more(self, size: int) -> None:
        self.reserve(self._reserved + size)

    def dataset(self, request: TableRequest) -> Record:
        """The request's dataset. An inline table is stored as one."""
        require(self._access, "full")
        if request.dataset_id is not None:
            return self.store.datasets.get(request.dataset_id)
        self.reserve(INLINE_GROWTH * request.inline_bytes)
        return self.store.datasets.add(
            read_inline(request.columns, request.rows, self.settings.file_limits), self.check
        )

    def table(self, dataset: Record) -> Table:
        self._note(dataset)
        self.reserve(self.store.datasets.memory_of(dataset))
        return self.store.datasets.table(dataset, self.check)

    def training_dataset(self, stored: StoredModel) -> Record:
        require(self._access, "full")
        if stored.dataset_id is None:
            raise GlmError("not_found", "This needs the training rows, and an imported model has none. Fit it here.")
        if dataset := self.store.datasets.find(stored.dataset_id):
            return dataset
        detail = f"This needs the training rows, and their dataset {stored.dataset_id} was deleted. Upload it again."
        raise GlmError("not_found", detail)

    def training_table(self, stored: StoredModel) -> Table:
        """The rows that a model was fitted to, with room to fit it again."""
        return self._table_to_fit(self.training_dataset(stored), stored.model.spec)

    def new_rows(self, request: TableRequest, stored: StoredModel, interval: Interval = "none") -> Table:
        """Rows to predict for. Inline ones are read by the model's column types, and are not stored."""
        if request.dataset_id is not None:
            return self.table(self.dataset(request))
        self.reserve(INLINE_GROWTH * request.inline_bytes)
        return inline_rows(request, stored, self.settings, interval)

    def fit(self, dataset: Record, options: Mapping[str, Any]) -> tuple[StoredModel, bool]:
        """The model for these fit fields, and whether the cache had it."""
        kinds = {column["name"]: column["type"] for column in dataset.columns}
        spec = resolve(Spec.from_options(options), kinds, self.runtime.limits)
        id = model_id(dataset.id, msgspec.json.encode(spec, order="sorted"), NUMERICAL_VERSION)

        def fit_once() -> tuple[StoredModel, bool]:
            if stored := self.store.models.reuse(id):
                return stored, True
            model = fit_table(self._table_to_fit(dataset, spec), spec, runtime=self.runtime)
            return self.store.models.add(id, dataset.id, model, _warnings(dataset, spec)), False

        self._note(dataset)
        if dataset.location:  # Even where the cache has the answer.
            self.store.datasets.unchanged_source(dataset)
        self.reserve(0)  # The fit that this call may wait for might need the room.
        (stored, reused), led = self._shop.fits.share(id, fit_once, self.check)
        self.store.datasets.renew(dataset)
        cached = reused or not led
        (metrics.FIT_HITS if cached else metrics.FIT_MISSES).inc()
        return stored, cached

    def _note(self, dataset: Record) -> None:
        if self.store.datasets.is_streamed(dataset):
            self._streamed = dataset

    def _table_to_fit(self, dataset: Record, spec: Spec) -> Table:
        table = self.table(dataset)
        self.reserve_more(estimate_memory(table._replace(n_rows=rows_held(table)), spec, self.settings.limits))
        return table


def rows_held(table: Table) -> int:
    """How many rows' worth of working memory a pass needs."""
    return table.partitions[0].n_rows if is_on_disk(table) else table.n_rows


def inline_rows(request: TableRequest, stored: StoredModel, settings: Settings, interval: Interval = "none") -> Table:
    rows = read_new_rows(request.columns, request.rows, prediction_inputs(stored.model, interval), settings.file_limits)
    return Table.from_columns(rows) if isinstance(rows, dict) else Table.from_arrow(rows)


def _warnings(dataset: Record, spec: Spec) -> list[Note]:
    """The dataset's warnings about columns that the request names."""
    named = " ".join(filter(None, (spec.formula, spec.filter, spec.cluster)))
    notes = [note for note in msgspec.convert(dataset.notes, list[Note]) if note.warn]
    return [n for n in notes if n.column is None or re.search(rf"(?<![\w.]){re.escape(n.column)}(?![\w.])", named)]
