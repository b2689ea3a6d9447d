"""Cells that are found block by block give what a table of all of them gives."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdmpy
from hdmpy.data import columns
from hdmpy.rows import cells
from tests.helpers import CALLS, X, assert_same, every, simulate, use_three_blocks

ERRORS = {
    "one series": {"cov_type": "HAC", "bandwidth": 7},
    "shared periods": {"cov_type": "DK", "time": "pair", "bandwidth": 3},
    "short panels": {"cov_type": "HAC", "time": "t", "panel": "id"},
    "long panels": {"cov_type": "HAC", "time": "pair", "panel": "g", "kernel": "parzen"},
    "two clusterings": {"cluster": ["id", "k:g"], "cov_type": "CR1"},
    "CR2": {"cluster": ["id", "k:g"], "cov_type": "CR2", "weights": "w"},
}


@pytest.mark.parametrize(
    ("errors", "are_dummies_sparse", "is_shuffled"),
    every(3, product(ERRORS, [False, True], [False, True])),
)
def test_cells_need_not_be_listed(errors, are_dummies_sparse, is_shuffled, monkeypatch):
    data = simulate(1200).assign(pair=np.arange(1200) // 2)
    data = data.sample(frac=0.9, random_state=0)
    data = data if is_shuffled else data.sort_index()
    if are_dummies_sparse:
        monkeypatch.setattr(columns, "SPARSE_CELLS", 0)

    def fits():
        options = {"penalty": hdmpy.Penalty(center=True), **ERRORS[errors]}
        return [CALLS[name](data, f"{X} + C(t):g", **options) for name in ("rlasso", "pdslasso")]

    with monkeypatch.context() as patch:
        patch.setattr(cells, "ROWS_PER_LISTED_CELL", 0)
        listed = fits()
    use_three_blocks(monkeypatch)
    single, effect = fits()
    assert_allclose(single.loadings, listed[0].loadings, 1e-9)
    assert_allclose(single.bse, listed[0].bse, 1e-9)
    assert_same(effect, listed[1], 1e-9)
