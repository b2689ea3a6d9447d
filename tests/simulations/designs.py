"""Simulated designs with known effects. Each returns the data for one draw."""

import numpy as np
import pandas as pd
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


def cluster_assigned(rng, n, beta, size=3):
    """A treatment and candidates that vary only between n clusters."""
    data = confounded(rng, n, beta, beta)
    unit = np.repeat(np.arange(n), size)
    data = {name: values[unit] for name, values in data.items()}
    return data | {"y": data["y"] + rng.standard_normal(len(unit)) / 2, "unit": unit}


def birth_years(rng, n, p, size=0.7):
    """A square confounds, but its variable lies far from zero. The other candidates are noise."""
    data = pd.DataFrame(normal(rng, n, p - 2)).add_prefix("x")
    data["year"] = rng.integers(1940, 1980, n)
    curve = (data["year"] - 1960) ** 2
    curve = size * (curve - curve.mean()) / curve.std()
    data["d"] = curve + rng.standard_normal(n)
    return data.assign(y=EFFECT * data["d"] + curve + rng.standard_normal(n))


def state_law(rng, treated, spread=0.0, states=40, periods=10):
    """A law in some states from mid-way, with AR(1) state shocks.

    With `spread`, states have lognormal numbers of people, each with an error of their own.
    """
    people = np.ceil(3 * rng.lognormal(0, spread, states)).astype(int) if spread else 1
    cell = np.repeat(np.arange(states * periods), np.repeat(people * np.ones(states, int), periods))
    state, year = np.divmod(cell, periods)
    errors = normal(rng, states, periods, 0.8).ravel()[cell]
    errors += 2 * rng.standard_normal(len(cell)) * bool(spread)
    d = (state < treated) * (year >= periods // 2) * 1.0
    return {"y": EFFECT * d + errors, "d": d, "state": state, "year": year}


def common_shocks(rng, periods, rho, units=30):
    """A treatment and errors that each share an AR(1) shock across the units."""
    year = np.tile(np.arange(periods), units)
    d, e = normal(rng, 2, periods, rho)[:, year] + rng.standard_normal((2, len(year)))
    return {"y": EFFECT * d + e, "d": d, "year": year}


def small_arm(rng, treated, beta, delta, n=2000):
    """A logit assignment of just so many rows."""
    x = normal(rng, n, len(beta))
    d = np.zeros(n)
    d[(x @ delta + rng.logistic(size=n)).argsort()[-treated:]] = 1
    return {"y": EFFECT * d + x @ beta + rng.standard_normal(n) * (1 + 0.5 * d), "d": d, "X": x}


def shared_shocks(rng, groups, rho=0.0, spread=0.0, size=30, instruments=20):
    """IV in which the instruments and both errors each share a shock within a group.

    The groups are clusters, of lognormal sizes with `spread`, or else periods whose shocks follow
    an AR(1). The first three instruments are strong, and the others are noise.
    """
    sizes = np.ceil(size * rng.lognormal(0, spread, groups)).astype(int)
    group = np.repeat(np.arange(groups), sizes)
    shocks = normal(rng, instruments + 2, groups, rho).T[group]
    values = (shocks + 2 * rng.standard_normal(shocks.shape)) / np.sqrt(5)
    z, e, other = values[:, 2:], values[:, 0], values[:, 1]
    d = z @ equal(3, 0.6, instruments) + 0.6 * e + 0.8 * other
    return {"y": EFFECT * d + e, "d": d, "Z": z, "group": group}
