"""Influence functions give the covariance between the estimates of different regressions."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from hdmpy.inference.influence import Influence
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.local import LocalRows


@pytest.mark.parametrize("robust", [True, False])
def test_two_slopes_covary_as_the_slope_of_their_sum_shows(robust):
    rng, count = np.random.default_rng(0), 60
    x = rng.normal(size=count)
    one, other = (rng.normal(size=(count, 2)) @ [[1, 0.6], [0, 1]] * (1 + x[:, None] ** 2)).T
    fits = [sm.OLS(y, x).fit() for y in (one, other, one + other)]
    variances = [fit.cov_HC0[0, 0] if robust else fit.ssr / count / (x @ x) for fit in fits]

    rows = LocalRows(count, 1)
    weights = rows.attach(x[:, None] / (x @ x))
    parts = [Influence(1, weights, rows.attach(fit.resid[:, None])) for fit in fits[:2]]
    cov = Influence.side_by_side(parts).covariance(ScoreVariance.independent(rows, robust))
    assert_allclose([*cov.diagonal(), cov.sum()], variances)
