"""Least squares overfits as regressors are added, and the Lasso does not. Simulated data."""

import numpy as np
import pandas as pd

import hdmpy

N, DRAWS = 100, 100
rng = np.random.default_rng(0)


def errors(p):
    x = rng.standard_normal((2 * N, p))
    y = x @ np.arange(1, p + 1) ** -1.5 + rng.standard_normal(2 * N)
    train = {"y": y[:N], "X": x[:N]}
    ols, lasso = hdmpy.ridge("y ~ X - 1", train, lam=0), hdmpy.rlasso("y ~ X - 1", train)
    row = {"OLS, in sample": np.mean(ols.resid**2)}
    for name, params in (
        ("OLS", ols.params),
        ("Lasso", lasso.lasso_params),
        ("post-Lasso", lasso.params),
    ):
        slopes = params.reindex(lasso.loadings.index, fill_value=0).to_numpy()
        row[name] = np.mean((y[N:] - x[N:] @ slopes) ** 2)
    return row


means = {p: pd.DataFrame([errors(p) for _ in range(DRAWS)]).mean() for p in range(10, 90, 10)}
print(f"Mean squared error over {DRAWS} draws, out of sample unless stated")
print(pd.DataFrame(means).T.rename_axis("p").round(3))
