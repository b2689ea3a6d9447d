"""Piecewise-linear paths: the exact Lasso path, least angle regression and stagewise."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.solvers.gram import Gram

Variant = Literal["lasso", "lar", "stagewise"]
DEPENDENT = 1e-10  # A unit column that adds less to its squares is a blend of the active ones.
BATCH = 24  # Rank-one updates that are folded in together.
END = 1e-12  # The path ends at this share of its first level.
CLOSED = 1e-13  # A gap below this share of the first level counts as this, so nothing divides by 0.
PARALLEL = 1e-11  # A score that falls this nearly as fast as the level never reaches it.
NUDGE = 1e-100  # Gives a coefficient that has just entered its sign.
TIED = 1e-9  # Values this close are equal, as those of duplicate columns are.


class ActiveSet:
    """The moving columns, with the inverse of their Gram matrix kept by rank-one updates.

    Updates are held aside and folded in a batch at a time, which is much faster than one by one.

    Attributes
    ----------
    pull : each column's sign times its weight.
    direction : the inverse times `pull`.
    """

    def __init__(self, gram: Gram) -> None:
        capacity = min(gram.size, gram.nobs) + 1
        self.gram, self.size, self._pending = gram, 0, 0
        self.columns = np.zeros(capacity, dtype=np.intp)
        self.pull, self.direction = np.zeros(capacity), np.zeros(capacity)
        self.rows = np.empty((capacity, gram.size))
        self._inverse = np.zeros((capacity, capacity))
        self._vectors, self._weighted = np.zeros((2, BATCH, capacity))

    def _solve(self, right: Array) -> Array:
        size, pending = self.size, self._pending
        recent = (self._vectors[:pending, :size] @ right) @ self._weighted[:pending, :size]
        return self._inverse[:size, :size] @ right + recent

    def _update(self, weight: float, vector: Array) -> None:
        size = len(vector)
        if self._pending == BATCH:
            self._inverse[:size, :size] += self._weighted[:, :size].T @ self._vectors[:, :size]
            self._vectors[:], self._weighted[:], self._pending = 0, 0, 0
        self._vectors[self._pending, :size] = vector
        scaled = np.multiply(vector, weight, out=self._weighted[self._pending, :size])
        self.direction[:size] += (vector @ self.pull[:size]) * scaled
        self._pending += 1

    def add(self, column: int, pull: float) -> Array | None:
        """Admit a column, unless it is a blend of the others.

        Returns the unit-length blend of the active columns that is new.
        """
        size, row = self.size, self.gram.row(column)
        link = row[self.columns[:size]]
        blend = np.empty(size + 1)
        blend[:size], blend[size] = self._solve(link), -1
        pivot = 1 - float(blend[:size] @ link)
        if pivot < DEPENDENT or size == len(self.rows):
            return None
        self.columns[size], self.pull[size], self.rows[size] = column, pull, row
        self.size += 1
        self._update(1 / pivot, blend)
        return blend / pivot**0.5

    def drop(self, place: int) -> None:
        """Remove the column at a place; the last one takes that place."""
        size = self.size
        vector = self._inverse[place, :size] + self._vectors[:, place] @ self._weighted[:, :size]
        self._update(-1 / vector[place], vector)
        self.size = last = size - 1
        square = self._inverse[:size, :size]
        arrays: list[Array] = [square, square.T, self._vectors.T, self._weighted.T, self.direction]
        for array in [*arrays, self.columns, self.pull, self.rows]:
            array[place] = array[last]
            array[last] = 0


def knots(
    gram: Gram, xty: Array, weights: Array, floor: float = 0.0, variant: Variant = "lasso"
) -> Iterator[tuple[float, Index, Array]]:
    """Follow the path for thresholds ``level * weights`` from the top level down to `floor`.

    Yields the level, the nonzero columns and their coefficients wherever the path bends. See
    Efron, Hastie, Johnstone and Tibshirani (2004), Least angle regression.
    """
    # The gradient in units of the level, with either sign. It stays at or below the level.
    scale = np.outer([1, -1], 1 / weights)
    score, coef = xty * scale, np.zeros(len(xty))
    level = float(score.max(initial=0))
    floor = max(floor, END * level)
    active = ActiveSet(gram)
    blocked: list[int] = []
    barrier = np.full(score.shape, CLOSED * level)  # Infinite for a column that cannot enter.
    entering, leaving = _first_best(score) if level else -1, -1
    yield level, coef.nonzero()[0], coef[:0]
    for _ in range(50 * len(active.rows)):
        if level <= floor:
            return
        if entering >= 0:
            side, column = divmod(entering, len(coef))
            if not gram.knows(column):
                nearest = (barrier - score).min(axis=0).argsort()[:32]
                gram.fetch(np.append(nearest, column))
            barrier[:, column] = np.inf
            if active.add(column, -weights[column] if side else weights[column]) is None:
                blocked.append(column)
        stopping = [leaving] if leaving >= 0 else []
        for place in _resting(active) if variant == "stagewise" else stopping:
            barrier[:, [int(active.columns[place]), *blocked]] = CLOSED * level
            active.drop(place)
            blocked = []

        size = active.size
        columns, direction = active.columns[:size].copy(), active.direction[:size]
        drift = (direction @ active.rows[:size]) * scale
        speeds = (1 - PARALLEL - drift) / np.maximum(level - score, barrier)  # Of closing each gap.
        entering, leaving = _first_best(speeds), -1
        speed, current = speeds.item(entering), coef[columns]
        if variant == "lasso":
            growth = direction / (current + NUDGE * active.pull[:size])
            place = int(growth.argmin())
            if -growth[place] > speed:
                entering, leaving, speed = -1, place, -growth.item(place)
        step = level - floor
        if speed * step > 1:
            step, level = 1 / speed, level - 1 / speed
        else:
            level, leaving = floor, -1
        current += step * direction
        if leaving >= 0:
            current[leaving] = 0
        coef[columns] = current
        drift *= step
        score -= drift
        if variant == "stagewise":
            columns, current = coef.nonzero()[0], coef[coef != 0]
        yield level, columns, current


def _first_best(values: Array) -> int:
    """The flat place of the largest value; among ties, as of duplicates, the first column's."""
    best = int(values.argmax())
    side, column = divmod(best, values.shape[1])
    tied = values[:, :column] > values.item(best) * (1 - TIED)
    if column and tied.any():
        column = int(tied.any(axis=0).argmax())
        side = int(tied[1, column])
    return side * values.shape[1] + column


