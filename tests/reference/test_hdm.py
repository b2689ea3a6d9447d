"""Agreement with R hdm, or with the exact value where hdm is wrong."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from linearmodels.iv import IV2SLS
from pytest import approx
from scipy.stats import norm

import hdmpy
from hdmpy import Penalty
from tests import reference
from tests.reference import join

# hdm lists instruments first, so it picks z37 over the control x2 that it copies. We pick x2.
COPIES = {"z37": "x2"}


def cases(*functions, where=lambda case: True):
    return reference.cases("hdm", lambda case: case["function"] in functions and where(case))


def prepare(case):
    """The case's data, and the columns of each role."""
    spec, data = case["spec"], reference.load("hdm", case["data"])
    data = data.query(spec["rows"]) if "rows" in spec else data
    data = data.dropna(subset=spec.get("dropna", []))
    data = data.assign(**{k: data.eval(v).astype(float) for k, v in spec.get("derive", {}).items()})
    columns, roles = {spec["y"]: data[spec["y"]]}, []
    for role in ("treatments", "controls", "instruments"):
        terms = spec.get(role, [])
        if isinstance(terms, str):
            block = pd.DataFrame(model_matrix(terms, data)).drop(columns="Intercept")
            block = (
                block if spec.get("keep_constant_columns") else block.loc[:, block.nunique() > 1]
            )
        else:
            block = data[terms]
        columns |= dict(block.items())
        roles.append(list(block))
    return pd.DataFrame(columns), spec["y"], *roles


def lassos(case):
    return {step["step"]: step for step in case["values"].get("lassos", [])}


def assert_selects(fit, ours, step):
    assert set(fit.selections[ours]) == {COPIES.get(name, name) for name in step["selected"]}
    found = fit.lassos.loc[ours]
    assert found["lambda"] / found["sigma"] == approx(step["lambda0"])


@pytest.mark.parametrize("case", cases("rlasso"))
def test_rlasso(case):
    data, y, _, controls, _ = prepare(case)
    options, values = case["spec"]["options"], case["values"]
    post = options.get("post", True)
    penalty = Penalty(
        options.get("c", 1.1),
        options.get("gamma"),
        "homoskedastic" if options.get("homoscedastic") else "robust",
    )
    if not post:
        penalty = Penalty(0.5, max_iter=200, first_pass=1, residuals="lasso")
    fit = hdmpy.rlasso(f"{y} ~ {join(controls)}", data, penalty=penalty, post=post)
    assert fit.selected == values["selected"]
    expected = {"Intercept": values["intercept"], **values["coefficients"]}
    assert fit.params.to_dict() == approx(expected, rel=1e-6)
    assert fit.lambda_ / fit.sigma == approx(values["lambda0"])
    assert fit.resid.std() == approx(values["sigma"])
    # hdm's homoskedastic σ divides by n − 1.
    divisor = np.sqrt(1 - 1 / fit.nobs) if options.get("homoscedastic") else 1
    assert (fit.loadings * fit.sigma / divisor).to_dict() == approx(values["loadings"], rel=1e-6)


@pytest.mark.parametrize("case", cases("rlassoEffect"))
def test_effect_under_the_defaults(case):
    data, y, (d,), controls, _ = prepare(case)
    options, values = case["spec"]["options"], case["values"]
    method = options["method"].replace(" ", "_")

    def fit(cov_type):
        return hdmpy.pdslasso(
            f"{y} ~ {join(controls)}",
            data,
            treatment=d,
            method=method,
            include=options.get("always_include"),
            cov_type=cov_type,
        )

    result = fit("HC0")
    assert not result.safeguard.triggered
    assert result.params[d] == approx(values["estimate"], rel=1e-6)
    assert_selects(result, y, lassos(case)["outcome"])
    assert_selects(result, d, lassos(case)["treatment"])
    if method == "double_selection":
        factor = result.nobs / (result.nobs - len(result.selected_controls) - 1)
        assert result.bse[d] * np.sqrt(factor) == approx(values["se"], rel=1e-6)
    else:
        assert result.bse[d] == approx(values["se_robust"], rel=1e-6)
        assert fit("nonrobust").bse[d] == approx(values["se"], rel=1e-6)


def one_at_a_time(case, **options):
    data, y, targets, controls, _ = prepare(case)
    method = case["spec"]["options"]["method"].replace(" ", "_")
    formula = f"{y} ~ {join(controls)}"
    return hdmpy.pdslasso(
        formula,
        data,
        treatment=targets,
        selection="separate",
        method=method,
        safeguard=False,
        **options,
    )


