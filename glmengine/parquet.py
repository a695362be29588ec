"""A table that stays in Parquet files, in a folder or an object store. Each partition reads its own row groups."""

import os
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from glmengine.columns import Column, arrow_kind, from_arrow
from glmengine.errors import GlmError, quoted
from glmengine.table import BLOCK_ROWS, Table

MOST_GROUP_ROWS = 2**24
"""A column of a row group is decoded whole, so this bounds the memory that reading takes."""


# None of these is a GlmError, which a solver may take for a fault of one attempt and go on.
class Unreachable(Exception):
    """A store or a cluster does not answer. The same call may succeed later."""


class FileChanged(Exception):
    """A file is gone, or is no longer the one that the table was made from."""


class FileDamaged(Exception):
    """A file cannot be read as Parquet."""


class File(NamedTuple):
    path: str
    version: str | None = None
    """What `version_of` must still give. None for a file that never changes."""
    constants: Mapping[str, Any] = {}
    """Columns that have one value in the whole file, from folders named like `year=2024`."""


def read_parquet(path: str | Path, filesystem: fs.FileSystem | None = None) -> Table:
    """The Parquet file at `path`, or all those below it in the order of their paths. No row is read yet."""
    if filesystem is None:
        filesystem, path = fs.LocalFileSystem(), Path(path).resolve()
    return parquet_table(filesystem, find_files(filesystem, str(path)))


def find_files(filesystem: fs.FileSystem, path: str, check: Callable[[str], object] = str) -> list[File]:
    """Hidden names, and those that writers give their own files, such as _SUCCESS, are passed over.

    `check` sees each path before its file is touched, and may raise.
    """
    with _reading(path):
        found = [filesystem.get_file_info(path)]
        if not found[0].is_file:
            found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    below = {info.path: info.path.removeprefix(path).split("/") for info in found if info.is_file}
    paths = sorted(name for name, parts in below.items() if not any(part.startswith((".", "_")) for part in parts))
    if not paths:
        raise GlmError("not_found", f"There are no files at {quoted(path, 300)}.")
    for name in paths:
        check(name)
    keys = [[folder.partition("=") for folder in below[name][:-1] if "=" in folder] for name in paths]
    constants = _typed([{unquote(key): unquote(word) for key, _, word in pairs} for pairs in keys])
    return list(map(File, paths, _side_by_side(partial(version_of, filesystem), paths), constants))


def version_of(filesystem: fs.FileSystem, path: str) -> str:
    """Differs after any write, even one that keeps the size and sets the time of modification back."""
    with _reading(path):
        if isinstance(filesystem, fs.LocalFileSystem):
            status = os.stat(path)  # noqa: PTH116
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        with filesystem.open_input_file(path) as file:
            return f"{file.size()} {file.metadata().get('ETag') or filesystem.get_file_info(path).mtime_ns!r}"


def parquet_table(filesystem: fs.FileSystem, files: Sequence[File], block_rows: int = BLOCK_ROWS) -> Table:
    """Its blocks are those that the same table has in memory, so every sum agrees to the last digit."""
    schemas, layouts = zip(*_side_by_side(partial(_layout, filesystem), files), strict=True)
    groups = [group for layout in layouts for group in layout]
    schema = _common_schema(schemas, files)
    reader = _Reader(filesystem, schema, groups)
    blank = pa.Array.from_buffers(pa.null(), reader.starts[-1], [None])
    shape = Table.from_arrow(pa.table([blank] * len(schema), schema.names), block_rows)
    partitions = [_Rows(reader, block.start, block.n_rows) for block in shape.partitions]
    return Table({field.name: arrow_kind(field.type) for field in schema}, partitions, shape.n_rows, _none_in_memory)


def is_on_disk(table: Table) -> bool:
    return table.bytes_in_use is _none_in_memory


def _none_in_memory() -> int:
    return 0


class _Rows(NamedTuple):
    reader: "_Reader"
    start: int
    n_rows: int

    def column(self, name: str) -> Column:
        return self.reader.column(name, self.start, self.start + self.n_rows)


class _Group(NamedTuple):
    file: File
    number: int
    n_rows: int


