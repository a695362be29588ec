"""Text files as people save them: each gives the clean file's table, or a refusal that names the cure."""

import csv
import datetime as dt
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmengine.errors import GlmError
from service.ingest import FileLimits, ReadOptions, read_file
from service.ingest.cells import BATCH_BYTES

CLEAN = "city,income,spend\nGenève,1901.79,34\nSan José,7062.95,10.9\nZürich,862.5,-18.5\n"
TABLE = {"city": ["Genève", "San José", "Zürich"], "income": [1901.79, 7062.95, 862.5], "spend": [34, 10.9, -18.5]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, **options):
    return read_file(text.encode() if isinstance(text, str) else text, ReadOptions(**options))


def values(text, **options):
    return read(text, **options).table().to_pydict()


def file_of(cells, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "n"), *((cell, 1) for cell in cells)])
    return text.getvalue()


def refusal(text, **options):
    with pytest.raises(GlmError) as caught:
        read(text, **options)
    return caught.value


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("San José", '"San José"').replace(",", "  "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "grouped by points": GERMAN.replace("1901", "1.901"),
    "grouped by spaces": GERMAN.replace("1901", "1\u202f901"),
    "grouped by commas": CLEAN.replace("1901.79", '"1,901.79"'),
    "declared delimiter": "sep=;\n" + GERMAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "labelled title": "Exported,2024-01-01,\n,,\n" + CLEAN,
    "title over semicolons": "Spending, by city, in euros\n" + GERMAN,
    "labels above": "Name:,Bob\nDate:,today\n\n" + CLEAN,
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("José", "José\u200b"),
    "comments": "# a, b, c\n" * 100 + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("Genève,1901.79", ' "Genève" , "1901.79"'),
    "empty margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "delimiter after each row": CLEAN.replace("\n", ",\n").replace("spend,", "spend"),
    "delimiter after the header": CLEAN.replace("spend", "spend,"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_each_way_of_saving_gives_the_clean_table(way):
    assert values(SAVED_AS[way]) == TABLE


def test_notes_say_how_the_file_was_read():
    assert read(CLEAN).notes == []
    notes = read(("Survey\n" + GERMAN.replace("1901", "1.901")).encode("cp1252")).notes
    assert {note.code for note in notes} == {"encoding", "delimiter", "title_rows", "decimal_comma", "thousands"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "-Inf"], [1000, 2, 0.5, float("-inf")]),
        (["$1,200.50", "-$3", "($4.25)", "7"], [1200.5, -3, -4.25, 7]),
        (["12.5%", "1.1%", "−3%"], [0.125, 0.011, -0.03]),
        (["1'234.5", "12,34,567.5", "１２", "8.5-"], [1234.5, 1234567.5, 12, -8.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1", "", "NA", "N/A", "NaN", "null", "#N/A", " n/a "], [1] + [None] * 7),
        (["a", "", "NA", "N/A", "None", "nan"], ["a", None, None, None, "None", "nan"]),
        (["00501", "1234"], ["00501", "1234"]),
        (["9007199254740993", "", "9007199254740992"], [2**53 + 1, None, 2**53]),
        (["18446744073709551617", "1"], ["18446744073709551617", "1"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["yes", "no", "T", "F"], ["yes", "no", "T", "F"]),
        (["0x10", "1²", "1.2.10", "25-29"], ["0x10", "1²", "1.2.10", "25-29"]),
        (
            ["2024-02-29", "2024/3/1", "5 Mar 2024", "March 6th, 2024"],
            [dt.date(2024, *d) for d in [(2, 29), (3, 1), (3, 5), (3, 6)]],
        ),
        (["01/02/2024", "13/02/2024"], [dt.date(2024, 2, 1), dt.date(2024, 2, 13)]),
        (["01/02/24", "2/13/99"], [dt.date(2024, 1, 2), dt.date(1999, 2, 13)]),
        (["01.02.2024", "05-Mar-24"], [dt.date(2024, 2, 1), dt.date(2024, 3, 5)]),
        (["2024-01-02 00:00:00"], [dt.date(2024, 1, 2)]),
        (
            ["2024-01-02T03:04:05.5+01:30", "1/13/2024 12:05 AM"],
            [dt.datetime(2024, 1, 2, 1, 34, 5, 500000), dt.datetime(2024, 1, 13, 0, 5)],
        ),
        (["2023-02-29", "2023-02-28"], ["2023-02-29", "2023-02-28"]),
        (["two\nlines", 'a "b"'], ["two\nlines", 'a "b"']),
    ],
)
def test_cells_are_typed_by_their_whole_column(cells, expected):
    reading = read(file_of(cells))
    assert reading.table()["x"].to_pylist() == expected
    assert reading.columns[0].n_missing == expected.count(None)


@pytest.mark.parametrize(
    ("text", "row", "option", "setting", "expected"),
    [
        (file_of(["5", "1,234"]), 2, "decimal", ".", [5, 1234]),
        (file_of(["5", "1,234"]), 2, "decimal", ",", [5, 1.234]),
        (file_of(["5", "1.234"], ";"), 2, "decimal", ",", [5, 1234]),
        (file_of(["3/3/2024", "1/2/2024"]), 2, "date_order", "mdy", [dt.date(2024, 3, 3), dt.date(2024, 1, 2)]),
        (file_of(["24-01-15"]), 1, "date_order", "ymd", [dt.date(2024, 1, 15)]),
        (file_of(["13/1/2024", "1/13/2024"]), 2, "text_columns", ("x",), ["13/1/2024", "1/13/2024"]),
        (file_of(["$1", "$2", "€3"]), 3, "text_columns", ("n,x",), ["$1", "$2", "€3"]),
        (file_of(["a", "b", "Total"]), 3, "skip_footer", 1, ["a", "b"]),
        (file_of(["a", "b", "Total"]), 3, "skip_footer", 0, ["a", "b", "Total"]),
        ("g,x\na,1\nb,2\nc,4\n,7\n", 4, "skip_footer", 1, [1, 2, 4]),
        ("x,y\n1,5\n2,6\n4,7\n7,18\n", 4, "skip_footer", 1, [1, 2, 4]),
        ("n,x\n1,2\n3\n4,5\n", 2, "short_rows", "pad", [2, None, 5]),
        ("n,x\n1,2\n3\n4,5\n", 2, "short_rows", "drop", [2, 5]),
        ("x,x\n1,2\n", None, "duplicate_names", "number", [1]),
        ("x,2.5\na,2\n", None, "header_row", 1, ["a"]),
    ],
)
def test_what_is_ambiguous_is_refused_until_an_option_settles_it(text, row, option, setting, expected):
    error = refusal(text)
    assert (error.code, error.row, error.field) == ("invalid_file", row, option)
    assert f"`{option}" in error.detail
    assert values(text, **{option: setting})["x"] == expected


def test_one_column_settles_another():
    assert values("a\tb\n1.234\t0,5\n")["a"] == [1234]
    assert values('a,b\n"1,234",0.5\n')["a"] == [1234]
    assert values("a,b\n1/2/2024,13/2/2024\n")["a"] == [dt.date(2024, 2, 1)]


def test_rows_that_only_resemble_totals_are_kept():
    assert read(file_of(["a", "Total", "b", "Total"])).n_rows == 4
    assert read("x,y\n1,5\n2,6\n3,7\n6,1\n").n_rows == 4


def test_headers():
    assert values("1,2.5\n3,4\n", header_row=0) == {"column_1": [1, 3], "column_2": [2.5, 4]}
    assert values("x,y\nkg,m\n1,2\n3,4\nSource: us\n", skip_rows=1, skip_footer=1) == {"x": [1, 3], "y": [2, 4]}
    assert list(values("land,2019,2020\na,1,2\n")) == ["land", "2019", "2020"]
    assert list(values("a,,c\nu,v,w\n")) == ["a", "column_2", "c"]
    assert list(values("x,x,x_2\n1,2,3\n", duplicate_names="number")) == ["x", "x_2_", "x_2"]
    assert values("x\n1,5\n2,5\n") == {"x": [1.5, 2.5]}


@pytest.mark.parametrize("text", ['"","x"\n"1",5\n"2",NA\n', '"x"\n"1" 5\n"2" NA\n'.replace(" ", ","), ",x\n1,5\n2,\n"])
def test_row_numbers_keep_the_empty_name(text):
    assert values(text) == {"": [1, 2], "x": [5, None]}


def test_na_among_codes_is_a_code_that_fits_must_mention():
    reading = read(file_of(["DE", "NA", "US"]))
    assert reading.table()["x"].to_pylist() == ["DE", "NA", "US"]
    [note] = reading.notes
    assert (note.code, note.column, note.warn) == ("na_is_code", "x", True)
    assert "`missing_values`" in note.message
    assert values(file_of(["DE", "NA"]), missing_values=("NA",))["x"] == ["DE", None]


@pytest.mark.parametrize("ragged_end", ["", "  \n"])
def test_r_quotes_namibia_but_not_a_missing_value(ragged_end):
    assert values('"x","n"\n"DE",1\nNA,2\n"NA",3\n' + ragged_end)["x"] == ["DE", None, "NA"]


def test_listed_missing_values():
    table = values("x,g\n-99.0,EMEA\nNA,NA\n3,?\n", missing_values=("-99,?",))
    assert table == {"x": [None, None, 3], "g": ["EMEA", "NA", None]}


def test_a_stray_word_leaves_text_whose_numbers_the_engine_can_see():
    reading = read(file_of(["1.901,5 €", "2,5 €", "12O0"], ";"))
    assert reading.table()["x"].to_pylist() == ["1901.5", "2.5", "12O0"]
    assert "'12O0' in row 3" in reading.notes[-1].message


def test_a_decimal_mark_that_was_given_is_never_overruled():
    assert read(file_of(["1.5", "2.5"], ";"), decimal=",").columns[0].type == "text"


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "invalid_file", "empty"),
        (b"x,y\n", "no_rows", "no rows"),
        (b"x,y\n1,2\n1,2,3\n4,5\n", "invalid_file", "Row 2"),
        (b'x,y\n1,a\n2,"b\n3,c\n', "invalid_file", "line 3"),
        (b'x,y\n1,"a\n2,"b\n3,c\n', "invalid_file", "line 2"),
        ("x,y\n1,2\n".encode("utf-16-le"), "invalid_file", "UTF-16"),
        (gzip.compress(b"x,y\n1,2\n")[:-9], "invalid_file", "cut short"),
        (b"%PDF-1.7", "invalid_file", "PDF"),
        (b"--------------abc\r\nContent-Disposition: form-data\r\n", "invalid_file", "--data-binary"),
    ],
)
def test_what_is_no_table_is_refused_with_its_cause(content, code, words):
    error = refusal(content)
    assert error.code == code
    assert words in error.detail


