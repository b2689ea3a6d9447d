"""Simulated designs with known effects. Each returns the data for one draw."""

import numpy as np
from scipy.special import expit

EFFECT = 0.5


def normal(rng, n, p, rho=0.0):
    """Standard normal columns with corr(xⱼ, xₖ) = rho^|j−k|."""
    x = rng.standard_normal((p, n))
    for j in range(1, p if rho else 0):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return x.T


def equal(count, size, p):
    return np.where(np.arange(p) < count, size, 0.0)


def decaying(power, p):
    return np.arange(1, p + 1) ** -float(power)


def scaled(coef, variance, rho):
    """The coefficients, scaled so that x′coef has this variance."""
    lags = np.abs(np.subtract.outer(np.arange(len(coef)), np.arange(len(coef))))
    return coef * np.sqrt(variance / (coef @ rho**lags @ coef))


def confounded(rng, n, beta, delta, rho=0.0, binary=False, heteroskedastic=False):
    """y = 0.5 d + x′β + e and d = x′δ + v, or whether that is positive."""
    x = normal(rng, n, len(beta), rho)
    d = x @ delta + rng.standard_normal(n)
    d = (d > 0) * 1.0 if binary else d
    spread = np.sqrt((1 + d**2) / np.mean(1 + d**2)) if heteroskedastic else 1
    return {"y": EFFECT * d + x @ beta + spread * rng.standard_normal(n), "d": d, "X": x}


def design_1(rng, r2_d, r2_y):
    """Design 1 of Belloni, Chernozhukov and Hansen (2014)."""
    delta, beta = (scaled(decaying(2, 200), r2 / (1 - r2), 0.5) for r2 in (r2_d, r2_y))
    return confounded(rng, 100, beta, delta, 0.5)


def panel(rng, beta, delta, units=100, periods=8):
    """Unit effects, and controls and errors that each follow an AR(1) of 0.7 within units."""

    def serial(count):
        return normal(rng, units * count, periods, 0.7).reshape(count, -1).T

    unit = np.repeat(np.arange(units), periods)
    level = rng.standard_normal(units)[unit]
    x = serial(len(beta)) + level[:, None]
    d = x @ delta + level + serial(1)[:, 0]
    return {"y": EFFECT * d + x @ beta + level + serial(1)[:, 0], "d": d, "X": x, "unit": unit}


def instrumented(rng, n, shape, concentration, rho=0.0, heteroskedastic=False, cluster=1):
    """y = 0.5 d + e and d = z′π + v, with var(d) = 1, corr(e, v) = 0.6 and the given μ²."""
    group = np.arange(n) // cluster

    def shared(values):
        return (
            values if cluster == 1 else (values + rng.standard_normal(values.shape)[group]) / 2**0.5
        )

    z, noise = shared(normal(rng, n, len(shape), rho)), n / (n + concentration)
    e, other = shared(rng.standard_normal((n, 2))).T
    d = z @ scaled(shape, 1 - noise, rho) + np.sqrt(noise) * (0.6 * e + 0.8 * other)
    e = e * np.sqrt((1 + z[:, 0] ** 2) / 2) if heteroskedastic else e
    return {"y": EFFECT * d + e, "d": d, "Z": z, "unit": group}


def confounded_instrument(rng, n, beta):
    """One strong instrument, which is valid only given the controls."""
    x = normal(rng, n, len(beta))
    e, other = rng.standard_normal((2, n))
    z = x @ beta + rng.standard_normal(n)
    d = z + 0.6 * e + 0.8 * other
    return {"y": EFFECT * d + x @ beta + e, "d": d, "Z": z, "X": x}


def binary_treatment(rng, n, beta, delta, complier_share=1.0):
    """A logit assignment z, which compliers follow. The effect is 0.5 on average in any group."""
    x = normal(rng, n, len(beta))
    z = (rng.random(n) < expit(x @ delta)) * 1.0
    taste = rng.random(n)
    d = z * (taste < complier_share)
    noise = rng.standard_normal(n) * (1 + 0.5 * d) + taste
    return {"y": EFFECT * d + x @ beta + noise, "d": d, "z": z, "X": x}


def binary_outcome(rng, n, beta, delta):
    x = normal(rng, n, len(beta))
    d = x @ delta + rng.standard_normal(n)
    return {"y": (rng.random(n) < expit(EFFECT * d + x @ beta)) * 1.0, "d": d, "X": x}
