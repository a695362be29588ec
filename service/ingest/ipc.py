"""The sizes that an Arrow file declares. Arrow's reader unpacks a batch whole and cannot be asked first."""

from collections.abc import Iterator

import pyarrow as pa

from service.ingest.options import FileLimits
from service.ingest.source import Source

# Field numbers in Arrow's Message.fbs and File.fbs.
MESSAGE_HEADER = 2
DICTIONARY_DATA = 1
BATCH_LENGTH, BATCH_BUFFERS, BATCH_COMPRESSION = 0, 2, 3
FOOTER_DICTIONARIES, FOOTER_BATCHES = 2, 3


class _Table:
    """A FlatBuffers table: an offset to the list of its fields' offsets, then the fields."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self.data, self.at = data, pointer + _integer(data, pointer, 4)

    def field(self, number: int) -> int | None:
        layout = self.at - _integer(self.data, self.at, 4)
        slot = 4 + 2 * number
        offset = _integer(self.data, layout + slot, 2) if slot < _integer(self.data, layout, 2) else 0
        return self.at + offset if offset else None

    def table(self, number: int) -> "_Table":
        if (pointer := self.field(number)) is None:
            raise ValueError("a message is incomplete")
        return _Table(self.data, pointer)

    def structs(self, number: int, size: int) -> range:
        if (pointer := self.field(number)) is None:
            return range(0)
        start = pointer + _integer(self.data, pointer, 4)
        return range(start + 4, start + 4 + size * _integer(self.data, start, 4), size)


def _integer(data: bytes | memoryview, at: int, size: int) -> int:
    if not 0 <= at <= len(data) - size:
        raise ValueError("an offset points outside its message")
    return int.from_bytes(data[at : at + size], "little", signed=size > 2)


def check_sizes(source: Source, is_file: bool, n_columns: int, limits: FileLimits) -> None:
    total = n_rows = dictionaries = 0
    for message in _file_messages(source) if is_file else pa.ipc.MessageReader.open_stream(source.open_arrow()):
        if message.type not in ("record batch", "dictionary"):
            continue
        metadata = message.metadata.to_pybytes()
        batch = _Table(metadata).table(MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = batch.table(DICTIONARY_DATA)
        elif (length := batch.field(BATCH_LENGTH)) is not None:
            n_rows += max(_integer(metadata, length, 8), 0)
        body = memoryview(message.body or b"")
        size = len(body)
        if batch.field(BATCH_COMPRESSION) is not None:
            buffers = [at for at in batch.structs(BATCH_BUFFERS, 16) if _integer(metadata, at + 8, 8)]
            size = sum(max(_integer(body, _integer(metadata, at, 8), 8), 0) for at in buffers)
            limits.check("document_bytes", dictionaries + size, "bytes in one unpacked Arrow batch")
            dictionaries += size if message.type == "dictionary" else 0
        total += size
        limits.check("rows", n_rows, "rows")
        limits.check_unpacked(max(total, n_rows * n_columns), source.size)


def _file_messages(source: Source) -> Iterator[pa.ipc.Message]:
    file = source.open_arrow()
    footer_size = _integer(file.read_at(4, source.size - 10), 0, 4)
    data = file.read_at(footer_size, source.size - 10 - footer_size)
    for blocks in (FOOTER_DICTIONARIES, FOOTER_BATCHES):
        for block in _Table(data).structs(blocks, 24):
            file.seek(_integer(data, block, 8))
            yield pa.ipc.read_message(file)
