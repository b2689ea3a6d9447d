"""From a fit to a paper: its stages, its columns, tables and plots."""

import pickle

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import IV2SLS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from tests.helpers import CALLS, X, partitioned, simulate


def lottery():
    data = simulate(600)
    data["offer"] = 1 + (data.z0 > 0)
    return data.assign(took=1.0 * (data.d > 0))


def new_axes():
    return Figure().subplots()


@pytest.mark.parametrize("safeguard", [True, False])
@pytest.mark.parametrize("options", [{}, {"cluster": "id", "weights": "w"}], ids=str)
def test_the_stages_share_one_control_set(options, safeguard):
    fit = hdmpy.ivlasso(f"y ~ {X} + [took ~ offer] | t", lottery(), safeguard=safeguard, **options)
    first, reduced = (
        fit.first_stage_regressions["took"],
        pickle.loads(pickle.dumps(fit)).reduced_form,
    )
    assert set(first.params.index) == set(reduced.params.index) == {*fit.controls, "offer"}
    assert reduced.params["offer"] / first.params["offer"] == approx(fit.params.item())


def test_the_reduced_form_of_many_instruments(monkeypatch):
    expected = CALLS["ujive"](simulate()).reduced_form
    monkeypatch.setattr("hdmpy.effects.iv.diagnostics.MOST_TESTED", 2)
    assert_allclose(CALLS["ujive"](simulate()).reduced_form.tidy(), expected.tidy())


def test_a_lottery_table():
    data = lottery()
    fit = hdmpy.ivlasso("y ~ x0 + x1 + x2 + [took ~ offer]", data, weights="w", safeguard=False)
    columns = {
        "First": fit.first_stage_regressions["took"],
        "Reduced": fit.reduced_form,
        "2SLS": fit,
    }
    stats = ["control_mean", "outcome_mean", "rsquared", "first_stage_F"]
    rows = {"Sample": ["All", True, 2.5]}
    table = hdmpy.table(
        columns, stats=stats, rows=rows, labels={"N": "Rows"}, omit=["Standard errors"]
    )
    cells, losers = table.to_frame(), data[data.offer == 1]
    assert list(cells.index[:5]) == ["Outcome", "offer", "", "took", ""]

    def numbers(row):
        return pd.to_numeric(cells.loc[row]).to_numpy()

    for row, own in (("Control mean", losers), ("Outcome mean", data)):
        assert_allclose(numbers(row), np.average(own[["took", "y", "y"]], 0, own.w), atol=5e-4)
    right = " + ".join([*fit.controls, "offer"])
    first, reduced = (
        smf.wls(f"{own} ~ {right}", data, weights=data.w).fit(cov_type="HC1")
        for own in ("took", "y")
    )
    assert_allclose(
        numbers("R-squared"), [first.rsquared, reduced.rsquared, fit.rsquared], atol=5e-4
    )
    assert_allclose(
        numbers("First-stage F"), np.array([1, np.nan, 1]) * first.tvalues["offer"] ** 2, atol=0.05
    )
    assert_allclose(fit.reduced_form.bse, reduced.bse[fit.reduced_form.bse.index])
    assert list(cells.loc["Sample"]) == ["All", "Yes", "2.500"]
    assert list(cells.loc[["Rows", "Candidate controls", "Instruments"], "2SLS"]) == [
        "600",
        "3",
        "1",
    ]
    assert "Standard errors" not in cells.index


def test_control_means():
    data = lottery()
    fits = [
        hdmpy.pdslasso("y + d ~ x0", data, treatment="g"),
        hdmpy.pdslasso("y ~ x0 + x1", data, treatment="b + b:x1"),
        hdmpy.telasso("y ~ x0", data, treatment="k"),
        hdmpy.pdslasso("y ~ x0", data, treatment="k"),
    ]
    found = hdmpy.table(fits, stats=["control_mean"], digits=6).to_frame().loc["Control mean"]
    in_a = data[data.g == "a"]
    expected = [
        in_a.y.mean(),
        in_a.d.mean(),
        data.y[data.b == 0].mean(),
        data.y[data.k == 1].mean(),
        np.nan,
    ]
    assert_allclose(pd.to_numeric(found), expected, atol=1e-6)


def test_pyfixest_and_linearmodels_mix_in():
    data = simulate()
    ours = hdmpy.ivlasso(
        "y ~ 1 + [d ~ z0 + z1] | t", data, keep="x0 + z0 + z1", cluster="id", cov_type="CR1"
    )
    theirs = pyfixest.feols("y ~ x0 + [d ~ z0 + z1] | t", data, vcov={"CRV1": "id"})
    plain = IV2SLS.from_formula("y ~ 1 + x0 + [d ~ z0 + z1]", data).fit()
    several = pyfixest.feols("sw(y, b) ~ d | t + id", data)
    cells = hdmpy.table(
        [ours, theirs, plain, several], terms=["d"], stats=["first_stage_F", "rsquared"]
    ).to_frame()
    for row in ("Outcome", "d", "", "N", "Fixed effects", "Clustered by", "First-stage F"):
        assert cells.loc[row].iloc[0] == cells.loc[row].iloc[1]
    robust = smf.ols("d ~ x0 + z0 + z1", data).fit(cov_type="HC0").f_test("z0, z1").fvalue
    assert float(cells.loc["First-stage F", "(3)"]) == approx(robust, abs=0.05)
    assert list(cells.loc[["Outcome", "Fixed effects"], "(5)"]) == ["b", "t, id"]
    assert len(hdmpy.coefplot([ours, theirs], terms=["d"], ax=new_axes()).containers) == 2


