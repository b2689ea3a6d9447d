"""What each estimator costs on tall data, and how that grows."""

from functools import partial

import numpy as np

import hdmpy
from tests.benchmarks import designs
from tests.benchmarks.measure import header, passes, peak_bytes, row, seconds

ROWS, COLUMNS = 100_000, 100
STAGGERED = {"panel": "unit", "time": "time", "cohort": "cohort"}


def simulate(n, p):
    """The p columns are all controls in `X`, or else the controls `W` and the instruments `Z`."""
    rng = np.random.default_rng(2)
    w, z, d, y = designs.instrumented(n, p)
    x = np.asfortranarray(np.hstack([w, z]))
    return {
        "y": y,
        "d": d,
        "X": x,
        "W": x[:, : p // 2],
        "Z": x[:, p // 2 :],
        "b": x[:, 0] + rng.logistic(size=n) > 0,
        "unit": np.arange(n) // 20,
        "time": np.arange(n) % 20,
        "cohort": 7 * (np.arange(n) // 20 % 3),
    }


def jobs(data):
    pds = partial(hdmpy.pdslasso, data=data, treatment="d")
    iv = partial(hdmpy.ivlasso, "y ~ W + [d ~ Z]", data)
    return {
        "`rlasso`": partial(hdmpy.rlasso, "y ~ X", data),
        "`rlassologit`": partial(hdmpy.rlassologit, "b ~ X", data),
        "`pdslasso`": partial(pds, "y ~ X"),
        "with two effects and clusters": partial(pds, "y ~ X | unit + time", cluster="unit"),
        "cross-fitted": partial(pds, "y ~ X", method="cross_fit"),
        "logit": partial(pds, "b ~ X", family="logit"),
        "`ivlasso`": iv,
        "UJIVE": partial(iv, method="ujive"),
        "LIML": partial(iv, method="liml"),
        "`telasso`": partial(hdmpy.telasso, "y ~ X", data, treatment="b"),
        "`didlasso`, 38 cells": partial(hdmpy.didlasso, "y ~ X", data, **STAGGERED),
        "`lasso_path`": partial(hdmpy.lasso_path, "y ~ X", data),
        "`cvlasso`": partial(hdmpy.cvlasso, "y ~ X", data),
    }


def costs():
    columns = "Job", "Time (s)", "Passes", "Memory", "10 × rows", "10 × columns"
    header(f"Costs on {ROWS:,} rows and {COLUMNS} candidates", *columns)
    shapes = (ROWS, COLUMNS), (ROWS // 10, COLUMNS), (ROWS, COLUMNS // 10)
    whole, short, narrow = (jobs(simulate(*shape)) for shape in shapes)
    for name, job in whole.items():
        # A stall of a shared machine can dwarf a short job, so the least time counts.
        time, *smaller = seconds(job, short[name], narrow[name], summary=np.min)
        memory = peak_bytes(job) / (8 * ROWS * COLUMNS)
        growth = (f"{time / own:.1f}×" for own in smaller)
        row(name, f"{time:.2g}", str(passes(job)), f"{memory:.2f}", *growth)
