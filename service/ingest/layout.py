"""Where the table is in the first rows of a text file: its delimiter and its header."""

import csv
import re
from collections import Counter
from statistics import median_high

from glmengine.errors import GlmError, quoted

Row = list[str]

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas"}  # A tie goes to the rarest in text.
NUMBER = re.compile(r"[-+−$€£]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?%?")


def split(lines: list[str], delimiter: str) -> list[Row]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def find_delimiter(lines: list[str]) -> str:
    """The mark that cuts the most rows into one same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = lines[:1] + [line for line in lines[1:] if not line.startswith("#")]
    text, scores = "".join(lines), {}
    for delimiter in DELIMITERS:
        if delimiter in text:
            rows = split(lines, delimiter)
            widths = Counter(len(row) for row in rows if len(row) > 1)
            for width, count in widths.most_common(1):
                scores[delimiter] = count + 1.5 * (len(rows[0]) == width)
    if len(scores) > 1 and "," in scores and all(_has_decimal_commas(line) for line in lines[-3:]):
        scores[","] -= 1.5  # They outvote a title, but not a header that only commas cut.
    best = max(scores, key=scores.__getitem__, default=None)
    if best == "," and "," not in lines[0] and all(NUMBER.fullmatch(line.strip()) for line in lines[1:]):
        return ";"  # One column, of numbers with commas.
    if best is None and " " in text:
        rows = split([line.strip() for line in lines], " ")
        if len({len(row) for row in rows[1:]}) == 1 and len(rows[0]) > 1 and 0 <= len(rows[1]) - len(rows[0]) <= 1:
            spaced_numbers = all(NUMBER.fullmatch(line.strip()) for line in lines[1:]) and all(
                re.fullmatch(r"\d{3}([.,]\d+)?", cell) for row in rows[1:] for cell in row[1:]
            )
            if all(map(_numbers, rows[1:])) and not spaced_numbers:
                return " "
    return best or ","


def _has_decimal_commas(line: str) -> bool:
    """Whether the line is cut by another mark, and has commas only inside numbers."""
    cells = re.split("[;\t|]", line)
    return len(cells) > 1 and all(
        NUMBER.fullmatch(cell.strip()) and cell.count(",") == 1 for cell in cells if "," in cell
    )


def find_header(rows: list[Row]) -> int:
    """The position of the first row that is neither empty nor a title or comment above the table."""
    counts = [filled(row) for row in rows]
    used = [position for position, count in enumerate(counts) if count]
    if not used:
        raise GlmError("invalid_file", "The file is empty. With curl, send it by --data-binary @FILE.")
    usual = median_high([counts[position] for position in used if counts[position] > 1] or [1])
    for position, following in zip(used, [*used[1:], None], strict=True):
        row, count = rows[position], counts[position]
        if following is None:
            return position if count >= usual > 1 else used[0]
        over_words = not _numbers(rows[following])
        has_row_names = count == usual - 1 and not over_words and (not row[0].strip() or len(row) == count)
        sparse = 2 * count <= usual and not has_row_names
        set_apart = over_words and count < counts[following] and (following > position + 1 or len(row) < usual - 1)
        comment = over_words and row[0].startswith("#") and (len(row) != usual or row[0].startswith("# "))
        labelled = count < usual and row[0].rstrip().endswith(":")
        if not (sparse or set_apart or comment or labelled):
            return position
    return used[0]


def refuse_missing_header(header: Row, below: list[Row], number: int) -> None:
    """Names are not numbers, apart from years and the 0, 1, 2 of an unnamed frame."""
    numbers = _numbers(header)
    if not numbers or not below:
        return
    number_columns = _numbers(below[0][: len(header)])
    if not all(NUMBER.fullmatch(header[at].strip()) for at in number_columns):
        return
    cells = [header[at].strip() for at in numbers]
    if all(cell.isdecimal() and len(cell) < 5 for cell in cells) and len(cells) > 1:
        values = [int(cell) for cell in cells]
        counting = values[0] <= 1 and values == list(range(values[0], values[0] + len(values)))
        years = values == sorted(set(values)) and values[0] >= 1800 and values[-1] <= 2200
        if counting or years:
            return
    raise GlmError(
        "invalid_file",
        f"Row {number} of the file should name the columns, but it has numbers such as {quoted(cells[0])}. Give the "
        f"row that has the names with the file option `header_row` ({number} for this one), or 0 if there is none.",
        field="header_row",
    )


def _numbers(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if len(cell) < 50 and NUMBER.fullmatch(cell.strip())]
