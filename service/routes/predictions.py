"""Prediction, from one row of JSON to a file of millions."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated, Any, Literal, cast, get_args

import pyarrow as pa
from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

import glmengine
from glmengine import STATUSES, GlmError, Prediction, Runtime, Table
from glmengine.parquet import is_on_disk
from glmengine.table import Partition
from service.dependencies import AppServices, PathModel, Services
from service.fit_request import one_of
from service.ingest import MEDIA_TYPES, Pieces, ReadOptions, read_file, write_tables
from service.operations import operation
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import Probability, Reply, TableRequest
from service.settings import MIB
from service.store import StoredModel
from service.threads import HELPERS, in_order
from service.uploads import BINARY, FileOptions, file_body, memory_to_read
from service.work import Work, inline_rows

router = api_router("Prediction")

Format = Literal["arrow", "parquet", "csv"]
NUMBERS = ("mean", "linear_predictor", "std_error", "lower", "upper")
STATUS_NAMES = pa.array(STATUSES)
SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"ARRO": "arrow", b"\xff\xff\xff\xff": "arrow"}
BYTES_PER_ROW = {"json": 400, "csv": 250, "arrow": 100, "parquet": 100}
BLOCKS_AT_ONCE = 2 * HELPERS + 4
"""Being predicted or written."""
QUICK_BYTES = 32 * MIB
"""Rows times the model's size, above which a prediction would hold up the event loop."""


