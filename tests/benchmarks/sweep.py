"""Every function and option at a usual size, then with ten times the rows or the columns."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import hdmpy
from tests.benchmarks import designs
from tests.benchmarks.measure import header, peak_bytes, row, seconds

ROWS, COLUMNS = 2000, 50


def simulate(n, p):
    rng = np.random.default_rng(2)
    x, z, d, y = designs.instrumented(n, 2 * p)
    return {
        "y": y,
        "d": d,
        "X": x,
        "Z": z,
        "close": designs.normal(rng, n, p, 0.99) + 0.05 * x,
        "rare": rng.random((n, p)) < 0.005,
        "P": x[:, : int(np.sqrt(2 * p))],
        "D": x[:, :10] + rng.standard_normal((n, 10)),
        "b": x[:, 0] + rng.logistic(size=n) > 0,
        "unit": np.arange(n) // 20,
        "time": np.arange(n) % 20,
        "firm": rng.integers(0, n // 5, n),
        "worker": np.arange(n) // 4,
        "w": rng.uniform(1, 2, n),
    }


def drawn(result):
    result.plot(ax=Figure().subplots()).figure.draw_without_rendering()


def jobs(data):
    pds = partial(hdmpy.pdslasso, data=data, treatment="d")
    iv = partial(hdmpy.ivlasso, "y ~ X + [d ~ Z]", data)
    cv, path = (partial(f, "y ~ X", data) for f in (hdmpy.cvlasso, hdmpy.lasso_path))
    fit, many = pds("y ~ X"), pds("y ~ X", treatment="D")
    powers = {f"p{j}": column for j, column in enumerate(data["P"].T)}
    return {
        "`rlasso`": partial(hdmpy.rlasso, "y ~ X", data),
        "`rlasso`, square root": partial(hdmpy.rlasso, "y ~ X", data, sqrt=True),
        "`rlasso`, simulated penalty": partial(
            hdmpy.rlasso, "y ~ X", data, penalty=hdmpy.Penalty(quantile="simulated")
        ),
        "`pdslasso`": partial(pds, "y ~ X"),
        "ρ = 0.99": partial(pds, "y ~ close"),
        "rare dummies": partial(pds, "y ~ rare"),
        "polynomial dictionary": partial(
            pds, f"y ~ {hdmpy.polynomial(powers)}", data=data | powers
        ),
        "weights, two effects": partial(pds, "y ~ X | unit + time", weights="w"),
        "worker and firm effects": partial(pds, "y ~ X | worker + firm"),
        "two-way clusters": partial(pds, "y ~ X", cluster=["unit", "time"]),
        "HAC": partial(pds, "y ~ X", cov_type="HAC", time="time", panel="unit"),
        "cross-fitting": partial(pds, "y ~ X", method="cross_fit"),
        "cross-validated λ": partial(pds, "y ~ X", penalty="cv"),
        "logit effect": partial(pds, "b ~ X", family="logit"),
        "`ivlasso`": iv,
        "UJIVE": partial(iv, method="ujive"),
        "UJIVE, clustered": partial(iv, method="ujive", cluster="unit"),
        "LIML": partial(iv, method="liml"),
        "`rlassologit`": partial(hdmpy.rlassologit, "b ~ X", data),
        "`telasso`": partial(hdmpy.telasso, "y ~ X", data, treatment="b"),
        "`lasso`": partial(hdmpy.lasso, "y ~ X", data, lam=len(data["y"]) / 10),
        "`ridge`": partial(hdmpy.ridge, "y ~ X", data, lam=100),
        "`lasso_path`": path,
        "`lars`": partial(hdmpy.lars, "y ~ X", data),
        "`cvlasso`": cv,
        "`cvlasso`, elastic net": partial(cv, l1_ratio=0.5),
        "`cvlasso`, fixed effects": partial(hdmpy.cvlasso, "y ~ X | unit", data),
        "leave-one-out ridge": partial(cv, folds="loo", l1_ratio=0),
        "leave-one-cluster-out": partial(cv, folds="loo", cluster="time"),
        "`predict`": partial(fit.predict, data),
        "`summary`": lambda: str(fit.summary()),
        "`compare`": fit.compare,
        "`sensitivity`": fit.sensitivity,
        "joint bands": many.joint_conf_int,
        "path plot": partial(drawn, path()),
    }


def sweep():
    title = f"Growth from {ROWS:,} rows and {COLUMNS} candidates, as time / memory"
    header(title, "Job", "Time (ms)", "10 × rows", "10 × columns")
    sizes = [jobs(simulate(ROWS * n, COLUMNS * p)) for n, p in ((1, 1), (10, 1), (1, 10))]
    for name in sizes[0]:
        times = seconds(*(found[name] for found in sizes), budget=0)
        peaks = [peak_bytes(found[name]) for found in sizes]
        growth = [f"{times[k] / times[0]:.1f} / {peaks[k] / peaks[0]:.1f}" for k in (1, 2)]
        row(name, f"{1000 * times[0]:.3g}", *growth)
