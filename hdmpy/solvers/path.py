"""Solutions on a grid of penalty levels."""

from collections.abc import Callable, Iterable

import numpy as np

from hdmpy.arrays import Array, Index, union
from hdmpy.solvers.gram import Gram
from hdmpy.solvers.homotopy import knots
from hdmpy.solvers.lasso import PRECISION, first_copies, solve_lasso

Path = tuple[Index, Array]  # The columns that are ever selected; levels × their coefficients.


def collect(solutions: Iterable[tuple[Index, Array]]) -> Path:
    """Sparse solutions as one matrix on the columns that any of them uses."""
    supports, values = zip(*solutions, strict=True)
    used = union(*supports)
    coef = np.zeros((len(supports), len(used)))
    rows = np.repeat(np.arange(len(supports)), [len(support) for support in supports])
    coef[rows, used.searchsorted(np.concatenate(supports))] = np.concatenate(values)
    return used, coef


def warm_path(solve: Callable[[float, Array | None], Array], levels: Array) -> Path:
    """Solve at each descending level from the solution at the one before."""
    solutions, coef = [], None
    for level in levels:
        coef = solve(level, coef)
        solutions.append((coef.nonzero()[0], coef[coef != 0]))
    return collect(solutions)


def lasso_path(gram: Gram, xty: Array, weights: Array, levels: Array) -> Path:
    """The Lasso with thresholds ``level * weights`` at each descending, positive level.

    The path is linear between knots, so it is traced once and read off. Rank-one updates can
    drift on ill-conditioned data: every solution is checked, and solved afresh if it fails.
    """
    bends = list(knots(gram, xty, weights, levels[-1]))
    at = np.array([bend[0] for bend in bends])
    after = np.minimum((-at).searchsorted(-levels), len(at) - 1)
    before = np.maximum(after - 1, 0)
    needed = union(before, after)
    used, corners = collect(bends[k][1:] for k in needed)
    width = at[before] - at[after]
    share = np.clip((at[before] - levels) / np.where(width > 0, width, 1), 0, 1)[:, None]
    coef = (1 - share) * corners[needed.searchsorted(before)]
    coef += share * corners[needed.searchsorted(after)]
    tolerance = 10 * PRECISION * np.abs(xty).max(initial=0)
    coef[np.abs(coef) < tolerance / 1000] = 0  # Rounding at a knot where a coefficient is zero.

    gradients = xty - gram.times(used, coef)
    thresholds = levels[:, None] * weights
    excess = np.abs(gradients) - thresholds
    error = np.abs(gradients[:, used] - thresholds[:, used] * np.sign(coef)) * (coef != 0)
    failed = np.maximum(excess.max(axis=1, initial=0), error.max(axis=1, initial=0)) > tolerance
    tied = (excess > -tolerance).sum(axis=1) > (coef != 0).sum(axis=1)
    tied &= coef.any(axis=1)
    if not (failed | tied).any():
        return used[coef.any(axis=0)], coef[:, coef.any(axis=0)]
    solutions, previous = [], None
    for k in range(len(levels)):
        solution = np.zeros(len(xty))
        solution[used] = coef[k]
        if failed[k]:
            solution = solve_lasso(gram, xty, thresholds[k], previous)
        elif tied[k]:
            solution = first_copies(gram, solution, gradients[k], thresholds[k])
        solutions.append((solution.nonzero()[0], solution[solution != 0]))
        previous = solution
    return collect(solutions)
