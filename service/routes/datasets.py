"""Datasets: upload, list, look up and delete."""

from typing import Annotated

from fastapi import Path, Query, Request
from pydantic import ConfigDict, Field

from glmengine import Kind
from service.dependencies import AppServices
from service.ingest import read_file
from service.operations import operation
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import Deleted, Notice, Page, Paging, Reply, StrictRequest, Timestamp
from service.store import Record
from service.store.datasets import STREAM_MEMORY
from service.uploads import FileOptions, file_body, memory_to_read
from service.work import Work

router = api_router("Datasets")
DatasetId = Annotated[str, Path(description="The dataset's id.")]

EXAMPLE_FILE = "bought,age,region\n0,23,north\n0,27,south\n1,31,north\n0,34,south\n1,52,north\n1,63,south\n"


class DatasetColumn(Reply):
    name: str
    type: Kind
    n_missing: int


class DatasetNote(Notice):
    column: str | None


class Dataset(Reply):
    id: str
    """A hash of the table, whatever form it was sent in."""
    n_rows: int
    columns: list[DatasetColumn]
    notes: list[DatasetNote]
    """How the file was read."""
    size: int
    """Bytes in the store."""
    location: str | None
    """Where a registered dataset's files are. Null for an uploaded one, and to a read key."""
    created_at: Timestamp


class DatasetPage(Page):
    datasets: list[Dataset]


def _describe(row: Record, request: Request) -> Dataset:
    dataset = Dataset.model_validate(row)
    if request.scope["access"] != "full":
        dataset.location = None
        for note in dataset.notes:
            note.message = "Notes may quote cells, so only a full key sees their words."
    return dataset


@router.post("/datasets", responses=problems(507), openapi_extra=file_body(EXAMPLE_FILE, required=True))
async def upload_dataset(request: Request, options: Annotated[FileOptions, Query()], services: AppServices) -> Dataset:
    """Store a table. The body is the file itself: CSV, TSV, xlsx, Parquet, Arrow IPC, JSON or JSON Lines, gzipped or
    not. Options are needed only when an error or a note asks for one."""
    how, settings = options.for_reader(), services.settings
    async with services.files.receive(request) as source:

        def store(work: Work) -> Dataset:
            work.reserve(memory_to_read(source, settings))
            reading = read_file(source, how, settings.file_limits)
            row = work.store.datasets.add(reading, work.check)
            return Dataset.model_validate({**row._asdict(), "notes": reading.notes})

        return await services.calls.run(request, store, of_file=True)


class RegisterRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"location": "s3://warehouse/claims"}]})

    location: str = Field(min_length=1, max_length=4096)
    """A Parquet file, or a folder or S3 prefix of them, under one of the service's `dataset_roots`."""


@operation(router, "/datasets/register")
def register_dataset(body: RegisterRequest, work: Work) -> Dataset:
    """Use Parquet files where they are. Once one changes, calls on this id get 409: register again for a new one."""
    work.reserve(min(STREAM_MEMORY, work.settings.file_limits.memory_bytes))
    return Dataset.model_validate(work.store.datasets.register(body.location, work.runtime))


@router.get("/datasets", openapi_extra=READ)
def list_datasets(request: Request, paging: Annotated[Paging, Query()], services: AppServices) -> DatasetPage:
    """List the datasets, newest first."""
    rows, total = services.store.datasets.page(paging.offset, paging.limit)
    return DatasetPage(datasets=[_describe(row, request) for row in rows], total=total)


@router.get("/datasets/{id}", responses=problems(404), openapi_extra=READ)
def get_dataset(request: Request, id: DatasetId, services: AppServices) -> Dataset:
    """Describe a dataset's columns. No rows are returned."""
    return _describe(services.store.datasets.get(id), request)


@router.delete("/datasets/{id}", responses=problems(404))
def delete_dataset(id: DatasetId, services: AppServices) -> Deleted:
    """Remove a dataset's rows from the store. Models that were fitted to it still predict.
    A registered dataset is only forgotten: its files stay."""
    services.store.datasets.delete(id)
    return Deleted(deleted=id)
