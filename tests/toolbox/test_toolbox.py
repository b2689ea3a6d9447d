"""Cross-validation against brute force, and the toolbox's options against their definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from hdmpy import progress
from tests.helpers import CALLS, X, simulate

FORMULA = f"y ~ {X} + g"
GRID = [200, 90, 40, 20, 8, 3, 1]


@pytest.fixture
def data():
    return simulate(120).assign(fold=np.arange(120) % 3)


def brute_force(formula, data, splits, options):
    weights = data[options["weights"]] if "weights" in options else pd.Series(1.0, data.index)
    errors = np.empty((len(splits), len(GRID)))
    for k, (train, test) in enumerate(splits):
        for j, lam in enumerate(GRID):
            fit = hdmpy.elastic_net if "l1_ratio" in options else hdmpy.lasso
            predicted = fit(formula, data[train], lam=lam * train.mean(), **options).predict(
                data[test]
            )
            errors[k, j] = np.average((data.y[test] - predicted) ** 2, weights=weights[test])
    return errors


@pytest.mark.parametrize(
    ("end", "options"),
    [
        ("", {}),
        ("", {"weights": "w", "keep": "x0 + C(k)"}),
        ("", {"l1_ratio": 0.4, "adaptive": True}),
        ("", {"l1_ratio": 0}),
        (f" + ({X})**2", {"l1_ratio": 0, "keep": "z0"}),
        (f" + ({X})**2", {"adaptive": True}),
        ("", {"sqrt": True}),
        ("", {"penalty_weights": {"x5": 0, "g": 2, "x0": np.inf}}),
        (" - 1", {}),
        (" | t + k", {"weights": "w"}),
    ],
)
def test_fold_errors_equal_refitting(data, end, options):
    fit = hdmpy.cvlasso(FORMULA + end, data, folds="fold", lam=GRID, **options)
    errors = brute_force(
        FORMULA + end, data, [(data.fold != k, data.fold == k) for k in range(3)], options
    )
    assert_allclose(fit.errors["mse"], errors.mean(axis=0), 1e-7)
    assert_allclose(fit.errors["se"], errors.std(axis=0, ddof=1) / np.sqrt(3), 1e-6)


@pytest.mark.parametrize("fixed_window", [False, True])
def test_rolling_windows_never_see_the_future(data, fixed_window):
    folds = hdmpy.Rolling("t", origin=5, horizon=2, fixed_window=fixed_window)
    fit = hdmpy.cvlasso(
        FORMULA + " | id", data.sample(frac=1, random_state=0), folds=folds, lam=GRID
    )
    splits = [
        (data.t.between((end - 5) * fixed_window, end), data.t == end + 2) for end in (5, 6, 7)
    ]
    assert_allclose(
        fit.errors["mse"], brute_force(FORMULA + " | id", data, splits, {}).mean(axis=0), 1e-7
    )


def test_leave_one_out(data):
    data, formula = data[:25], "y ~ x0 + x1 + x2"
    fit = hdmpy.cvlasso(formula, data, folds="loo", lam=GRID, ols=True)
    splits = [(data.index != k, data.index == k) for k in range(25)]
    assert_allclose(fit.errors["mse"], brute_force(formula, data, splits, {}).mean(axis=0), 1e-7)
    assert fit.ols_error == approx(
        np.mean(smf.ols(formula, data).fit().get_influence().resid_press ** 2)
    )


def test_ridge_leave_one_out_equals_scikit_learn(data):
    from sklearn.linear_model import RidgeCV

    fit = hdmpy.cvlasso(f"y ~ {X}", data, folds="loo", lam=GRID, l1_ratio=0)
    x = data[X.split(" + ")]
    theirs = RidgeCV(np.array(GRID) / 2 * 119 / 120, store_cv_results=True).fit(
        x / x.std(ddof=0), data.y
    )
    assert_allclose(fit.errors["mse"], theirs.cv_results_.mean(axis=0), 1e-9)


def test_folds_keep_clusters_whole_and_score_within_unseen_effects(data):
    fit = hdmpy.cvlasso(FORMULA + " | id", data, folds=4, cluster="id", lam=GRID)
    assert (
        fit.folds.groupby(data.id).nunique() == 1
    ).all() and fit.folds.value_counts().nunique() == 1
    within = data.join(pd.get_dummies(data.g, prefix="g") * 1.0).drop(columns="g")
    within = (within - within.groupby("id").transform("mean")).assign(fold=fit.folds)
    expected = hdmpy.cvlasso(f"y ~ {X} + g_a + g_b + g_c", within, folds="fold", lam=GRID)
    assert_allclose(fit.errors["mse"], expected.errors["mse"], 1e-8)


def test_the_grid_s_order_and_the_seed(data):
    down, up = (hdmpy.cvlasso(FORMULA, data, lam=grid) for grid in (GRID, GRID[::-1]))
    assert (down.lambda_min, down.lambda_1se) == (up.lambda_min, up.lambda_1se)
    assert not down.folds.equals(hdmpy.cvlasso(FORMULA, data, lam=GRID, seed=1).folds)
    assert_allclose(
        down.select("1se").params, hdmpy.lasso(FORMULA, data, lam=down.lambda_1se).params
    )


def test_each_l1_ratio_has_a_grid_that_starts_empty(data):
    fit = hdmpy.cvlasso(FORMULA, data, l1_ratio=[0.1, 1])
    for ratio, top in fit.errors.groupby("l1_ratio")["lambda"].max().items():
        assert not hdmpy.elastic_net(FORMULA, data, lam=top, l1_ratio=ratio).selected
        assert hdmpy.elastic_net(FORMULA, data, lam=0.99 * top, l1_ratio=ratio).selected
    assert fit.errors.loc[fit.errors["mse"].idxmin(), "l1_ratio"] == fit.l1_ratio


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_default_grid_suits_any_units_of_the_outcome(data, scale):
    def error(data, ratio):
        return hdmpy.cvlasso(FORMULA, data, l1_ratio=ratio).errors["mse"].min()

    scaled = data.assign(y=data.y * scale)
    for ratio in (0, 1):
        assert error(scaled, ratio) / scale**2 == approx(error(data, ratio))
    assert error(scaled, 0.5) / scale**2 < 1.01 * max(error(data, 0), error(data, 1))


def test_orthogonal_columns_have_closed_forms():
    rng, n, lam = np.random.default_rng(0), 100, 60
    x = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, 5))])[0][:, 1:] * np.sqrt(n)
    data = {"X": x, "y": x @ [1, -0.6, 0.4, 0.1, 0] + rng.normal(size=n)}
    ols = x.T @ data["y"] / n

    def slopes(function, **options):
        params = function("y ~ X", data, lam=lam, **options).params
        return params.reindex([f"X[{j}]" for j in range(5)], fill_value=0)

    def soft(threshold):
        return np.sign(ols) * np.maximum(np.abs(ols) - threshold, 0)

    assert_allclose(slopes(hdmpy.lasso), soft(lam / (2 * n)))
    assert_allclose(slopes(hdmpy.ridge), ols / (1 + lam / (2 * n)))
    assert_allclose(slopes(hdmpy.elastic_net, rescale=True), soft(lam / (4 * n)))
    assert_allclose(slopes(hdmpy.lasso, adaptive=True), soft(lam / (2 * n) / np.abs(ols)))
    given = slopes(hdmpy.lasso, adaptive={"X[0]": 2, "X[1]": -1})
    assert_allclose(given, soft(lam / (2 * n) / np.array([2, 1, 1e-9, 1e-9, 1e-9])))


def test_adaptive_weights_are_one_regressor_slopes_when_wide(data):
    fit = hdmpy.lasso(f"y ~ ({X})**2", data, lam=50, adaptive=True)
    assert fit.loadings["x3"] == approx(1 / abs(np.polyfit(data.x3, data.y, 1)[0]))


def test_criteria_count_fixed_effects(data):
    path = hdmpy.lasso_path(f"y ~ {X} | id", data, lam=[30, 0], weights="w")
    expected = smf.wls(f"y ~ {X} + C(id)", data, weights=data.w / data.w.mean()).fit()
    last = path.table.iloc[-1]
    assert (last["df"], last["rsquared"]) == approx((32, expected.rsquared))
    assert last["gcv"] == approx(expected.ssr / 120 / (1 - 32 / 120) ** 2)


def test_shrunk_coefficients_get_no_inference(data):
    fit = hdmpy.lasso(FORMULA, data, lam=40)
    assert fit.pvalues.isna().all() and "P>" not in str(fit)
    with pytest.raises(ValueError, match="post=True"):
        fit.t_test("x0 = 0")


@pytest.mark.parametrize("rule", ["cv", "aicc", "bic", "ebic"])
def test_effects_with_a_tuned_penalty(rule):
    data = simulate()
    for name in ("pdslasso", "ivlasso"):
        fit = CALLS[name](data, penalty=rule, safeguard=False)
        alone = (
            hdmpy.cvlasso(f"y ~ {X}", data)
            if rule == "cv"
            else hdmpy.lasso_path(f"y ~ {X}", data).select(rule)
        )
        assert fit.selections["y"] == alone.selected
        assert abs(fit.params["d"] - 0.5) < 3 * fit.bse["d"]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_progress_bar_shows_only_in_a_terminal(data, terminal, capsys, monkeypatch):
    import sys

    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    hdmpy.cvlasso(FORMULA, data)
    assert ("Cross-validating" in capsys.readouterr().err) == terminal
