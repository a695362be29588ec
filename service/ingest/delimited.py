"""CSV and its kin. Arrow cuts the cells; a file with ragged rows is first rewritten as a regular one."""

import csv
import io
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from glmengine.errors import GlmError, quoted
from service.ingest import layout
from service.ingest.cells import Cells, Dots, batch_rows, gathered, mask, text_bytes
from service.ingest.layout import Row
from service.ingest.options import FileLimits, Note, ReadOptions
from service.ingest.source import Source, not_text

ROW_BYTES = 2**20
HEAD_LINES = 60
BOM = "\ufeff"
TAB, RETURN = ord("\t"), ord("\r")

csv.field_size_limit(max(csv.field_size_limit(), 4 * ROW_BYTES))


class DelimitedFile:
    """`keep_empty_rows` is for prediction, whose reply must line up with the rows that were sent."""

    def __init__(self, source: Source, options: ReadOptions, limits: FileLimits, keep_empty_rows: bool) -> None:
        self.source, self.options, self.limits, self.keep_empty_rows = source, options, limits, keep_empty_rows
        self.notes: list[Note] = []
        self.regular = False
        head = self._head()
        has_bom = bool(head) and head[0].startswith(BOM)
        head[:1] = [line.lstrip(BOM) for line in head[:1]]
        declared = re.fullmatch(r'"?sep=([^\w"\r\n])"?[\s,;]*', head[0], re.ASCII) if head else None
        if declared and declared[1].isascii():  # Excel's way to name the delimiter.
            self.delimiter, head[0] = options.delimiter or declared[1], "\n"
        else:
            self.delimiter = options.delimiter or layout.find_delimiter(head[max((options.header_row or 1) - 1, 0) :])
        if self.delimiter != ",":
            marks = layout.DELIMITERS.get(self.delimiter, quoted(self.delimiter))
            self.notes.append(Note("delimiter", f"Cells are separated by {marks}."))

        reader = csv.reader(head, delimiter=self.delimiter, skipinitialspace=True)
        records = [(row, reader.line_num) for row in reader]
        first_record = self._read_header([row for row, _ in records])
        self.first_line = records[first_record - 1][1] if first_record else 0
        with closing(_lines(source)) as lines:
            self.start = sum(len(line.encode()) for line in islice(lines, self.first_line))
        if has_bom and not self.start:
            self.start = len(BOM.encode())

        mark, body = re.escape(self.delimiter), "".join(head[self.first_line :])
        quotes_words = re.search(rf'(?m)(^|{mark})"\w+"({mark}|\r?$)', body)
        bare_codes = re.search(rf"(?m)(^|{mark})(?!NA)[A-Z]{{2}}({mark}|\r?$)", body)
        # R quotes every word but a missing one.
        self.bare_na_is_missing = bool(quotes_words or head[0].startswith('"')) and not bare_codes
        padded_quotes = re.search(rf'(?m)(^|{mark}) +"', body) if '"' in body else None
        if options.skip_rows or options.skip_footer or padded_quotes or self.delimiter == " ":
            self._make_regular()

    def cells(self) -> Cells:
        dots: Dots = "open" if self.delimiter == ";" else "likely"
        # A number takes about twice the room as text that it does in memory.
        return Cells(self.names, self._batches, "text", dots, self.notes, self.source.size // 2)

    @property
    def _blank_is_row(self) -> bool:
        """A spreadsheet saves the empty cell of a lone column as a blank line."""
        return self.keep_empty_rows and len(self.names) == 1

    def _keeps_empty(self, row: Row) -> bool:
        return self._blank_is_row or (len(row) == len(self.names) and (self.keep_empty_rows or len(row) == 1))

    def _head(self) -> list[str]:
        head: list[str] = []
        size = used = 0
        with closing(_lines(self.source)) as lines:
            for line in lines:
                head.append(line)
                size += len(line)
                content = line.strip(' \t\r\n,;"')
                if content and not content.startswith("#"):
                    used += 1
                if used >= HEAD_LINES + (self.options.header_row or 0) or size > 2 * ROW_BYTES or len(head) > 20_000:
                    break
        if any("\0" in line for line in head):
            raise _null_bytes()
        return head

    def _read_header(self, rows: list[Row]) -> int:
        """Settle the names, and return how many rows come before the data."""
        given = self.options.header_row
        self.limits.check("columns", max(map(len, rows), default=0), "columns")
        at = given - 1 if given else layout.find_header(rows)
        if at >= len(rows) or not layout.filled(rows[at]):
            raise GlmError("invalid_file", f"`header_row` is {given}, but that row is empty.", field="header_row")
        self.names, below = rows[at], [row for row in rows[at + 1 :] if layout.filled(row)]
        if title := next((cell for row in rows[:at] for cell in row if cell.strip()), None):
            message = f"The table starts in row {at + 1}; the rows above, from {quoted(title)}, were left out."
            self.notes.append(Note("title_rows", f"{message} `header_row` changes that."))
        if given == 0:
            self.names = [f"column_{position + 1}" for position in range(len(self.names))]
            return at
        if any("\n" in name or "\r" in name for name in self.names):
            self._check_quotes(0, rows=at + 1)
            self.names = [" ".join(name.split()) for name in self.names]  # A heading wrapped in a spreadsheet.
        if given is None:
            layout.refuse_missing_header(self.names, below, at + 1)
        numbered = all(len(row) == len(self.names) + 1 and row[0] == str(n) for n, row in enumerate(below[:5], 1))
        if below and numbered and any(row[-1].strip() for row in below):
            self.names = ["", *self.names]  # R's write.table gives its row numbers no heading.
        return at + 1

    def _batches(self, positions: list[int]) -> Iterator[list[pa.Array]]:
        done = 0
        while True:
            try:
                skip = done
                for columns in self._parse():
                    columns, skip = [column[skip:] for column in columns], max(skip - len(columns[0]), 0)
                    done += len(columns[0])
                    yield [columns[position] for position in positions]
                return
            except pa.ArrowInvalid as error:
                if "UTF8" in str(error):
                    raise not_text() from None
                if self.regular:
                    raise _long_row() from None
                self._make_regular()

    def _parse(self) -> Iterator[list[pa.Array]]:
        if self.start >= self.source.size:
            return
        keys = [str(position) for position in range(len(self.names))]
        # Arrow cuts quickest in blocks that fit the processor's cache. A wide file needs enough rows in each.
        block = min(max(ROW_BYTES, len(keys) * 2**13), 2**25)
        stream = self.source.open_arrow()
        stream.seek(self.start)
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=keys, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=not self._blank_is_row
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,  # Only the columns that are not ASCII need it.
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["NA"],
                strings_can_be_null=self.bare_na_is_missing,
                quoted_strings_can_be_null=False,
            ),
        )
        quotes_checked = self.regular
        for batch in gathered(reader, batch_rows(len(keys))):
            unusual = [column for column in batch.columns if not _is_printable_ascii(column)]
            for column in unusual:
                column.validate(full=True)  # As UTF-8.
            controls = [content[content <= RETURN] for _, content in map(text_bytes, unusual)]
            if any((found == 0).any() for found in controls):
                raise _null_bytes()
            if not quotes_checked and any((found != TAB).any() for found in controls):
                self._check_quotes(self.first_line)
                quotes_checked = True
            yield (batch if self.keep_empty_rows or len(keys) == 1 else _without_empty_rows(batch)).columns

    def _check_quotes(self, first_line: int, rows: int | None = None) -> None:
        """A quote left open swallows the rows after it, so a cell of several lines must be closed properly."""
        with closing(_lines(self.source)) as lines:
            text = (line.lstrip(BOM) for line in islice(lines, first_line, None))
            reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            while rows is None or (rows := rows - 1) >= 0:
                before = reader.line_num
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error as error:
                    if reader.line_num > before + 1 or "expected after" not in str(error):
                        raise _open_quote(first_line + before + 1) from None

    def _make_regular(self) -> None:
        if any(b'"' in piece for piece in self.source.pieces()):
            self._check_quotes(self.first_line)
        self.source = write_rows(self._regular_rows(), self.delimiter)
        self.start, self.first_line, self.regular = 0, 0, True

    def _regular_rows(self) -> Iterator[Row]:
        width, options, short = len(self.names), self.options, 0
        named = max((position + 1 for position, name in enumerate(self.names) if name.strip()), default=width)
        for number, (row, line) in enumerate(self._data_rows(), 1):
            if number % 1024 == 0:
                self.limits.check("rows", number, "rows")
                self.limits.check_unpacked(number * width, self.source.size)
            if len(row) == width:
                yield row
                continue
            where = f"Row {number} (line {line} of the file) has {len(row)} of {named} cells"
            if layout.filled(row[width:]):
                cure = "Quote any cell that holds the delimiter, or set the file option `delimiter` or `header_row`."
                raise GlmError("invalid_file", f"{where}. {cure}", row=number, field="delimiter")
            if len(row) < named and layout.filled(row):
                short += 1
                if options.short_rows == "error":
                    raise GlmError(
                        "invalid_file",
                        f"{where}: {quoted(self.delimiter.join(row))}. Complete it, or set the file option "
                        "`short_rows` to pad (the last cells are missing) or drop. `skip_footer` leaves out notes "
                        "under the table.",
                        row=number,
                        field="short_rows",
                    )
                if options.short_rows == "drop":
                    continue
            yield row[:width] + [""] * (width - len(row))
        if short:
            fate = "left out" if options.short_rows == "drop" else "padded with missing values"
            self.notes.append(Note("short_rows", f"Rows with too few cells were {fate}: {short} in all."))

    def _data_rows(self) -> Iterator[tuple[Row, int]]:
        """Each row with its line, but for those that the options leave out."""
        to_skip, footer = self.options.skip_rows, self.options.skip_footer or 0
        waiting: deque[tuple[Row, int, bool]] = deque()
        n_filled = 0
        with closing(_lines(self.source)) as lines:
            text = (line.lstrip(BOM).replace("\x1a", "") for line in islice(lines, self.first_line, None))
            if self.bare_na_is_missing:  # Rewriting drops quotes, so a space, trimmed later, keeps "NA" apart from NA.
                text = (re.sub(r'(?<!")"NA"(?!")', '"NA "', line) for line in text)
            reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True)
            for row in reader:
                if is_filled := bool("".join(row).strip()):
                    if (to_skip := to_skip - 1) >= 0:
                        continue
                    n_filled += 1
                elif not self._keeps_empty(row):
                    continue
                waiting.append((row, self.first_line + reader.line_num, is_filled))
                while waiting and n_filled - waiting[0][2] >= footer:
                    oldest, line_number, was_filled = waiting.popleft()
                    n_filled -= was_filled
                    yield oldest, line_number
        for rows, place in ((self.options.skip_rows, "under the header"), (footer, "at the end")):
            if rows:
                self.notes.append(Note("skipped_rows", f"Rows left out {place}: {rows}."))


