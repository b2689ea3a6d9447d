"""Passes over blocks give what numpy gives on whole arrays."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdmpy.rows import local
from hdmpy.rows.column import ROW_NUMBERS, derive, stack
from hdmpy.rows.groups import Groups
from hdmpy.rows.local import LocalRows
from hdmpy.rows.sums import extremes, together, total
from tests.helpers import CALLS, simulate, use_three_blocks

N = 200
VALUES = np.random.default_rng(0).normal(size=(N, 3))


@pytest.fixture(params=["one block", "three blocks"])
def rows(request, monkeypatch):
    if request.param == "three blocks":
        use_three_blocks(monkeypatch)
    return LocalRows(N, 3)


def test_arithmetic_and_sums(rows):
    x = rows.attach(VALUES)
    column = (1 - x[:, 0]) * abs(x @ np.array([1.0, 2, 3])) / 2
    expected = (1 - VALUES[:, 0]) * np.abs(VALUES @ [1, 2, 3]) / 2
    assert_allclose(rows.collect(column), expected)
    assert_allclose(total(rows, stack(column, x)), [expected.sum(), *VALUES.sum(axis=0)])
    assert_array_equal(extremes(rows, x), [VALUES.min(axis=0), VALUES.max(axis=0)])


def test_sums_share_a_pass_and_lists_are_joined(rows):
    numbers = derive(np.ndarray.tolist, ROW_NUMBERS)
    assert rows.sum(together, derive(len, ROW_NUMBERS), numbers) == (N, list(range(N)))


def test_fewer_rows_keep_their_columns(rows):
    x = rows.attach(VALUES)
    positive = rows.where(x[:, 0] > 0)
    stored = positive.store(x[:, 1] * 2)
    both = positive.where(stored > 0)
    is_in = (VALUES[:, :2] > 0).all(axis=1)
    assert both.count == is_in.sum()
    assert_array_equal(both.collect(stored), 2 * VALUES[is_in, 1])
    assert_array_equal(both.collect(ROW_NUMBERS), np.flatnonzero(is_in))


@pytest.mark.parametrize("count", [4, 150])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_groups(rows, count, is_sorted):
    codes = np.random.default_rng(1).permutation(N) % count
    codes = np.sort(codes) if is_sorted else codes
    groups, x = Groups.of(rows, codes), rows.attach(VALUES)
    expected = pd.DataFrame(VALUES).groupby(codes).sum().to_numpy()
    assert_allclose(groups.sum(rows, x), expected)
    assert_allclose(groups.sum(rows, x[:, 1]), expected[:, 1])

    # Each group is in one block, so counting groups block by block counts each once.
    grouped = rows.grouped(groups.codes)
    assert grouped.sum(lambda own: len(np.unique(own)), groups.codes) == count
    assert_array_equal(grouped.collect(x), VALUES)


def test_constancy_is_judged_across_blocks(rows):
    one_group = Groups.of(rows, np.zeros(N, dtype=int))
    assert not one_group.is_constant(rows, ROW_NUMBERS < N // 7)
    assert one_group.is_constant(rows, ROW_NUMBERS < N)


def test_tall_data_is_cut_into_blocks():
    rows = LocalRows(10**6, 100)
    lengths = rows.sum(lambda own: [len(own)], ROW_NUMBERS)
    assert not rows.keeps_columns and sum(lengths) == 10**6 and max(lengths) <= local.LONGEST


@pytest.mark.parametrize("name", CALLS)
def test_a_result_holds_no_block(name, monkeypatch):
    """Nor does a cycle of references, which would keep a working copy until the next collection."""
    blocks, construct = weakref.WeakSet(), local.Block.__init__

    def remembered(block, where):
        construct(block, where)
        blocks.add(block)

    monkeypatch.setattr(local.Block, "__init__", remembered)
    gc.disable()
    try:
        fit = CALLS[name](simulate())
        assert fit.nobs == 300 and not blocks
    finally:
        gc.enable()
