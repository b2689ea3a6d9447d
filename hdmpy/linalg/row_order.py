"""An order of the rows that their values set, so that random draws follow the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, Sparse, reciprocal, slices, squares
from hdmpy.linalg.source import Reader, Source
from hdmpy.rows.column import ROW_NUMBERS, Column, derive
from hdmpy.rows.interface import Rows
from hdmpy.rows.local import LocalRows
from hdmpy.rows.sums import extremes


@dataclass(frozen=True, eq=False)
class RowOrder:
    """Rows are sorted by outcome, and ties by their distance from the centre of the other columns.

    Neither depends on units, on the order of rows or columns, or on category labels. A sort needs
    all rows at once, so it is done only when folds or multipliers are drawn in memory.

    Attributes
    ----------
    outcome, regressors : the outcome's column, and the number of those before any outcome's.
    """

    rows: Rows
    source: Source
    sqrt_weights: Column
    outcome: int = 0
    regressors: int = 0

    def among(self, rows: Rows) -> Index:
        """The order of these rows, which may be fewer."""
        return rows.collect(self._rank).argsort()

    @cached_property
    def _rank(self) -> Column:
        assert isinstance(self.rows, LocalRows)
        outcome = self.rows.collect(Reader(self.source).dense(np.array([self.outcome])))[:, 0]
        order = outcome.argsort()
        if not (np.diff(outcome[order]) > 0).all():
            order = np.lexsort((self.rows.collect(self._distance()), outcome))
        rank = np.empty(len(order), dtype=np.min_scalar_type(len(order)))
        rank[order] = np.arange(len(order))
        return self.rows.attach(rank)

    def _distance(self) -> Column:
        is_sparse, nobs = self.source.is_sparse[: self.regressors], self.rows.count
        distance = self.sqrt_weights
        if is_sparse.any():
            values = Reader(self.source).sparse(np.flatnonzero(is_sparse))
            totals, sums_of_squares = self.rows.sum(_sparse_sums, values)
            mean = totals / nobs
            precision = reciprocal(sums_of_squares - nobs * mean**2)
            distance = distance + derive(_sparse_distance, values, mean, precision)

        # Measured from one row, a constant column is exactly zero.
        ids, first = np.flatnonzero(~is_sparse), extremes(self.rows, ROW_NUMBERS)[0]
        origin = self.source.dense(ids, slice(first, first + 1))
        values = Reader(self.source).dense(ids)
        totals, sums_of_squares = self.rows.sum(_dense_sums, values, origin)
        mean = totals / nobs
        precision = reciprocal(sums_of_squares - nobs * mean**2)
        return distance + derive(_dense_distance, values, origin, mean, precision)


def _sparse_sums(values: Sparse) -> tuple[Array, Array]:
    return values.sum(axis=0), values.power(2).sum(axis=0)


def _sparse_distance(values: Sparse, mean: Array, precision: Array) -> Array:
    return values.power(2) @ precision - 2 * values @ (mean * precision) + mean**2 @ precision


def _dense_sums(values: Array, origin: Array) -> tuple[Array, Array]:
    totals, sums_of_squares = np.empty((2, values.shape[1]))
    for some in slices(values.shape[1], len(values)):
        shifted = values[:, some] - origin[:, some]
        totals[some], sums_of_squares[some] = shifted.sum(axis=0), squares(shifted)
    return totals, sums_of_squares


def _dense_distance(values: Array, origin: Array, mean: Array, precision: Array) -> Array:
    """Column by column, so that equal rows get equal distances in whichever block they lie."""
    distance = np.zeros(len(values))
    for k in np.flatnonzero(precision):
        distance += precision[k] * (values[:, k] - origin[0, k] - mean[k]) ** 2
    return distance