@pytest.mark.parametrize("case", cases("rlassoEffects"))
def test_many_targets(case):
    values, fit = case["values"], one_at_a_time(case, small_sample=False)
    # For these two, hdm's absolute tolerance on σ ends a Lasso while its selection still moves.
    settled = fit.params.index.difference(["female:hsd08", "female:ad"])
    assert fit.params[settled].tolist() == approx(pd.Series(values["estimate"])[settled], rel=1e-6)
    if "se_robust" in values:
        assert fit.bse[settled].tolist() == approx(
            pd.Series(values["se_robust"])[settled], rel=1e-6
        )
    else:
        sizes = pd.Series({name: len(whole.params) for name, whole in fit.regressions.items()})
        errors = fit.bse * np.sqrt(fit.nobs / (fit.nobs - sizes + 1))
        assert errors.to_dict() == approx(values["se"], rel=1e-6)
    assert fit.adjusted_pvalues()[settled].tolist() == approx(
        pd.Series(values["p_RW"])[settled], abs=0.01
    )


@pytest.mark.parametrize("method", ["bonferroni", "holm", "BH", "BY"])
def test_adjusted_pvalues(method):
    case = reference.case("hdm", "fertility_targets_po")
    fit = one_at_a_time(case, cov_type="nonrobust", small_sample=False)
    # Our errors here divide by n, and hdm's by n − 2.
    adjusted = norm.isf(fit.adjusted_pvalues(method.lower()) / 2)
    expected = norm.isf(pd.Series(case["values"][f"p_{method}"]) / 2)
    assert adjusted == approx(expected, rel=2e-3, abs=5e-3)


def iv(case, **options):
    data, y, (d,), controls, instruments = prepare(case)
    select = case["spec"]["options"]
    if not select.get("select_Z"):
        options["keep"] = instruments + controls * (not select.get("select_X"))
    elif not select["select_X"]:
        options["include"] = controls
    elif len(instruments) == 1:  # hdm penalises a lone instrument, which we would keep.
        options["include"] = instruments
    formula = f"{y} ~ {join(controls)} + [{d} ~ {join(instruments)}]"
    return hdmpy.ivlasso(formula, data, **options), data, y, d, controls


def identified(case):
    return "unidentified" not in case["values"]


def keeps_controls(case):
    options = case["spec"]["options"]
    return bool(options.get("select_Z")) and not options["select_X"]


@pytest.mark.parametrize(
    "case", cases("rlassoIV", "tsls", where=lambda c: identified(c) and not keeps_controls(c))
)
def test_iv(case):
    values, selects = case["values"], case["spec"]["options"].get("select_X")
    fit, _, y, d, _ = iv(
        case,
        method="partialling_out" if selects else "double_selection",
        cov_type="nonrobust" if case["function"] == "tsls" else "HC0",
        safeguard=False,
    )
    assert fit.params[d] == approx(values["estimate"], rel=1e-6)
    assert fit.bse[d] == approx(values.get("se_robust", values["se"]), rel=1e-6)
    names = {
        "outcome": y,
        "treatment": d,
        "first stage": f"{d} (first stage)",
        "fitted treatment": f"{d} (fitted)",
    }
    for name, step in lassos(case).items():
        assert_selects(fit, names.get(name, name.removeprefix("instrument ")), step)


@pytest.mark.parametrize(
    "case", cases("rlassoIV", where=lambda c: identified(c) and keeps_controls(c))
)
def test_iv_on_all_controls(case):
    """hdm's instrument is a first stage without the unselected controls; ours refits with them."""
    fit, data, y, d, controls = iv(case, cov_type="HC0", safeguard=False)
    assert_selects(fit, f"{d} (first stage)", lassos(case)["first stage"])
    vectors, sizes, _ = np.linalg.svd(
        sm.add_constant(data[controls]).pipe(lambda x: x / np.linalg.norm(x, axis=0).clip(1e-9)),
        False,
    )
    exogenous = vectors[:, sizes > 1e-10]

    def two_stage(instruments):
        model = IV2SLS(data[y], exogenous, data[d], instruments).fit()
        return model.params[d], model.std_errors[d]

    ours = two_stage(data[fit.selected_instruments])
    assert (fit.params[d], fit.bse[d]) == approx(ours, rel=1e-8)
    first = sm.OLS(data[d], sm.add_constant(data[fit.selections[f"{d} (first stage)"]])).fit()
    expected = case["values"]["estimate"], case["values"]["se"]
    assert two_stage(first.fittedvalues.rename("fit")) == approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", ["double_selection", "partialling_out", "cross_fit"])
