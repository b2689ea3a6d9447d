"""Agreement with Stata's lasso2 and cvlasso to the printed digits."""

import numpy as np
import pytest

import hdmpy
from tests import reference
from tests.reference.stata import assert_coefficients, assert_printed, model, prepare


def cases(command, where):
    return reference.cases(
        "stata", lambda case: case["command"] == command and where(case["values"])
    )


def call(function, case, **keywords):
    spec, data = case["spec"], prepare(case)
    weights = dict.fromkeys(spec.get("unpenalized", []), 0)
    if spec.get("loadings") == "unit":
        weights = 1 / data[spec["x"]].std(ddof=0)
    if "adaptive" in spec:
        keywords |= {"adaptive": True, "adaptive_power": spec["adaptive"]["theta"]}
    formula = model(spec, spec["x"] + spec.get("unpenalized", []))
    return function(formula, data, keep=spec.get("partial"), penalty_weights=weights, **keywords)


@pytest.mark.parametrize("case", cases("lasso2", lambda values: "lasso" in values))
def test_fit(case):
    spec, values = case["spec"], case["values"]
    l1, l2 = (spec["lambda"] * share for share in (spec.get("alpha", 1), 1 - spec.get("alpha", 1)))
    if spec.get("adaptive", {}).get("scale_by_sd_y"):
        l1 *= prepare(case)[spec["y"]].std(ddof=0) ** spec["adaptive"]["theta"]
    if not l2:
        fit = call(hdmpy.lasso, case, lam=l1, sqrt=spec.get("sqrt", False))
    elif not l1:
        fit = call(hdmpy.ridge, case, lam=l2)
    else:
        fit = call(hdmpy.elastic_net, case, lam=l1 + l2, l1_ratio=l1 / (l1 + l2))
    assert fit.selected == values["selected"]
    assert_coefficients(fit.params, values["lasso"], case)
    assert_coefficients(fit.post_params, values["post_lasso"], case)


@pytest.mark.parametrize("case", cases("lasso2", lambda values: "knots" in values))
def test_path(case):
    spec, values = case["spec"], case["values"]
    path = call(hdmpy.lasso_path, case, l1_ratio=spec.get("alpha", 1), ebic_xi=spec.get("ebic_xi"))
    table, knots = path.table, path.knots()
    for knot in values["knots"]:
        step = knot["grid_index"] - 1
        level = table["lambda"][step]  # Large ones are printed with four digits.
        assert_printed(float(f"{level:.4g}") if level >= 1e4 else level, knot["lambda"], decimals=4)
        if spec.get("alpha") == 0:  # The slides' ridge knots are an artefact, but the grid is not.
            continue
        if case["id"] == "lasso2-path-air" and step >= 95:
            # Stata rounds away L6_air's first coefficient, of 2e-5, and so admits it a step late.
            assert 0 < abs(path.params["L6_air"].iloc[95]) < 1e-4
            assert_printed(path.params.iloc[95].drop("L6_air").abs().sum(), 4.39699)
            continue
        for name in {"l1_norm", "aic", "aicc", "bic", "ebic", "r2"} & knot.keys():
            assert_printed(table[name.replace("r2", "rsquared")][step], knot[name], decimals=4)
        assert table["size"][step] == knot["n_selected"]
        assert set(knots["entered"][step]) == set(knot["added"])
        assert set(knots["removed"][step]) == set(knot["removed"])
    for criterion, chosen in values.get("chosen", {}).items():
        fit = path.select(criterion)
        assert_printed(fit.lambda_, chosen["lambda"])
        assert_coefficients(fit.params, chosen["lasso"], case)
        assert_coefficients(path.select(criterion, post=True).params, chosen["post_lasso"], case)


@pytest.mark.parametrize("case", cases("lasso2", lambda values: "df" in values))
def test_ridge_degrees_of_freedom(case):
    path = call(hdmpy.lasso_path, case, l1_ratio=0, lam=case["spec"]["lambda"])
    for found, expected in zip(path.table["df"], case["values"]["df"], strict=True):
        assert_printed(found, expected)


def cross_validate(case):
    spec = case["spec"]
    grid = spec.get("lambda") or call(hdmpy.lasso_path, case).lambdas  # Stata's, whatever α is.
    folds = spec.get("fold")
    if rolling := spec.get("rolling"):
        folds = hdmpy.Rolling(
            rolling["time"], rolling["origin"], rolling["h"], rolling["fixed_window"]
        )
    return call(hdmpy.cvlasso, case, lam=grid, folds=folds, l1_ratio=spec.get("alpha", 1))


@pytest.mark.parametrize("case", cases("cvlasso", lambda values: "table" in values))
def test_cross_validation(case):
    fit, fixed = cross_validate(case), case.get("without_defect", {})
    values = case["values"] | fixed
    assert_printed(fit.lambda_min, values["lambda_opt"])
    assert_printed(fit.lambda_1se, values["lambda_1se"])
    rows = [] if "rolling" in case["spec"] else case["values"]["table"]
    for step, row in {row["grid_index"]: row for row in rows + fixed.get("table", [])}.items():
        found = fit.errors.loc[step - 1]
        for ours, theirs in (("lambda", "lambda"), ("mse", "mspe"), ("se", "se")):
            if theirs in row:
                assert_printed(found[ours], row[theirs])


@pytest.mark.parametrize("case", cases("cvlasso", lambda values: "by_alpha" in values))
def test_cross_validation_over_l1_ratios(case):
    fit = cross_validate(case)
    assert fit.l1_ratio == case["values"]["alpha_opt"]
    rows = case["values"]["by_alpha"] + case["without_defect"]["by_alpha"]
    for alpha, row in {row["alpha"]: row for row in rows}.items():
        curve = fit.errors[np.isclose(fit.errors["l1_ratio"], alpha)]
        best = curve.loc[curve["mse"].idxmin()]
        assert_printed(best["lambda"], row["lambda_opt"])
        assert_printed(best["mse"], row["min_mspe"])
