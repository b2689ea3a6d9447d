"""Simulated data for the benchmarks."""

import numpy as np
import pandas as pd
from formulaic import model_matrix
from linearmodels.datasets import card
from statsmodels.datasets import randhie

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


def others():
    """Named x, d and y: other simulated shapes, and public data with all pairs of its controls."""
    for n, p, rho in [(700, 90, 0.2), (3000, 700, 0.5), (40_000, 150, 0.8), (1_000_000, 50, 0.5)]:
        yield f"Simulated, ρ = {rho}", confounded(n, p, rho, seed=7)
    schooling = "exper + black + south + smsa + smsa66 + momdad14 + sinmom14 + reg662 + reg665"
    yield "Card's schooling", _with_pairs(card.load(), "lwage", "educ", schooling)
    health = "lpi + fmde + physlm + disea + hlthg + hlthf + hlthp + idp"
    yield "RAND's health insurance", _with_pairs(randhie.load().data, "mdvis", "lncoins", health)


def _with_pairs(data, outcome, treatment, controls):
    x = np.array(model_matrix(f"0 + ({controls})**2", data), dtype=float)
    x = x[:, np.abs(np.linalg.qr(x - x.mean(axis=0), mode="r").diagonal()) > 1e-6]
    return x, data[treatment].to_numpy(dtype=float), data[outcome].to_numpy(dtype=float)


def counts(n, p, levels):
    """Overdispersed counts with two fixed effects, and five controls that matter."""
    rng = np.random.default_rng(0)
    x, unit, period = (
        rng.normal(size=(n, p)),
        rng.integers(levels, size=n),
        rng.integers(20, size=n),
    )
    signal = 0.2 * x[:, :5].sum(axis=1) + 0.5 * rng.normal(size=levels)[unit] + period / 40
    d = 0.5 * signal + rng.normal(size=n)
    y = rng.poisson(np.exp(0.2 * d + signal) * rng.gamma(4, 1 / 4, n))
    return frame(y=y, d=d, x=x).assign(unit=unit, period=period)


def rollout(n, p, periods=10, changing=False):
    """A panel with four cohorts, in which trends and adoption depend on three controls."""
    rng = np.random.default_rng(0)
    x, starts = rng.normal(size=(n, p)), np.linspace(3, periods - 1, 4).astype(int)
    outlook = x[:, :3].sum(axis=1) / 2
    cohort = (outlook / 2 + rng.logistic(size=n) > -0.5) * rng.choice(starts, n)
    unit, t = np.repeat(np.arange(n), periods), np.tile(np.arange(1, periods + 1), n)
    y = outlook[unit] * t / 5 + ((cohort[unit] > 0) & (cohort[unit] <= t)) + rng.normal(size=len(t))
    x = x[unit] + changing * rng.normal(size=(len(t), p)) / 3
    return frame(y=y, unit=unit, t=t, cohort=cohort[unit], x=x)
