"""Candidates stored sparsely, with the projection applied only on paper."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, blocks, dots, reciprocal
from hdmpy.linalg.dense import DenseCandidates
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import Part


class SparseCandidates:
    """Sparse columns S, which stand for S − Z B with Z the span's columns, beside dense ones.

    Parameters
    ----------
    stored : which columns are in `values`; the others come from `dense`.
    dense : given the columns that are not stored, returns them as dense candidates.
    """

    def __init__(
        self,
        values: Sparse,
        stored: Array,
        dense: Callable[[Index, Span], DenseCandidates],
        span: Span,
    ) -> None:
        self.span = span
        self._moments = (span.columns.T @ values).tocsc()
        size = values.power(2).sum(axis=0)
        left = size.copy()
        for part in self._parts(len(size)):
            left[part] -= dots(self._moments[:, part].toarray(), self._loads(part))
        # A difference of sums cannot resolve a column that is nearly absorbed: store those densely.
        absorbed = left <= 1e-14 * size
        resolved = absorbed | (left > 1e-7 * size)
        self._stored = stored.copy()
        self._stored[stored] = resolved
        self._values, self._moments = values[:, resolved], self._moments[:, resolved]
        self._dense = dense(np.flatnonzero(~self._stored), span)
        self._rebuild = lambda wider: SparseCandidates(values, stored, dense, wider)
        self._place = np.where(self._stored, self._stored.cumsum(), (~self._stored).cumsum()) - 1

        self.norms = np.empty(len(stored))
        self.norms[self._stored] = np.sqrt(np.where(absorbed, 0, left)[resolved])
        self.norms[~self._stored] = self._dense.norms
        self._scale = reciprocal(self.norms[self._stored])[:, None]
        everyone = np.arange(len(self._dense.norms))
        self._between = np.empty((len(self._scale), len(everyone)))
        for part in blocks(len(everyone), len(span.root), 2**20):
            self._between[:, part] = self._values.T @ self._dense.columns(everyone[part])
        self._between *= self._scale

    def _parts(self, count: int) -> list[slice]:
        return list(blocks(count, self.span.columns.shape[1], 2**21))

    def _loads(self, chosen: Index | slice) -> Array:
        """B, for some stored columns."""
        loads = self._moments[:, chosen].toarray()
        if self.span.absorber:
            absorbed = self.span.absorber.matrix.shape[1]
            loads[:absorbed] = self.span.absorber.solve(loads[:absorbed])
        return loads

    def _merge(self, stored: Array, dense: Array) -> Array:
        merged = np.empty((len(self.norms), stored.shape[1]))
        merged[self._stored], merged[~self._stored] = stored, dense
        return merged

    def inner(self, values: Array) -> Array:
        stored = self._scale * (self._values.T @ self.span.residual(values))
        return self._merge(stored, self._dense.inner(values))

    def combine(self, chosen: Index, coefficients: Array) -> Array:
        stored, place = self._stored[chosen], self._place[chosen]
        weights = self._scale[place[stored]] * coefficients[stored]
        combined = self.span.residual(self._values[:, place[stored]] @ weights)
        return combined + self._dense.combine(place[~stored], coefficients[~stored])

    def columns(self, chosen: Index, rows: Index | None = None) -> Array:
        columns = self.combine(chosen, np.eye(len(chosen)))
        return columns if rows is None else columns[rows]

    def gram(self, chosen: Index) -> Array:
        gram = np.empty((len(chosen), len(self.norms)))
        stored, place = self._stored[chosen], self._place[chosen]
        if not stored.all():
            dense = place[~stored]
            gram[~stored] = self._merge(self._between[:, dense], self._dense.gram(dense).T).T
        rows = np.flatnonzero(stored)
        for part in self._parts(len(rows)):
            some = place[rows[part]]
            products = (self._values.T @ self._values[:, some]).toarray()
            products -= self._moments.T @ self._loads(some)
            products *= self._scale * self._scale[some].T
            gram[rows[part]] = self._merge(products, self._between[some].T).T
        return gram

    def score_variances(self, residuals: Array, part: Part) -> Array:
        variances = np.empty((len(self._scale), residuals.shape[1]))
        for k, residual in enumerate(residuals.T):
            summer = part.summer(residual)
            own, spanned = summer @ self._values, summer @ self.span.columns
            smooth = part.smooth(own)
            variances[:, k] = own.multiply(smooth).sum(axis=0)
            cross = sparse.csc_array(spanned.T @ smooth)
            few_groups = spanned.shape[0] < spanned.shape[1]
            meat = None if few_groups else spanned.T @ part.smooth(spanned)
            for some in self._parts(len(self._scale)):
                loads = self._loads(some)
                pulled = spanned.T @ part.smooth(spanned @ loads) if meat is None else meat @ loads
                variances[some, k] += dots(loads, pulled - 2 * cross[:, some].toarray())
        return self._merge(variances * self._scale**2, self._dense.score_variances(residuals, part))

    def purged(self, span: Span) -> "SparseCandidates":
        return self._rebuild(span)
