"""Rows of a Gram matrix, computed when first needed and then shared."""

from collections.abc import Callable

import numpy as np

from hdmpy.arrays import Array, Index, cross, union
from hdmpy.linalg.candidates import Candidates

SHORT_ROWS = 256  # Up to this length, copying whole rows is quicker than picking entries.


class Gram:
    """The rows X[:, j]′X of the working set, for unit-length columns.

    With these the solvers never touch the data, so one working set serves every response,
    penalty level and pass.
    """

    def __init__(self, compute: Callable[[Index], Array], size: int, nobs: int) -> None:
        self.size, self.nobs = size, nobs
        self._compute = compute
        self._slot = np.full(size, -1)
        self._store = np.empty((0, size))
        self._count = 0

    @classmethod
    def whole(cls, matrix: Array, nobs: int) -> Gram:
        """One that is already known."""
        gram = cls(matrix.__getitem__, len(matrix), nobs)
        gram._keep_whole(matrix)
        return gram

    def _keep_whole(self, matrix: Array) -> None:
        self._slot, self._count = np.arange(self.size), self.size
        self._store = np.ascontiguousarray(matrix)  # Or else each `take` would copy it.

    @property
    def is_whole(self) -> bool:
        return self._count == self.size

    def knows(self, chosen: Index | int) -> bool:
        return self._count == self.size or bool(self._slot[chosen].min(initial=0) >= 0)

    def fetch(self, chosen: Index) -> None:
        """Compute the missing ones of these rows in one pass over the data."""
        if self.knows(chosen):
            return
        missing = union(chosen[self._slot[chosen] < 0])
        count = self._count + len(missing)
        if self.size <= self.nobs and 2 * count > self.size:  # Symmetry halves the whole's cost.
            self._keep_whole(self._compute(np.arange(self.size)))
            return
        if count > len(self._store):
            store = np.empty((min(2 * count, self.size), self.size))
            store[: self._count] = self._store[: self._count]
            self._store = store
        self._store[self._count : count] = self._compute(missing)
        self._slot[missing] = np.arange(self._count, count)
        self._count = count

    def row(self, column: int) -> Array:
        """One row that is already known."""
        return self._store[self._slot[column]]

    def rows(self, chosen: Index) -> Array:
        self.fetch(chosen)
        return self._store.take(self._slot[chosen], axis=0)

    def block(self, chosen: Index) -> Array:
        self.fetch(chosen)
        if self.size <= SHORT_ROWS:
            return self._store.take(self._slot[chosen], axis=0).take(chosen, axis=1)
        return self._store.take((self._slot[chosen] * self.size)[:, None] + chosen)

    def times(self, chosen: Index, coefficients: Array) -> Array:
        """X′X[:, chosen] b, for a vector b or for each row of a matrix."""
        if coefficients.ndim == 2 or 4 * len(chosen) < self._count:
            return coefficients @ self.rows(chosen)
        self.fetch(chosen)
        spread = np.zeros(self._count)
        spread[self._slot[chosen]] = coefficients
        return spread @ self._store[: self._count]


class WideGram(Gram):
    """For far more columns than rows, where a cache would soon dwarf the data. It keeps nothing."""

    def __init__(self, matrix: Candidates) -> None:
        self._rows = matrix.unpenalised.rows
        super().__init__(matrix.gram, len(matrix.norms), self._rows.count)
        self._matrix = matrix

    def among(self, chosen: Index) -> Gram:
        """The Gram matrix of a few of the columns."""
        columns = self._matrix.columns(chosen)

        def compute(some: Index) -> Array:
            return self._rows.sum(cross, columns[:, some], columns)

        return Gram(compute, len(chosen), self.nobs)

    def knows(self, chosen: Index | int) -> bool:
        return True

    def row(self, column: int) -> Array:
        return self.times(np.array([column]), np.ones(1))

    def rows(self, chosen: Index) -> Array:
        return self.times(chosen, np.eye(len(chosen)))

    def block(self, chosen: Index) -> Array:
        columns = self._matrix.columns(chosen)
        return self._rows.sum(cross, columns, columns)

    def times(self, chosen: Index, coefficients: Array) -> Array:
        fitted = self._matrix.combine(chosen, np.atleast_2d(coefficients).T)
        return self._matrix.cross(fitted).T.reshape(*coefficients.shape[:-1], self.size)
