"""Coverage of Poisson models, and of logits and `telasso` with fixed effects.

These are the tables of docs/counts.md.
Run: python -m tests.simulations.counts [draws] [table ...]
"""

import sys
from functools import partial
from multiprocessing import Pool

from tests.simulations.runner import print_header, print_row

# isort: split
import numpy as np

import hdmpy
from tests.simulations.designs import EFFECT, decaying, normal
from tests.simulations.paper import covered, seeded, shares

pds = partial(hdmpy.pdslasso, treatment="d")
METHODS = [{}, {"method": "partialling_out"}, {"method": "cross_fit", "repeats": 1}]
OUTCOMES = {  # Each has the given mean.
    "Poisson": lambda rng, mean: rng.poisson(mean),
    "Overdispersed": lambda rng, mean: rng.poisson(mean * rng.gamma(1, 1, len(mean))),
    "Many zeros": lambda rng, mean: rng.poisson(4 * mean) * (rng.uniform(size=len(mean)) < 1 / 4),
    "Continuous": lambda rng, mean: mean * rng.lognormal(-0.5 * 0.8**2, 0.8, len(mean)),
}


def confounded(rng, n, p):
    """Controls, a treatment and the log of the mean, with coefficients that fall as 1/j²."""
    x = normal(rng, n, p, 0.5)
    signal = 0.4 * x @ decaying(2, p)
    d = 0.7 * signal + 0.7 * rng.normal(size=n)
    return x, d, EFFECT * d + signal


def outcome_draw(name, method, rng):
    x, d, index = confounded(rng, 1000, 100)
    data = {"X": x, "d": d, "y": OUTCOMES[name](rng, np.exp(index))}
    return covered(pds("y ~ X", data, family="poisson", **METHODS[method]).conf_int(), EFFECT)


def panel_draw(method, rng, units=100, periods=10):
    """The treatment and the errors persist within units."""
    unit, period = np.divmod(np.arange(units * periods), periods)
    x, d, index = confounded(rng, units * periods, 50)
    effects = 0.5 * rng.normal(size=units)[unit] + 0.3 * rng.normal(size=periods)[period]
    push = 0.5 * effects + 0.5 * normal(rng, units, periods, 0.8).ravel()
    shock = np.exp(0.6 * normal(rng, units, periods, 0.8).ravel())
    y = rng.poisson(shock * np.exp(index + EFFECT * push + effects))
    data = {"X": x, "d": d + push, "y": y, "id": unit, "t": period}
    fit = pds("y ~ X | id + t", data, family="poisson", cluster="id", **METHODS[method])
    return covered(fit.conf_int(), EFFECT)


def outcomes(pool, draws):
    print_header("Outcome", "Double selection", "Partialling out", "Cross-fitting")
    designs = {name: partial(outcome_draw, name) for name in OUTCOMES}
    for name, draw in (designs | {"Two-way effects, clustered": partial(panel_draw)}).items():
        print_row(name, *(shares(pool, partial(draw, k), draws).item() for k in range(3)))


def dense_draw(name, count, size, rng, n=250):
    """Equal coefficients with Σβ²√n = size, which is about the bias in standard errors."""
    x = normal(rng, n, count)
    signal = x.sum(axis=1) * np.sqrt(size / count / n**0.5)
    d = (signal + rng.normal(size=n)) / 2
    y = OUTCOMES[name](rng, np.exp(EFFECT * d + signal))
    fit = pds("y ~ X", {"X": x, "d": d, "y": y}, family="poisson")
    return covered(fit.safeguard.published.conf_int(), EFFECT), covered(fit.conf_int(), EFFECT)


def floor(pool, draws):
    print_header("Outcome", "p/n", "Published", "Default", "Worst at")
    sizes = 0, 0.5, 1, 1.5, 2.2, 4
    for name in ("Poisson", "Overdispersed"):
        for count in (25, 62, 100):
            found = [shares(pool, partial(dense_draw, name, count, size), draws) for size in sizes]
            published, default = np.array(found)[:, :, 0].T
            worst = sizes[default.argmin()]
            print_row(name, f"{count / 250:.2f}", published.min(), default.min(), f"{worst:g}")


def group_draw(estimator, n, size, rng):
    """Coverage and bias in standard errors, with an effect for each group of `size` rows."""
    group, x = np.arange(n) // size, normal(rng, n, 10, 0.5)
    effect = 0.7 * rng.normal(size=group.max() + 1)[group]
    signal, data = 0.5 * x[:, 0] + effect, {"X": x, "id": group}
    if estimator == "Logit":
        d = 0.5 * signal + rng.normal(size=n)
        data |= {"d": d, "y": 1.0 * (2 * EFFECT * d + signal + rng.logistic(size=n) > 0)}
        fit, truth = partial(pds, family="logit"), 2 * EFFECT
    else:
        d = 1.0 * (signal + rng.logistic(size=n) > 0)
        data |= {"d": d, "y": (EFFECT + effect / 2) * d + signal + rng.normal(size=n)}
        fit, truth = partial(hdmpy.telasso, treatment="d"), EFFECT
    try:
        found = fit("y ~ X | id", data, cluster="id")
    except ValueError:
        return np.nan, np.nan
    return covered(found.conf_int(), truth).item(), ((found.params - truth) / found.bse).item()


def small_groups(pool, draws):
    print_header("Estimator", "Rows", "Rows in a group", "Refused", "Coverage", "Bias/se")
    for estimator, n, size in GROUPS:
        draw = partial(group_draw, estimator, n, size)
        found = np.array(pool.map(partial(seeded, draw, repr(draw.args)), range(draws // 2)))
        given = found[~np.isnan(found[:, 0])]
        means = given.mean(axis=0) if len(given) > 50 else ("", "")
        print_row(estimator, f"{n:,}", size, 1 - len(given) / len(found), *means)


GROUPS = [("Logit", n, size) for n in (1000, 10_000) for size in (4, 6, 10, 25)]
GROUPS += [("`telasso`", 2000, size) for size in (20, 50)]
TABLES = {table.__name__: table for table in (outcomes, floor, small_groups)}

if __name__ == "__main__":
    with Pool() as workers:
        for table in sys.argv[2:] or TABLES:
            TABLES[table](workers, int(sys.argv[1]) if sys.argv[1:] else 1000)
