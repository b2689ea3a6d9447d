"""Selecting on the outcome alone distorts inference, and double selection repairs it.

The simulated design is Design 1 of Belloni, Chernozhukov and Hansen (2014), with both R² at 0.5.
"""

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz

import hdmpy

n, p, effect = 100, 200, 0.5
rng = np.random.default_rng(0)
covariance, beta = toeplitz(0.5 ** np.arange(p)), np.arange(1, p + 1) ** -2.0
beta /= np.sqrt(beta @ covariance @ beta)
mix = np.linalg.cholesky(covariance).T


def statistics():
    x = rng.standard_normal((n, p)) @ mix
    d = x @ beta + rng.standard_normal(n)
    data = {"y": effect * d + x @ beta + rng.standard_normal(n), "d": d, "X": x}
    fits = {
        "single": hdmpy.rlasso("y ~ X", data, keep="d"),
        "double": hdmpy.pdslasso("y ~ X", data, treatment="d"),
    }
    return {name: (fit.params["d"] - effect) / fit.bse["d"] for name, fit in fits.items()}


t = pd.DataFrame([statistics() for _ in range(200)])
print("The studentised estimate, which should be standard normal")
print(
    pd.DataFrame({"mean": t.mean(), "sd": t.std(), "beyond ±1.96": (t.abs() > 1.96).mean()}).round(
        2
    )
)
