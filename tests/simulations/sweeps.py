"""The worst coverage over sweeps of coefficient sizes, as in docs/safeguards.md.

Run: python -m tests.simulations.sweeps [draws] [design ...]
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

ROWS = 250  # Rows left by the fixed effects, or clusters, or rows of the rarer value.
SHARES = (0.1, 0.25, 0.4)
DENSE = (0, 0.5, 1, 1.5, 2.2, 3.2, 6)  # Σβ²√n, about the bias in standard errors.
SPARSE = (1.3, 2, 2.7, 3.5, 4.5, 6)  # Each of five coefficients, times √n.
STRONG = 9  # Five that any Lasso finds.

pds = partial(hdmpy.pdslasso, "y ~ X", treatment="d")


def both(design, rng, coef, **options):
    return design(rng, beta=coef, delta=coef, **options)


def binary(design, rng, coef):
    """A binary variable is half as informative, and its rarer value has under half of the rows."""
    return design(rng, n=int(2.05 * ROWS), beta=1.4 * coef, delta=1.4 * coef)


def outcome_only(design, rng, coef, **options):
    return design(rng, beta=coef, **options)


DESIGNS = {
    "Independent": (partial(both, sim.confounded, n=ROWS), pds),
    "Heteroskedastic": (partial(both, sim.confounded, n=ROWS, heteroskedastic=True), pds),
    "Clustered panel": (
        partial(both, sim.panel, units=ROWS // 4, periods=5),
        partial(hdmpy.pdslasso, "y ~ X | unit", treatment="d", cluster="unit"),
    ),
    "Cluster-assigned": (
        partial(outcome_only, sim.cluster_assigned, n=ROWS, size=2),
        partial(pds, cluster="unit"),
    ),
    "IV": (
        partial(outcome_only, sim.confounded_instrument, n=ROWS),
        partial(hdmpy.ivlasso, "y ~ X + [d ~ Z]"),
    ),
    "Logit": (partial(binary, sim.binary_outcome), partial(pds, family="logit")),
    "ATE": (partial(binary, sim.binary_treatment), partial(hdmpy.telasso, "y ~ X", treatment="d")),
}


def sweep(count):
    """Each point's coefficients, by name."""
    points = {
        f"dense {size}": equal(count, np.sqrt(size / count / ROWS**0.5), count) for size in DENSE
    }
    return points | {f"sparse {size}": equal(5, size / ROWS**0.5, count) for size in SPARSE}


def report(pool, name, share, draws):
    """Print the least coverage over one sweep, and what the sparse truth gives."""
    generate, fit = DESIGNS[name]
    count, label = int(share * ROWS), f"{name} {share}"

    def run(coef, seed):
        return simulate(pool, partial(generate, coef=coef), fit, seed, draws)

    outcomes = {at: run(coef, f"{label} {at}") for at, coef in sweep(count).items()}
    worst = min(outcomes, key=lambda at: outcomes[at].default)
    published = min(outcome.published for outcome in outcomes.values())
    strong = run(equal(5, STRONG / ROWS**0.5, count), label)
    default = outcomes[worst].default
    print_row(name, str(share), published, default, worst, strong.default, strong.mean_width)


def main(draws=2000, *wanted):
    print_header("Design", "p/n", "Published", "Default", "Worst at", "Sparse truth", "Width")
    with Pool() as pool:
        for name in wanted or DESIGNS:
            for share in SHARES:
                report(pool, name, share, int(draws))


if __name__ == "__main__":
    main(*sys.argv[1:])
