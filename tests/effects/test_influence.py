"""Every estimator returns influence functions, which say what each row does to its estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdmpy
from hdmpy.results import label_effects
from tests.helpers import CALLS, X, simulate

ESTIMATORS = {
    "double selection": ("pdslasso", {}),
    "partialling out": ("pdslasso", {"method": "partialling_out"}),
    "cross-fitting": ("cross_fit", {}),
    "logit": ("logit", {}),
    "2SLS": ("ivlasso", {}),
    "partialling-out IV": ("ivlasso", {"method": "partialling_out"}),
    "UJIVE": ("ujive", {}),
    "LIML": ("ivlasso", {"method": "liml"}),
    "ATE": ("telasso", {}),
    "ATET": ("telasso", {"estimand": "atet"}),
}


@pytest.fixture
def last_fit(monkeypatch):
    """The fit behind the last result."""
    fits, construct = [], label_effects.Labeller.__init__

    def remembered(labeller, fit, *arguments):
        fits.append(fit)
        construct(labeller, fit, *arguments)

    monkeypatch.setattr(label_effects.Labeller, "__init__", remembered)
    return lambda: fits[-1]


@pytest.mark.parametrize("errors", [{}, {"cluster": "id", "weights": "w"}])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_they_give_the_reported_covariance(estimator, errors, last_fit):
    name, options = ESTIMATORS[estimator]
    data = simulate()
    result = CALLS[name](data, **options, **errors)
    scores = last_fit().design.sample.rows.collect(last_fit().reported.influence.scores)
    sums = np.bincount(data.id if errors else data.index, scores[:, 0])
    assert_allclose(sums @ sums, result.bse.item() ** 2)


@pytest.mark.parametrize("name", ["pdslasso", "logit", "ivlasso"])
def test_they_are_the_derivative_in_a_row_s_weight(name, last_fit):
    data = simulate().assign(w=1.0)
    options = {"include": X, "weights": "w", "small_sample": False, "safeguard": False}

    def estimate(frame):
        if name == "ivlasso":
            return hdmpy.ivlasso(f"y ~ {X} + [d ~ z0]", frame, **options)
        return CALLS[name](frame, **options)

    base = estimate(data).params.item()
    scores = last_fit().design.sample.rows.collect(last_fit().reported.influence.scores)
    for row in (3, 77, 150):
        heavier = data.assign(w=data.w + 1e-4 * (data.index == row))
        assert_allclose((estimate(heavier).params.item() - base) / 1e-4, scores[row, 0], 1e-3)
