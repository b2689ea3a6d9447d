"""Optimality conditions on seeded designs, and agreement with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import enet_path, lars_path

import hdmpy

KINDS = ["tall", "wide", "correlated", "duplicates", "dummies", "blends", "powers"]
designs = pytest.mark.parametrize(("kind", "seed"), [(k, s) for k in KINDS for s in range(4)])


def design(kind, seed):
    rng = np.random.default_rng(seed)
    n, p = (30, 90) if kind == "wide" else (80, 24)
    x = rng.normal(size=(n, p))
    if kind == "correlated":
        x = 0.05 * x + x[:, :1]
    elif kind == "duplicates":
        x[:, 12:] = x[:, :12] * rng.choice([-3, 1, 1e4], 12)
    elif kind == "dummies":
        x = np.hstack([np.eye(k)[rng.permutation(n) % k] for k in (2, 4, 8, 10)])
    elif kind == "blends":
        x[:, 8:] = x[:, :8] @ rng.integers(-1, 2, (8, 16))
    elif kind == "powers":
        x[:, :6] = rng.uniform(1, 2, (n, 1)) ** np.arange(1, 7)
    x = x[:, x.std(axis=0) > 0]
    y = (x / x.std(axis=0))[:, :5] @ [2, -1.5, 1, 1, -0.5] + rng.normal(size=n) * (
        1 + x[:, 0] ** 2
    ) ** 0.5
    return {"y": y, "X": x}


def slopes(params, data):
    return params.reindex([f"X[{j}]" for j in range(data["X"].shape[1])], fill_value=0).to_numpy()


def assert_optimal(data, coef, l1, l2=0.0):
    """The conditions for a minimum of RSS + Σ l1ⱼ|bⱼ| + ½ Σ l2ⱼ bⱼ², to 1e-8."""
    x, y = data["X"] - data["X"].mean(axis=0), data["y"] - data["y"].mean()
    gradient = 2 * x.T @ (y - x @ coef) - l2 * coef
    violation = np.where(coef != 0, np.abs(gradient - l1 * np.sign(coef)), np.abs(gradient) - l1)
    assert (violation / np.linalg.norm(x, axis=0)).max() < 1e-8 * np.linalg.norm(y)


@designs
@pytest.mark.parametrize("loadings", ["robust", "homoskedastic"])
def test_plug_in_lasso_is_optimal(kind, seed, loadings):
    data = design(kind, seed)
    fit = hdmpy.rlasso("y ~ X", data, penalty=hdmpy.Penalty(0.6, loadings=loadings), post=False)
    assert fit.selected
    assert_optimal(data, slopes(fit.lasso_params, data), fit.lambda_ * fit.loadings.to_numpy())


@designs
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_every_point_of_a_path_is_optimal(kind, seed, l1_ratio):
    data = design(kind, seed)
    spread = data["X"].std(axis=0)
    path = hdmpy.lasso_path("y ~ X", data, l1_ratio=l1_ratio, n_lambdas=30, lambda_min_ratio=1e-4)
    for lam, params in path.params.iterrows():
        assert_optimal(
            data, slopes(params, data), lam * l1_ratio * spread, lam * (1 - l1_ratio) * spread**2
        )


@designs
@pytest.mark.parametrize("lam", [0, 0.01, 3])
def test_a_cold_start_is_optimal_and_independent(kind, seed, lam):
    data = design(kind, seed)
    if kind == "powers" and lam == 0:
        lam = 1e-3  # Least squares on six powers is beyond normal equations.
    coef = slopes(hdmpy.lasso("y ~ X", data, lam=lam).params, data)
    assert_optimal(data, coef, lam * data["X"].std(axis=0))
    chosen = data["X"][:, coef != 0]
    assert (
        np.linalg.matrix_rank((chosen - chosen.mean(axis=0)) / chosen.std(axis=0))
        == chosen.shape[1]
    )


@designs
def test_square_root_lasso_is_optimal(kind, seed):
    data = design(kind, seed)
    fit = hdmpy.lasso("y ~ X", data, lam=12, sqrt=True)
    assert_optimal(data, slopes(fit.params, data), 2 * 12 * fit.sigma * data["X"].std(axis=0))


@designs
def test_lars_lasso_is_optimal_at_every_knot(kind, seed):
    data = design(kind, seed)
    path = hdmpy.lars("y ~ X", data, method="lasso")
    for lam, params in path.params[path.lambdas > 1e-4 * path.lambdas[0]].iterrows():
        assert_optimal(data, slopes(params, data), lam * data["X"].std(axis=0))


@pytest.mark.parametrize("seed", range(10))
def test_the_first_duplicate_wins(seed):
    data = design("duplicates", seed)
    first = {f"X[{j}]" for j in range(12)}
    assert set(hdmpy.rlasso("y ~ X", data).selected) <= first
    assert set(hdmpy.lasso_path("y ~ X", data).params) <= first
    assert set(hdmpy.lars("y ~ X", data).params) <= first
    binary = data | {"y": data["y"] > 0}
    assert (
        set(hdmpy.rlassologit("y ~ X", binary, penalty=hdmpy.Penalty(0.3), post=False).selected)
        <= first
    )


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_paths_equal_scikit_learn(kind, l1_ratio):
    data = design(kind, 0)
    x, y = data["X"], data["y"] - data["y"].mean()
    path = hdmpy.lasso_path("y ~ X", data, l1_ratio=l1_ratio, n_lambdas=25)
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    alphas = path.lambdas / (2 * len(y))
    theirs = enet_path(standard, y, l1_ratio=l1_ratio, alphas=alphas, tol=1e-14, max_iter=10**6)[1]
    ours = [slopes(params, data) * x.std(axis=0) for _, params in path.params.iterrows()]
    assert_allclose(ours, theirs.T, atol=1e-8)


@pytest.mark.parametrize("method", ["lar", "lasso"])
def test_lars_equals_scikit_learn(method):
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    data = {"y": y, "X": x}
    alphas, _, theirs = lars_path((x - x.mean(axis=0)) / x.std(axis=0), y - y.mean(), method=method)
    path = hdmpy.lars("y ~ X", data, method=method)
    assert_allclose(path.lambdas / (2 * len(y)), alphas, atol=1e-9)
    ours = [slopes(params, data) * x.std(axis=0) for _, params in path.params.iterrows()]
    assert_allclose(ours, theirs.T, atol=1e-8)


def test_stagewise_is_the_limit_of_small_steps():
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    path = hdmpy.lars("y ~ X", {"y": y, "X": x}, method="stagewise")
    knots = np.array([slopes(params, {"X": x}) for _, params in path.params.iterrows()])
    lengths = np.append(0, np.abs(np.diff(knots, axis=0)).sum(axis=1).cumsum())
    gram, gradient, coef, step = x.T @ x, x.T @ y, np.zeros(10), 0.05
    for _ in range(int(lengths[-3] / step)):
        best = np.abs(gradient).argmax()
        move = step * np.sign(gradient[best])
        coef[best] += move
        gradient = gradient - move * gram[best]
    assert_allclose(knots[-3], coef, atol=2)
    assert (
        np.abs(
            knots[-3] - slopes(hdmpy.lars("y ~ X", {"y": y, "X": x}).params.iloc[-3], {"X": x})
        ).max()
        > 10
    )


def test_stepwise_adds_the_best_column_and_refits():
    data = design("correlated", 0)
    x, y, chosen = data["X"] - data["X"].mean(axis=0), data["y"] - data["y"].mean(), []
    for _, params in (
        hdmpy.lars("y ~ X", data, method="stepwise", max_steps=8).params.iloc[1:].iterrows()
    ):
        fits = {j: np.linalg.lstsq(x[:, [*chosen, j]], y) for j in range(24) if j not in chosen}
        chosen.append(min(fits, key=lambda j: fits[j][1][0]))
        assert_allclose(slopes(params, data)[chosen], fits[chosen[-1]][0], rtol=1e-8)
    assert len(chosen) == 8


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_coordinate_descent_agrees(kind, l1_ratio):
    data, options = (
        design(kind, 1),
        {"n_lambdas": 12, "lambda_min_ratio": 0.05, "l1_ratio": l1_ratio},
    )
    exact = hdmpy.lasso_path("y ~ X", data, **options).params
    taught = hdmpy.lasso_path("y ~ X", data, algorithm="coordinate_descent", **options).params
    pd.testing.assert_frame_equal(taught, exact, atol=1e-8, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_logistic_lasso_is_optimal(seed):
    data = design("tall", seed)
    data["y"] = (data["y"] > 0) * 1.0
    fit = hdmpy.rlassologit("y ~ X", data, penalty=hdmpy.Penalty(0.3), post=False)
    coef, limit = slopes(fit.params, data), fit.lambda_ * data["X"].std(axis=0)
    gradient = 2 * data["X"].T @ fit.resid.to_numpy()
    assert coef.any() and abs(fit.resid.sum()) < 1e-8
    assert (
        np.where(coef != 0, abs(gradient - limit * np.sign(coef)), abs(gradient) - limit).max()
        < 1e-7
    )
