"""Few treated clusters, few periods and small arms, as in docs/standard_errors.md.

Run: python -m tests.simulations.few [draws] [table ...]
"""

import sys
from functools import partial
from multiprocessing import Pool

from tests.simulations.runner import print_header, print_row, simulate

# isort: split
import numpy as np

import hdmpy
from tests.simulations import designs as sim
from tests.simulations.designs import equal

law = partial(
    hdmpy.pdslasso, "y ~ 1 | state + year", treatment="d", cluster="state", safeguard=False
)
TREATED = (1, 2, 3, 5, 10)


def placebos(pool, draws):
    print_header("Treated states", *TREATED)
    for sizes, spread in (("Equal", 0), ("Unequal", 1)):
        for kind in ("CR1", None):
            fit, name = partial(law, cov_type=kind), f"{sizes} sizes, {kind or 'default'}"
            designs = [partial(sim.state_law, treated=count, spread=spread) for count in TREATED]
            print_row(name, *(1 - simulate(pool, d, fit, sizes, draws).default for d in designs))


def periods(pool, draws):
    print_header("Periods", *(counts := (5, 10, 20, 50)))
    fit = partial(
        hdmpy.pdslasso, "y ~ 1", treatment="d", cov_type="DK", time="year", safeguard=False
    )
    for rho in (0, 0.5, 0.8):
        designs = [partial(sim.common_shocks, periods=count, rho=rho) for count in counts]
        print_row(
            f"ρ = {rho}", *(simulate(pool, d, fit, "periods", draws).default for d in designs)
        )


def arms(pool, draws):
    print_header("35 treated of 2,000", "ATE", "ATET")
    for name, beta, delta in (
        ("Randomised; 50 candidates", equal(4, 1, 50), np.zeros(50)),
        ("Four confounders among 50", equal(4, 1, 50), equal(4, 0.3, 50)),
        ("Four strong confounders among 50", equal(4, 1, 50), equal(4, 0.5, 50)),
        ("Four confounders among 10", equal(4, 0.5, 10), equal(4, 0.3, 10)),
        ("Four weak confounders among 14", equal(4, 0.25, 14), equal(4, 0.3, 14)),
    ):
        generate = partial(sim.small_arm, treated=35, beta=beta, delta=delta)
        fits = [partial(hdmpy.telasso, "y ~ X", treatment="d", estimand=e) for e in ("ate", "atet")]
        print_row(name, *(simulate(pool, generate, fit, name, draws).default for fit in fits))


def liml(pool, draws):
    print_header("LIML, 1,000 rows and 100 instruments", "Conventional", "Default")
    for size in (100, 300):
        generate = partial(sim.instrumented, n=1000, shape=np.ones(100), concentration=size)
        fit = partial(hdmpy.ivlasso, "y ~ [d ~ Z]", method="liml", cov_type="nonrobust")
        fits = [partial(fit, small_sample=flag) for flag in (False, True)]
        print_row(
            f"μ² = {size}", *(simulate(pool, generate, f, "liml", draws).default for f in fits)
        )


def instruments(pool, draws):
    methods = ("double_selection", "partialling_out", "ujive", "liml")
    print_header("20 instruments", "Default", "Partialling out", "UJIVE", "LIML")
    clustered, serial = {"cluster": "group"}, {"cov_type": "DK", "time": "group"}
    for name, design, errors in (
        ("10 clusters", {"groups": 10}, clustered),
        ("20 unequal clusters", {"groups": 20, "spread": 1}, clustered),
        ("10 periods, ρ = 0", {"groups": 10}, serial),
        ("10 periods, ρ = 0.8", {"groups": 10, "rho": 0.8}, serial),
        ("20 periods, ρ = 0.8", {"groups": 20, "rho": 0.8}, serial),
    ):
        generate = partial(sim.shared_shocks, **design)
        fits = [partial(hdmpy.ivlasso, "y ~ [d ~ Z]", method=own, **errors) for own in methods]
        print_row(name, *(simulate(pool, generate, fit, name, draws).default for fit in fits))


TABLES = {table.__name__: table for table in (placebos, periods, arms, liml, instruments)}

if __name__ == "__main__":
    with Pool() as workers:
        for table in sys.argv[2:] or TABLES:
            TABLES[table](workers, int(sys.argv[1]) if sys.argv[1:] else 2000)
