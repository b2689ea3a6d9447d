"""Coverage of group effects, of joint bands across outcomes, and with outside learners.

These are the tables of docs/heterogeneity.md, docs/results.md and docs/learners.md.
Run: python -m tests.simulations.paper [draws] [table ...]
"""

import sys
import warnings
import zlib
from functools import partial
from multiprocessing import Pool

from tests.simulations.runner import print_header, print_row

# isort: split
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import hdmpy
from tests.simulations.designs import normal

EFFECTS = np.array([0.0, 0.5, 1.5])  # In the three groups.
SIZE = 10  # Rows in a cluster.


def noise(rng, n, is_clustered):
    shared = np.repeat(rng.normal(size=n // SIZE), SIZE) if is_clustered else rng.normal(size=n)
    return (shared + rng.normal(size=n)) / np.sqrt(2)


def grouped(rng, kind, is_clustered, n=1000, p=100):
    """The groups differ in their controls, treatment, outcome and slope on a confounder."""
    x, error = normal(rng, n, p, 0.5), noise(rng, n, is_clustered)
    group = np.digitize(0.5 * x[:, 0] + noise(rng, n, is_clustered), [-0.5, 0.6])
    signal = x @ np.arange(1, p + 1) ** -2.0
    push, offer = 0.5 * signal + 0.25 * (group - 1), noise(rng, n, is_clustered)
    data = {"X": x, "g": np.array(list("abc"))[group], "id": np.arange(n) // SIZE, "z": offer}
    if kind == "binary":
        d = 1.0 * (push + 1.7 * offer > 0)
    elif kind == "instrumented":
        d = push + offer + 0.6 * error + 0.8 * rng.normal(size=n)
    elif kind == "many instruments":
        data["Z"] = rng.normal(size=(n, 40))
        d = push + 0.12 * data["Z"].sum(axis=1) + 0.6 * error + 0.8 * rng.normal(size=n)
    else:
        d = push + offer
    mean = EFFECTS[group] * d + signal + 0.5 * group
    if kind == "logit":
        return data | {"d": d, "y": 1.0 * (mean - 0.5 + rng.logistic(size=n) > 0)}
    slope = 0.3 * (group - 1) * x[:, 0]
    return data | {"d": d, "y": mean + slope + error * (1 + 0.5 * (group == 2))}


pds, te = (partial(function, treatment="d") for function in (hdmpy.pdslasso, hdmpy.telasso))
ESTIMATORS = {
    "Double selection": ("continuous", pds, ""),
    "Partialling out": ("continuous", partial(pds, method="partialling_out"), ""),
    "Cross-fitting": ("continuous", partial(pds, method="cross_fit", repeats=1), ""),
    "With unit effects": ("continuous", pds, " | id"),
    "Logit": ("logit", partial(pds, family="logit"), ""),
    "`telasso`": ("binary", te, ""),
    "2SLS": ("instrumented", hdmpy.ivlasso, " + [d ~ z]"),
    "UJIVE, 40 instruments": (
        "many instruments",
        partial(hdmpy.ivlasso, method="ujive"),
        " + [d ~ Z]",
    ),
    "LIML, 40 instruments": (
        "many instruments",
        partial(hdmpy.ivlasso, method="liml"),
        " + [d ~ Z]",
    ),
}


def covered(bounds, truth):
    low, high = bounds.to_numpy().T
    return (low <= truth) & (truth <= high)


def group_draw(name, is_clustered, is_kept, rng):
    kind, fit, end = ESTIMATORS[name]
    options = {"cluster": "id" if is_clustered else None, "keep": "g" if is_kept else None}
    found = fit(f"y ~ X + g{end}", grouped(rng, kind, is_clustered), **options).group_effects("g")
    joint = covered(found.joint_conf_int(draws=5000), EFFECTS).all()
    return *covered(found.conf_int(), EFFECTS), joint


def seeded(draw, name, number):
    with warnings.catch_warnings(action="ignore", category=hdmpy.HdmWarning):
        return draw(np.random.default_rng([zlib.crc32(name.encode()), number]))


def shares(pool, draw, draws):
    return np.mean(pool.map(partial(seeded, draw, repr(draw.args)), range(draws)), axis=0)


def groups(pool, draws):
    print_header("Estimator", "Kept", "Selected", "Kept, clustered", "Selected, clustered")
    for name in ESTIMATORS:
        cells = []
        for is_clustered, is_kept in ((False, True), (False, False), (True, True), (True, False)):
            *each, joint = shares(pool, partial(group_draw, name, is_clustered, is_kept), draws)
            cells.append(f"{min(each):.3f} / {joint:.3f}")
        print_row(name, *cells)


def outcome_draw(function, is_clustered, has_gaps, rng, n=600, p=50, count=5):
    """Two arms against a control, assigned by cluster, on five correlated outcomes."""
    x, common = normal(rng, n, p, 0.5), noise(rng, n, is_clustered)
    size = SIZE if is_clustered else 1
    arm = np.repeat(rng.permutation(n // size) % 3, size)
    data = {"X": x, "arm": np.array(list("abc"))[arm], "id": np.arange(n) // SIZE}
    for k in range(count):
        y = 0.2 * k * arm + x @ np.roll(np.arange(1, p + 1) ** -2.0, k)
        y += 0.8 * common + 0.6 * noise(rng, n, is_clustered)
        data[f"y{k}"] = np.where(has_gaps * 0.05 * k > rng.uniform(size=n), np.nan, y)
    formula = f"{' + '.join(f'y{k}' for k in range(count))} ~ X"
    fits = getattr(hdmpy, function)(
        formula, data, treatment="arm", cluster="id" if is_clustered else None
    )
    truth = 0.2 * np.outer(range(count), [1, 2]).ravel()
    rejects = (fits.adjusted_pvalues(draws=5000).to_numpy()[truth == 0] < 0.05).any()
    return covered(fits.joint_conf_int(draws=5000), truth).all(), rejects


def outcomes(pool, draws):
    print_header(
        "Estimator", "Same rows", "Own rows", "Same rows, clustered", "Own rows, clustered"
    )
    for function in ("pdslasso", "telasso"):
        designs = ((False, False), (False, True), (True, False), (True, True))
        found = [shares(pool, partial(outcome_draw, function, *own), draws) for own in designs]
        print_row(f"`{function}`", *(f"{band:.3f} / {rejects:.3f}" for band, rejects in found))


def panel_draw(periods, learns, rng, n=2000):
    """Unit effects that follow the controls' means, and a confounder that is not linear."""
    unit = np.arange(n) // periods
    level = rng.normal(size=(unit.max() + 1, 3))[unit]
    x = level + rng.normal(size=(n, 3))
    confounder = np.abs(x[:, 0]) + np.sin(x[:, 1])
    d = confounder + 2 * level[:, 0] ** 2 + rng.normal(size=n)
    y = 0.5 * d + confounder + 3 * level[:, 1] + level[:, 0] ** 2 + rng.normal(size=n)
    boosting = HistGradientBoostingRegressor(
        max_iter=100, max_depth=2, learning_rate=0.2, max_bins=60
    )
    options = {"learner": boosting, "repeats": 1, "folds": 4} if learns else {}
    fit = pds("y ~ X | id", {"X": x, "d": d, "y": y, "id": unit}, cluster="id", **options)
    return fit.params.item() - 0.5, covered(fit.conf_int(), 0.5).item()


def learners(pool, draws):
    print_header("Periods", "Lasso: bias", "Coverage", "Boosting: bias", "Coverage")
    for periods in (2, 5, 20):
        found = [
            shares(pool, partial(panel_draw, periods, own), draws // 5) for own in (False, True)
        ]
        print_row(periods, *np.ravel(found))


TABLES = {table.__name__: table for table in (groups, outcomes, learners)}

if __name__ == "__main__":
    with Pool() as workers:
        for table in sys.argv[2:] or TABLES:
            TABLES[table](workers, int(sys.argv[1]) if sys.argv[1:] else 1000)
