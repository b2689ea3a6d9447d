"""Absorbed slopes, against dummies in statsmodels and against R's fixest."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from hdmpy.linalg import absorber
from tests.helpers import CALLS, CORE, assert_same, simulate

DUMMIES = {
    "id[t]": "C(id) + C(id):t",
    "id[[t]]": "C(id):t",
    "id[t, x1] + t": "C(id) + C(id):t + C(id):x1 + C(t)",
    "id[t] + id[[x1]]": "C(id) + C(id):t + C(id):x1",
    "g^k[t] + id": "C(g):C(k) + C(g):C(k):t + C(id)",
    "id + id[[I(t**2)]] + g[[x2]]": "C(id) + C(id):I(t**2) + C(g):x2",
}


@pytest.fixture
def data():
    data = simulate().sample(frac=0.9, random_state=0).reset_index(drop=True)
    return data.assign(y=data.y + np.sin(data.id) * data.t, d=data.d + np.cos(data.id) * data.t / 3)


@pytest.mark.parametrize(
    ("effects", "estimate", "robust", "clustered"),
    [  # From fixest 0.14.2: feols(y ~ d | effects, weights = ~w), on simulate().
        ("id[t]", 0.736563409763, 0.066397860603, 0.0738580883317),
        ("id[[t]]", 0.78247685259, 0.0623339684623, 0.0698848150373),
        ("id[[t]] + g", 0.725313012274, 0.0549199734274, 0.0575967024298),
        ("g^k[t] + id", 0.735416037715, 0.0561216166359, 0.0565822358915),
        ("id[[t, x1]] + k[x2]", 0.808688591756, 0.0558253340268, 0.0724686250637),
    ],
)
def test_against_fixest(effects, estimate, robust, clustered):
    for options, error in (({}, robust), ({"cluster": "id", "cov_type": "CR1"}, clustered)):
        fit = CALLS["pdslasso"](simulate(), "1", f" | {effects}", weights="w", **options)
        assert (fit.params["d"], fit.bse["d"]) == approx((estimate, error), rel=1e-9)


@pytest.mark.parametrize("effects", DUMMIES)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC2"])
def test_against_dummies(data, effects, cov_type):
    fit = CALLS["pdslasso"](data, "1", f" | {effects}", cov_type=cov_type, weights="w")
    expected = smf.wls(f"y ~ d + {DUMMIES[effects]}", data, weights=data.w).fit(cov_type=cov_type)
    assert (fit.params["d"], fit.bse["d"]) == approx((expected.params["d"], expected.bse["d"]))
    assert_allclose(fit.predict(data), expected.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("effects", DUMMIES)
@pytest.mark.parametrize("name", [*CORE, "ujive", "cross_fit"])
def test_every_estimator_absorbs_slopes(data, effects, name):
    kept = CALLS[name](data, keep=DUMMIES[effects], cov_type="HC1")
    assert_same(CALLS[name](data, end=f" | {effects}"), kept, 1e-6)


def test_cross_validation_fits_the_slopes_on_the_training_rows(data):
    data["fold"] = data.t % 3
    options = {"folds": "fold", "n_lambdas": 8}
    absorbed = hdmpy.cvlasso("y ~ x0 + x1 + x2 | g[t]", data, **options)
    kept = hdmpy.cvlasso("y ~ x0 + x1 + x2", data, keep="g + g:t", **options)
    assert_allclose(absorbed.errors, kept.errors)


def test_short_units_and_calendar_years(data):
    data = data[(data.id > 3) | (data.t <= data.id)].assign(year=lambda d: d.t + 2000)
    fit = CALLS["pdslasso"](data, "1", " | id[year, I(year**2), I(year**3)]", cov_type="nonrobust")
    # statsmodels is inexact on dependent columns, so a unit gets no more powers than it has rows.
    trends = [
        (data.id == unit) * data.t**power
        for unit, rows in data.id.value_counts().items()
        for power in range(min(rows, 4))
    ]
    expected = sm.OLS(
        data.y, pd.concat([data.d, *trends], axis=1, keys=["d", *range(len(trends))])
    ).fit()
    assert (fit.params["d"], fit.bse["d"]) == approx((expected.params["d"], expected.bse["d"]))
    assert fit.df_resid == expected.df_resid


def test_the_slopes_are_reported(data):
    fit = CALLS["pdslasso"](data, "1", " | id[t]")
    expected = smf.ols("y ~ 0 + C(id) + C(id):t + d", data).fit().params
    assert_allclose(fit.fixed_effects["id"], expected[:30])
    assert_allclose(fit.fixed_effects["id[[t]]"], expected[30:60])
    assert "id[t] (30)" in str(fit)


def test_two_sets_of_slopes_by_iteration(data, monkeypatch):
    direct = CALLS["pdslasso"](data, end=" | id[t] + t[x5]")
    monkeypatch.setattr(absorber, "MOST_DIRECT", 5)
    iterated = CALLS["pdslasso"](data, end=" | id[t] + t[x5]")
    assert_allclose(iterated.params, direct.params, 1e-8)
    assert_allclose(iterated.predict(data), direct.fittedvalues, atol=1e-7)


def test_any_number_of_units():
    rng, units = np.random.default_rng(0), 50_000
    y, d = rng.normal(size=(2, units, 4)) + rng.normal(size=(units, 1)) * np.arange(4)
    data = pd.DataFrame({"y": y.ravel(), "d": d.ravel()})
    data = data.assign(id=data.index // 4, t=data.index % 4)
    trend = np.vander(np.arange(4), 2)
    y, d = (values - values @ trend @ np.linalg.pinv(trend) for values in (y, d))
    y, d = y - y.mean(axis=0), d - d.mean(axis=0)
    fit = hdmpy.pdslasso("y ~ 1 | id[t] + t", data, treatment="d", cluster="id")
    assert fit.params["d"] == approx((y * d).sum() / (d * d).sum())


def test_a_caret_joins_groups(data):
    caret = CALLS["pdslasso"](data, end=" | g^t + id", cluster="g^k")
    assert_same(caret, CALLS["pdslasso"](data, end=" | g:t + id", cluster="g:k"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "id[t]"}, r"C\(id\):t"),
        ({"keep": "id[[t]]"}, r"C\(id\):t"),
        ({"cluster": "id[t]"}, r"after \|"),
        ({"x": "I(id[t])"}, "do not belong"),
        ({"end": " | id[g]"}, "slope variable 'g' must be numeric"),
        ({"end": " | id[t + x1]"}, r"I\("),
        ({"end": " | id[1]"}, "slope variable"),
        ({"end": " | id[d]"}, "absorbed by the fixed effects"),
    ],
)
def test_brackets_are_never_python_s_indexing(data, options, message):
    with pytest.raises(ValueError, match=message):
        CALLS["pdslasso"](data, **options)
