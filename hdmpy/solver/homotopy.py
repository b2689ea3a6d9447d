"""Piecewise-linear paths: the exact Lasso path, least angle regression and stagewise."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.linalg import blas

from hdmpy.arrays import Array, Index
from hdmpy.solver.gram import Gram

Variant = Literal["lasso", "lar", "stagewise"]
DEPENDENT = 1e-10


class ActiveSet:
    """The moving columns, with the inverse of their Gram matrix kept by rank-one updates.

    Arrays have spare room, filled with zeros, so that a step allocates nothing large.
    """

    def __init__(self, gram: Gram) -> None:
        self.gram, self.size = gram, 0
        self.columns = np.zeros(0, dtype=np.intp)
        self.pull = np.zeros(0)  # Each column's sign times its weight.
        self.inverse = np.zeros((0, 0), order="F")
        self.rows = np.empty((min(gram.size, gram.nobs) + 1, gram.size))

    def add(self, column: int, pull: float) -> bool:
        """Admit a column, unless it is a blend of the others."""
        size = self.size
        if size == len(self.pull):
            inverse = np.zeros((size + 16, size + 16), order="F")
            inverse[:size, :size] = self.inverse
            self.inverse = inverse
            self.columns = np.concatenate([self.columns, np.zeros(16, dtype=np.intp)])
            self.pull = np.concatenate([self.pull, np.zeros(16)])
        row = self.gram.row(column)
        link = row[self.columns]
        blend = self.inverse @ link
        pivot = 1 - blend @ link
        if pivot < DEPENDENT or size == len(self.rows):
            return False
        blend[size] = -1
        self._update(1 / pivot, blend)
        self.columns[size], self.pull[size], self.rows[size] = column, pull, row
        self.size += 1
        return True

    def drop(self, place: int) -> None:
        """Remove the column at a place; the last one takes that place."""
        self._update(-1 / self.inverse[place, place], self.inverse[:, place].copy())
        self.size = last = self.size - 1
        for array in (self.inverse, self.inverse.T, self.columns, self.pull, self.rows):
            array[place] = array[last]
            array[last] = 0

    def _update(self, weight: float, vector: Array) -> None:
        blas.dger(weight, vector, vector, a=self.inverse, overwrite_a=True)


def knots(
    gram: Gram, moments: Array, weights: Array, floor: float = 0.0, variant: Variant = "lasso"
) -> Iterator[tuple[float, Index, Array]]:
    """Follow the path for thresholds ``level * weights`` from the top level down to `floor`.

    Yields the level, the nonzero columns and their coefficients wherever the path bends. See
    Efron, Hastie, Johnstone and Tibshirani (2004), Least angle regression.
    """
    scale = 1 / weights
    score = moments * scale  # The gradient in units of the level: within ±level on the path.
    coef = np.zeros(len(moments))
    level = float(np.abs(score).max(initial=0))
    floor = max(floor, 1e-12 * level)
    active = ActiveSet(gram)
    free, blocked = np.ones(len(coef)), []
    entering, leaving = int(np.abs(score).argmax()) if level else -1, -1
    yield level, coef.nonzero()[0], coef[:0]
    for _ in range(50 * len(active.rows)):
        if level <= floor:
            return
        if entering >= 0:
            if not gram.knows(entering):
                gram.fetch(np.append((-np.abs(score) * free).argsort()[:32], entering))
            free[entering] = 0
            if not active.add(entering, weights[entering] * np.sign(score[entering])):
                blocked.append(entering)
        resting = _resting(active) if variant == "stagewise" else [leaving] * (leaving >= 0)
        for place in resting:
            free[[active.columns[place], *blocked]] = 1
            active.drop(place)
            blocked = []

        columns = active.columns[: active.size]
        direction = (active.inverse @ active.pull)[: active.size]
        drift = (direction @ active.rows[: active.size]) * scale
        # Speeds at which gaps close, as reciprocals of steps: no division by zero, no masks.
        slack = level * (1 + 1e-13)
        rising = (1 - 1e-11 - drift) / np.abs(slack - score)
        falling = (1 - 1e-11 + drift) / np.abs(slack + score)
        speeds = np.maximum(rising, falling) * free
        entering, leaving = int(speeds.argmax()), -1
        speed = speeds[entering]
        current = coef[columns]
        if variant == "lasso":
            shrinking = -direction / (current + 1e-300 * active.pull[: active.size])
            place = int(shrinking.argmax())
            if shrinking[place] > speed:
                entering, leaving, speed = -1, place, shrinking[place]
        step = level - floor
        if speed * step > 1:
            step, level = 1 / speed, level - 1 / speed
        else:
            level, leaving = floor, -1
        current += step * direction
        if leaving >= 0:
            current[leaving] = 0
        coef[columns] = current
        score -= step * drift
        moved = coef.nonzero()[0] if variant == "stagewise" else columns.copy()
        yield level, moved, coef[moved] if variant == "stagewise" else current


def _resting(active: ActiveSet) -> list[int]:
    """The places, last first, of columns that would move against their correlation's sign."""
    from scipy.optimize import nnls

    pull = active.pull[: active.size]
    if ((active.inverse @ active.pull)[: active.size] * pull > 0).all():
        return []
    factor = np.linalg.cholesky(active.gram.block(active.columns[: active.size]))
    moves = nnls(factor.T * np.sign(pull), np.linalg.solve(factor, pull))[0]
    return np.flatnonzero(moves == 0)[::-1].tolist()


def stepwise(gram: Gram, moments: Array) -> Iterator[tuple[float, Index, Array]]:
    """Forward stepwise regression: add the column that lowers the residual squares most.

    Yields what `knots` yields; the level is the largest |xⱼ′r|.
    """
    active = ActiveSet(gram)
    gradient, unexplained = moments, np.ones(len(moments))
    floor = 1e-10 * np.abs(moments).max(initial=0)
    coef = np.zeros(0)
    while True:
        level = float(np.abs(gradient).max(initial=0))
        yield level, active.columns[: active.size].copy(), coef
        gains = gradient**2 / np.where(unexplained > 10 * DEPENDENT, unexplained, np.inf)
        if level <= floor or not gains.any():
            return
        best = int((gains >= gains.max() * (1 - 1e-10)).argmax())
        gram.fetch(np.array([best]))
        if not active.add(best, moments[best]):
            return
        size = active.size
        coef = (active.inverse @ active.pull)[:size]
        gradient = moments - coef @ active.rows[:size]
        novelty = active.inverse[:size, size - 1] @ active.rows[:size]
        unexplained -= novelty**2 / active.inverse[size - 1, size - 1]
