"""Group effects, several arms and omitted-variable bounds, against DoubleML and sensemakr."""

from functools import cache

import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hdmpy
from tests import reference
from tests.reference import join

LOGIT = make_pipeline(
    StandardScaler(), LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-12)
)
OLS = make_pipeline(StandardScaler(), LinearRegression())
CONTROLS = "age + inc + educ + fsize + marr + twoearn + db + pira + hown"


def cases(*numbers):
    return reference.cases("peers", lambda case: case["id"][:2] in numbers)


@cache
def pension(model, folds, treatment="e401"):
    data = reference.load("peers", "pension401k.csv.gz")
    data["arm"] = data.e401 + data.p401
    options = {"treatment": treatment, "small_sample": False}
    if model == "partially linear":
        return hdmpy.pdslasso(f"net_tfa ~ {CONTROLS}", data, learner=OLS, folds=folds, **options)
    if folds is None:
        return hdmpy.telasso("net_tfa ~ 1", data, keep=CONTROLS, **options)
    learner = {"outcome": OLS, "propensity": LOGIT}
    return hdmpy.telasso(f"net_tfa ~ {CONTROLS}", data, learner=learner, folds=folds, **options)


@pytest.mark.parametrize("case", cases("c2", "c3"))
def test_groups_and_the_best_linear_predictor(case):
    expected, fit = case["expected"], pension(case["spec"]["model"], "fold")
    assert fit.params.item() == approx(expected.get("ate") or expected["estimate"])
    assert fit.bse.item() == approx(expected["se"])
    found = {"gate": fit.group_effects("icat"), "blp": fit.conditional_effect("age + inc + marr")}
    for name, effects in found.items():
        assert_allclose(effects.params, expected[name]["coef"], 1e-6)
        assert_allclose(effects.bse, expected[name]["se"], 1e-6)


@pytest.mark.parametrize("case", cases("c4", "c5"))
def test_three_arms(case):
    expected, fit = case["expected"], pension("interactive", case["spec"]["folds"], "arm")
    assert_allclose(fit.params, expected["contrasts_with_0"], 1e-6)
    assert_allclose(fit.bse, expected["contrast_se"], 1e-6)
    means = fit.arm_means()
    assert_allclose(means.params, expected["means"], 1e-6)
    assert_allclose(means.bse, expected["se"], 1e-6)


@pytest.mark.parametrize("cov_type", ["nonrobust", None])
@pytest.mark.parametrize("case", cases("d1", "d2"))
def test_bounds_of_a_regression(case, cov_type):
    spec, expected = case["spec"], case["expected"]
    fit = hdmpy.pdslasso(
        f"{spec['y']} ~ 1 | village",
        reference.load("peers", case["data"]),
        treatment=spec["d"],
        keep=join(spec["x"]),
        cov_type=cov_type,
    )
    found = fit.omitted_variable_bounds(
        spec["benchmark"],
        spec["kd"],
        outcome_strength=spec["ky"],
        share=spec["q"],
        alpha=spec["alpha"],
    )
    assert found.robustness_value == approx(expected["rv_q"])
    assert found.robustness_value_alpha == approx(expected["rv_qa"])
    theirs = ["r2yz.dx", "r2dz.x", "adjusted_estimate", "adjusted_se"]
    for ours, name in zip(
        found.bounds, [*theirs, "adjusted_lower_CI", "adjusted_upper_CI"], strict=True
    ):
        assert_allclose(found.bounds[ours], expected["bounds"][name], 1e-6)


@pytest.mark.parametrize("case", cases("d4", "d5", "d6"))
def test_debiased_bounds(case):
    spec, expected = case["spec"], case["expected"]
    found = pension(spec["model"], spec["folds"]).omitted_variable_bounds("inc", strength=1)
    assert found.robustness_value == approx(expected["rv"])
    assert found.robustness_value_alpha == approx(expected["rva"])
    row = found.at(spec["cf_y"], spec["cf_d"]).iloc[0]
    assert [row.low, row.high] == approx(expected["theta"])
    assert [row.conf_low, row.conf_high] == approx(expected["ci"])
    assert row.std_error == approx(expected["bound_se"][0])
    like_income, row = expected["benchmark_inc"], found.bounds.iloc[0]
    assert [row.r2_outcome, row.r2_treatment] == approx([like_income["cf_y"], like_income["cf_d"]])


@pytest.mark.public_data
def test_two_households_carry_the_401k_estimate():
    data = reference.load("peers", "pension401k.csv.gz")
    fit = hdmpy.telasso(f"net_tfa ~ {CONTROLS}", data, treatment="e401")
    assert fit.overlap.variance_share.nlargest(2).sum() == approx(0.87, abs=0.005)
    assert any("87% of the variance comes from 2 rows" in note for note in fit.notes)
