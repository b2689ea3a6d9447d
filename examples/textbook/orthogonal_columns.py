"""With X′X = nI the Lasso soft-thresholds OLS and ridge scales it down. Simulated data."""

import numpy as np
import pandas as pd

import hdmpy

n, lam = 100, 60
rng = np.random.default_rng(0)
x = np.linalg.qr(np.column_stack([np.ones(n), rng.standard_normal((n, 5))]))[0][:, 1:] * np.sqrt(n)
data = {"y": x @ [1, -0.6, 0.4, 0.1, 0] + rng.standard_normal(n), "X": x}

ridge = hdmpy.ridge("y ~ X", data, lam=lam)
ols = ridge.post_params.drop("Intercept")
table = {
    "OLS": ols,
    "Lasso": hdmpy.lasso("y ~ X", data, lam=lam).params,
    "soft(OLS, λ/2n)": np.sign(ols) * (ols.abs() - lam / (2 * n)).clip(lower=0),
    "ridge": ridge.params,
    "OLS/(1 + λ/2n)": ols / (1 + lam / (2 * n)),
}
print(pd.DataFrame(table, ols.index).fillna(0).round(4))
