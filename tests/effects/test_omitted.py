"""Bounds on the bias from omitted confounders."""

import pickle

import doubleml
import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.linear_model import LinearRegression, LogisticRegression

import hdmpy
from tests.helpers import CALLS, partitioned, simulate, use_three_blocks


def partial_rsquared(data, column, given, added):
    short, long = (
        smf.wls(f"{column} ~ {own}", data, weights=data.w).fit()
        for own in (given, f"{given} + {added}")
    )
    return 1 - long.ssr / short.ssr


@pytest.mark.parametrize("end", ["", " | t"])
def test_the_bound_is_the_regression_with_the_confounder(end):
    data = simulate()
    options = {"treatment": "d + b", "weights": "w", "cov_type": "nonrobust"}
    short, long = (
        hdmpy.pdslasso(f"y ~ 1{end}", data, keep=own, **options) for own in ("x1", "x0 + x1")
    )
    given = "b + x1" + " + C(t)" * bool(end)
    shares = (
        partial_rsquared(data, "y", f"d + {given}", "x0"),
        partial_rsquared(data, "d", given, "x0"),
    )
    row = short.omitted_variable_bounds(term="d").at(*shares).iloc[0]
    assert [row.estimate, row.std_error] == approx([long.params["d"], long.bse["d"]])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("options", [{}, {"cluster": "k"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("name", ["pdslasso", "cross_fit", "telasso"])
def test_the_robustness_values_are_where_the_bounds_reach_zero(name, options, sign):
    data = simulate(600)
    data["y"], data["k"] = sign * (data.y + data.b), data.index // 30
    found = CALLS[name](data, safeguard=False, **options).omitted_variable_bounds()
    value, at_level = found.robustness_value, found.robustness_value_alpha
    assert 0 < at_level < value < 1
    assert found.at(value, value).estimate.item() == approx(0, abs=1e-9)
    nearer = "conf_low" if sign > 0 else "conf_high"
    assert found.at(at_level, at_level)[nearer].item() == approx(0, abs=1e-5)


def test_clustered_errors_are_not_swapped_for_classical_ones():
    data, rng = simulate(), np.random.default_rng(2)
    data = data.assign(d=rng.normal(size=30)[data.id], y=lambda d: d.x0 + 3 * np.sin(d.id))
    fit = CALLS["pdslasso"](data, cluster="id")
    found = fit.omitted_variable_bounds()
    assert_allclose(found.at(0, 0)[["conf_low", "conf_high"]], fit.conf_int(), 0.01)
    assert found.robustness_value_alpha == 0 and "wider errors" in str(found)


def test_the_effect_on_the_treated_agrees_with_doubleml():
    data = simulate(1000)
    learners = {"outcome": LinearRegression(), "propensity": LogisticRegression(tol=1e-12)}
    problem = doubleml.DoubleMLData(data, "y", "b", ["x0", "x1"])
    theirs = doubleml.DoubleMLIRM(
        problem, *learners.values(), score="ATTE", draw_sample_splitting=False
    )
    theirs.set_sample_splitting(
        [(np.flatnonzero(data.k != k), np.flatnonzero(data.k == k)) for k in (1, 2, 3)]
    )
    bounds = theirs.fit().sensitivity_analysis(cf_y=0.04, cf_d=0.03).sensitivity_params["theta"]
    fit = hdmpy.telasso(
        "y ~ x0 + x1", data, treatment="b", estimand="atet", learner=learners, folds="k"
    )
    row = fit.omitted_variable_bounds().at(0.04, 0.03).iloc[0]
    assert [row.low, row.high] == approx([bounds["lower"].item(), bounds["upper"].item()], 1e-5)


@pytest.mark.parametrize("name", ["pdslasso", "cross_fit", "telasso"])
def test_a_benchmark_is_all_that_is_made_from_a_column(name):
    data = simulate(1000).assign(square=lambda d: d.x0**2)
    data["y"] += data.square
    made, stored = (
        CALLS[name](data, f"x0 + {term} + x1 + x2", safeguard=False).omitted_variable_bounds(
            names, 0.1
        )
        for term, names in (("I(x0**2)", "x0"), ("square", ["x0", "square"]))
    )
    assert_allclose(made.bounds, stored.bounds, 1e-7)
    assert made.bounds.r2_outcome.item() > 0.05 and made.bounds.r2_treatment.item() > 0.01


@pytest.mark.parametrize("name", ["pdslasso", "cross_fit", "telasso"])
def test_a_benchmark_that_does_not_matter_moves_nothing(name):
    fit = CALLS[name](simulate(1000), safeguard=False)
    assert_allclose(fit.omitted_variable_bounds("x9").bounds.estimate, fit.params.item(), 0.03)


def test_a_sparse_benchmark(monkeypatch):
    def bounds():
        fit = CALLS["cross_fit"](data, "x0 + x1 + C(id)", safeguard=False)
        return fit.omitted_variable_bounds(["id", "x1"], 0.5).bounds

    data = simulate(600)
    data = data.assign(y=data.y + 9 * (data.id == 3), d=data.d + 9 * (data.id == 3))
    expected = bounds()
    monkeypatch.setattr("hdmpy.data.columns.SPARSE_CELLS", 1)
    assert_allclose(bounds(), expected, 1e-7)
    assert expected.r2_treatment.item() > 0.1


@pytest.mark.parametrize("name", ["pdslasso", "telasso"])
def test_in_blocks_on_dask_and_after_pickling(name, monkeypatch):
    def bounds(data):
        fit = pickle.loads(
            pickle.dumps(CALLS[name](data, "x0 + x1 + g", cluster="id", weights="w"))
        )
        return pickle.loads(pickle.dumps(fit.omitted_variable_bounds("g", data=data))).bounds

    data = simulate(600)
    expected = bounds(data)
    assert_allclose(bounds(partitioned(data)), expected, 1e-7, 1e-12)
    use_three_blocks(monkeypatch)
    assert_allclose(bounds(data), expected, 1e-7, 1e-12)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pdslasso", {"benchmark": "x00"}, "not among the controls. The nearest are 'x0'"),
        ("pdslasso", {"benchmark": "d"}, "not among the controls"),
        ("pdslasso", {"benchmark": "x0", "strength": 50}, "explain all of the treatment"),
        ("pdslasso", {"benchmark": "x0", "strength": [1, -1]}, "above 0"),
        (
            "pdslasso",
            {"benchmark": "x0", "strength": [1, 2], "outcome_strength": [1, 2, 3]},
            "equally",
        ),
        ("pdslasso", {"strength": 2}, "needs benchmark="),
        ("pdslasso", {"term": "b"}, "They are d"),
        ("ivlasso", {}, "exogenous"),
        ("logit", {}, "linear effect"),
    ],
)
def test_mistakes(name, options, message):
    with pytest.raises(ValueError, match=message):
        CALLS[name](simulate()).omitted_variable_bounds(**options)