@pytest.mark.parametrize("case", cases("rlassoIV", where=lambda c: not identified(c)))
def test_not_identified(case, method):
    """A lone instrument would be kept, so hdm's gets a copy to compete with."""
    spec = case["spec"] | {"derive": {"copy": "nearc2"}, "instruments": ["nearc2", "copy"]}
    with pytest.warns(hdmpy.HdmWarning, match="not identified"):
        fit, *_ = iv(case | {"spec": spec}, method=method)
    assert not fit.identified and fit.params.isna().all() and fit.bse.isna().all()
    assert "keep=" in str(fit.summary()) and "Sup-score 95% set" in str(fit.summary())


@pytest.mark.parametrize("case", cases("rlassoIV", where=lambda c: c["id"].startswith("card")))
def test_card_is_unchanged_by_the_safeguard(case):
    assert not iv(case)[0].safeguard.triggered


@pytest.mark.parametrize("case", cases("rlassologit"))
def test_logit(case):
    data, y, _, controls, _ = prepare(case)
    post, values = case["spec"]["options"].get("post", True), case["values"]
    fit = hdmpy.rlassologit(f"{y} ~ {join(controls)}", data, penalty=Penalty(0.55), post=post)
    assert fit.lambda_ == approx(values["lambda0"])
    expected = {"Intercept": values["intercept"], **values["coefficients"]}
    assert fit.params.to_dict() == approx(expected, rel=1e-6)


@pytest.mark.parametrize("case", cases("rlassologitEffect"))
def test_logit_effect(case):
    """hdm's second step has the wrong intercept, so its selection is given to our third step."""
    data, y, (d,), controls, _ = prepare(case)
    values, (first, second) = case["values"], case["values"]["lassos"]
    options = {"treatment": d, "family": "logit", "safeguard": False}
    penalty = {"outcome": Penalty(0.55)}
    fit = hdmpy.pdslasso(f"{y} ~ {join(controls)}", data, penalty=penalty, **options)
    assert set(fit.selections[y]) == set(first["selected"])
    assert fit.lassos.loc[y, "lambda"] == approx(first["lambda0"])
    assert fit.lassos.loc[d, "lambda"] / fit.lassos.loc[d, "sigma"] == approx(second["lambda0"])
    shifted = data.assign(**{d: data[d] + 100})
    moved = hdmpy.pdslasso(f"{y} ~ {join(controls)}", shifted, penalty=penalty, **options)
    assert (moved.params[d], moved.bse[d]) == approx((fit.params[d], fit.bse[d]))

    theirs = sorted({*first["selected"], *second["selected"]} - {d})
    for cov_type, error in (("HC0", "se_refit_sandwich"), ("nonrobust", "se_refit_information")):
        fit = hdmpy.pdslasso(f"{y} ~ 1", data, keep=theirs, cov_type=cov_type, **options)
        assert fit.params[d] == approx(values["estimate"], rel=1e-6)
        assert fit.bse[d] == approx(values[error], rel=1e-5)


@pytest.mark.parametrize("case", cases("rlassoATE", "rlassoATET", "rlassoLATE", "rlassoLATET"))
def test_average_effects(case):
    data, y, (d,), controls, instruments = prepare(case)
    values, steps = case["values"], lassos(case)
    level = steps["outcome, z=0"]["lambda0"]
    penalty = {
        "outcome": Penalty(lambda0=level),
        "treatment": Penalty(lambda0=2 * level),  # λ = lambda0 σ, and a logit's σ is ½.
        "propensity": Penalty(lambda0=2 * steps["propensity (logistic)"]["lambda0"]),
    }
    if not instruments:
        del penalty["treatment"]
    fit = hdmpy.telasso(
        f"{y} ~ {join(controls)}",
        data,
        treatment=d,
        instrument=instruments[0] if instruments else None,
        estimand=case["function"].removeprefix("rlasso").lower(),
        penalty=penalty,
        trim=1e-12,
        safeguard=False,
    )
    assert fit.params[d] == approx(values["estimate"], rel=1e-6)
    assert fit.bse[d] == approx(values.get("se_delta_method", values["se"]), rel=1e-6)
