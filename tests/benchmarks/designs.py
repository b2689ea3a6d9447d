"""Simulated data for the benchmarks."""

import numpy as np
import pandas as pd


def correlated(rng, n, p, rho):
    """Standard normal columns with corr(xⱼ, xₖ) = rho^|j−k|."""
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return x.T


def confounded(n, p, rho=0.5, seed=0):
    """x, d and y with βⱼ = j^−1.5 in both equations and unit noise."""
    rng = np.random.default_rng(seed)
    x = correlated(rng, n, p, rho)
    signal = x @ np.arange(1, p + 1) ** -1.5
    d = signal + rng.standard_normal(n)
    return x, d, 0.5 * d + signal + rng.standard_normal(n)


def instrumented(n, p, rho=0.5, seed=0):
    """x, z, d and y, with the p columns shared between controls and instruments."""
    rng = np.random.default_rng(seed)
    x, z = (correlated(rng, n, p // 2, rho) for _ in range(2))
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


def census(n=330_000, seed=0):
    """Shaped like Angrist and Krueger's (1991) sample. The return to schooling is 0.08."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 0.8, 51)
    state, year = rng.choice(51, n, p=shares / shares.sum()), rng.integers(30, 40, n)
    quarter, ability = rng.integers(1, 5, n), rng.standard_normal(n)
    cell = rng.normal(0, 0.5, (51, 40))[state, year]
    school = 12.5 + cell + rng.uniform(0, 0.3, 51)[state] * (quarter - 2.5)
    school += 1.5 * ability + 2.5 * rng.standard_normal(n)
    wage = 5 + 0.08 * school + 0.1 * cell + 0.2 * ability + 0.55 * rng.standard_normal(n)
    columns = {"wage": wage, "school": school, "state": state, "year": year, "quarter": quarter}
    return pd.DataFrame(columns | {f"q{k}": quarter == k for k in (2, 3, 4)})
