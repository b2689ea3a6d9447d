"""Agreement with Stata's rlasso, pdslasso and ivlasso to the printed digits."""

import numpy as np
import pytest
from pytest import approx

import hdmpy
from tests import reference
from tests.reference import join
from tests.reference.stata import assert_coefficients, assert_printed, model, prepare


def cases(*commands):
    return reference.cases("stata", lambda case: case["command"] in commands)


def options(spec):
    """A Stata command's options as keywords."""
    changes = {
        "loadings": "robust" if spec.get("robust") else "homoskedastic",
        "max_iter": spec.get("max_fits", 2),
        "first_pass": spec.get("c_first", 1.1) / 1.1,
        "n_initial": spec.get("n_initial", 5),
        "quantile": spec.get("lambda_formula", "normal"),
        "residuals": spec.get("loadings_residuals", "post"),
        "center": spec.get("center", False),
        "cluster_factor": spec.get("cluster_small_sample", False),
        "zero": spec.get("zero_tol", 1e-4),
        "gamma": spec.get("gamma"),
    }
    keywords = {
        "penalty": hdmpy.Penalty.stata(**changes),
        "keep": [
            *spec.get("partial", []),
            *spec.get("unpenalized", []),
            *spec.get("partial_instruments", []),
        ],
        "cluster": spec.get("cluster"),
        "weights": spec.get("weights"),
        "sqrt": spec.get("sqrt", False),
        "small_sample": False,
        "cov_type": None if spec.get("robust") or "cluster" in spec else "nonrobust",
    }
    if "hac" in spec:
        keywords |= {k: v for k, v in spec["hac"].items() if k != "maq"} | {"cov_type": "HAC"}
    return keywords


@pytest.mark.parametrize("case", cases("rlasso"))
def test_rlasso(case):
    spec, values = case["spec"], case["values"]
    fit = hdmpy.rlasso(model(spec, spec["x"]), prepare(case), **options(spec))
    if "sup_score" in spec:
        for level, expected in zip(
            spec["sup_score"]["level"], values["critical_value"], strict=True
        ):
            assert_printed(fit.sup_score_test(level).critical_value, expected)
        return
    assert fit.selected == values["selected"]
    assert_coefficients(fit.lasso_params, values["lasso"], case)
    assert_coefficients(fit.params, values["post_lasso"], case)
    if "lambda" in values:
        assert_printed(fit.lambda_, values["lambda"])


@pytest.mark.parametrize("case", cases("rlassologit"))
def test_rlassologit(case):
    spec, data = case["spec"], prepare(case)
    n, p = len(data), len(spec["x"])
    penalty = hdmpy.Penalty(0.55, gamma=0.1 * p / max(p * np.log(n), n))
    fit = hdmpy.rlassologit(model(spec, spec["x"]), data, penalty=penalty)
    assert_coefficients(fit.lasso_params, case["values"]["lasso"], case)
    assert_coefficients(fit.params, case["values"]["post_lasso"], case)


def effect(case, **changes):
    spec = case["spec"]
    keywords = options(spec) | {"treatment": spec.get("treatments"), "include": spec.get("aset")}
    keywords |= {"safeguard": False} | changes
    if case["command"] == "pdslasso":
        return hdmpy.pdslasso(model(spec, spec["controls"]), prepare(case), **keywords)
    if len(spec.get("instruments", [])) == 1:  # Stata penalises a lone instrument.
        keywords["include"] = spec["instruments"]
    instruments = join(spec.get("instruments", []) + spec.get("partial_instruments", []))
    bracket = f" + [{join(spec['endogenous'])} ~ {instruments}]"
    return hdmpy.ivlasso(model(spec, spec.get("controls", []), bracket), prepare(case), **keywords)


def right_values(case):
    fixed = case.get("without_defect", {})
    values = case["values"] | fixed
    return values | {k: case["values"][k] | v for k, v in fixed.items() if k.startswith("weak")}


def absorbed_factor(case):
    """Stata's unclustered errors ignore absorbed effects, which makes them this much too small."""
    spec, data = case["spec"], prepare(case)
    if "fe" not in spec or "cluster" in spec:
        return 1
    return np.sqrt(len(data) / (len(data) - data[spec["fe"]].nunique()))


def assert_estimates(params, errors, expected, case):
    assert_coefficients(params, {name: row["coef"] for name, row in expected.items()}, case)
    errors = errors / absorbed_factor(case)
    assert_coefficients(errors, {name: row["se"] for name, row in expected.items()}, case)


def step_name(step, spec):
    kind, _, name = step.partition(":")
    return {"y": spec["y"], "first_stage": f"{name} (first stage)"}.get(kind, name)


def is_standard(case):
    """Stata leaves exogenous treatments out of the first-stage Lasso, and we do not."""
    return not ("endogenous" in case["spec"] and "treatments" in case["spec"])


@pytest.mark.parametrize(
    "case", reference.cases("stata", lambda c: "pds" in c["values"] and is_standard(c))
)
def test_effects(case):
    spec, values, fit = case["spec"], right_values(case), effect(case)
    assert fit.nobs == values.get("n", fit.nobs)
    assert_estimates(fit.regression.params, fit.regression.bse, values["pds"], case)
    for step, selected in values.get("selected_by_step", {}).items():
        if not step.startswith("fitted"):
            assert set(fit.selections[step_name(step, spec)]) == set(selected), step
    if "selected_controls" in values:
        assert set(fit.selected_controls) == set(values["selected_controls"])
    if "selected_instruments" in values:
        assert set(fit.selected_instruments) == set(values["selected_instruments"])
    if "first_stage" in values:
        first = fit.first_stage_regressions[spec["endogenous"][0]]
        # Ours counts degrees of freedom here, as F must.
        rows = fit.nobs
        if "fe" in spec and spec.get("robust"):  # And HC1 leaves out singletons.
            rows = prepare(case)[spec["fe"]].duplicated(keep=False).sum()
        errors = first.bse * np.sqrt(first.df_resid / rows) * absorbed_factor(case)
        assert_estimates(first.params, errors, values["first_stage"], case)

    table = fit.compare()
    label = (
        "partialling out"
        if "instruments" in spec or "endogenous" not in spec
        else "combined instrument"
    )
    for name, rows in (("chs_post_lasso", f"post-Lasso {label}"), ("chs_lasso", f"Lasso {label}")):
        if name in values:
            assert_estimates(
                table.loc[rows, "estimate"], table.loc[rows, "std_error"], values[name], case
            )


@pytest.mark.parametrize("case", reference.cases("stata", lambda c: "weak_id_iid" in c["values"]))
def test_first_stage_f(case):
    values = right_values(case)
    for name, cov_type in (("weak_id_iid", "nonrobust"), ("weak_id_robust", "HC0")):
        if name in values:
            found = effect(case, cov_type=cov_type).first_stage["F"].item()
            assert found == approx(values[name]["full_iv_set"], rel=1e-6)


@pytest.mark.public_data
def test_exogenous_treatments():
    case = reference.case("stata", "ivlasso-ajr-many-exogenous")
    fit = effect(case, keep="logem4")
    assert_estimates(fit.params, fit.bse, case["values"]["pds"], case)

    case = reference.case("stata", "ivlasso-ajr-instruments-only")
    fit = effect(case)
    assert fit.selected_instruments == case["values"]["selected_instruments"]
    assert_estimates(fit.regression.params, fit.regression.bse, case["values"]["pds"], case)
