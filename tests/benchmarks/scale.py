"""Jobs that are measured against a yardstick other than a peer's Lasso."""

import compileall
import subprocess
import sys
from functools import partial

import numpy as np
import pyfixest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import hdmpy
from examples import census_instruments
from hdmpy.data.build import build
from hdmpy.data.model import Model
from tests.benchmarks import designs
from tests.benchmarks.measure import header, peak_bytes, row, seconds


def total(prefix, count):
    return " + ".join(f"{prefix}{j}" for j in range(count))


def against(job, ours, yardstick, name, more=""):
    mine, theirs = seconds(ours, yardstick)
    row(job, f"{mine:.3g}", f"{mine / theirs:.2f} × {name}{more}")


def scale():
    header("Other jobs", "Job", "Ours (s)", "Cost")
    rng = np.random.default_rng(1)

    x, _, y = designs.confounded(5000, 500)
    data = designs.frame(y=y, d=0.7 * x[:, :50] + rng.standard_normal((5000, 50)), x=x)
    for selection in ("joint", "separate"):
        for safeguard in (False, True):
            fit = partial(hdmpy.pdslasso, f"y ~ {total('x', 500)}", data, safeguard=safeguard)
            fifty = partial(fit, treatment=total("d", 50), selection=selection)
            job = f"Fifty treatments, {selection}, `safeguard={safeguard}`"
            against(job, fifty, partial(fit, treatment="d0"), "one treatment")

    for n, p, errors in (
        (1000, 50, ""),
        (5000, 500, ""),
        (50_000, 200, ""),
        (200_000, 100, ""),
        (100_000, 100, " | a"),
    ):
        x, d, _ = designs.confounded(n, p)
        slopes = np.column_stack([np.roll(np.arange(1, p + 1) ** -1.5, k) for k in range(20)])
        y = 0.5 * d[:, None] + x @ slopes + rng.standard_normal((n, 20))
        data = designs.frame(y=y, d=d, x=x, a=rng.integers(0, n // 50, n))
        options = {"data": data, "treatment": "d", "cluster": "a" if errors else None}
        twenty, one = (
            partial(hdmpy.pdslasso, f"{total('y', count)} ~ {total('x', p)}{errors}", **options)
            for count in (20, 1)
        )
        job = f"Twenty outcomes, {n:,} × {p}{', an effect and clusters' * bool(errors)}"
        against(job, twenty, one, "one outcome")

    data, cells = census_instruments.simulate(), "C(state):C(year)"
    fit = partial(hdmpy.ivlasso, f"wage ~ {cells} + [school ~ (q2 + q3 + q4):{cells}]", data)
    terms = f"0 + {cells} + (q2 + q3 + q4):{cells}"
    matrix = partial(model_matrix, terms, data, output="sparse", ensure_full_rank=False)
    assert abs(fit().params["school"] - census_instruments.RETURN) < 3 * fit().bse["school"]
    job = "Census IV: 330,000 rows, 1,530 instruments, 510 controls"
    against(job, fit, matrix, "formulaic's sparse matrix", f"; {peak_bytes(fit) / 1e9:.2f} GB")

    x, d, y = designs.confounded(10**6, 100)
    data = designs.frame(
        y=y, d=d, x=x, a=rng.integers(0, 50_000, 10**6), b=rng.integers(0, 20, 10**6)
    )
    formula = f"y ~ d + {total('x', 100)} | a + b"
    fit = partial(hdmpy.pdslasso, formula, data, treatment="d", cluster="a")
    plain = partial(pyfixest.feols, formula, data, vcov={"CRV1": "a"})
    assert_allclose(fit().params["d"], plain().coef()["d"], atol=1e-3)
    against("A million rows, 100 candidates, two effects, clustered", fit, plain, "pyfixest's OLS")

    x, d, y = designs.confounded(200_000, 20)
    data = designs.frame(y=y, d=d, x=x, g=rng.integers(0, 20, len(y)))
    fit = partial(hdmpy.pdslasso, "y ~ .", data, treatment="d", cluster="g")
    job = "CR2 on 200,000 rows in 20 clusters, 20 candidates"
    against(job, partial(fit, cov_type="CR2"), partial(fit, cov_type="CR1"), "CR1")
    fit = partial(hdmpy.pdslasso, "y ~ . - g", data[:20_000], treatment="d", cov_type="HAC")
    against("HAC, 200 lags", partial(fit, bandwidth=200), partial(fit, bandwidth=20), "20 lags")

    x, y, _ = designs.confounded(500, 20_000)
    data = designs.frame(y=y, x=x)
    for sign, formula in ((".", "y ~ ."), ("+", f"y ~ {total('x', 20_000)}")):
        read, whole = seconds(
            partial(build, Model(formula), data, None), partial(hdmpy.rlasso, formula, data)
        )
        cost = f"{read / (whole - read):.2f} × the fit"
        row(f"Reading 20,000 columns by `{sign}`", f"{read:.3g}", cost)

    row("`import hdmpy`", *import_cost())


def import_cost():
    """Both imports are timed in one fresh process, after compiling as an installer does."""
    compileall.compile_dir(hdmpy.__path__[0], quiet=1)
    script = (
        "from time import perf_counter as now; start = now();"
        "import pandas, scipy.linalg, formulaic; base = now() - start;"
        "import hdmpy; print(now() - start, (now() - start) / base)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(15)]
    whole, ratio = np.median(np.array(runs, dtype=float), axis=0)
    return f"{whole:.3g}", f"{ratio:.2f} × pandas, scipy.linalg and formulaic"
