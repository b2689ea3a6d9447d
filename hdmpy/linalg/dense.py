"""Candidates stored densely, column by column."""

import numpy as np

from hdmpy.arrays import Array, Index, blocks, dots, reciprocal, squares
from hdmpy.linalg.candidates import ABSORBED
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import Part

FEW = 3  # Up to this many vectors, a product with each beats one product with all.


class DenseCandidates:
    """One working copy, projected in place. A purged view projects further as it goes."""

    def __init__(self, values: Array, span: Span, norms: Array, pending: bool = False) -> None:
        self._values, self._pending = values, pending
        self.span, self.norms = span, norms
        self._scale = reciprocal(norms)[:, None]

    @classmethod
    def build(cls, values: Array, span: Span) -> "DenseCandidates":
        """Take over a column-major array."""
        # Blocks stay in the cache from step to step, but each must read the whole basis.
        parts = blocks(values.shape[1], len(values), 2**19, least=4 * span.basis.shape[1] - 3)
        norms = [span.sweep(values[:, part], ABSORBED) for part in parts]
        return cls(values, span, np.concatenate([np.empty(0), *norms]))

    def _finish(self, values: Array) -> Array:
        return self.span.residual(values) if self._pending else values

    def inner(self, values: Array) -> Array:
        return self._scale * _inner(self._values, self._finish(values))

    def combine(self, chosen: Index, coefficients: Array) -> Array:
        weights = (self._scale[chosen] * coefficients).T
        combined = np.empty((len(weights), len(self._values)))
        for rows in blocks(len(self._values), len(chosen), 2**18):
            combined[:, rows] = weights @ self._values.T[chosen, rows]
        return self._finish(combined.T)

    def columns(self, chosen: Index, rows: Index | None = None) -> Array:
        if rows is not None and self._pending:
            return self.columns(chosen)[rows]
        stored = self._values.T if rows is None else self._values.T.take(rows, axis=1)
        whole = rows is not None and np.array_equal(chosen, np.arange(len(stored)))
        columns = stored if whole else stored[chosen]
        columns *= self._scale[chosen]
        return self._finish(columns.T)

    def gram(self, chosen: Index) -> Array:
        nobs, width = self._values.shape
        if self._pending:  # The stored columns' products would cancel badly.
            parts = blocks(len(chosen), nobs, 2**21, least=16)
            return np.vstack([self.inner(self.columns(chosen[part])).T for part in parts])
        if len(chosen) == width:
            gram = self._values.T @ self._values
        else:
            first, *others = blocks(nobs, len(chosen), 2**19, least=2048)
            gram = (self._values.T[:, first] @ self._values.T[chosen, first].T).T
            for rows in others:
                gram += (self._values.T[:, rows] @ self._values.T[chosen, rows].T).T
        gram *= self._scale[chosen]
        gram *= self._scale.T
        return gram

    def score_variances(self, residuals: Array, part: Part) -> Array:
        nobs, width = self._values.shape
        variances = np.zeros((width, residuals.shape[1]))
        squared = np.square(residuals, order="F")
        summers = [] if part.groups is None else [part.summer(column) for column in residuals.T]
        least = 1 if summers and not self._pending else 16
        for chosen in blocks(width, nobs, 2**16 if summers else 2**19, least):
            columns = self._finish(self._values[:, chosen])
            if not summers:
                for rows in blocks(nobs, columns.shape[1], 2**19):
                    variances[chosen] += _inner(np.square(columns[rows]), squared[rows])
            for k, summer in enumerate(summers):
                sums = summer @ columns
                variances[chosen, k] = dots(sums, part.smooth(sums))
        return variances * self._scale**2

    def purged(self, span: Span) -> "DenseCandidates":
        nobs, width = self._values.shape
        norms = np.zeros(width)
        for chosen in blocks(width, nobs, least=16):
            norms[chosen] = np.sqrt(squares(span.residual(self._values[:, chosen])))
        return DenseCandidates(self._values, span, norms * (norms > ABSORBED * self.norms), True)


def _inner(columns: Array, vectors: Array) -> Array:
    if 0 < vectors.shape[1] <= FEW:
        return np.array([vector @ columns for vector in vectors.T]).T
    return columns.T @ vectors
