"""Final regressions against statsmodels, linearmodels and pyfixest on the selected columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS, IVGMM, IVLIML
from linearmodels.panel import PooledOLS
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from hdmpy.linalg import absorber
from tests.helpers import CALLS, CORE, X, Z, assert_same, simulate


@pytest.fixture
def data():
    data = simulate(400).sample(frac=0.9, random_state=0).reset_index(drop=True)
    return data.assign(y=data.y + np.sin(data.id) + data.t / 5, d=data.d + np.cos(data.id))


def regressors(fit):
    """The exogenous columns of the final regression, and its estimates."""
    whole = getattr(fit, "regression", fit)
    instrumented = bool(getattr(fit, "selected_instruments", []))
    return [
        n for n in whole.params.index if n != "Intercept" and (n != "d" or not instrumented)
    ], whole


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("end", ["", " - 1"])
@pytest.mark.parametrize("name", ["rlasso", "pdslasso"])
def test_least_squares(name, end, cov_type, weights, data):
    fit = CALLS[name](data, end=end, keep="z5", cov_type=cov_type, weights=weights)
    names, whole = regressors(fit)
    model = smf.wls(f"y ~ {' + '.join(names)}{end}", data, weights=data[weights] if weights else 1)
    expected = model.fit(cov_type=cov_type, use_t=True)
    assert_allclose(whole.params, expected.params, 1e-8)
    assert_allclose(whole.cov_params(), expected.cov_params(), 1e-8)
    assert_allclose(whole.pvalues, expected.pvalues, 1e-6)
    assert_allclose(whole.conf_int(0.1), expected.conf_int(0.1), 1e-8)
    assert_allclose(fit.resid, expected.resid, atol=1e-9)
    assert (fit.rsquared, fit.df_resid) == approx((expected.rsquared, expected.df_resid))


@pytest.mark.filterwarnings("ignore::UserWarning:pyfixest")
@pytest.mark.parametrize("errors", ["nonrobust", "HC1", "id", "k2", "id + t"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["", " | id", " | id + t", " | g:t + id + k"])
@pytest.mark.parametrize("name", CORE)
def test_the_grid_against_pyfixest(name, effects, weights, errors, data):
    import pyfixest

    data = data.assign(k2=np.arange(len(data)) % 25, gt=data.g + data.t.astype(str))
    data.loc[:2, "id"] = [100, 101, 102]  # Singletons.
    unclustered = errors in ("nonrobust", "HC1")
    options = {"cov_type": errors} if unclustered else {"cluster": errors, "cov_type": "CR1"}
    fit = CALLS[name](data, end=effects, weights=weights, **options)
    names, whole = regressors(fit)
    formula = f"y ~ {' + '.join(names)}"
    formula += f" + [d ~ {' + '.join(fit.selected_instruments)}]" if name == "ivlasso" else ""
    formula += effects.replace("g:t", "gt")
    vcov = {"nonrobust": "iid", "HC1": "hetero"}.get(errors, {"CRV1": errors})
    expected = pyfixest.feols(
        formula, data, vcov=vcov, weights=weights, demeaner=pyfixest.MapDemeaner(fixef_tol=1e-12)
    )
    order = whole.params.index
    assert_allclose(whole.params, expected.coef()[order], 1e-8)
    assert_allclose(whole.bse, expected.se()[order], 1e-8)
    assert_allclose(whole.pvalues, expected.pvalue()[order], atol=1e-8)
    assert_allclose(fit.predict(data), fit.fittedvalues, atol=1e-9)


@pytest.mark.parametrize(
    "errors", [{"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cov_type": "HAC"}, {"cluster": "k2"}]
)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", [*CORE, "ujive", "cross_fit"])
def test_absorbing_equals_keeping_dummies(name, weights, errors, data):
    data["k2"] = np.arange(len(data)) % 25
    options = errors | {"weights": weights}
    absorbed = CALLS[name](data, end=" | id + t:g", **options)
    assert_same(absorbed, CALLS[name](data, keep="C(id) + C(t):C(g)", **options))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_many_levels_are_absorbed_by_iteration(data, scale, monkeypatch):
    data = data.assign(
        y=data.y * scale,
        firm=(data.id + (data.t == 0) * (data.id % 10 < 9)) % 40,
        x9=np.sin(data.id),
    )
    options = {"end": " | id + firm + t", "weights": "w", "cov_type": "HC1"}
    direct = CALLS["pdslasso"](data, **options)
    monkeypatch.setattr(absorber, "MOST_DIRECT", 5)
    iterated = CALLS["pdslasso"](data, **options)
    assert_allclose(iterated.params, direct.params, 1e-9)
    assert_allclose(iterated.predict(data) / scale, direct.fittedvalues / scale, atol=1e-8)
    counted = CALLS["pdslasso"](data, end=" | id + firm").df_resid
    monkeypatch.undo()
    assert counted == CALLS["pdslasso"](data, end=" | id + firm").df_resid


@pytest.mark.parametrize("effects", ["", " | id + t"])
@pytest.mark.parametrize("name", CORE)
def test_integer_weights_are_repeated_rows(name, effects, data):
    fit = CALLS[name](data, end=effects, weights="k")
    names, whole = regressors(fit)
    kept = [n for n in names if n != "d"] + getattr(fit, "selected_instruments", [])
    repeated = data.loc[data.index.repeat(data.k)]
    bracket = f" + [d ~ {' + '.join(fit.selected_instruments)}]" if name == "ivlasso" else ""
    options = {"treatment": "d"} if name == "pdslasso" else {}
    again = getattr(hdmpy, name)(f"y ~ 1{bracket}{effects}", repeated, keep=kept, **options)
    assert regressors(again)[1].params.to_dict() == approx(whole.params.to_dict())


def test_included_candidates_are_penalised_but_refitted(data):
    plain, fit = CALLS["rlasso"](data), CALLS["rlasso"](data, include="x9")
    assert fit.selected == plain.selected and fit.lasso_params["x9"] == 0
    assert_allclose(fit.params, smf.ols(f"y ~ {' + '.join(fit.selected)} + x9", data).fit().params)


def test_probability_weights_imply_robust_loadings(data):
    options = {"weights": "w", "penalty": hdmpy.Penalty.stata()}
    robust = CALLS["rlasso"](data, weights="w", penalty=hdmpy.Penalty.stata(loadings="robust"))
    assert_allclose(
        CALLS["rlasso"](data, weight_type="probability", **options).loadings, robust.loadings
    )
    assert not np.allclose(CALLS["rlasso"](data, **options).loadings, robust.loadings)


@pytest.mark.parametrize("kernel", ["bartlett", "parzen"])
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso"])
def test_hac_equals_linearmodels(name, kernel, data):
    data["time"] = pd.date_range("1990-01-31", periods=len(data), freq="ME")
    options = {"cov_type": "HAC", "bandwidth": 4, "kernel": kernel, "time": "time", "weights": "w"}
    fit = CALLS[name](data.sample(frac=1, random_state=1), **options)
    names, whole = regressors(fit)
    instrumented = (data.d, data[fit.selected_instruments]) if name == "ivlasso" else (None, None)
    model = IV2SLS(data.y, sm.add_constant(data[names]), *instrumented, weights=data.w)
    expected = model.fit(cov_type="kernel", kernel=kernel, bandwidth=4, debiased=True)
    assert_allclose(whole.cov_params(), expected.cov, 1e-8)


def test_hac_within_panels_with_gaps(data):
    """Against the definition, in the covariance and in the loadings."""
    fit = CALLS["rlasso"](
        data.assign(t=1950 + 5 * data.t), cov_type="HAC", bandwidth=3, time="t", panel="id"
    )
    apart = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))
    kernel = np.equal.outer(*[data.id.to_numpy()] * 2) * np.maximum(1 - apart / 4, 0)
    middle = kernel * np.outer(fit.resid, fit.resid)
    inverse = np.linalg.pinv(sm.add_constant(data[fit.selected]))
    assert_allclose(fit.cov_params(), inverse @ middle @ inverse.T * fit.nobs / fit.df_resid, 1e-8)
    x = data[fit.loadings.index].pipe(lambda x: x - x.mean()).to_numpy()
    assert_allclose(fit.loadings * fit.sigma, np.sqrt(np.diag(x.T @ middle @ x) / fit.nobs), 1e-8)


def test_hac_without_a_panel_is_driscoll_kraay(data):
    fit = CALLS["pdslasso"](data, cov_type="HAC", bandwidth=2, time="t", small_sample=False)
    panel = data.set_index(["id", "t"]).sort_index()
    model = PooledOLS(panel.y, sm.add_constant(panel[regressors(fit)[0]]))
    assert fit.bse["d"] == approx(
        model.fit(cov_type="kernel", bandwidth=2, debiased=False).std_errors["d"], rel=1e-8
    )


def test_a_negative_two_way_variance_is_replaced():
    rows, columns = np.divmod(np.arange(64), 8)
    noise = np.random.default_rng(0).normal(size=(8, 8))
    scores = (noise - noise.mean(axis=0) - noise.mean(axis=1)[:, None] + noise.mean()).ravel()
    d = (-1.0) ** (rows + columns)
    data = {"y": d * (1 + scores + 0.01 * rows), "d": d, "a": rows, "b": columns}
    fit = hdmpy.pdslasso("y ~ 1", data, treatment="d", cluster=["a", "b"])
    assert fit.bse["d"] > 0 and "conservative" in str(fit)


@pytest.fixture
def two_endogenous(data):
    data["e"] = data.z2 + data.z3 + data.x2 + 0.5 * data.d + np.cos(np.arange(len(data)))
    return data.assign(y=data.y - data.e + data.b)


@pytest.mark.parametrize(
    ("cov_type", "theirs"),
    [("nonrobust", ("unadjusted", True)), ("HC0", ("robust", False)), ("HC1", ("robust", True))],
)
def test_two_stage_least_squares(two_endogenous, cov_type, theirs):
    data = two_endogenous
    fit = hdmpy.ivlasso(f"y ~ {X} + [d + e ~ {Z}]", data, treatment="b", cov_type=cov_type)
    assert list(fit.params.index) == ["d", "e", "b"] and fit.selected_instruments == [
        "z0",
        "z1",
        "z2",
        "z3",
    ]
    exogenous = sm.add_constant(data[[*fit.selected_controls, "b"]])
    arguments = data.y, exogenous, data[["d", "e"]], data[fit.selected_instruments]
    expected = IV2SLS(*arguments).fit(cov_type=theirs[0], debiased=theirs[1])
    order = fit.params.index
    assert_allclose(fit.params, expected.params[order], 1e-8)
    assert_allclose(fit.cov_params(), expected.cov.loc[order, order], 1e-8)
    assert_allclose(fit.resid, expected.resids, atol=1e-9)
    test = expected.sargan if cov_type == "nonrobust" else IVGMM(*arguments).fit().j_stat
    assert (fit.overidentification.statistic, fit.overidentification.pvalue) == approx(
        (test.stat, test.pval)
    )

    whole = exogenous.join(data[fit.selected_instruments])
    restrictions = np.eye(whole.shape[1])[-4:]

    def f(values):
        first = sm.OLS(values, whole).fit(cov_type=cov_type.replace("HC0", "HC1"))
        return first.wald_test(restrictions, use_f=True, scalar=True).statistic

    assert fit.first_stage.loc["d", "F"] == approx(f(data.d))
    left = IV2SLS(data.d, exogenous, data.e, data[fit.selected_instruments]).fit().resids
    assert fit.first_stage.loc["d", "conditional_F"] == approx(f(left) * 4 / 3)
    assert_allclose(
        fit.first_stage["partial_rsquared"], expected.first_stage.diagnostics["partial.rsquared"]
    )


@pytest.mark.parametrize("method", ["partialling_out", "cross_fit", "ujive", "liml", "fuller"])
def test_every_method_takes_two_endogenous_variables(two_endogenous, method):
    fit = hdmpy.ivlasso(
        f"y ~ {X} + g + [d + e ~ {Z}] | id + t", two_endogenous, treatment="b", method=method
    )
    assert (np.abs(fit.params - [0.5, -1, 1]) < 3 * fit.bse).all() and (fit.bse < 0.2).all()


def test_one_instrument_cannot_identify_two_effects(two_endogenous):
    assert not hdmpy.ivlasso(f"y ~ {X} + [d + e ~ z0 + z8 + z9]", two_endogenous).identified


@pytest.mark.parametrize(("method", "constant"), [("liml", 0), ("fuller", 1), ("fuller", 4)])
def test_k_class_equals_linearmodels(two_endogenous, method, constant):
    data, options = two_endogenous, {"fuller": constant} if constant else {}
    fit = hdmpy.ivlasso(f"y ~ {X} + [d + e ~ {Z}]", data, method=method, weights="w", **options)
    exogenous, instruments = sm.add_constant(data[X.split(" + ")]), data[Z.split(" + ")]
    model = IVLIML(
        data.y, exogenous, data[["d", "e"]], instruments, weights=data.w, fuller=constant
    )
    expected = model.fit(debiased=True)
    assert_allclose(fit.params, expected.params[["d", "e"]], 1e-8)
    assert_allclose(fit.bse, expected.std_errors[["d", "e"]], 1e-8)
    fit = hdmpy.ivlasso(
        f"y ~ {X} + [d + e ~ {Z}]",
        data,
        method=method,
        weights="w",
        cov_type="nonrobust",
        small_sample=False,
        **options,
    )
    expected = model.fit(cov_type="unadjusted")
    assert_allclose(fit.bse, expected.std_errors[["d", "e"]], 1e-8)


@pytest.mark.parametrize("cluster", [None, "id", "g2"])
@pytest.mark.parametrize("effects", ["", " | t", " | t + k"])
def test_ujive_equals_brute_force(data, cluster, effects):
    data = data.assign(g2=np.arange(len(data)) % 5, judge=np.arange(len(data)) % 7)
    data.loc[0, "judge"] = 99  # This row has leverage one, and must be dropped.
    formula = f"y ~ x0 + x1 + [d ~ {Z} + C(judge)]{effects}"
    fit = hdmpy.ivlasso(formula, data, method="ujive", weights="w", cluster=cluster)

    assert "sets aside 1 row" in " ".join(fit.notes)

    data, factors = data[1:], effects.replace("|", "+").split(" + ")[1:]
    root = np.sqrt(data.w.to_numpy())[:, None]
    w = (
        np.hstack(
            [sm.add_constant(data[["x0", "x1"]]), *(pd.get_dummies(data[f]) for f in factors)]
        )
        * root
    )
    x = np.hstack([w, data[Z.split(" + ")] * root, pd.get_dummies(data.judge) * root]).astype(float)
    w, (y, d) = w.astype(float), (data[["y", "d"]].to_numpy() * root).T
    annihilator = np.eye(len(y)) - w @ np.linalg.pinv(w)
    groups, instrument = (
        data[cluster].to_numpy() if cluster else np.arange(len(y)),
        np.zeros(len(y)),
    )
    for group in np.unique(groups):
        out = groups == group
        full, short = (m[out] @ np.linalg.lstsq(m[~out], d[~out])[0] for m in (x, w))
        instrument[out] = annihilator[np.ix_(out, out)] @ (full - short)
    instrument = annihilator @ instrument
    assert fit.params["d"] == approx(instrument @ y / (instrument @ d), rel=1e-8)


def test_liml_with_an_outcome_fitted_exactly(data):
    fit = CALLS["ivlasso"](data.assign(y=2 * data.d + data.x0), method="liml")
    assert fit.params["d"] == approx(2)


def test_ujive_variance_equals_its_definition(data):
    fit = hdmpy.ivlasso(f"y ~ x0 + [d ~ {Z}]", data, method="ujive", cov_type="HC0")
    w = sm.add_constant(data[["x0"]]).to_numpy()
    short, long = (
        np.eye(len(w)) - m @ np.linalg.pinv(m) for m in (w, np.hstack([w, data[Z.split(" + ")]]))
    )
    g = short - np.diag(short.diagonal() / long.diagonal()) @ long
    d, e = data.d.to_numpy(), fit.resid.to_numpy()
    scores = (short @ g @ d) * e + (g.T @ e) * (long @ d) * np.sqrt(short.trace() / long.trace())
    assert fit.bse["d"] == approx(np.linalg.norm(scores) / (d @ short @ g @ d))


def test_ujive_leaves_out_rows_when_instruments_lie_within_clusters():
    data = hdmpy.datasets.make_lottery(2000)
    formula = "earnings ~ age + [training ~ offer:C(lottery)] | lottery"
    rows, clusters = (
        hdmpy.ivlasso(formula, data, method="ujive", cluster=c) for c in (None, "lottery")
    )
    assert_allclose(rows.params, clusters.params)
    assert "leaves out rows" in " ".join(clusters.notes)


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "nonrobust"}, {"cov_type": "HC0"}, {"cluster": "id", "cov_type": "CR1"}],
)
@pytest.mark.parametrize("name", ["rlassologit", "logit"])
def test_logit_equals_statsmodels(name, options, data):
    fit = CALLS[name](data, keep="C(k)", **options)
    whole = getattr(fit, "regression", fit)
    terms = " + ".join(["C(k)", *whole.params.index[3:]])
    theirs = (
        {"cov_type": "cluster", "cov_kwds": {"groups": data.id}}
        if "cluster" in options
        else options
    )
    expected = smf.logit(f"b ~ {terms}", data).fit(disp=False, tol=1e-12, **theirs)
    assert_allclose(whole.params, expected.params, 1e-8)
    assert_allclose(whole.bse, expected.bse, 1e-8)
    assert_allclose(fit.predict(data), expected.predict(), 1e-8)
