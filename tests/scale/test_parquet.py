"""Tables that stay on disk."""

import datetime
import gc
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmengine import GlmError, LocalExecutor, Runtime, Spec, Table, fit_table, parquet
from glmengine.executors import shelf
from glmengine.executors.base import Branch, merge_all, pair_up
from glmengine.parquet import FileChanged, FileDamaged, read_parquet
from tests.scale.support import claims, on_disk

LINE = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}  # Least squares: 0.6 + 0.8 x.
SPEC = Spec.from_options({"formula": "count ~ ns(x, 3) + poly(z, 2) + region", "family": "poisson"})


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def estimates(table, formula="y ~ x"):
    return fit_table(table, Spec.from_options({"formula": formula})).estimates


def open_in(folder):
    links = (Path("/proc/self/fd") / name for name in os.listdir("/proc/self/fd"))  # noqa: PTH208
    return [link for link in links if link.exists() and link.readlink().is_relative_to(folder)]


@settings(derandomize=True, max_examples=60)
@given(st.integers(1, 70), st.sets(st.integers(1, 69)))
def test_the_order_of_merging_does_not_depend_on_how_the_work_is_shared(count, cuts):
    def bracket(left, right):
        return f"({left} {right})"

    leaves, ends = [Branch(i, 1, str(i)) for i in range(count)], [0, *sorted(cuts), 70]
    shares = [branch for k in range(len(ends) - 1) for branch in pair_up(leaves[ends[k] : ends[k + 1]], bracket)]
    whole = merge_all(leaves, bracket)
    assert merge_all(shares, bracket) == whole
    assert whole.replace("(", "").replace(")", "").split() == [leaf.summary for leaf in leaves]


def test_each_block_is_encoded_once_and_the_spill_is_gone_afterwards(tmp_path, monkeypatch):
    frame, spill, reads, files = claims(), tmp_path / "spill", [], set()
    spill.mkdir()
    table, real = on_disk(frame, tmp_path, 100), parquet._Reader.column
    monkeypatch.setattr(parquet._Reader, "column", lambda *call: reads.append(call) or real(*call))

    def watch(progress):
        if progress.stage == "fitting":
            files.update(open_in(spill))
            assert progress.iteration == 1 or not reads
            assert not list(spill.iterdir())
            reads.clear()

    model = fit_table(table, SPEC, Runtime(LocalExecutor(2, 0, spill), watch=watch))
    assert files and not open_in(spill)
    assert model.to_json() == fit_table(Table.from_arrow(pa.table(frame), 100), SPEC).to_json()


def test_a_cancelled_fit_gives_up_its_spill_while_its_error_is_still_held(tmp_path):
    def cancel(progress):
        if progress.iteration == 2:
            assert open_in(tmp_path / "spill")
            raise TimeoutError

    (tmp_path / "spill").mkdir()
    with pytest.raises(TimeoutError) as held:
        runtime = Runtime(LocalExecutor(1, 0, tmp_path / "spill"), watch=cancel)
        fit_table(on_disk(claims(), tmp_path, 100), SPEC, runtime)
    assert held.traceback and not open_in(tmp_path / "spill")


@pytest.mark.parametrize("trouble", ["nearly full", "absent"])
def test_without_room_to_spill_the_answer_is_the_same(tmp_path, monkeypatch, trouble):
    table, folder = on_disk(claims(), tmp_path, 100), tmp_path / "spill"
    if trouble == "nearly full":
        folder.mkdir()
        monkeypatch.setattr(shelf, "SPARE_DISK", 2**62)
    gc.collect()
    runtime = Runtime(LocalExecutor(1, 0, folder), watch=lambda _: open_in(folder) and pytest.fail("spilled"))
    assert fit_table(table, SPEC, runtime).to_json() == fit_table(table, SPEC).to_json()


def test_a_folder_as_writers_leave_it(tmp_path):
    for place, rows in {"year=2023/zip=007": slice(2), "year=2024/zip=a%20b": slice(2, 5)}.items():
        columns = {name: values[rows] for name, values in LINE.items()}
        x = pa.array(columns["x"], pa.int32() if rows.start else pa.float64())
        day = [datetime.date(2024, 1, number) for number in columns["x"]]
        write(tmp_path / place / "part-0", {**columns, "x": x, "day": day, "tags": [["a"]] * len(x)})
    write(tmp_path / "year=2024/zip=1/part-1", {"x": pa.nulls(0), "y": pa.nulls(0), "day": pa.nulls(0)})
    for junk in ("_SUCCESS", ".part-0.crc"):
        (tmp_path / junk).write_text("")
    table = read_parquet(tmp_path)
    assert table.kinds == {"x": "number", "y": "number", "day": "date", "year": "number", "zip": "text"}
    assert estimates(table) == pytest.approx([0.6, 0.8])
    assert estimates(table, "y ~ 0 + zip") == pytest.approx([2, 11 / 3])
    assert estimates(table, "y ~ year")[1] == pytest.approx(5 / 3)


@pytest.mark.parametrize("second", [{"x": [1]}, {"x": ["one"], "y": [1]}])
def test_files_that_disagree_are_named(tmp_path, second):
    write(tmp_path / "a", LINE)
    write(tmp_path / "odd", second)
    with pytest.raises(GlmError, match="odd' differs"):
        read_parquet(tmp_path)


def test_an_error_counts_rows_across_files(tmp_path):
    frame = claims()
    frame.loc[777, "count"] = frame.loc[900, "count"] = -1
    with pytest.raises(GlmError) as caught:
        fit_table(on_disk(frame, tmp_path, 100), SPEC)
    assert (caught.value.code, caught.value.row) == ("invalid_response", 778)


def test_a_rewrite_that_keeps_the_size_and_the_time_is_noticed(tmp_path):
    write(path := tmp_path / "a", LINE)
    table, before = read_parquet(tmp_path), path.stat()
    write(path, {**LINE, "y": LINE["y"][::-1]})
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    with pytest.raises(FileChanged):
        estimates(table)


def test_a_damaged_page_is_noticed(tmp_path):
    write(path := tmp_path / "a", {"x": [1.5, 2.5], "y": [1.0, 2.0]}, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.array([1.5, 2.5]).tobytes(), np.array([1.5, 3.5]).tobytes()))
    with pytest.raises(FileDamaged):
        estimates(read_parquet(path))
