"""The exact Lasso and elastic net, by an active-set method."""

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, union
from hdmpy.linalg.cholesky import cholesky_solve, independent_cholesky
from hdmpy.solvers.gram import Gram, WideGram

PRECISION = 1e-11  # Of the optimality conditions, relative to the largest |xⱼ′y|.
DEPENDENT = 1e-12  # The squared pivot at which a column counts as a blend of others.
NEAR_MISS = 0.9  # Columns this close to their threshold are fetched along with the violators.
TIED = 1e-7  # A column this close to its threshold may be a duplicate of a selected one.
SLIGHT = 1e-9  # In a swap, a coefficient that moves by less than this does not move.
EXACT_FIT = 1e-12  # The square-root Lasso's fit is exact if it leaves this share of the squares.
ROOT_PRECISION = 1e-13  # Of its residual norm.


def solve_lasso(
    gram: Gram,
    xty: Array,
    thresholds: Array,
    start: Array | None = None,
    ridge: Array | None = None,
    most: float = np.inf,
) -> Array:
    """Minimise ½ b′(X′X + diag ridge) b − b′ xty + Σ thresholdsⱼ |bⱼ|.

    Each round admits the worst violators of |xⱼ′r| ≤ tⱼ and moves to the optimum of a sign
    pattern. The objective falls in every round, so the method ends, at the exact solution. An
    infinite threshold excludes a column. Without a ridge, the selected columns are independent
    and the first of exact duplicates is the one selected. The search is abandoned once far more
    than `most` columns are active, for callers that have no use for so large a solution.
    """
    coef = np.zeros(len(xty)) if start is None else np.where(thresholds < np.inf, start, 0)
    tolerance = PRECISION * np.abs(xty).max(initial=0)
    if isinstance(gram, WideGram):
        return _by_screening(gram, xty, thresholds, tolerance, coef, ridge, most)
    active = coef.nonzero()[0]
    settled = not len(active)
    limits = thresholds + tolerance
    for _ in range(100 + 20 * len(coef)):
        gradient = xty - gram.times(active, coef[active])
        size = np.abs(gradient)
        size[active] = 0
        entering = worst_violators(gram, size, limits, max(8, len(active) // 2))
        if settled and not len(entering):
            return coef if ridge is not None else first_copies(gram, coef, gradient, thresholds)
        working = np.concatenate([active, entering])
        signs = np.sign(np.concatenate([coef[active], gradient[entering]]))
        block = gram.block(working)
        if ridge is not None:
            block.flat[:: len(block) + 1] += ridge[working]
        target = xty[working] - thresholds[working] * signs
        moved = _descend(block, target, signs, coef[working])
        if settled and not moved[len(active) :].any():
            swapped = _swap(block, signs, moved, len(active))
            if swapped is None:  # Its violation is beyond what double precision can resolve.
                limits[entering[0]] = np.inf
            else:
                moved = _descend(block, target, signs, swapped, swapped != 0)
        coef[working] = moved
        active, settled = working[moved != 0], True
        if _is_far_past(len(active), most):
            return coef
    raise ArithmeticError("The Lasso did not converge: the candidates are too nearly collinear.")


def _is_far_past(active: int, most: float) -> bool:
    """Columns also leave on the way to the optimum, so a few too many prove nothing."""
    return active > 1.2 * most + 20


def _by_screening(
    gram: WideGram,
    xty: Array,
    thresholds: Array,
    tolerance: float,
    coef: Array,
    ridge: Array | None,
    most: float,
) -> Array:
    """Solve on the likeliest columns, until no other violates optimality. Passes are then few."""
    working = NOTHING
    while True:
        active = coef.nonzero()[0]
        gradient = xty - gram.times(active, coef[active])
        excess = np.abs(gradient) - thresholds
        excess[working] = -np.inf
        if (len(working) or not len(active)) and excess.max() <= tolerance:
            return coef if ridge is not None else first_copies(gram, coef, gradient, thresholds)
        count = min(max(gram.nobs, len(active)), len(coef))
        working = union(active, np.argpartition(-excess, count - 1)[:count])
        extra = None if ridge is None else ridge[working]
        coef[working] = solve_lasso(
            gram.among(working), xty[working], thresholds[working], coef[working], extra, most
        )
        if _is_far_past(int(np.count_nonzero(coef)), most):
            return coef


def worst_violators(gram: Gram, size: Array, limits: Array, most: int) -> Index:
    """Up to `most` columns whose size is over its limit, worst first, with their rows fetched."""
    violators = (size > limits).nonzero()[0]
    violators = violators[(limits[violators] - size[violators]).argsort()[:most]]
    if not gram.knows(violators):  # Near misses would soon cost another pass over the data.
        near = (size > NEAR_MISS * limits).nonzero()[0]
        near = near[(limits[near] - size[near]).argsort()[: max(2 * most, 48)]]
        gram.fetch(np.concatenate([violators, near]))
    return violators


def _descend(
    block: Array, target: Array, signs: Array, coef: Array, among: Array | None = None
) -> Array:
    """Move to the optimum on the largest set of these columns that keeps its signs."""
    free = np.arange(len(coef)) if among is None else among.nonzero()[0]
    gram = block if among is None else block[free][:, free]
    current = coef[free]
    while len(free):
        stays, factor = independent_cholesky(gram, DEPENDENT)
        if len(stays) < len(free):
            free, current, gram = free[stays], current[stays], gram[stays][:, stays]
        aim = cholesky_solve(factor, target[free])
        wrong = aim * signs[free] <= 0
        if not np.count_nonzero(wrong):
            current = aim
            break
        leaving = wrong & (current == 0)
        if not leaving.any():
            current = _step(gram, target[free], current, aim, wrong)
            leaving = current * signs[free] <= 0
        stays = (~leaving).nonzero()[0]
        free, current, gram = free[stays], current[stays], gram.take(stays, 0).take(stays, 1)
    moved = np.zeros(len(coef))
    moved[free] = current
    return moved


def _step(gram: Array, target: Array, current: Array, aim: Array, wrong: Array) -> Array:
    """Go to the first sign change on the way to `aim`, or zero them all if that does better."""
    crossing = wrong.nonzero()[0]
    shares = current[crossing] / (current[crossing] - aim[crossing])
    first = current + shares.min() * (aim - current)
    first[crossing[shares.argmin()]] = 0
    if len(crossing) == 1:
        return first
    return min(first, np.where(wrong, 0, aim), key=lambda b: b @ (gram @ b / 2 - target))


def _swap(block: Array, signs: Array, coef: Array, newcomer: int) -> Array | None:
    """Trade a column for a newcomer that is a blend of the active ones: same fit, less penalty."""
    active, factor = independent_cholesky(block[:newcomer, :newcomer], DEPENDENT)
    direction = -signs[newcomer] * cholesky_solve(factor, block[active, newcomer])
    shrinking = (direction * signs[active] < -SLIGHT).nonzero()[0]
    if not len(shrinking):
        return None
    lengths = -coef[active[shrinking]] / direction[shrinking]
    swapped = coef.copy()
    swapped[active] += lengths.min() * direction
    swapped[newcomer] = lengths.min() * signs[newcomer]
    swapped[active[shrinking[lengths.argmin()]]] = 0
    return np.where(swapped * signs > 0, swapped, 0)


def first_copies(gram: Gram, coef: Array, gradient: Array, thresholds: Array) -> Array:
    """Move each coefficient to the first duplicate of its column, whatever rounding chose."""
    tied = ((np.abs(gradient) >= thresholds * (1 - TIED)) & (coef == 0)).nonzero()[0]
    for column in tied[::-1] if len(tied) and coef.any() else ():
        later = column + coef[column:].nonzero()[0]
        for twin in later.tolist():
            correlation = gram.row(twin)[column]
            if abs(correlation) > 1 - DEPENDENT:
                coef[column] += np.sign(correlation) * coef[twin]
                coef[twin] = 0
    return coef


def solve_sqrt_lasso(
    gram: Gram, xty: Array, total: float, thresholds: Array, start: Array | None = None
) -> Array:
    """Minimise ‖y − Xb‖ + Σ thresholdsⱼ |bⱼ|, where `total` is y′y.

    This is the Lasso whose thresholds are multiplied by its own residual norm (Belloni,
    Chernozhukov and Wang, 2011), so only that norm is searched for.
    """
    from scipy.optimize import brentq

    coef = np.zeros(len(xty)) if start is None else start

    def gap(norm: float) -> float:
        nonlocal coef
        coef = solve_lasso(gram, xty, norm * thresholds, coef)
        return float(np.sqrt(residual_squares(gram, xty, total, coef))) - norm

    high = np.sqrt(total)
    if not high or not (np.abs(xty) > high * thresholds).any():
        return np.zeros(len(xty))
    while gap(high / 2) < 0:
        high /= 2
        if high**2 < EXACT_FIT * total:
            return coef
    gap(brentq(gap, high / 2, high * (1 + SLIGHT), xtol=ROOT_PRECISION * high))
    return coef


def residual_squares(gram: Gram, xty: Array, total: float, coef: Array) -> float:
    active = coef.nonzero()[0]
    explained = coef[active] @ (2 * xty[active] - gram.block(active) @ coef[active])
    return max(total - explained, 0.0)
