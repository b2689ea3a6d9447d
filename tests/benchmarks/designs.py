"""Simulated data for the benchmarks."""

import numpy as np
import pandas as pd

from tests.simulations.designs import normal


def confounded(n, p, rho=0.5, seed=0):
    """x, d and y with βⱼ = j^−1.5 in both equations and unit noise."""
    rng = np.random.default_rng(seed)
    x = normal(rng, n, p, rho)
    signal = x @ np.arange(1, p + 1) ** -1.5
    d = signal + rng.standard_normal(n)
    return x, d, 0.5 * d + signal + rng.standard_normal(n)


def instrumented(n, p, rho=0.5, seed=0):
    """x, z, d and y, with the p columns shared between controls and instruments."""
    rng = np.random.default_rng(seed)
    x, z = (normal(rng, n, p // 2, rho) for _ in range(2))
    beta, shared = np.arange(1, p // 2 + 1) ** -1.5, rng.standard_normal(n)
    d = x @ beta + z @ beta + 0.6 * shared + 0.8 * rng.standard_normal(n)
    return x, z, d, 0.5 * d + x @ beta + shared


def frame(**arrays):
    """Vectors as columns of that name, and matrices as name0, name1, ..."""
    parts = [
        pd.DataFrame(values).add_prefix(name) if values.ndim == 2 else pd.DataFrame({name: values})
        for name, values in arrays.items()
    ]
    return pd.concat(parts, axis=1)
