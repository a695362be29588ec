"""Columns are the same however they are held, and the compiled sweeps over them agree with NumPy."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import glmengine
from glmengine.numerics import all_finite, at_counts

QUICK = settings(max_examples=50, derandomize=True, deadline=None)
N_ROWS = 30_000


@QUICK
@given(
    cuts=st.lists(st.sampled_from([0, 1, 7500, 15_000, 15_001, 29_999, N_ROWS]), max_size=5),
    gaps=st.lists(st.integers(0, N_ROWS - 1), max_size=2),
    kind=st.sampled_from([pa.float64(), pa.float32(), pa.int32()]),
    block_rows=st.sampled_from([7500, 9000, N_ROWS]),
)
def test_arrows_chunks_do_not_show_in_a_block(cuts, gaps, kind, block_rows):
    expected = np.arange(float(N_ROWS))
    expected[gaps] = np.nan
    whole = pa.array(expected, from_pandas=True).cast(kind)
    chunks = pa.chunked_array([whole[start:stop] for start, stop in pairwise([0, *sorted(cuts), N_ROWS])])
    for block in glmengine.Table.from_arrow(pa.table({"x": chunks}), block_rows).partitions:
        column, part = block.column("x"), expected[block.start : block.start + block.n_rows]
        assert_array_equal(column.numbers(), part)
        assert (column.missing() is not None) == np.isnan(part).any()


@pytest.mark.parametrize(
    "names", [["a", "b"], [0, 1], pd.Index(["a", "b"], object), pd.MultiIndex.from_arrays([["a", "b"]])]
)
def test_any_index_names_the_columns(names):
    frame = pd.DataFrame(np.eye(2), columns=names)
    assert glmengine.Table.from_pandas(frame).names == [str(name) for name in frame.columns]


@QUICK
@given(arrays(st.sampled_from([np.float32, np.float64]), st.tuples(st.integers(0, 3), st.integers(0, 40))))
def test_all_finite(values):
    for view in (values, values.T, values[:, ::2]):
        assert all_finite(view) == np.isfinite(view).all()


@QUICK
@given(st.lists(st.integers(0, 4), max_size=30), st.lists(st.sampled_from([0.5, 1e300, np.inf, np.nan]), max_size=1))
def test_a_function_at_counts_is_the_function(counts, others):
    values = np.array(counts + others, float)
    assert_array_equal(at_counts(np.sqrt, values), np.sqrt(values))


@pytest.mark.parametrize("late", [0, 1, 20])
def test_a_third_value_anywhere_makes_a_response_not_two_valued(late):
    y = [0.0, 1.0] * 10
    y.insert(late, 0.5)
    result = glmengine.fit("y ~ 1", pd.DataFrame({"y": y}), family="binomial")
    assert result.model.event_level is None
    assert result.estimates == pytest.approx([0], abs=1e-12)
