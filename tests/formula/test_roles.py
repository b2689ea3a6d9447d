"""Products among the targets, the dot, and instruments: each term plays the part that was meant."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from tests.helpers import CALLS, X, assert_same, simulate


@pytest.fixture
def data():
    data = simulate(600)
    data = data.assign(
        m=1 * (data.x9 > 0), h=np.where(data.x8 > 0, "p", "q"), tr=1 * (data.id < 30)
    )
    # The moderator's own effect is too weak to select, yet biases the interaction.
    return data.assign(y=data.y + 0.2 * data.m + 0.3 * data.d * data.m)


def assert_targets(fit, expected):
    assert fit.params.to_dict() == approx(expected.params[fit.params.index].to_dict())
    assert_allclose(fit.resid, expected.resid, atol=1e-8)


@pytest.mark.parametrize(
    ("targets", "whole", "kept"),
    [
        ("d + d:m", "d*m", "m"),
        ("d:m", "d*m", "d, m"),
        ("d*m", "d*m", None),
        ("I(d*m)", "I(d*m)", None),
        ("d:m:x1", "d*m*x1", "d, m, x1, d:m, d:x1, m:x1"),
        ("d + d:C(g)", "d*C(g)", "C(g)"),
        ("d:g", "g + d:g", "g"),
        ("d:g + d:h", "g + h + d:g + d:h", "g, h"),
        ("g:h", "g*h", "g, h"),
        ("C(g)*C(k)", "C(g)*C(k)", None),
        ("C(g, contr.sum)", "C(g, contr.sum)", None),
        ("d:C(g, contr.treatment('b'))", "d*C(g, contr.treatment('b'))", "d, C(g, contr"),
        ("d:poly(x1, 2)", "d*poly(x1, 2)", "d, poly(x1, 2)"),
    ],
)
def test_a_product_keeps_its_lower_order_terms(data, targets, whole, kept):
    fit = hdmpy.pdslasso("y ~ 1", data, treatment=targets)
    assert_targets(fit, sm.OLS(data.y, model_matrix(whole, data)).fit())
    assert f"Lower-order terms:  {kept}" in str(fit) if kept else "Lower-order" not in str(fit)


@pytest.mark.parametrize("controls", ["x0 + x1", "x0 + x1 + m + d", "."])
def test_lower_order_terms_are_kept_wherever_else_they_stand(data, controls):
    fit = hdmpy.pdslasso(f"y ~ {controls}", data[["y", "d", "m", "x0", "x1"]], treatment="d:m")
    assert_targets(fit, smf.ols("y ~ d*m + x0 + x1", data).fit())
    assert fit.lassos.loc["y", "candidates"] == 2 and "Left out" not in str(fit)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *(
            (f"y ~ {X}", {"method": m})
            for m in ("double_selection", "partialling_out", "cross_fit")
        ),
        (f"y ~ {X}", {"selection": "separate"}),
        (f"y ~ {X} | id", {"weights": "w", "cluster": "id"}),
        (f"b ~ {X}", {"family": "logit"}),
        (f"y ~ {X} + [d + d:s ~ z0 + z0:s]", {}),
        (f"y ~ {X} + [d + d:s ~ z0 + z0:s]", {"method": "partialling_out"}),
    ],
)
@pytest.mark.parametrize("shifts", [{"s": 2000, "d": -50, "z0": 9}, {"s": 1e6}, {"d": 1e6}])
def test_an_interaction_is_free_of_its_factors_origins(data, formula, options, shifts):
    data = data.assign(s=data.z9, x5=data.x5 + data.d * data.z9 + data.z0 * data.z9)
    fits = [
        hdmpy.ivlasso(formula, frame, **options)
        if "[" in formula
        else hdmpy.pdslasso(formula, frame, treatment="d + d:s", **options)
        for frame in (data, data.assign(**{k: data[k] + shift for k, shift in shifts.items()}))
    ]
    assert "x5" in fits[0].selected_controls
    assert_allclose(*(fit.tidy().loc["d:s"] for fit in fits), 1e-10 * max(1e4, *shifts.values()))


@pytest.mark.parametrize("base", [0, 4, 9])
@pytest.mark.parametrize("effects", ["", " | id", " | id + t"])
def test_an_event_study_drops_the_base_that_is_named(data, base, effects):
    fit = hdmpy.pdslasso(f"y ~ 1{effects}", data, treatment=f"tr:C(t, contr.treatment({base}))")
    leads = " + ".join(f"I(tr*(t=={k}))" for k in range(10) if k != base)
    expected = smf.ols(f"y ~ {leads} + C(t) + {'C(id)' if effects else 'tr'}", data).fit()
    assert_allclose(fit.params, expected.params.filter(like="I("))


@pytest.mark.parametrize("never", [-1, -1000])
def test_an_event_study_in_relative_time(data, never):
    data["since"] = np.where(data.tr, data.t - 3 - data.id % 3, never)
    fit = hdmpy.pdslasso("y ~ 1 | id + t", data, treatment="tr:C(since, contr.treatment(-1))")
    leads = " + ".join(f"I(1*(since=={k}))" for k in range(-5, 7) if k != -1)
    expected = smf.ols(f"y ~ {leads} + C(t) + C(id)", data).fit()
    assert_allclose(fit.params, expected.params.filter(like="I("))
    assert ("Empty cells" in str(fit)) == (never == -1000)


def test_without_a_named_base_fixed_effects_drop_the_first_level(data):
    fit = hdmpy.pdslasso("y ~ 1 | id + t", data, treatment="tr:C(t)")
    named = hdmpy.pdslasso("y ~ 1 | id + t", data, treatment="tr:C(t, contr.treatment(0))")
    assert_same(fit, named)


@pytest.mark.parametrize("kept", ["g:h", "d:g + d:h", "g + g:h", "g:h:C(k)", "d + d:g:h", "h*g*d"])
@pytest.mark.parametrize("end", ["", " - 1"])
def test_kept_products_have_formulaic_s_columns(data, kept, end):
    expected = sm.OLS(data.y, model_matrix(kept + end, data)).fit().params
    assert hdmpy.rlasso(f"y ~ 1{end}", data, keep=kept).params.to_dict() == approx(dict(expected))


def test_a_contrast_is_never_ignored(data):
    contrast = "C(g, contr.treatment('b'))"
    offered = hdmpy.rlasso(f"y ~ {contrast}", data).loadings.index
    assert list(offered) == [f"{contrast}[T.a]", f"{contrast}[T.c]"]
    kept = hdmpy.rlasso("y ~ 1", data, keep=f"d:{contrast}")
    assert list(kept.params.index[1:]) == ["d", f"d:{contrast}[T.a]", f"d:{contrast}[T.c]"]
    for formula, options in [
        (f"y ~ x0 | {contrast}", {}),
        ("y ~ x0", {"cluster": contrast}),
        ("y ~ x0 - 1", {"keep": contrast}),
        ("y ~ C(g, contr.treatment('none'))", {}),
    ]:
        with pytest.raises(ValueError, match="contrast"):
            hdmpy.rlasso(formula, data, **options)


def test_telasso_says_how_to_write_a_product(data):
    with pytest.raises(ValueError, match=r"I\(b \* m\)"):
        hdmpy.telasso("y ~ x0", data, treatment="b:m")


@pytest.mark.parametrize(
    "options",
    [{"keep": "x0"}, {"include": "x0"}, {"keep": "I(2*x0)"}, {"treatment": "x0"}],
)
def test_a_column_that_a_keyword_names_is_no_instrument(data, options):
    fit = hdmpy.ivlasso("y ~ [d ~ .]", data[["y", "d", "x0", "z0", "z1"]], **options)
    expected = IV2SLS.from_formula("y ~ 1 + x0 + [d ~ z0 + z1]", data).fit()
    assert fit.selected_instruments == ["z0", "z1"]
    assert fit.params["d"] == approx(expected.params["d"])


def test_a_moderator_is_no_instrument(data):
    columns = data[["y", "d", "b", "x0", "z0", "z1"]]
    fit = hdmpy.ivlasso("y ~ [d ~ .]", columns, treatment="b + b:x0")
    assert fit.selected_instruments == ["z0", "z1"] and "x0" in fit.regression.params


def test_the_summary_names_what_the_dot_left_out(data):
    fit = hdmpy.pdslasso("y ~ .", data[["y", "d", "w", "x0"]], treatment="I(d / w)")
    assert "Left out of .:      d, w " in str(fit) and fit.lassos.loc["y", "candidates"] == 1


@pytest.mark.parametrize(
    ("controls", "options", "term"),
    [
        ("m", {"treatment": "d:m"}, "d:m"),
        ("m", {"keep": "I(d**2)"}, r"I\(d \*\* 2\)"),
        ("m", {"include": "np.exp(d)"}, r"np.exp\(d\)"),
        ("m + d:m", {}, "d:m"),
    ],
)
def test_a_term_made_from_an_endogenous_variable(data, controls, options, term):
    with pytest.raises(ValueError, match=rf"\[d \+ {term} ~ z0"):
        hdmpy.ivlasso(f"y ~ {controls} + [d ~ z0]", data, **options)


def test_exogenous_parts_of_an_endogenous_term_are_allowed(data):
    fit = hdmpy.ivlasso("y ~ [I(d / w) ~ z0]", data, keep="w + lag(d)")
    assert fit.identified
    with pytest.raises(ValueError, match="made from an endogenous"):
        hdmpy.ivlasso("y ~ [np.exp(d) ~ z0]", data, keep="d")


@pytest.mark.parametrize("instruments", ["z0 + z0:m", "z0*m"])
def test_an_endogenous_product_keeps_its_moderator(data, instruments):
    fit = hdmpy.ivlasso(f"y ~ [d + d:m ~ {instruments}]", data)
    expected = IV2SLS.from_formula("y ~ 1 + m + [d + d:m ~ z0 + z0:m]", data).fit()
    assert_allclose(fit.params, expected.params[["d", "d:m"]])


def test_an_endogenous_product_needs_its_endogenous_part_unless_that_is_absorbed(data):
    with pytest.raises(ValueError, match=r"\[d:m \+ d ~ z0:m"):
        hdmpy.ivlasso("y ~ [d:m ~ z0:m]", data)
    data[["d", "z0"]] = data.groupby("id")[["d", "z0"]].transform("mean")
    fit = hdmpy.ivlasso("y ~ [d:m ~ z0:m] | id", data)
    expected = IV2SLS.from_formula("y ~ 1 + m + C(id) + [d:m ~ z0:m]", data).fit()
    assert fit.params["d:m"] == approx(expected.params["d:m"])


@pytest.mark.parametrize("bracket", ["d ~ z9", "d ~ h", "d + x0 ~ z0 + z9", "d:g ~ z0:g"])
def test_instruments_with_none_to_spare_are_kept(data, bracket):
    formula = f"y ~ x1 + x8 + x9 + [{bracket}]"
    fit = hdmpy.ivlasso(formula, data)
    assert fit.identified
    kept = hdmpy.ivlasso(formula, data, keep=bracket.split("~")[1])
    assert_same(fit, kept)
    assert fit.selections == kept.selections


def test_a_constant_kept_term_shows_the_labels(data):
    with pytest.raises(ValueError, match=r"compares 1 with text.*g holds .*'a'"):
        CALLS["pdslasso"](data, "I(g == 1)")
    with pytest.raises(ValueError, match=r"compares 'a' with numbers"):
        CALLS["pdslasso"](data, "I(m != 'a')")
    for name in ("rlasso", "ivlasso", "telasso", "cvlasso"):
        with pytest.raises(ValueError, match=r"constant on the rows used. g holds .*'a'"):
            CALLS[name](data, keep="x1 + I(g == 'A')")
    with pytest.raises(ValueError, match="constant on the rows used"):
        CALLS["pdslasso"](data, keep="C(k):I(g == 'A')")
    with pytest.raises(ValueError, match=r"g holds .*'a'"):
        CALLS["pdslasso"](data, keep="I(g > 0)")
    ones = data.assign(one=1)
    assert_same(CALLS["pdslasso"](ones, keep="one + x1"), CALLS["pdslasso"](data, keep="x1"))
    assert_same(CALLS["pdslasso"](ones, end=" - 1", keep="one"), CALLS["pdslasso"](data))


@pytest.mark.parametrize(
    ("coding", "words"),
    [({0: 1, 1: 2}, "= 2, against 1"), ({0: "no", 1: "yes"}, "= 'yes', against 'no'")],
)
@pytest.mark.parametrize("options", [{}, {"estimand": "atet"}, {"instrument": "m"}])
def test_any_two_values_make_a_binary_treatment(data, coding, words, options):
    data["m"] = np.where(data.x9 > -0.5, data.b, 1 - data.b)
    coded = data.assign(b=data.b.map(coding), m=data.m.map(coding))
    fit = CALLS["telasso"](coded, **options)
    assert_same(fit, CALLS["telasso"](data, **options))
    assert_allclose(fit.predict(coded), fit.fittedvalues)
    assert f"b {words}" in str(fit) and f"b {words}" in str(
        hdmpy.pdslasso("y ~ 1", coded, treatment="b")
    )


def test_the_first_stage_goes_in_a_table(data):
    fit = CALLS["ivlasso"](data)
    cells = hdmpy.table([fit.first_stage_regressions["d"], fit.regression, fit]).to_frame()
    assert list(cells.loc["Outcome"]) == ["d", "y", "y"] and set(cells.loc["N"]) == {"600"}
    assert (
        cells.loc["z0"].iloc[0].startswith(f"{fit.first_stage_regressions['d'].params['z0']:.3f}")
    )


@pytest.mark.parametrize("estimator", [hdmpy.pdslasso, hdmpy.telasso])
@pytest.mark.parametrize("labels", [["cash", "control", "training"], ["Cash", "Placebo"]])
def test_a_control_arm_that_is_not_the_base_is_pointed_out(data, estimator, labels):
    data["the arm"] = np.array(labels)[data.index % len(labels)]
    with pytest.warns(hdmpy.HdmWarning, match=f"measured against '{labels[0]}'"):
        fit = estimator("y ~ x0", data, treatment="`the arm`")
    assert ("Base level:         the arm = 'cash'" in str(fit)) == (len(labels) > 2)

    mended = estimator("y ~ 1", data, treatment=fit.notes[0].split("write ")[1][:-1])
    means = data.groupby("the arm").y.mean()
    assert_allclose(mended.params, means.drop(labels[1]) - means[labels[1]])
    assert not mended.notes
    assert not estimator("y ~ 1", data.replace(labels[0], "voucher"), treatment="`the arm`").notes