@pytest.mark.parametrize(
    "options", [{"sheet": "1"}, {"delimiter": "ab"}, {"decimal": ";"}, {"header_row": -1}, {"text_columns": ("z",)}]
)
def test_an_option_that_cannot_apply_is_refused(options):
    assert refusal(CLEAN, **options).field in options


MANY = 250_000  # Rows enough for several batches.


@pytest.mark.parametrize("memory_bytes", [0, 2**29])
@pytest.mark.parametrize(
    ("usual", "late", "first", "last"),
    [
        ("12345", "1.5", 12345, 1.5),
        ("12345", "007", "12345", "007"),
        ("12.50", "oops", "12.50", "oops"),
        ("12345", "9007199254740993", 12345, 2**53 + 1),
        ("1.234", "0,5", 1234, 0.5),
        ("12,50", "1.234", 12.5, 1234),
        ("NA", "DE", "NA", "DE"),
        ("Bern", "Zürich", "Bern", "Zürich"),
        ("1/2/2024", "1/13/2024", dt.date(2024, 1, 2), dt.date(2024, 1, 13)),
    ],
)
def test_the_last_row_has_its_say(tmp_path, memory_bytes, usual, late, first, last):
    path = tmp_path / "late.tsv"
    path.write_bytes(("x\tnn\n" + f"{usual}\t100\n" * MANY + f"{late}\t100\n").encode("cp1252"))
    reading = read_file(path, limits=FileLimits(memory_bytes=memory_bytes))
    column = reading.table()["x"]
    assert column.num_chunks > 1
    assert reading.in_memory == bool(memory_bytes)
    assert (len(column), column[0].as_py(), column[-1].as_py()) == (MANY + 1, first, last)