def write_rows(rows: Iterable[Row], delimiter: str) -> Source:
    def pieces() -> Iterator[bytes]:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter)
        for row in rows:
            writer.writerow(row)
            if text.tell() > ROW_BYTES:
                yield text.getvalue().encode()
                text.seek(0)
                text.truncate()
        yield text.getvalue().encode()

    return Source.spool(pieces())


def _lines(source: Source) -> Generator[str, None, None]:
    with io.TextIOWrapper(source.open(), "utf-8", newline="") as file:
        try:
            while line := file.readline(ROW_BYTES + 1):
                if len(line) > ROW_BYTES:
                    raise _long_row()
                yield line
        except UnicodeError:
            raise not_text() from None


def _is_printable_ascii(column: pa.Array) -> bool:
    return bool(text_bytes(column)[1].view(np.int8).min(initial=127) > RETURN)  # Other bytes are negative.


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    starts, content = text_bytes(batch.column(0))
    if np.diff(starts).all() and (content[starts[:-1]] > ord(" ")).all():
        return batch
    empty = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        empty &= mask(pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)))
        if not empty.any():
            return batch
    return batch.filter(pa.array(~empty))


def _null_bytes() -> GlmError:
    return GlmError(
        "invalid_file",
        "The file has NUL bytes, so it is not plain text, or is UTF-16 without a byte-order mark. "
        "Send CSV or JSON saved as UTF-8, xlsx, Parquet or Arrow.",
    )


def _long_row() -> GlmError:
    return GlmError("too_large", f"A row of the file is longer than {ROW_BYTES:,} bytes. Send the table as Parquet.")


def _open_quote(line: int) -> GlmError:
    return GlmError(
        "invalid_file",
        f"A quote opened in line {line} of the file is not closed at the end of its cell. "
        'Close it; inside a quoted cell, write "" for ".',
    )