def _resting(active: ActiveSet) -> list[int]:
    """The places, last first, of columns that would move against their correlation's sign."""
    from scipy.optimize import nnls

    pull = active.pull[: active.size]
    if (active.direction[: active.size] * pull > 0).all():
        return []
    factor = np.linalg.cholesky(active.gram.block(active.columns[: active.size]))
    moves = nnls(factor.T * np.sign(pull), np.linalg.solve(factor, pull))[0]
    return np.flatnonzero(moves == 0)[::-1].tolist()


def stepwise(gram: Gram, xty: Array) -> Iterator[tuple[float, Index, Array]]:
    """Forward stepwise regression: add the column that lowers the residual squares most.

    Yields what `knots` yields; the level is the largest |xⱼ′r|.
    """
    active = ActiveSet(gram)
    gradient, unexplained = xty, np.ones(len(xty))
    floor = DEPENDENT * np.abs(xty).max(initial=0)
    coef = np.zeros(0)
    while True:
        level = float(np.abs(gradient).max(initial=0))
        yield level, active.columns[: active.size].copy(), coef
        gains = gradient**2 / np.where(unexplained > 10 * DEPENDENT, unexplained, np.inf)
        if level <= floor or not gains.any():
            return
        best = int((gains >= gains.max() * (1 - TIED)).argmax())
        gram.fetch(np.array([best]))
        novelty = active.add(best, xty[best])
        if novelty is None:
            return
        coef, rows = active.direction[: active.size].copy(), active.rows[: active.size]
        gradient = xty - coef @ rows
        unexplained -= (novelty @ rows) ** 2