class PredictOptions(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    interval: Literal["none", "confidence", "prediction"] = "none"
    """`confidence` bounds the mean, and `prediction` a new response."""
    confidence_level: Probability = 0.95
    unknown_levels: Literal["error", "null"] = "error"
    """What a level that the fit never saw gives: an error, or nulls for its row."""

    def apply(self, stored: StoredModel, table: Table, runtime: Runtime) -> Prediction:
        options = {name: getattr(self, name) for name in _OPTIONS}
        return glmengine.predict(stored.model, table, **options, runtime=runtime)


_OPTIONS = tuple(PredictOptions.model_fields)


class PredictRequest(PredictOptions, TableRequest):
    """Rows with the columns that the model lists as `inputs`. Others are ignored."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"rows": [{"age": 40, "region": "north"}], "interval": "confidence"}]}
    )


class Predictions(Reply):
    """Columns, in the order of the rows sent."""

    model_id: str
    """The model that answered, which matters when it was named by an alias."""
    mean: list[float | None]
    """With the row's offset and exposure. A binomial mean is a probability."""
    linear_predictor: list[float | None]
    std_error: list[float | None]
    """On the mean's scale."""
    lower: list[float | None] | None
    """Null unless an interval was asked for. An unbounded end is null too."""
    upper: list[float | None] | None
    status: list[Annotated[str, one_of(STATUSES)]]


def _as_reply(stored: StoredModel, prediction: Prediction) -> Predictions:
    numbers: dict[str, Any] = {n: None if (v := getattr(prediction, n)) is None else v.tolist() for n in NUMBERS}
    return Predictions(model_id=stored.id, status=[STATUSES[code] for code in prediction.status.tolist()], **numbers)


def _predict_at_once(body: PredictRequest, services: Services, id: str) -> bytes | None:
    if body.dataset_id is not None or body.interval == "prediction":
        return None
    stored = services.store.models.recall(id)
    if stored is None or stored.model.divergence:  # Limits take a linear programme.
        return None
    table = inline_rows(body, stored, services.settings)
    if table.n_rows * stored.size > QUICK_BYTES:
        return None
    prediction = body.apply(stored, table, services.runtime)
    return _as_reply(stored, prediction).model_dump_json().encode()


@operation(router, "/models/{id}/predict", access="read", shortcut=_predict_at_once)
def predict(body: PredictRequest, model: StoredModel, work: Work) -> Predictions:
    """Predict for new rows. Inline rows are not stored. A `dataset_id` needs a full key."""
    table = work.new_rows(body, model, body.interval)
    work.reserve_more(table.n_rows * BYTES_PER_ROW["json"])
    return _as_reply(model, body.apply(model, table, work.local_runtime))


class BulkOptions(PredictOptions, FileOptions):
    format: Format | None = None
    """The reply's format. Default: what `Accept` asks for, else Arrow or Parquet if that was sent, else CSV."""
    dataset_id: str | None = None
    """Predict for a stored dataset, and send no body. Needs a full key."""


@router.post(
    "/models/{id}/predict/bulk",
    response_class=Response,
    responses={
        200: {
            "description": "The columns of `predict`, as a file. The header X-Model-Id names the model.",
            "content": {kind: {"schema": BINARY} for kind in ("application/octet-stream", *MEDIA_TYPES.values())},
        },
        **problems(404),
    },
    openapi_extra=READ | file_body("age,region\n40,north\n55,south\n", required=False),
)
async def predict_bulk(
    request: Request, stored: PathModel, options: Annotated[BulkOptions, Query()], services: AppServices
) -> Response:
    """Predict for a file of rows, in any format that `upload_dataset` reads, and reply with Arrow, Parquet or CSV."""
    async with services.files.receive(request) as source:
        format = options.format or _format_for(request.headers.get("accept", ""), source)

        headers = {"X-Model-Id": stored.id, "Content-Type": MEDIA_TYPES[format]}

        def answer(work: Work) -> Response:
            with _bulk_rows(source, options, stored, work) as table:
                parts, size = _in_parts(table, format, options, stored, work), table.n_rows * BYTES_PER_ROW[format]
                if is_on_disk(table) or size > 2 * work.settings.file_limits.memory_bytes:
                    work.reserve_more(min(size, BLOCKS_AT_ONCE * size // len(table.partitions)))
                    return _by_way_of_disk(parts, format, headers, work)
                work.reserve_more(size)
                return _from_memory(parts, format, headers)

        return await services.calls.run(request, answer, of_file=True)


def _bulk_rows(
    source: bytes | Path, options: BulkOptions, stored: StoredModel, work: Work
) -> AbstractContextManager[Table]:
    if options.dataset_id is not None:
        if source or options.for_reader() != ReadOptions():
            raise GlmError("invalid_request", "With dataset_id, send no file and no options for reading one.")
        return nullcontext(work.table(work.dataset(TableRequest(dataset_id=options.dataset_id))))
    work.reserve(memory_to_read(source, work.settings))
    inputs = glmengine.prediction_inputs(stored.model, options.interval)
    reading = read_file(source, options.for_reader(), work.settings.file_limits, inputs, stored.na_codes)
    return work.store.datasets.borrowed(reading, work.check)


def _in_parts(
    table: Table, format: Format, options: BulkOptions, stored: StoredModel, work: Work
) -> Iterator[pa.Table]:
    """Block by block, so that one is written while the next are predicted."""

    def part(block: Partition) -> pa.Table:
        rows = table._replace(partitions=[block], n_rows=block.n_rows)
        return _as_arrow(options.apply(stored, rows, work.local_runtime))

    # Only Arrow takes no core to write. Threads that outnumber the cores spend their time trading the GIL.
    helpers = HELPERS if format == "arrow" else max(HELPERS - 1, 1)
    return in_order(part, table.partitions, lambda block: block.n_rows, helpers)


def _from_memory(parts: Iterator[pa.Table], format: Format, headers: dict[str, str]) -> Response:
    file = Pieces()
    write_tables(parts, format, file)

    async def pieces() -> AsyncIterator[bytes]:
        while file.pieces:
            yield file.pieces.popleft()

    return StreamingResponse(pieces(), headers={**headers, "Content-Length": str(file.tell())})


def _by_way_of_disk(parts: Iterator[pa.Table], format: Format, headers: dict[str, str], work: Work) -> Response:
    """Nothing is sent until all is written, so a bad row gives an error and never a reply that stops short."""

    def while_there_is_room() -> Iterator[pa.Table]:
        for part in parts:
            work.store.vault.require_room(part.num_rows * BYTES_PER_ROW[format])
            yield part

    def pieces(file: IO[bytes]) -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(MIB), b"")

    with ExitStack() as unless_sent:
        file = unless_sent.enter_context(TemporaryFile(dir=work.store.vault.scratch))
        write_tables(while_there_is_room(), format, file)
        unless_sent.pop_all()
    return StreamingResponse(pieces(file), headers={**headers, "Content-Length": str(file.tell())})


def _format_for(accept: str, source: bytes | Path) -> Format:
    for format in get_args(Format):
        if MEDIA_TYPES[format].partition(";")[0] in accept:
            return cast(Format, format)
    with pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(str(source)) as file:
        start = file.read(4)
    return SIGNATURES.get(start, "csv")


def _as_arrow(prediction: Prediction) -> pa.Table:
    numbers = {name: values for name in NUMBERS if (values := getattr(prediction, name)) is not None}
    return pa.table({**numbers, "status": pa.DictionaryArray.from_arrays(prediction.status, STATUS_NAMES, safe=False)})
