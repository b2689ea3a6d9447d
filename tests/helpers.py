"""Simulated data and comparisons that the tests share."""

import os
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import hdmpy
from hdmpy.rows import cells, local

X = " + ".join(f"x{j}" for j in range(20))
Z = " + ".join(f"z{j}" for j in range(10))


def simulate(n=300, seed=0):
    rng = np.random.default_rng(seed)
    controls = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    data = controls.join(pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("z"))
    data["g"] = rng.choice(list("abc"), n)
    data["d"] = data.x0 + data.z0 + 0.7 * data.z1 + rng.normal(size=n)
    data["y"] = 0.5 * data.d + data.x0 + data.x1 + 1.5 * (data.g == "a") + rng.normal(size=n)
    data["b"] = (data.x0 + rng.logistic(size=n) > 0).astype(float)
    return data.assign(
        id=np.arange(n) // 10,
        t=np.arange(n) % 10,
        w=rng.uniform(0.5, 2, n),
        k=rng.integers(1, 4, n),
    )


# Each public estimator, on a formula with the given controls and ending.
CALLS = {
    "rlasso": lambda data, x=X, end="", **k: hdmpy.rlasso(f"y ~ {x}{end}", data, **k),
    "pdslasso": lambda data, x=X, end="", **k: hdmpy.pdslasso(
        f"y ~ {x}{end}", data, treatment="d", **k
    ),
    "ivlasso": lambda data, x=X, end="", **k: hdmpy.ivlasso(f"y ~ {x} + [d ~ {Z}]{end}", data, **k),
    "cross_fit": lambda *a, **k: CALLS["pdslasso"](*a, method="cross_fit", repeats=1, **k),
    "ujive": lambda *a, **k: CALLS["ivlasso"](*a, method="ujive", **k),
    "cvlasso": lambda data, x=X, end="", **k: hdmpy.cvlasso(f"y ~ {x}{end}", data, folds=4, **k),
    "telasso": lambda data, x=X, end="", **k: hdmpy.telasso(
        f"y ~ {x}{end}", data, treatment="b", **k
    ),
    "rlassologit": lambda data, x=X, end="", **k: hdmpy.rlassologit(f"b ~ {x}{end}", data, **k),
    "logit": lambda data, x=X, end="", **k: hdmpy.pdslasso(
        f"b ~ {x}{end}", data, treatment="d", family="logit", **k
    ),
    "rlassopoisson": lambda data, x=X, end="", **k: hdmpy.rlassopoisson(f"b ~ {x}{end}", data, **k),
    "poisson": lambda data, x=X, end="", **k: hdmpy.pdslasso(
        f"b ~ {x}{end}", data, treatment="d", family="poisson", **k
    ),
}
CORE = ["rlasso", "pdslasso", "ivlasso"]


def assert_same(first, second, rtol=1e-7):
    """The same estimates, errors and fit, whatever the names and their order."""
    assert first.nobs == second.nobs
    assert_allclose(np.sort(first.fittedvalues), np.sort(second.fittedvalues), rtol, 10 * rtol)
    if isinstance(first, hdmpy.EffectResult):
        assert_allclose(first.params, second.params, rtol)
        assert_allclose(first.bse, second.bse, rtol)


def every(step, cases):
    """Some cases of a long sweep. All of them if HDMPY_EXHAUSTIVE is set."""
    return list(cases)[:: 1 if os.environ.get("HDMPY_EXHAUSTIVE") else step]


def use_three_blocks(monkeypatch):
    """Read even the smallest data as tall data is read, in three unequal blocks."""
    monkeypatch.setattr(local, "is_one_block", lambda count, width: False)
    monkeypatch.setattr(cells, "STRETCH_ROWS", 64)
    monkeypatch.setattr(local, "cuts", lambda n, longest: sorted({0, n // 7, 3 * n // 5, n}))


def partitioned(data, shares=(0, 0.15, 0.15, 0.6, 1)):
    """A Dask DataFrame with unknown divisions. Its partitions are unequal, and one is empty."""
    cuts = [round(share * len(data)) for share in shares]
    data = data.set_axis(data.columns.astype(object), axis=1)  # Every pass looks these up.
    return dd.from_map(lambda rows: data.iloc[rows], [slice(*ends) for ends in pairwise(cuts)])
