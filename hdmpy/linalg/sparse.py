"""Candidates that stay sparse, with the projection taken out only in the formulas."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from hdmpy.arrays import BATCH, Array, Index, Sparse, cross, dots, reciprocal, slices
from hdmpy.linalg.dense import DenseCandidates
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.variables import Variables
from hdmpy.linalg.variance_parts import BlockCells, Piece
from hdmpy.rows.column import Column, derive
from hdmpy.rows.groups import by_level
from hdmpy.rows.sums import together
from hdmpy.tolerances import ABSORBED

# A difference of sums resolves a column only if the projection leaves this share of its squares.
RESOLVED = 1e-7


class SparseCandidates:
    """Sparse columns S beside dense ones, as `Candidates`.

    S stands for S − W B, where W holds the projection's columns and B the coefficients of S on W.

    Parameters
    ----------
    is_sparse : which of the candidates are in `values`.
    dense : given any others, returns them as dense candidates.
    """

    def __init__(
        self,
        values: Column,
        is_sparse: Array,
        dense: Callable[[Index], DenseCandidates],
        unpenalised: Projection,
    ) -> None:
        self.unpenalised = unpenalised
        self._rows, self._spanning = unpenalised.rows, unpenalised.sparse_columns
        self._wts, size = self._rows.sum(_first_sums, self._spanning, values)
        left = size.copy()
        for some in self._batches(len(size)):
            left[some] -= dots(self._wts[:, some].toarray(), self._loads(some))

        # Columns that are nearly absorbed, but not quite, need the dense route's precision.
        is_absorbed = left <= ABSORBED**2 * size
        stays = is_absorbed | (left > RESOLVED * size)
        self._is_sparse = is_sparse.copy()
        self._is_sparse[is_sparse] = stays
        self._values, self._wts = values[:, stays], self._wts[:, stays]
        self._dense = dense(np.flatnonzero(~self._is_sparse))
        self._place = np.where(
            self._is_sparse, self._is_sparse.cumsum() - 1, (~self._is_sparse).cumsum() - 1
        )

        self.norms = np.empty(len(is_sparse))
        self.norms[self._is_sparse] = np.sqrt(np.where(is_absorbed, 0, left)[stays])
        self.norms[~self._is_sparse] = self._dense.norms
        self._scale = reciprocal(self.norms[self._is_sparse])[:, None]
        dense_columns = self._dense.columns(np.arange(len(self._dense.norms)))
        self._between = self._scale * self._rows.sum(cross, self._values, dense_columns)

    def _batches(self, count: int) -> list[slice]:
        return list(slices(count, self._wts.shape[0], BATCH // 2))

    def _solve(self, wtv: Array) -> Array:
        """Coefficients on W from W′V, in place. The part of W after the absorber is orthonormal."""
        if absorber := self.unpenalised.absorber:
            wtv[: absorber.width] = absorber.solve(wtv[: absorber.width])
        return wtv

    def _loads(self, chosen: Index | slice) -> Array:
        """Some columns of B."""
        return self._solve(self._wts[:, chosen].toarray())

    def _merge(self, of_sparse: Array, of_dense: Array) -> Array:
        merged = np.empty((len(self.norms), of_sparse.shape[1]))
        merged[self._is_sparse], merged[~self._is_sparse] = of_sparse, of_dense
        return merged

    def omit(self, chosen: Index) -> None:
        is_sparse, place = self._is_sparse[chosen], self._place[chosen]
        self.norms[chosen] = self._scale[place[is_sparse]] = 0
        self._between[place[is_sparse]] = self._between[:, place[~is_sparse]] = 0
        self._dense.omit(place[~is_sparse])

    def xty(self, variables: Variables) -> Array:
        return self.cross(variables.values)

    def cross(self, values: Column) -> Array:
        stv, wtv = self._rows.sum(
            together, derive(cross, self._values, values), derive(cross, self._spanning, values)
        )
        of_sparse = self._scale * (stv - self._wts.T @ self._solve(wtv))
        return self._merge(of_sparse, self._dense.cross(values))

    def combine(self, chosen: Index, coefficients: Array) -> Column:
        is_sparse, place = self._is_sparse[chosen], self._place[chosen]
        slopes = np.zeros((len(self._scale), coefficients.shape[1]))
        slopes[place[is_sparse]] = self._scale[place[is_sparse]] * coefficients[is_sparse]
        loads = self._solve(self._wts @ slopes)
        of_sparse = derive(_net, self._values, slopes, self._spanning, loads, width=slopes.shape[1])
        return of_sparse + self._dense.combine(place[~is_sparse], coefficients[~is_sparse])

    def columns(self, chosen: Index) -> Column:
        return self.combine(chosen, np.eye(len(chosen)))

    def gram(self, chosen: Index) -> Array:
        gram = np.empty((len(chosen), len(self.norms)))
        is_sparse, place = self._is_sparse[chosen], self._place[chosen]
        if not is_sparse.all():
            dense = place[~is_sparse]
            gram[~is_sparse] = self._merge(self._between[:, dense], self._dense.gram(dense).T).T
        rows = np.flatnonzero(is_sparse)
        for batch in self._batches(len(rows)):
            some = place[rows[batch]]
            products = self._rows.sum(cross, self._values, self._values[:, some]).toarray()
            products -= self._wts.T @ self._loads(some)
            products *= self._scale * self._scale[some].T
            gram[rows[batch]] = self._merge(products, self._between[some].T).T
        return gram

    def score_variances(self, residuals: Column, count: int, piece: Piece) -> Array:
        variances = [self._score_variances(residuals[:, k], piece) for k in range(count)]
        of_sparse = np.column_stack(variances) * self._scale**2
        return self._merge(of_sparse, self._dense.score_variances(residuals, count, piece))

    def _score_variances(self, residual: Column, piece: Piece) -> Array:
        """(u − U b)′K(u − U b), where u and U are the group sums of the scores of S and of W."""
        spanning = None
        if piece.groups is None:
            variances, between, meat = piece.rows.sum(
                _score_products, self._values, self._spanning, residual, piece.cells
            )
        else:
            summer = derive(by_level, piece.groups.codes, piece.groups.count, residual[:, None])
            own, spanning = piece.rows.sum(
                together, derive(cross, summer, self._values), derive(cross, summer, self._spanning)
            )
            smoothed = piece.smooth(own)
            variances, between = own.multiply(smoothed).sum(axis=0), spanning.T @ smoothed
            has_few_groups = spanning.shape[0] < spanning.shape[1]
            meat = None if has_few_groups else spanning.T @ piece.smooth(spanning)

        between = sparse.csc_array(between)
        for some in self._batches(len(variances)):
            loads = self._loads(some)
            if meat is None and spanning is not None:
                pulled = spanning.T @ piece.smooth(spanning @ loads)
            else:
                pulled = meat @ loads
            variances[some] += dots(loads, pulled - 2 * between[:, some].toarray())
        return variances


def _first_sums(spanning: Sparse, values: Sparse) -> tuple[Sparse, Array]:
    return (spanning.T @ values).tocsc(), values.power(2).sum(axis=0)


def _net(values: Sparse, slopes: Array, spanning: Sparse, loads: Array) -> Array:
    return values @ slopes - spanning @ loads


def _score_products(
    values: Sparse, spanning: Sparse, residual: Array, cells: BlockCells | None
) -> tuple[Array, Sparse, Sparse]:
    """u′Ku for each column, U′Ku and U′KU."""
    if cells is None:
        weighted = spanning.T @ sparse.diags_array(residual**2)
        return values.power(2).T @ residual**2, weighted @ values, weighted @ spanning
    scaling = sparse.diags_array(residual)
    own, spanning = cells.sums(scaling @ values), cells.sums(scaling @ spanning)
    smoothed = cells.smooth(own)
    forms = own.multiply(smoothed).sum(axis=0)
    return forms, spanning.T @ smoothed, spanning.T @ cells.smooth(spanning)
