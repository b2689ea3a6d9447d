"""Single steps of the estimators, each against its definition."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import hdmpy
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.learners.folds import random_folds
from tests.helpers import CALLS, X, simulate
from tests.simulations import designs

rng = np.random.default_rng


def splits(data, count, repeats, strata=None, **options):
    """Each repeat's fold labels, as an estimator with the default seed deals them."""
    sample = build(Model("y ~ 1", **options), data, None).sample
    strata = None if strata is None else sample.rows.attach(strata)
    found = random_folds(sample, count, repeats, seed=0, strata=strata)
    return [sample.rows.collect(folds.labels) for folds in found]


def aipw(data, g0, g1, m):
    scores = g1 - g0 + data.b * (data.y - g1) / m - (1 - data.b) * (data.y - g0) / (1 - m)
    return scores.mean(), scores.sem()


def test_cross_fitted_average_effects_never_see_their_own_rows():
    data = simulate(600)
    (folds,), fits = splits(data, 3, 1, data.b.to_numpy()), np.empty((3, 600))
    for k in range(3):
        train, test = data[folds != k], data[folds == k]
        for arm in (0, 1):
            fits[arm, folds == k] = CALLS["rlasso"](train[train.b == arm]).predict(test)
        fits[2, folds == k] = CALLS["rlassologit"](train).predict(test)
    fit = CALLS["telasso"](data, method="cross_fit", folds=3, repeats=1, safeguard=False)
    assert (fit.params.item(), fit.bse.item()) == approx(aipw(data, *fits))


def test_propensities_are_clipped_on_both_sides():
    data = simulate(600)
    arms = [
        sm.OLS.from_formula("y ~ x0", data[data.b == arm]).fit().predict(data) for arm in (0, 1)
    ]
    m = sm.Logit.from_formula("b ~ x0", data).fit(disp=0).predict()
    fit = CALLS["telasso"](data, "1", keep="x0", trim=0.3)
    assert (fit.params.item(), fit.bse.item()) == approx(aipw(data, *arms, m.clip(0.3, 0.7)))


def test_repeats_give_the_median_and_add_their_spread():
    data, found = simulate(), []
    for folds in splits(data, 2, 5):
        left = pd.DataFrame(index=data.index, columns=["y", "d"], dtype=float)
        for name in left:
            for k in range(2):
                residual = data[name] - hdmpy.rlasso(f"{name} ~ {X}", data[folds != k]).predict(
                    data
                )
                left.loc[folds == k, name] = residual - residual.mean()
        one = sm.OLS(left.y, sm.add_constant(left.d)).fit(cov_type="HC0")
        found.append((one.params["d"], one.bse["d"]))
    estimates, errors = np.array(found).T
    median = np.median(estimates)
    fit = CALLS["pdslasso"](data, method="cross_fit", folds=2, cov_type="HC0", safeguard=False)
    assert fit.params["d"] == approx(median) and median != estimates[0]
    assert fit.bse["d"] ** 2 == approx(np.median(errors**2 + (estimates - median) ** 2))


def test_the_logit_effect_s_second_lasso_is_weighted_by_the_first_logit():
    data = simulate(800)
    fit = CALLS["logit"](data, safeguard=False)
    m = sm.Logit(data.b, sm.add_constant(data[fit.selections["b"]])).fit(disp=0).predict()
    penalty = hdmpy.Penalty(gamma=0.1 * 20 / 800)
    second = hdmpy.rlasso(f"d ~ {X}", data.assign(v=m * (1 - m)), weights="v", penalty=penalty)
    assert fit.selections["d"] == second.selected
    assert fit.lassos.loc["d", "sigma"] == approx(second.sigma * np.sqrt(np.mean(m * (1 - m))))


def test_logit_loadings_allow_for_clusters():
    """Ten copies of each row are no more evidence than one."""
    data = simulate(150).assign(id=range(150))
    data = data.loc[data.index.repeat(10)]
    fit = CALLS["rlassologit"](data, cluster="id", post=False)
    x = data[X.split(" + ")] - data[X.split(" + ")].mean()
    sums = x.mul(fit.resid.to_numpy(), axis=0).groupby(data.id).sum()
    assert_allclose(fit.loadings, 2 * np.sqrt((sums**2).sum() / 1500), 0.02)
    assert len(fit.selected) <= 1 < len(CALLS["rlassologit"](data).selected)


def test_hac_folds_are_stretches_of_time():
    data = simulate().assign(when=range(300))
    folds = CALLS["cvlasso"](data.sample(frac=1, random_state=0), cov_type="HAC", time="when").folds
    in_time = folds.sort_index().to_numpy()
    assert (in_time != np.roll(in_time, 1)).sum() == 4


def test_joint_bands_follow_student_s_law():
    fit = hdmpy.pdslasso(
        "y ~ 1", simulate(), treatment="d + x0 + z5", cluster="I(id // 4)", cov_type="HC1"
    )
    critical = ((fit.joint_conf_int()[1] - fit.params) / fit.bse).to_numpy()
    law = stats.multivariate_t(shape=fit.cov_params() / np.outer(fit.bse, fit.bse), df=7, seed=0)
    assert (np.abs(law.rvs(200_000)) < critical).all(axis=1).mean() == approx(0.95, abs=0.004)


@pytest.mark.parametrize("targets", [1, 4])
def test_the_ladder_rarely_triggers_without_confounding(targets):
    """Its level is shared among the targets."""

    def triggers(seed):
        data = designs.confounded(rng(seed), 150, np.zeros(100), np.zeros(100))
        data["D"] = rng(seed + 10**6).normal(size=(150, targets))
        return hdmpy.pdslasso("y ~ X", data, treatment="D").safeguard.triggered

    assert np.mean([triggers(seed) for seed in range(400)]) <= 0.075
