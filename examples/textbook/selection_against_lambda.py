"""A higher penalty keeps fewer of the true coefficients. Simulated data."""

import numpy as np
import pandas as pd

import hdmpy

n, p = 300, 1000
rng = np.random.default_rng(0)
x, beta = rng.standard_normal((n, p)), np.arange(1, p + 1) ** -1.5
data = {"y": x @ beta + rng.standard_normal(n), "X": x}

multiples = {"3": 3, "2": 2, "1": 1, "1/2": 1 / 2, "1/3": 1 / 3}
path = hdmpy.lasso_path("y ~ X", data, lam=[2 * n * 0.17 * m for m in multiples.values()])
first = path.params.reindex(columns=[f"X[{j}]" for j in range(8)], fill_value=0).set_axis(multiples)
print("The first eight coefficients at multiples of λ/2n = 0.17")
print(pd.concat([pd.DataFrame([beta[:8]], ["true"], first.columns), first]).round(2))
print("Of these, selected:", (first != 0).sum(axis=1).to_dict())
print("Selected in all:   ", dict(zip(multiples, path.table["size"], strict=True)))
