"""Coverage of 95% intervals in simulated designs, as the tables of docs/safeguards.md.

Run: python -m tests.simulations.coverage [draws] [table ...]
"""

import sys
from functools import partial
from multiprocessing import Pool

from tests.simulations.runner import print_header, print_row, simulate

# isort: split
import numpy as np

import hdmpy
from tests.simulations import designs as sim
from tests.simulations.designs import EFFECT, decaying, equal


def confounded(n, beta, delta=None, **options):
    return partial(
        sim.confounded, n=n, beta=beta, delta=beta if delta is None else delta, **options
    )


def instrumented(n, shape, concentration, **options):
    options = {"rho": 0.5 * (n == 250)} | options
    return partial(sim.instrumented, n=n, shape=shape, concentration=concentration, **options)


def lottery(rng, n):
    data = hdmpy.datasets.make_lottery(n, int(rng.integers(2**32)))
    effects = data.attrs["effects"]  # Both are reset to the effect that all designs share.
    shift = sum((EFFECT - effect) * data[name] for name, effect in effects.items())
    return data.assign(earnings=data["earnings"] + shift)


pds = partial(hdmpy.pdslasso, "y ~ X", treatment="d")
within = partial(hdmpy.pdslasso, "y ~ X | unit", treatment="d", cluster="unit")
iv = partial(hdmpy.ivlasso, "y ~ [d ~ Z]")
iv_controls = partial(hdmpy.ivlasso, "y ~ X + [d ~ Z]")
te = partial(hdmpy.telasso, "y ~ X", treatment="d")
offers = partial(
    hdmpy.ivlasso, "earnings ~ age + male + earnings_1 + [training ~ offer:C(lottery)] | lottery"
)
TRAITS = hdmpy.polynomial(["age", "male", "tickets", "college", "earnings_1", "earnings_2"])
SHAPES = {
    "0.7^j": 0.7 ** np.arange(100),
    "Five equal": equal(5, 1, 100),
    "Fifty equal": equal(50, 1, 100),
}
SPARSE = equal(4, 0.5, 100)
assignment = partial(sim.binary_treatment, n=1000, beta=2 * SPARSE, delta=SPARSE)
take_up = partial(assignment, complier_share=0.7)
modest = equal(10, 0.15, 200)