def test_users_rows_stay_text():
    fit = CALLS["pdslasso"](simulate())
    table = hdmpy.table([fit], rows={"=a_b": ["<b>5% & up</b>"]})
    assert r"=a\_b" in table.to_latex() and r"5\% \& up" in table.to_latex()
    assert "<b>" not in table.to_html() and "'=a_b" in table.to_csv()
    with pytest.raises(ValueError, match="list of 1 values"):
        hdmpy.table([fit], rows={"Sample": "A"})
    with pytest.raises(ValueError, match="control_mean"):
        hdmpy.table([fit], stats=["mean"])


@pytest.mark.parametrize("name", ["pdslasso", "rlasso", "logit", "rlassologit"])
def test_the_design_matrix_repeats_the_regression(name):
    data = (
        simulate().assign(rare=lambda d: d.index < 6).set_axis([f"r{k // 2}" for k in range(300)])
    )
    data = data.assign(b=data.b.mask(data.rare, 1), x0=data.x0.mask(data.t == 7))
    fit, is_logit = CALLS[name](data, f"{X} + g", keep="rare", weights="w"), "logit" in name
    regression, matrix = getattr(fit, "regression", fit), fit.design_matrix()
    assert list(matrix) == list(regression.params.index) and matrix.index.equals(fit.resid.index)
    whole, family = fit.design_matrix(complete=True), sm.families.Binomial() if is_logit else None
    expected = sm.GLM(whole["b" if is_logit else "y"], matrix, family, var_weights=whole.w).fit()
    assert_allclose(
        regression.params,
        expected.params,
        0.2 if "Firth" in str(fit) else 1e-6,
        0.05 * ("Firth" in str(fit)),
    )


def test_a_selection_goes_on_to_pyfixest_also_from_dask():
    data = simulate()
    fit = CALLS["ivlasso"](data, end=" | id + t", cluster="id", cov_type="CR1", safeguard=False)
    frame = fit.design_matrix(complete=True)
    formula = (
        f"y ~ {' + '.join(fit.controls)} + [d ~ {' + '.join(fit.selected_instruments)}] | id + t"
    )
    theirs = pyfixest.feols(formula, frame, vcov={"CRV1": "id"})
    assert [theirs.coef()["d"], theirs.se()["d"]] == approx([fit.params["d"], fit.bse["d"]])
    lazy = CALLS["ivlasso"](partitioned(data), end=" | id + t", cluster="id", safeguard=False)
    pd.testing.assert_frame_equal(lazy.design_matrix(complete=True).compute(), frame)


def test_an_event_study_plot():
    data = simulate().assign(rel=lambda d: (d.t - 3).where(d.id < 15, -1))
    fit = hdmpy.pdslasso("y ~ x0 | id + t", data, treatment="C(rel, contr.treatment(base=-1))")
    theirs = pyfixest.feols("y ~ x0 + i(rel, ref=-1) | id + t", data)
    ax = hdmpy.coefplot([fit, theirs], reference=-1, joint=True, ax=new_axes())
    assert list(ax.get_xticks()) == list(range(-3, 7))
    for container in ax.containers:
        places, heights = (np.array(own, dtype=float) for own in container.lines[0].get_data())
        assert list(places[~np.isnan(heights)].round()) == [-3, -2, *range(7)]
    assert ([-1], [0]) in [tuple(map(list, line.get_data())) for line in ax.lines]
    band = np.array(ax.collections[1].get_segments()[:9])[:, :, 1]
    assert_allclose(band, fit.joint_conf_int())
    with pytest.raises(ValueError, match="was not omitted"):
        fit.coefplot(reference=0, ax=new_axes())


def test_labels_and_the_vertical_layout():
    fits = hdmpy.pdslasso("y + d ~ x0", simulate(), treatment="b")
    ax = fits.plot(new_axes(), labels={"y:b": "Cost in $"}, vertical=True)
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"Cost in \$", "d:b"]
    assert_allclose(ax.containers[0].lines[0].get_ydata().astype(float), fits.params)


def test_each_arm_fills_the_overlap_plot_however_small():
    data = simulate(4000).assign(b=lambda d: 1.0 * (d.x0 + d.z0 > 3))
    overlap = CALLS["telasso"](data, estimand="atet").overlap
    shares = [patch.get_data().values.sum() for patch in overlap.plot(new_axes()).patches]
    assert shares == approx([-1, 1]) and data.b.mean() < 0.03
    before, after = overlap.plot_balance(5, new_axes()).lines[:2]
    assert len(after.get_xdata()) == 5 and max(before.get_xdata()) == overlap.balance().before["x0"]


def test_the_curve_and_the_contours():
    data = simulate()
    fit = CALLS["pdslasso"](data)
    curve = fit.conditional_effect("x1 + I(x1**2)")
    x, y = curve.plot(ax=new_axes()).lines[0].get_data()
    assert_allclose(x[[0, -1]], np.sort(data.x1)[[2, -4]], atol=1e-3)
    assert_allclose(y, curve.predict({"x1": x}))
    bounds = fit.omitted_variable_bounds("x1")
    critical = bounds.plot(ax=new_axes()).collections[1].get_paths()[0].vertices
    critical = critical[critical[:, 0] < 0.9]
    assert_allclose(bounds.at(critical[:, 1], critical[:, 0]).estimate, 0, atol=1e-3)
