"""Forecasting growth in 90 countries with ever more regressors. Data of Barro and Lee (1994)."""

import pandas as pd

import hdmpy

growth = hdmpy.datasets.fetch("growth")
columns = ["gdpsh465", "bmp1l", "freeop", "human65", "lifee065", "fert65", "invsh41", "govsh41"]
models = {
    "levels": " + ".join(columns),
    "squares": " + ".join(f"{name} + I({name}**2)" for name in columns),
    "interactions": hdmpy.polynomial(columns),
}

rows = {}
for name, terms in models.items():
    for folds in (3, 5, 10, "loo"):
        fit = hdmpy.cvlasso(
            f"Outcome ~ {terms}", growth, folds=folds, l1_ratio=[0, 0.5, 1], n_lambdas=40, ols=True
        )
        ridge, net, lasso = fit.errors.groupby("l1_ratio")["mse"].min()
        rows[name, folds] = {
            "OLS": fit.ols_error,
            "Lasso": lasso,
            "ridge": ridge,
            "elastic net": net,
        }
print("Cross-validated mean squared error")
print(pd.DataFrame(rows).T.rename_axis(["model", "folds"]).round(4))
