"""Group effects and the best linear predictor."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import hdmpy
from tests.helpers import CALLS, partitioned, simulate, use_three_blocks

EFFECTS = ["pdslasso", "cross_fit", "ivlasso", "ujive", "telasso", "logit"]


def varying(n=600, seed=0):
    data = simulate(n, seed)
    return data.assign(y=data.y + data.d * (data.g == "a") + data.b * data.x2, m=data.x2 > 0)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "id"}], ids=str)
@pytest.mark.parametrize("name", EFFECTS)
def test_a_constant_gives_the_overall_effect(name, options):
    fit = CALLS[name](varying(), safeguard=False, **options)
    found = fit.conditional_effect("1")
    assert found.params.item() == approx(fit.params.item(), 1e-8)
    assert found.bse.item() == approx(fit.bse.item(), 0.01 if name == "cross_fit" else 1e-8)


@pytest.mark.parametrize("name", EFFECTS)
def test_groups_are_a_basis_of_dummies(name):
    fit = CALLS[name](varying(), small_sample=False)
    groups, basis = fit.group_effects("g"), fit.conditional_effect("g")
    assert list(groups.params.index) == ["g[a]", "g[b]", "g[c]"]
    bands = basis.bands({"g": ["a", "b", "c"]})
    assert_allclose(bands.estimate, groups.params, 1e-7)
    assert_allclose(bands.std_error, groups.bse, 1e-7)
    assert_allclose(bands[["band_low", "band_high"]], groups.joint_conf_int(), atol=0.02)


def test_a_regression_is_two_stage_least_squares_on_the_products():
    data = varying()
    fit = hdmpy.pdslasso(
        "y ~ 1 | t",
        data,
        treatment="d",
        keep="x0 + x1",
        weights="w",
        cov_type="HC0",
        small_sample=False,
    )
    data["z"] = smf.wls("d ~ x0 + x1 + C(t)", data, weights=data.w).fit().resid
    formula = "y ~ 1 + x0 + x1 + C(t) + x2 + [d + d:x2 ~ z + z:x2]"
    expected = IV2SLS.from_formula(formula, data, weights=data.w).fit(cov_type="robust")
    found = fit.conditional_effect("x2")
    assert_allclose(found.params, expected.params[["d", "d:x2"]], 1e-8)
    assert_allclose(found.bse, expected.std_errors[["d", "d:x2"]] * np.sqrt(600 / 590), 1e-8)


def test_a_logit_is_fitted_again_with_the_products():
    data = varying()
    fit = hdmpy.pdslasso(
        "b ~ 1", data, treatment="d", keep="x0", family="logit", cov_type="nonrobust"
    )
    expected = smf.logit("b ~ x0 + g + g:d", data).fit(disp=False)
    found, names = fit.group_effects("g"), ["g[a]:d", "g[b]:d", "g[c]:d"]
    assert_allclose(found.params, expected.params[names], 1e-6)
    assert_allclose(found.bse, expected.bse[names], 1e-6)


@pytest.mark.parametrize("method", ["double_selection", "partialling_out", "cross_fit"])
def test_short_panels_do_not_pull_the_groups_together(method):
    """Least squares on the residuals would give 1/3, 1 and 5/3."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(6000, 5))).add_prefix("x")
    data = data.assign(id=data.index // 3, t=data.index % 3, d=data.x0 + rng.normal(size=6000))
    data["y"] = data.t * data.d + data.x0 + np.sin(data.id) + rng.normal(size=6000)
    fit = hdmpy.pdslasso("y ~ . | id + t", data, treatment="d", cluster="id", method=method)
    assert_allclose(fit.group_effects("t").params, [0, 1, 2], atol=0.12)


@pytest.mark.parametrize("estimand", ["ate", "atet"])
def test_groups_average_to_telassos_effect(estimand):
    data = varying()
    fit = CALLS["telasso"](data, estimand=estimand, weights="w")
    shares = (data.w * (data.b if estimand == "atet" else 1)).groupby(data.g).sum()
    assert np.average(fit.group_effects("g").params, weights=shares) == approx(fit.params.item())


def test_a_group_with_few_treated_rows_gets_few_degrees_of_freedom():
    data = varying(3000)
    data["few"] = data.index.isin([*data.index[data.b == 1][:12], *data.index[data.b == 0][:500]])
    degrees = CALLS["telasso"](data, keep="few").group_effects("few").df_t
    assert degrees["few[True]"] < 15 and degrees["few[False]"] > 300


@pytest.mark.parametrize("selection", ["joint", "separate"])
def test_several_targets(selection):
    fit = hdmpy.pdslasso(
        "y ~ x0 + x1 + x2 + g", varying(3000), treatment="d + b", selection=selection
    )
    found = fit.conditional_effect("x2")
    assert list(found.params.index) == ["d:Intercept", "d:x2", "b:Intercept", "b:x2"]
    assert found.predict({"x2": [1.0]}, term="b").item() == approx(1, abs=0.2)
    with pytest.raises(ValueError, match="term="):
        found.predict({"x2": [1.0]})


def test_a_line_has_the_band_of_working_and_hotelling():
    found = CALLS["pdslasso"](varying(), small_sample=False).conditional_effect("x2")
    bands = found.bands({"x2": np.tan(np.linspace(-1.57, 1.57, 200))})
    critical = (bands.band_high - bands.estimate) / bands.std_error
    assert_allclose(critical, np.sqrt(stats.chi2.ppf(0.95, 2)), atol=0.02)


def test_predictions_reuse_the_fitted_transforms():
    data = varying()
    found = pickle.loads(
        pickle.dumps(CALLS["telasso"](data).conditional_effect("bs(x2, df=4) + g"))
    )
    everyone, new = (
        found.predict(data),
        data.iloc[[5, 9, 3]].assign(x2=[data.x2[5], np.nan, data.x2[3]]),
    )
    assert_allclose(found.predict(new), [everyone[5], np.nan, everyone[3]])
    assert list(found.bands(new).index) == [5, 9, 3]
    with pytest.raises(ValueError, match="has not seen"):
        found.predict(new.assign(g="new"))


@pytest.mark.parametrize("name", ["pdslasso", "telasso", "logit"])
def test_the_moderators_units_and_the_rows_order_do_not_matter(name):
    data = varying().assign(age=lambda d: d.x2)
    moved = data.assign(age=1e6 + 1e3 * data.age).iloc[::-1].set_axis(["a"] * 600)
    first, second = (
        CALLS[name](own).conditional_effect("age").bands(own[["age"]].iloc[[0, -1]])
        for own in (data, moved)
    )
    assert_allclose(first.iloc[:, :4], second.iloc[::-1, :4], 1e-6)


def test_rows_that_lack_the_moderator_are_dropped_and_counted():
    data = varying()
    data["kind"] = data.k.where(data.index >= 20).astype("Int8")
    found = CALLS["pdslasso"](data).group_effects("kind")
    assert_allclose(found.tidy(), CALLS["pdslasso"](data[20:]).group_effects("k").tidy())
    assert list(found.params.index) == ["kind[1]", "kind[2]", "kind[3]"] and "kind: 20" in str(
        found
    )


def test_combinations_expressions_and_the_callers_names():
    data, cut = varying(), 0
    fit = CALLS["pdslasso"](data.assign(g=pd.Categorical(data.g, list("abcd"))))
    assert list(fit.group_effects(["g", "m"]).params.index[:2]) == ["g[a]:m[False]", "g[a]:m[True]"]
    assert_allclose(fit.group_effects("I(x2 > cut)").params, fit.group_effects("m").params + cut)


def test_the_summary_tests_that_the_groups_are_equal():
    found = CALLS["pdslasso"](varying()).group_effects("k")
    pvalue = found.wald_test("k[1] = k[2], k[1] = k[3]").pvalue
    assert f"p = {pvalue:.3f} that all groups" in str(found) and 0.01 < pvalue < 0.99


@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "telasso"])
def test_in_blocks_and_on_dask(name, monkeypatch):
    def both(data):
        fit = CALLS[name](data, "x0 + x1 + x2", cluster="id", weights="w", safeguard=False)
        return pd.concat(
            [fit.group_effects("m").tidy(), fit.conditional_effect("scale(z5)").tidy()]
        )

    data = varying()
    expected = both(data)
    assert_allclose(both(partitioned(data)), expected, 1e-7)
    use_three_blocks(monkeypatch)
    assert_allclose(both(data), expected, 1e-7)


@pytest.mark.parametrize("name", ["pdslasso", "telasso"])
@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("group_effects", "untreated", r"untreated\[True\]"),
        ("group_effects", "x2", "conditional_effect"),
        ("group_effects", "one", "1 value"),
        ("group_effects", "gg", "nearest"),
        ("group_effects", "b", "made from the outcome or a target"),
        ("group_effects", "empty", "no complete rows"),
        ("group_effects", [], "columns that hold"),
        ("conditional_effect", "I(y > 0)", "made from the outcome"),
        ("conditional_effect", "x2 + one", "one is constant"),
        ("conditional_effect", "y ~ x2", "only the moderators"),
        ("conditional_effect", "np.log(x2)", "infinite or undefined"),
        ("conditional_effect", "x2**2", r"I\(x2"),
    ],
)
def test_mistakes(name, method, argument, message):
    data = varying().assign(one=1, empty=np.nan, untreated=lambda d: (d.b == 0) & (d.index < 100))
    fit = getattr(hdmpy, name)("y ~ x0 + x1", data, treatment="b")
    with pytest.raises(ValueError, match=message):
        getattr(fit, method)(argument)
