"""Summaries of blocks merge into those of all their rows."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdmpy.rows.summaries import Bounds, Moments

CUTS = [1, 4, 11]


@pytest.mark.parametrize("seed", range(20))
def test_bounds_find_a_third_value_that_no_block_sees(seed):
    values = np.sort(np.random.default_rng(seed).integers(0, [1, 2, 3, 3], size=(14, 4)), axis=0)
    found = reduce(add, map(Bounds.of, np.split(values.astype(float), CUTS)))
    assert_array_equal([found.least, found.greatest], [values.min(axis=0), values.max(axis=0)])
    assert_array_equal(found.between == 1, [len(set(own)) == 3 for own in values.T])


def test_moments_keep_their_digits_far_from_zero_and_pass_over_weightless_blocks():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(14, 2)), np.append(np.zeros(4), rng.uniform(size=10))
    blocks = np.split(np.sqrt(weights), CUTS), np.split(values + 1e7, CUTS)
    found, means = (
        reduce(add, map(Moments.of, *blocks, strict=True)),
        np.average(values, 0, weights),
    )
    assert_allclose(found.means, means + 1e7, rtol=1e-14)
    assert_allclose(found.squares(centred=True), weights @ (values - means) ** 2, rtol=1e-7)
    assert_allclose(found.squares(centred=False), weights @ (values + 1e7) ** 2)
