"""Poisson regression and its Lasso, against fixest, ppmlhdfe, penppml and glmnet."""

import numpy as np
import pytest
from pytest import approx

import hdmpy
from tests import reference
from tests.reference import join


def cases(*numbers):
    return reference.cases("peers", lambda case: case["id"][:2] in numbers)


def absorbed(spec):
    return f" | {' + '.join(spec['absorb'])}" if spec.get("absorb") else ""


def named(values):
    return {name.strip("()"): value for name, value in values.items()}


@pytest.mark.parametrize("case", cases("a1", "a2", "a4", "a5"))
def test_every_control_kept(case):
    spec, expected, data = case["spec"], case["expected"], reference.load("peers", case["data"])
    target = next(name for name in spec["x"] if name in expected["coef"])

    def regression(**errors):
        kept = [name for name in spec["x"] if name != target and name in expected["coef"]]
        options = {"treatment": target, "keep": kept, "exposure": spec.get("exposure"), **errors}
        return hdmpy.pdslasso(f"{spec['y']} ~ 1{absorbed(spec)}", data, family="poisson", **options)

    fit = regression()
    assert fit.regression.params.to_dict() == approx(named(expected["coef"]), case["rtol"])
    y, mean = fit.fittedvalues + fit.resid, fit.fittedvalues
    y = y.where(y > 1e-6 * mean, 0)
    assert 2 * (y * np.log(y.where(y > 0, 1) / mean) - fit.resid).sum() == approx(
        expected["deviance"]
    )
    errors = {
        "se_robust_fixest": {"cov_type": "HC1"},
        "se_robust_raw": {"cov_type": "HC0"},
        "se_cluster_fixest": {"cluster": spec.get("cluster"), "cov_type": "CR1"},
        "se_cluster_raw": {"cluster": spec.get("cluster"), "small_sample": False},
        "se_twoway_isoexp_isoimp_raw": {"cluster": ["isoexp", "isoimp"], "small_sample": False},
    }
    for name in errors.keys() & expected.keys():
        found = regression(**errors[name]).regression.bse.to_dict()
        if name.endswith("fixest") and len(spec.get("absorb", ())) == 3:
            # fixest's n − k also counts the levels that the other two factors make redundant.
            ratios = [expected[name][term] / error for term, error in found.items()]
            assert ratios == approx([ratios[0]] * len(ratios), 10 * case["rtol"])
            assert 1 < ratios[0] < 1.01
        else:
            assert found == approx(named(expected[name]), 10 * case["rtol"]), name


@pytest.mark.public_data
@pytest.mark.parametrize("number", range(1, 19))
def test_separation(number):
    data = reference.load("peers", "separation.csv").query(f"example == {number}").dropna(axis=1)
    effects = " + ".join(data.filter(like="id"))
    fit = hdmpy.rlassopoisson(
        f"y ~ 1{' | ' * bool(effects)}{effects}",
        data,
        keep=list(data.filter(regex=r"^x\d")),
        post=False,
    )
    assert list(~data.index.isin(fit.resid.index)) == list(data.separated == 1)
    assert list(fit.predict(data) == 0) == list(data.separated == 1)


@pytest.mark.parametrize("case", cases("a7"))
def test_the_plug_in_lasso(case):
    spec, expected, data = case["spec"], case["expected"], reference.load("peers", case["data"])
    while True:  # penppml counts neither singletons nor levels of zeros among its rows.
        sums = [data.groupby(effect.split(":")).export for effect in spec["absorb"]]
        stays = np.all(
            [(own.transform("sum") > 0) & (own.transform("size") > 1) for own in sums], 0
        )
        if stays.all():
            break
        data = data[stays]
    penalty = hdmpy.Penalty(gamma=0.1 / np.log(len(data)))
    formula = f"export ~ {join(spec['candidates'])}{absorbed(spec)}"
    fit = hdmpy.rlassopoisson(formula, data, cluster=spec["cluster"], penalty=penalty)
    assert (fit.nobs, fit.selected) == (expected["n_used"], expected["selected"])
    assert fit.lambda_ / 2 == approx(expected["lambda"])
    assert fit.loadings.to_dict() == approx(expected["loadings"], case["rtol"])
    assert fit.lasso_params.to_dict() == approx(expected["lasso_coef"], case["rtol"])
    assert fit.params.to_dict() == approx(expected["post_lasso_coef"])


@pytest.mark.parametrize("case", cases("a8"))
def test_the_lasso_at_a_given_level(case):
    data, options = reference.load("peers", case["data"]), {"penalty_weights": {"pcnv": 0}}
    formula = f"narr86 ~ {join(case['spec']['x'])}"
    fit = hdmpy.lasso(formula, data, lam=2 * len(data) * 0.04, family="poisson", **options)
    expected = {name: value for name, value in named(case["expected"]["coef"]).items() if value}
    assert fit.params.to_dict() == approx(expected)