def test_a_late_byte_that_is_not_utf8_is_refused():
    with pytest.raises(GlmError, match="mixes them"):
        read_file(("town,n\n" + "Zürich,1\n" * MANY).encode() + b"Z\xfcrich,1\n")


@pytest.mark.parametrize("shift", range(11))
def test_a_line_break_in_a_cell_is_the_same_wherever_a_block_ends(shift):
    text = f"n,note\r\n1,{'z' * (shift + 1)}\r\n" + '1,"x\r\nyy"\r\n' * 100_000
    assert read_file(text.encode()).table()["note"][1:].cast(pa.string()).unique().to_pylist() == ["x\nyy"]


def test_long_rows_come_in_short_batches():
    reading = read_file(("note,n\n" + f"{'a' * 100_000},1\n" * 800).encode())
    sizes = [batch.num_rows for batch in reading.batches()]
    assert sum(sizes) == 800 and max(sizes) * 100_000 <= BATCH_BYTES


def test_a_late_short_row_loses_and_repeats_nothing():
    text = "x,y\n" + "".join(f"{n},1\n" for n in range(2 * MANY)) + "-1\n"
    assert refusal(text).row == 2 * MANY + 1
    assert read(text, short_rows="pad").table()["x"].equals(pa.chunked_array([[*range(2 * MANY), -1]], pa.float64()))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False) | st.none(), min_size=1), st.sampled_from([",.", "\t.", ";,"]))
def test_any_float_is_read_back_exactly(numbers, marks):
    cells = ["" if number is None else repr(number).replace(".", marks[1]) for number in numbers]
    assert values(file_of(cells, marks[0]), decimal=marks[1], skip_footer=0)["x"] == numbers


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.dates(dt.date(1000, 1, 1)), min_size=1),
    st.sampled_from(
        [("%Y-%m-%d", None), ("%d/%m/%Y", "dmy"), ("%m-%d-%Y", "mdy"), ("%a, %d %b %Y", None), ("%B %d, %Y", None)]
    ),
)
def test_any_date_is_read_back(dates, spelling):
    assert values(file_of([date.strftime(spelling[0]) for date in dates]), date_order=spelling[1])["x"] == dates
