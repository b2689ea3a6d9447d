"""Rows that a logit predicts perfectly are set aside and counted."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from scipy.optimize import linprog

import hdmpy
from hdmpy.rows.local import LocalRows
from hdmpy.solvers import separation
from hdmpy.solvers.separation import separating_direction
from tests.helpers import CALLS, X, assert_same, simulate


@pytest.fixture
def data():
    """The category "A", which sorts first and so is the base, has no events."""
    data = simulate(1500)
    data.loc[:79, ["g", "b"]] = "A", 0.0
    return data.assign(d=data.d + 3 * (data.g == "A"))


@pytest.mark.parametrize("options", [{"keep": "g"}, {"x": X + " + g"}, {"include": "g"}])
@pytest.mark.parametrize(
    "errors", [{}, {"cluster": "id"}, {"weights": "w", "cov_type": "nonrobust"}]
)
def test_an_eventless_category(data, options, errors):
    fit = CALLS["logit"](data, **options, **errors)
    controls = [name for name in fit.selected_controls if name != "g[A]"]
    controls = ["g" if name.startswith("g[") else name for name in controls]
    kept = sorted({*controls, *["g"] * ("keep" in options)})
    assert_same(fit, CALLS["logit"](data[80:], "1", keep=kept, **errors))
    assert "80 dropped (set aside as perfectly predicted by g: 80)" in " ".join(str(fit).split())
    assert fit.resid.index.equals(data.index[80:])
    assert_allclose(fit.predict(data), np.append(np.zeros(80), fit.fittedvalues), atol=1e-12)


@pytest.mark.parametrize("role", [{"keep": "x0 + rare"}, {"x": "x0 + rare"}])
def test_rlassologit_sets_rows_aside(data, role):
    data = data.assign(rare=data.index < 200, b=data.b.mask(data.index < 200, 1))
    fit = CALLS["rlassologit"](data, **({"x": "1"} | role), cov_type="nonrobust")
    expected = smf.logit("b ~ x0", data[200:]).fit(disp=0)
    assert fit.params.to_dict() == approx(expected.params.to_dict())
    assert fit.bse.to_dict() == approx(expected.bse.to_dict())
    assert fit.nobs == 1300 and (fit.predict(data[:200]) == 1).all()
    assert fit.sup_score_test().statistic >= 0


def test_two_columns_that_separate_only_together(data):
    data["x2"] = data.x1 + np.abs(data.x3) * (data.index < 80)
    fit = CALLS["logit"](data, "1", keep="x0 + x1 + x2", cov_type="nonrobust")
    expected = smf.logit("b ~ d + x0 + x1", data[80:]).fit(disp=0)
    assert (fit.params["d"], fit.bse["d"]) == approx((expected.params["d"], expected.bse["d"]))


@pytest.mark.parametrize("name", ["rlassologit", "logit"])
@pytest.mark.parametrize("options", [{}, {"keep": "x5"}])
def test_complete_separation_names_its_cause(name, options, data):
    with pytest.raises(ValueError, match=r"Separation: .*x5"):
        CALLS[name](data.assign(x5=data.b + data.w / 10), **options)


def test_a_target_that_separates_is_an_error(data):
    with pytest.raises(ValueError, match=r"Separation: d can predict the outcome .* 80 rows"):
        CALLS["logit"](data.assign(d=data.g == "A"))


@pytest.mark.parametrize("options", [{"keep": "g"}, {"include": "g"}])
@pytest.mark.parametrize("method", ["partialling_out", "cross_fit"])
def test_an_untreated_category_harms_the_ate_but_not_the_atet(data, options, method):
    fit = CALLS["telasso"](data, "x0 + x1", estimand="atet", method=method, **options)
    rest = CALLS["telasso"](data[80:], "x0 + x1", estimand="atet", method=method, **options)
    assert fit.nobs == 1420 and "perfectly predicted by g: 80" in " ".join(str(fit).split())
    assert_same(fit, rest)
    for estimand, frame in (("ate", data), ("atet", data.assign(b=1 - data.b))):
        with pytest.raises(ValueError, match="no overlap"):
            CALLS["telasso"](frame, estimand=estimand, method=method, **options)


def test_a_level_that_one_fold_cannot_see(data):
    data = data[74:].copy()
    data.loc[74, "b"] = 1
    fits = [
        CALLS["telasso"](frame, keep="g", method="cross_fit", repeats=2)
        for frame in (data, data.assign(g=data.g.replace("A", "z")))
    ]
    assert_same(*fits)
    whole = CALLS["telasso"](data, keep="g")
    assert fits[0].overlap.propensity[74] == approx(whole.overlap.propensity[74])
    assert fits[0].bse.item() == approx(whole.bse.item(), rel=0.15)


@pytest.mark.parametrize("seed", range(25))
def test_the_rows_are_those_that_a_search_row_by_row_finds(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(-1, 2, (24, 5)) * (rng.random((24, 5)) < 0.3), rng.integers(0, 2, 24)
    signed = (2 * y - 1)[:, None] * np.column_stack([np.ones(24), x])
    expected = [linprog(-row, -signed, np.zeros(24), bounds=(-1, 1)).fun < -1e-7 for row in signed]
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    fit = hdmpy.rlassologit("y ~ 1", data, keep=[name for name in data if name != "y"])
    assert list(~data.index.isin(fit.resid.index)) == expected


def test_rows_without_a_sign_must_stay_at_zero():
    """The Poisson model's case: only rows with no count can be separated."""
    x = np.column_stack([np.ones(5), [0, 0, 1, 2, 0], [1, 2, 1, 1, 3]])
    rows = LocalRows(5, 3)

    def direction(signs):
        return separating_direction(rows, rows.attach(x), rows.attach(np.array(signs)))

    found = rows.collect(direction([0, 0, -1, -1, -1]))
    assert_allclose(np.sign(found.round(9)), [0, 0, -1, -1, 0])
    assert direction([0, 0, -1, 0, -1]) is None


@pytest.mark.parametrize("seed", range(12))
def test_a_few_constraints_at_a_time_find_the_same_separation(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(300, 3))).add_prefix("x")
    data["y"] = (data.x0 + rng.logistic(size=300) > 0) * 1.0
    is_special = np.arange(300) < 60 + 10 * seed
    data["a"], data["b"] = is_special * rng.normal(size=(2, 300))
    data.loc[is_special, "y"] = (data.a + data.b > 0) * 1.0
    sizes, programme = [], separation._programme
    monkeypatch.setattr(separation, "MOST_CONSTRAINTS", 4)
    monkeypatch.setattr(
        separation, "_programme", lambda rows: sizes.append(len(rows)) or programme(rows)
    )
    fit = hdmpy.rlassologit("y ~ 1", data, keep="x0 + x1 + x2 + a + b")
    assert list(~data.index.isin(fit.resid.index)) == list(is_special)
    assert 0 < max(sizes) < 30


def test_constraints_that_allow_nothing_do_not_hide_other_separated_rows(monkeypatch):
    monkeypatch.setattr(separation, "MOST_CONSTRAINTS", 2)
    rows = LocalRows(6, 2)
    for x in (
        [[1, 0], [-1, 0], [2, 0], [-2, 0], [0, 1], [0, 2]],
        [[0, 1], [0, -1], [0, 2], [0, -2], [1, 0], [2, 0]],
    ):
        found = separating_direction(rows, rows.attach(np.array(x, float)), rows.attach(np.ones(6)))
        assert_allclose(np.sign(rows.collect(found).round(9)), [0, 0, 0, 0, 1, 1])
