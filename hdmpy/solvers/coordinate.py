"""Coordinate descent, as courses teach it. It is slow, and an independent check."""

import numpy as np

from hdmpy.arrays import Array, union
from hdmpy.messages import warn
from hdmpy.solvers.gram import Gram
from hdmpy.solvers.lasso import PRECISION, worst_violators

MOST_SWEEPS = 20_000


def coordinate_descent(
    gram: Gram,
    xty: Array,
    thresholds: Array,
    start: Array | None = None,
    ridge: Array | None = None,
) -> Array:
    """Solve `solve_lasso`'s problem by soft-thresholding one coefficient at a time.

    See Friedman, Hastie, Höfling and Tibshirani (2007), Pathwise coordinate optimization.
    """
    coef = np.zeros(len(xty)) if start is None else start.copy()
    ridge = np.zeros(len(coef)) if ridge is None else ridge
    tolerance = PRECISION * np.abs(xty).max(initial=0)
    gradient = xty - gram.times(coef.nonzero()[0], coef[coef != 0])
    for _ in range(MOST_SWEEPS):
        size = np.abs(gradient) * (coef == 0)
        entering = worst_violators(gram, size, thresholds + tolerance, gram.nobs)
        largest = 0.0
        for j in union(coef.nonzero()[0], entering):
            partial = gradient[j] + coef[j]
            change = (
                np.sign(partial) * max(abs(partial) - thresholds[j], 0) / (1 + ridge[j]) - coef[j]
            )
            coef[j] += change
            gradient -= change * gram.row(j)
            largest = max(largest, abs(change))
        if largest <= tolerance:
            return coef
    warn("Coordinate descent stopped short of the optimum. The default algorithm is exact.")
    return coef