TABLES = {
    "controls": {
        **{
            f"Design 1, R² = {r2}; 100 × 200": (partial(sim.design_1, r2_d=r2[0], r2_y=r2[1]), pds)
            for r2 in ((0.5, 0.5), (0.2, 0), (0.2, 0.8), (0.8, 0), (0.8, 0.8))
        },
        "Randomised d; ten β = 0.15": (confounded(500, modest, 0 * modest, binary=True), pds),
        **{
            f"{count} of β = δ = {size}": (confounded(500, equal(count, size, 200)), pds)
            for count, size in (
                (5, 0.1),
                (5, 0.15),
                (5, 0.2),
                (5, 0.45),
                (10, 0.15),
                (20, 0.18),
                (50, 0.1),
            )
        },
        "Binary d; ten β = 0.15, δ = 0.2": (
            confounded(500, modest, modest / 0.75, binary=True),
            pds,
        ),
        "20 of β = δ = 0.05; 5,000 × 100": (confounded(5000, equal(20, 0.05, 100)), pds),
        "β = δ = 1/j": (confounded(500, decaying(1, 200)), pds),
        "β = δ = 1/j^1.5; 300 × 1,000": (confounded(300, decaying(1.5, 1000)), pds),
        "`make_lottery(2000)`, prize": (
            partial(lottery, n=2000),
            partial(hdmpy.pdslasso, f"earnings ~ {TRAITS}", treatment="prize"),
        ),
    },
    "instruments": {
        **{
            f"{name}; n = 250, μ² = {size}": (instrumented(250, shape, size), iv)
            for size in (180, 30)
            for name, shape in SHAPES.items()
        },
        **{
            f"All equal; n = 2,000, μ² = {size:,}": (instrumented(2000, np.ones(100), size), iv)
            for size in (100, 300, 1000)
        },
        **{f"`make_lottery({n})`, training": (partial(lottery, n=n), offers) for n in (2000, 4000)},
    },
    "methods": {
        "Cross-fitted `pdslasso`; sparse": (
            confounded(500, SPARSE),
            partial(pds, method="cross_fit"),
        ),
        "Cross-fitted `ivlasso`; sparse": (
            partial(sim.confounded_instrument, n=500, beta=SPARSE),
            partial(iv_controls, method="cross_fit"),
        ),
        "Logit effect; sparse, n = 1,000": (
            partial(sim.binary_outcome, n=1000, beta=SPARSE, delta=SPARSE),
            partial(pds, family="logit"),
        ),
        "ATE; sparse, n = 1,000": (assignment, te),
        "ATET; the same": (assignment, partial(te, estimand="atet")),
        "Cross-fitted ATE; the same": (assignment, partial(te, method="cross_fit")),
        "LATE; the same, 70% compliers": (take_up, partial(te, instrument="z")),
        "LATET; the same": (take_up, partial(te, instrument="z", estimand="latet")),
        "Panel, clustered; sparse": (partial(sim.panel, beta=SPARSE, delta=SPARSE), within),
    },
    # No constant of either safeguard was chosen with these in view.
    "harder": {
        "Panel, clustered; ten 0.15": (
            partial(sim.panel, beta=modest[:100], delta=modest[:100]),
            within,
        ),
        "The same with 30 clusters": (
            partial(sim.panel, beta=modest[:100], delta=modest[:100], units=30),
            within,
        ),
        "Heteroskedastic; ten 0.15": (confounded(500, modest, heteroskedastic=True), pds),
        "ρ = 0.8; every tenth is 0.15": (
            confounded(500, 0.15 * (np.arange(200) % 10 == 0), rho=0.8),
            pds,
        ),
        "ρ = 0.5; alternating signs, 0.6/j": (
            confounded(400, 0.6 * decaying(1, 300) * (-1) ** np.arange(300), rho=0.5),
            pds,
        ),
        "200 of β = δ = 0.025": (confounded(500, equal(200, 0.025, 200)), pds),
        "An uncentred square; 200 × 300": (
            partial(sim.birth_years, n=200, p=300),
            partial(hdmpy.pdslasso, "y ~ . + I(year**2)", treatment="d"),
        ),
        "200 of β = δ = 0.03": (confounded(500, equal(200, 0.03, 200)), pds),
        "Ten 0.2; 200 × 1,000": (confounded(200, equal(10, 0.2, 1000)), pds),
        "Partialling out; ten 0.15": (
            confounded(500, modest),
            partial(pds, method="partialling_out"),
        ),
        "Logit effect; ten 0.15, n = 2,000": (
            partial(sim.binary_outcome, n=2000, beta=modest[:100], delta=modest[:100]),
            partial(pds, family="logit"),
        ),
        "ATE; ten β = 0.15, δ = 0.2, n = 2,000": (
            partial(sim.binary_treatment, n=2000, beta=modest[:100], delta=modest[:100] / 0.75),
            te,
        ),
        "IV, confounded instrument; ten 0.15": (
            partial(sim.confounded_instrument, n=500, beta=modest),
            iv_controls,
        ),
        "IV, heteroskedastic; 60 equal, μ² = 200": (
            instrumented(1000, np.ones(60), 200, heteroskedastic=True),
            iv,
        ),
        "IV, clusters of 5; 60 equal, μ² = 400": (
            instrumented(1500, np.ones(60), 400, cluster=5),
            partial(iv, cluster="unit"),
        ),
        "IV, ρ = 0.8; π = 1/j, μ² = 100": (instrumented(600, decaying(1, 150), 100, rho=0.8), iv),
    },
}


def noise_is_ignored(number):
    rng = np.random.default_rng(number)
    data = {"y": rng.integers(0, 2, 500), "X": rng.standard_normal((500, 100))}
    return not hdmpy.rlassologit("y ~ X", data).selected


def main(draws=2000, *tables):
    with Pool() as pool:
        for table in tables or TABLES:
            extra = ["Has an estimate", "Sup-score set"] if table == "instruments" else []
            print_header(f"Design ({table})", "Published", "Default", "Triggers", "Width", *extra)
            for name, (generate, fit) in TABLES[table].items():
                found = simulate(pool, generate, fit, name, int(draws))
                cells = [
                    found.published,
                    found.default,
                    found.triggers,
                    f"{found.median_width:.2f}",
                ]
                if extra:
                    cells += ["{:.2f}, {:.2f}".format(*found.estimated), found.robust]
                print_row(name, *cells)
        quiet = np.mean(pool.map(noise_is_ignored, range(int(draws))))
        print(f"\nrlassologit selects nothing from noise in {quiet:.3f} of the draws.")


if __name__ == "__main__":
    main(*sys.argv[1:])
