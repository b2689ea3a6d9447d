"""The floor under coverage, the ladder beyond it, and what the summary says of each."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special, stats

import hdmpy
from hdmpy.effects.safeguards.floor import FILL, THRESHOLD
from tests.helpers import CALLS, X, simulate
from tests.simulations import designs
from tests.simulations.designs import EFFECT, equal

rng = np.random.default_rng
pds = partial(hdmpy.pdslasso, "y ~ X", treatment="d")


def dense(seed=0, n=400, p=120, size=0.06):
    return designs.confounded(rng(seed), n, equal(p, size, p), equal(p, size, p))


def normal_limit(share, bias):
    """Coverage when the published estimate is N(bias, 1), as docs/safeguards.md derives it."""
    r, z = np.sqrt(share / (1 - share)), stats.norm.isf(0.025)
    gap = bias + r * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    stands = np.abs(gap) <= THRESHOLD
    centre, reach = np.where(stands, bias, bias - gap), np.where(stands, z, z * np.hypot(1, r))
    return np.mean(special.ndtr(reach - centre) - special.ndtr(-reach - centre))


def test_the_threshold_keeps_the_floor_in_the_normal_limit():
    def worst(share):
        return min(normal_limit(share, bias) for bias in np.linspace(0, 3, 61))

    assert 0.9 <= min(map(worst, np.geomspace(0.003, FILL, 12))) < 0.905
    assert worst(1e-9) == approx(0.883, abs=0.012)


@pytest.mark.parametrize("method", ["double_selection", "partialling_out", "cross_fit"])
@pytest.mark.parametrize("seed", range(8))
def test_the_rule(method, seed):
    data = dense(seed, size=0.022)
    fit, published = (pds(data, method=method, safeguard=on) for on in (True, False))
    long = sm.OLS(data["y"], np.c_[data["d"], np.ones(400), data["X"]]).fit(cov_type="HC2")
    found = fit.safeguard.all_controls
    assert (found.params["d"], found.bse["d"]) == approx((long.params[0], long.bse[0]))
    moved = abs(long.params[0] - published.params["d"]) > 0.75 * published.bse["d"]
    assert fit.safeguard.triggered == moved
    pd.testing.assert_frame_equal(fit.tidy(), (found if moved else published).tidy())
    assert fit.controls == ([f"X[{j}]" for j in range(120)] if moved else fit.selected_controls)


def test_coverage_between_the_tested_designs():
    bounds = np.array([pds(dense(s, 250, 100, 0.035)).conf_int().loc["d"] for s in range(300)])
    assert np.mean((bounds[:, 0] < EFFECT) & (bounds[:, 1] > EFFECT)) > 0.87


def test_what_fits():
    data = dense(p=180) | {"g": np.arange(400) // 4}
    assert pds(dense(p=179)).safeguard.all_controls is not None
    assert pds(data).safeguard.all_controls is None
    assert "only a few controls matter" in pds(data).safeguard.promise
    narrow = data | {"X": data["X"][:, :140]}
    assert hdmpy.pdslasso("y ~ X | g", narrow, treatment="d").safeguard.all_controls is None
    copies = data | {"X": np.tile(data["X"][:, :150], 2)}
    assert pds(copies).safeguard.all_controls is not None


def test_candidates_must_fit_in_the_clusters_if_the_target_varies_only_between_them():
    for count, fits in ((20, True), (40, False)):
        data = designs.cluster_assigned(rng(0), 50, np.zeros(count), size=40)
        assert (pds(data, cluster="unit").safeguard.all_controls is not None) == fits
    people = data | {"X": rng(1).normal(size=(2000, 40))}
    assert pds(people, cluster="unit").safeguard.all_controls is not None


def test_binary_models_count_the_rarer_rows():
    data = dense(n=1000, p=50)
    data["b"] = 1.0 * (data["d"] > np.quantile(data["d"], 0.9))
    assert hdmpy.telasso("y ~ X", data, treatment="b").safeguard.all_controls is None
    logit = hdmpy.pdslasso("b ~ X", data, treatment="y", family="logit")
    assert logit.safeguard.all_controls is None


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "id", "weights": "w"},
        {"cluster": ["id", "t"]},
        {"cov_type": "HAC", "time": "t", "panel": "id"},
        {"cov_type": "nonrobust"},
        {"small_sample": False},
    ],
)
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso"])
def test_all_controls_is_the_fit_that_keeps_them_all(name, options):
    data = simulate()
    fit = CALLS[name](data, end=" | g", **options)
    kept = [*X.split(" + "), *fit.selected_instruments]
    formula = f"y ~ [d ~ {' + '.join(fit.selected_instruments)}] | g"
    if name == "ivlasso":
        expected = hdmpy.ivlasso(formula, data, keep=kept, **options)
    else:
        expected = CALLS[name](data, "1", " | g", keep=kept, **options)
    assert_allclose(fit.safeguard.all_controls.tidy(), expected.tidy())


def test_the_controls_of_an_instrument():
    data = designs.confounded_instrument(rng(0), 500, equal(150, 0.04, 150))
    fit = hdmpy.ivlasso("y ~ X + [d ~ Z]", data)
    expected = IV2SLS(data["y"], sm.add_constant(data["X"]), data["d"], data["Z"]).fit()
    assert fit.safeguard.triggered and fit.params["d"] == approx(expected.params["endog"])
    assert len(fit.first_stage_regressions["d"].params) == 152


def test_a_logit_with_few_candidates_is_checked_by_maximum_likelihood():
    data = simulate(3000)
    found = CALLS["logit"](data, cov_type="nonrobust").safeguard.all_controls
    expected = smf.logit(f"b ~ d + {X}", data).fit(disp=0)
    assert (found.params["d"], found.bse["d"]) == approx((expected.params["d"], expected.bse["d"]))


def test_a_logit_with_many_has_firth_s_correction():
    data = designs.binary_outcome(rng(0), 200, equal(30, 0.2, 30), equal(30, 0.2, 30))
    x, y = np.c_[data["d"], np.ones(200), data["X"]], data["y"]

    def penalised(b):
        m = special.expit(x @ b)
        information = np.linalg.slogdet((x.T * m * (1 - m)) @ x)[1]
        return np.logaddexp(0, (1 - 2 * y) * (x @ b)).sum() - information / 2

    found = pds(data, family="logit").safeguard.all_controls
    assert found.params["d"] == approx(optimize.minimize(penalised, np.zeros(32)).x[0], abs=1e-4)
    assert "Firth" in str(found.summary())


@pytest.mark.parametrize("estimand", ["ate", "atet"])
def test_average_effects_with_all_controls(estimand):
    data = simulate(1000)
    found = CALLS["telasso"](data, estimand=estimand).safeguard.all_controls
    expected = CALLS["telasso"](data, "1", keep=X, estimand=estimand)
    assert found.params.item() == approx(expected.params.item())
    assert found.bse.item() == approx(expected.bse.item(), rel=0.15)


def test_a_small_arm_gets_the_controls_that_the_large_one_found():
    generate = partial(designs.small_arm, treated=35, beta=equal(4, 1, 50), delta=equal(4, 0.3, 50))
    fits = [hdmpy.telasso("y ~ X", generate(rng(seed)), treatment="d") for seed in range(60)]

    def coverage(results):
        return np.mean([abs(r.params - EFFECT) < r.conf_int()[1] - r.params for r in results])

    assert coverage(fits) > 0.85 and coverage(fit.safeguard.published for fit in fits) < 0.7


@pytest.mark.parametrize("count", [12, 300])
@pytest.mark.parametrize("square", ["I(year**2)", "I(year * year)", "stored"])
def test_no_origin_hides_a_square(count, square):
    data = designs.birth_years(rng(0), 200, count).assign(stored=lambda d: d.year**2)
    fit = hdmpy.pdslasso(f"y ~ . - stored + {square}", data, treatment="d")
    assert fit.safeguard.triggered and "year" in fit.controls
    assert any("year" in name or name == "stored" for name in set(fit.controls) - {"year"})
    oracle = smf.ols("y ~ d + year + stored", data).fit().params["d"]
    low, high = fit.conf_int().loc["d"]
    assert low < oracle < min(high, fit.safeguard.published.conf_int().loc["d", 0])


def test_no_origin_hides_a_product():
    data = pd.DataFrame(rng(0).normal(size=(200, 300))).add_prefix("x")
    data["d"] = data.x0 * data.x1 + rng(1).normal(size=200)
    data["y"] = EFFECT * data.d + data.x0 * data.x1 + rng(2).normal(size=200)
    fit = hdmpy.pdslasso(
        "y ~ . + x0:x1", data.assign(x0=data.x0 + 50, x1=data.x1 - 40), treatment="d"
    )
    assert fit.safeguard.triggered and {"x0", "x1", "x0:x1"} <= set(fit.controls)


def test_the_summary_and_its_relatives_describe_the_reported_estimate():
    fit = pds(dense(), method="cross_fit", repeats=1)
    text = " ".join(str(fit).split())
    assert "replaces the cross-fitting" in text and "confound" not in text
    assert f"Most controls: with all 120, d = {fit.params['d']:.4g}" in text
    assert (
        "\nPromise:            about 90% coverage or more, whatever the controls' effects\n"
        in str(fit)
    )
    cells = hdmpy.table([fit, fit.safeguard.published, fit.safeguard.all_controls]).to_frame()
    assert list(cells.loc["Standard errors"]) == ["HC2", "HC3", "HC2"]
    assert list(cells.loc["Selected"]) == ["120", str(len(fit.selected_controls)), "120"]
    marker = fit.sensitivity([0.7, 1]).plot().containers[0]
    assert marker.lines[0].get_ydata()[0] == fit.params["d"] and "as reported" in marker.get_label()
    assert fit.safeguard.all_controls.plot().get_xlabel().startswith("Estimate")


@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "telasso", "logit"])
def test_the_most_controls_are_shown_where_not_all_fit(name):
    fit = CALLS[name](simulate(), f"({X})**2")
    assert fit.safeguard.all_controls is None and "Most controls:      with" in str(fit)
    assert "only a few controls matter" in str(fit)


def test_controls_lists_the_kept_ones_too():
    fit = CALLS["pdslasso"](simulate(), keep="z5", safeguard=False)
    assert fit.controls == list(fit.regression.params.index[1:-1]) == ["z5", *fit.selected_controls]


@pytest.mark.public_data
def test_the_growth_example_keeps_its_published_estimate():
    fit = hdmpy.pdslasso("Outcome ~ .", hdmpy.datasets.fetch("growth"), treatment="gdpsh465")
    assert fit.params.item() == approx(-0.050, abs=5e-5) and not fit.safeguard.triggered
