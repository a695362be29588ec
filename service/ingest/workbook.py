"""xlsx workbooks: a sheet is written out as CSV, so that it is read as it would be if saved that way."""

import io
import re
import zipfile
import zlib
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from glmengine.errors import GlmError, quoted
from service.ingest.cells import Dots
from service.ingest.delimited import write_rows
from service.ingest.options import FileLimits, Note, ReadOptions
from service.ingest.source import Source

Grid = list[list[Any]]

REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)""")
CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
SHARED_TEXT = re.compile(rb"""\st\s*=\s*["']s["'][^<]{0,200}<(?:\w+:)?v[^<>]{0,50}>(\d{1,10})""")
THOUSANDS = re.compile(r"^\D{0,3}\d{1,3}[.,]\d{3}\W{0,3}$")
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError)


def sheet_as_csv(source: Source, options: ReadOptions, limits: FileLimits) -> tuple[Source, Dots, list[Note]]:
    try:
        with CalamineWorkbook.from_filelike(_checked(source, limits)) as book:
            name, grid = _choose_sheet(book, options.sheet)
            others = len(book.sheet_names) > 1
    except GlmError:
        raise
    except BaseException as error:
        # The reader reports some damage as a panic, which is no Exception and cannot be imported.
        if not isinstance(error, (CalamineError, OverflowError, *ZIP_FAULTS)) and "Panic" not in type(error).__name__:
            raise
        raise GlmError("invalid_file", f"The xlsx file is damaged or cut short ({quoted(error, 200)}).") from None
    decimal = options.decimal or "."
    doubtful = any(isinstance(cell, str) and THOUSANDS.search(cell) for row in grid for cell in row)
    rows = ([_spell(cell, decimal, doubtful) for cell in row] for row in grid)
    notes = [Note("sheet", f"The sheet {quoted(name)} was read.")] if others else []
    return write_rows(rows, ","), "likely" if doubtful else "decimal", notes


def _spell(cell: object, decimal: str, doubtful: bool) -> str:
    """Where text cells such as 1.200 are `doubtful`, a true number gets a fourth decimal to set it apart."""
    if not isinstance(cell, float):
        return str(cell)
    text = str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else repr(cell)
    return (f"{text}0" if doubtful and THOUSANDS.search(text) else text).replace(".", decimal)


def _read_sheet(book: CalamineWorkbook, name: str) -> Grid:
    """The cells, with a label that is merged down a column repeated in each row that it covers."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: Grid = sheet.to_python(skip_empty_area=False)
    filled_to: dict[int, int] = {}
    for (top, left), (bottom, right) in sorted(sheet.merged_cell_ranges or []):
        if left == right and filled_to.get(left, -1) < top < min(bottom, len(grid)) and left < len(grid[top]):
            filled_to[left] = bottom
            if isinstance(label := grid[top][left], str):
                for row in grid[top + 1 : bottom + 1]:
                    row[left] = label
    return grid


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> tuple[str, Grid]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        spellings = {str(number): name for number, name in enumerate(names, 1)} | {n.casefold(): n for n in names}
        if (name := spellings.get(wanted.casefold())) is None:
            detail = f"There is no sheet {quoted(wanted)}. Set `sheet` to one of {_listed(names)}."
            raise GlmError("invalid_file", detail, field="sheet")
        return name, _read_sheet(book, name)

    # A cover or a page of remarks is no rival to a table.
    best: dict[str, Grid] = {}
    best_rank = 0
    for name in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
        grid = _read_sheet(book, name)
        counts = [len(row) - row.count("") for row in grid]
        is_table = sum(count > 1 for count in counts) > 1
        has_numbers = any(isinstance(cell, int | float) for row in grid for cell in row)
        rank = any(counts) + is_table + has_numbers
        if rank > best_rank:
            best, best_rank = {name: grid}, rank
        elif rank == best_rank > 0:
            best[name] = []
    if not best:
        raise GlmError("invalid_file", "The workbook has no visible sheet with anything in it.")
    if len(best) > 1:
        detail = (
            f"The workbook has tables in the sheets {_listed(list(best))}. Choose one with the file option `sheet`."
        )
        raise GlmError("invalid_file", detail, field="sheet")
    return best.popitem()


def _listed(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:20]))


def _checked(source: Source, limits: FileLimits) -> io.BytesIO:
    """The workbook repacked, once it is known to fit: the reader takes memory for a sheet's whole rectangle."""
    with source.open() as file, zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise GlmError("invalid_file", "The file is a zip archive but no xlsx workbook. Send the table itself.")
        members = [member for member in archive.infolist() if member.filename.endswith((".xml", ".rels"))]
        for limit in ("unpacked_bytes", "document_bytes"):
            limits.check(limit, sum(member.file_size for member in members), "bytes in the unpacked workbook")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise zipfile.BadZipFile("unknown compression")
        parts = {}
        for member in members:
            with archive.open(member) as part:
                parts[member.filename] = part.read(member.file_size)

    shared = b"".join(xml for name, xml in parts.items() if name.lower().endswith("sharedstrings.xml"))
    lengths = [len(item) for item in re.split(rb"<(?:\w+:)?si[\s/>]", shared)[1:]]
    repacked, cells, text_bytes = io.BytesIO(), 0, 0
    with zipfile.ZipFile(repacked, "w") as archive:
        for name, xml in parts.items():
            if b"sheetData" in xml:
                cells += _rectangle(xml)
                limits.check("document_cells", cells, "cells in the workbook, counting empty ones")
                text_bytes += sum(lengths[at] for at in map(int, SHARED_TEXT.findall(xml)) if at < len(lengths))
                limits.check("document_bytes", text_bytes, "bytes of text in the workbook")
                xml = xml.replace(b' t="e"', b' t="str"')  # Else #DIV/0! would pass for an empty cell.
            if name.lower().endswith("sharedstrings.xml"):
                xml = xml.replace(b"uniqueCount", b"ignoredCount")  # The reader reserves memory on its word.
            archive.writestr(name, xml)
    repacked.seek(0)
    return repacked


def _rectangle(xml: bytes) -> int:
    """At least the number of cells from A1 to the sheet's furthest row and column."""
    letters: set[bytes] = set()
    last_row = n_rows = longest_unplaced = 0
    for row in re.split(rb"</(?:\w+:)?row>", xml):
        references = REFERENCE.findall(row)
        columns = [column for column, _ in references if column]
        letters.update(columns)
        last_row = max([last_row, *(int(number[:12]) for number in {number for _, number in references})])
        longest_unplaced = max(longest_unplaced, len(CELL.findall(row)) - len(columns))
        n_rows += not references
    furthest = max(letters, key=lambda column: (len(column), column.upper()), default=b"").upper()[:8]
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(furthest)))
    return (last_row + n_rows - 1) * (width + longest_unplaced)