class _Decoded(dict[str, pa.ChunkedArray]):
    """The columns of one row group that have been read."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.source: pq.ParquetFile | None = None


class _Reader:
    """A row group stays decoded only while some thread's latest block lies in it."""

    def __init__(self, filesystem: fs.FileSystem, schema: pa.Schema, groups: list[_Group]) -> None:
        self.filesystem, self.schema, self.groups = filesystem, schema, groups
        self.starts = list(accumulate((group.n_rows for group in groups), initial=0))
        self._texts = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        self._decoded = WeakValueDictionary[int, _Decoded]()
        self._latest = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.filesystem, self.schema, self.groups)

    def column(self, name: str, start: int, stop: int) -> Column:
        latest = self._latest
        if getattr(latest, "start", None) != start:
            places = range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1))
            latest.groups = {place: self._decoded.setdefault(place, _Decoded()) for place in places}
            latest.start, latest.columns = start, {}
        if name not in latest.columns:
            chunks = []
            for place, decoded in latest.groups.items():
                first, whole = self.starts[place], self._read(self.groups[place], decoded, name)
                chunks += whole[max(start - first, 0) : stop - first].chunks
            try:
                latest.columns[name] = from_arrow(pa.chunked_array(chunks, self.schema.field(name).type))
            except pa.ArrowInvalid as error:
                raise GlmError("invalid_value", f"Column {quoted(name)} cannot be used: {error}", name) from None
        return latest.columns[name]  # type: ignore[no-any-return]

    def _read(self, group: _Group, decoded: _Decoded, name: str) -> pa.ChunkedArray:
        file, wanted = group.file, self.schema.field(name).type
        with decoded.lock:
            if name in file.constants and name not in decoded:
                decoded[name] = pa.chunked_array([pa.repeat(file.constants[name], group.n_rows).cast(wanted)])
            elif name not in decoded:
                try:
                    with _reading(file.path):
                        decoded.source = decoded.source or self._open(file)
                        rows = decoded.source.read_row_group(group.number, [name], use_threads=False)
                        decoded[name] = rows[name].cast(wanted)
                finally:  # After the read, which a write may have overlapped or broken.
                    if file.version is not None and version_of(self.filesystem, file.path) != file.version:
                        raise FileChanged(f"The file {quoted(file.path, 300)} has changed.")
            return decoded[name]

    def _open(self, file: File) -> pq.ParquetFile:
        latest = self._latest
        source = self.filesystem.open_input_file(file.path)
        if getattr(latest, "path", None) != file.path:
            latest.footer, latest.path = pq.read_metadata(source), file.path
        texts = [name for name in self._texts if name not in file.constants]
        options = {"read_dictionary": texts, "page_checksum_verification": True, "pre_buffer": False}
        return pq.ParquetFile(source, metadata=latest.footer, **options)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileChanged(f"The file {quoted(path, 300)} is gone.") from None
    except (OSError, pa.ArrowInvalid, UnicodeError) as error:
        # Arrow raises the same OSError for bad bytes as for a store that fails.
        if "AWS Error" in str(error) and "ACCESS_DENIED" not in str(error):
            raise Unreachable(f"The file {quoted(path, 300)} cannot be reached: {error}") from None
        raise FileDamaged(f"The file {quoted(path, 300)} cannot be read as Parquet: {quoted(error, 200)}.") from None


def _side_by_side(ask: Callable[[Any], Any], files: Sequence[Any]) -> list[Any]:
    """An object store is slow to answer, but answers many at once."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(ask, files))


def _layout(filesystem: fs.FileSystem, file: File) -> tuple[pa.Schema, list[_Group]]:
    with _reading(file.path), filesystem.open_input_file(file.path) as source:
        footer = pq.read_metadata(source)
        schema = _usable_columns(footer.schema.to_arrow_schema(), file)
    sizes = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
    if max(sizes, default=0) > MOST_GROUP_ROWS:
        detail = f"{quoted(file.path, 300)} has a row group of {max(sizes):,} rows"
        raise GlmError("too_large", f"{detail}; the limit is {MOST_GROUP_ROWS:,}. Write it with smaller ones.")
    return schema, [_Group(file, index, size) for index, size in enumerate(sizes) if size]


def _usable_columns(schema: pa.Schema, file: File) -> pa.Schema:
    """Without lists, structures, raw bytes and pandas's row labels. All text has one type."""
    kinds, fields = pa.types, []
    own = [(field.name, field.type) for field in schema if field.name not in file.constants]
    for name, kind in (*own, *((name, pa.scalar(value).type) for name, value in file.constants.items())):
        kind = kind.value_type if kinds.is_dictionary(kind) else kind
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            fields.append((name, pa.dictionary(pa.int32(), pa.string())))
        elif arrow_kind(kind) != "text":
            fields.append((name, kind))
    return pa.schema([field for field in fields if not field[0].startswith("__index_level_")])


def _common_schema(schemas: Sequence[pa.Schema], files: Sequence[File]) -> pa.Schema:
    """Whole numbers in one file may be fractions, or all missing, in another."""
    common = schemas[0]
    for schema, file in zip(schemas, files, strict=True):
        start = f"The files must have the same columns, but {quoted(file.path, 300)} differs from those before it"
        if odd := sorted(set(schema.names) ^ set(common.names)):
            raise GlmError("invalid_file", f"{start} in {quoted(odd[0])}.", odd[0])
        try:
            common = common if schema == common else pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise GlmError("invalid_file", f"{start}: {quoted(error, 200)}.") from None
    if not common.names:
        raise GlmError("invalid_file", "The files have no column of numbers, text, booleans or dates.")
    return common


def _typed(keys: list[dict[str, str]]) -> list[dict[str, Any]]:
    """The values in folders' names: numbers if all are plain whole ones, and else text."""
    words = [{name: None if word == "__HIVE_DEFAULT_PARTITION__" else word for name, word in k.items()} for k in keys]
    texts = {name for k in words for name, word in k.items() if word is not None and not _is_whole(word)}
    return [{name: word if word is None or name in texts else int(word) for name, word in k.items()} for k in words]


def _is_whole(word: str) -> bool:
    return len(word) < 16 and word.removeprefix("-").isdecimal() and str(int(word)) == word
