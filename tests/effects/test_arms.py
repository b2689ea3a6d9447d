"""`telasso` with several arms, and its diagnostics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from tests.helpers import CALLS, X, partitioned, simulate


def three_arms(n=900):
    data, rng = simulate(n), np.random.default_rng(5)
    arm = (np.outer(data.x0, [0, 0.5, -0.5]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    return data.assign(
        arm=arm, y=data.y + arm * (1 + data.x0), label=np.array(["none", "cash", "book"])[arm]
    )


@pytest.mark.parametrize("estimand", ["ate", "atet"])
def test_each_arm_against_the_first(estimand):
    data = three_arms()
    fit = hdmpy.telasso(
        "y ~ 1", data, treatment="arm", keep="x0 + x1", estimand=estimand, small_sample=False
    )
    inside = [1.0 * (data.arm == arm) for arm in range(3)]
    g = [smf.ols("y ~ x0 + x1", data[own == 1]).fit().predict(data) for own in inside]
    m = [smf.logit("z ~ x0 + x1", data.assign(z=own)).fit(disp=False).predict() for own in inside]
    estimates, scores = [], []
    for arm in (1, 2):
        if estimand == "ate":
            above = (
                g[arm]
                - g[0]
                + inside[arm] * (data.y - g[arm]) / m[arm]
                - inside[0] * (data.y - g[0]) / m[0]
            )
            below = 1 + 0 * above
        else:
            above, below = (inside[arm] - inside[0] * m[arm] / m[0]) * (data.y - g[0]), inside[arm]
        estimates.append(above.sum() / below.sum())
        scores.append((above - estimates[-1] * below) / below.sum())
    assert_allclose(fit.params, estimates, 1e-7)
    assert_allclose(fit.cov_params(), np.array(scores) @ np.transpose(scores), 1e-7)
    assert_allclose(fit.overlap.propensity, np.transpose(m), 1e-7)
    assert_allclose(fit.predict(data), np.choose(data.arm, g))


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "id"}, {"method": "double_selection"}], ids=str
)
def test_labels_and_bases_only_rearrange_the_effects(options):
    data = three_arms()
    numbers, labels, named = (
        hdmpy.telasso(f"y ~ {X}", data, treatment=term, safeguard=False, **options)
        for term in ("arm", "label", "C(label, contr.treatment('none'))")
    )
    assert_allclose(named.tidy(), numbers.tidy()[::-1], 1e-7)
    cash, book = numbers.params
    assert_allclose(labels.params, [cash - book, -book], 1e-7)
    assert "each against none" in str(named) and list(named.overlap.table.index) == [
        "none",
        "book",
        "cash",
    ]
    assert_allclose(numbers.arm_means().params.diff().cumsum()[1:], numbers.params)


@pytest.mark.parametrize("options", [{}, {"method": "cross_fit", "folds": "k"}], ids=str)
def test_several_arms_on_dask(options):
    data = three_arms()
    found, expected = (
        hdmpy.telasso("y ~ x0 + x1 + x2", own, treatment="arm", **options)
        for own in (partitioned(data), data)
    )
    assert_allclose(found.tidy(), expected.tidy(), 1e-8)
    assert_allclose(found.overlap.propensity.compute(), expected.overlap.propensity, 1e-8)
    if not options:
        assert_allclose(found.overlap.balance(), expected.overlap.balance(), 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "x5"}, "must have two values"),
        ({"treatment": "C(id)"}, "over 20 arms"),
        ({"treatment": "label", "instrument": "b"}, "two values"),
        ({"treatment": "arm", "instrument": "b"}, "two values"),
        ({"treatment": "C(arm, contr.sum)"}, "no other contrast"),
        ({"treatment": "rare"}, "at least 10 rows"),
    ],
)
def test_mistakes(options, message):
    data = three_arms().assign(rare=lambda d: d.arm.mask(d.index < 4, 3))
    with pytest.raises(ValueError, match=message):
        hdmpy.telasso("y ~ x0", data, **options)


@pytest.mark.parametrize("estimand", ["ate", "atet"])
def test_balance(estimand):
    data = simulate(2000).assign(year=lambda d: 1e6 + d.x0)
    fit = hdmpy.telasso("y ~ year + x1 + g", data, treatment="b", weights="w", estimand=estimand)
    m, row = fit.overlap.propensity.clip(0.01, 0.99), fit.overlap.balance().loc["year"]
    inverse = (m if estimand == "atet" else 1) / np.where(data.b, m, 1 - m)

    def by_arm(values, weights):
        return ((values * weights).groupby(data.b).sum() / weights.groupby(data.b).sum()).to_numpy()

    before, after = by_arm(data.x0, data.w), by_arm(data.x0, data.w * inverse)
    spread = np.sqrt(by_arm((data.x0 - before[data.b.astype(int)]) ** 2, data.w).mean())
    assert_allclose(row[:4] - 1e6, [*before, *after], atol=1e-3)
    assert_allclose(row[4:], [np.diff(own).item() / spread for own in (before, after)], atol=1e-3)
    assert row.before > 0.7 and abs(row.after) < 0.1


def test_a_note_when_a_few_rows_carry_the_estimate():
    data = simulate(1000)
    assert not CALLS["telasso"](data).notes
    data.loc[[7, 8], "y"] = 300, -300
    fit = CALLS["telasso"](data)
    shares = fit.overlap.variance_share
    assert set(shares.nlargest(2).index) == {7, 8} and shares.sum() == approx(1)
    assert f"{shares[[7, 8]].sum():.0%} of the variance comes from 2 rows" in fit.notes[0]


def test_compare():
    data = simulate(1000)
    found = CALLS["telasso"](data, small_sample=False).compare().droplevel("term").estimate
    expected = {
        "own selections": CALLS["telasso"](data, safeguard=False),
        "double selection": CALLS["telasso"](data, safeguard=False, method="double_selection"),
        "no candidates": smf.ols("y ~ b", data).fit(),
        "all candidates": CALLS["telasso"](data, "1", keep=X),
    }
    expected = pd.Series({name: fit.params["b"] for name, fit in expected.items()})
    assert_allclose(found[expected.index], expected, 1e-7)
