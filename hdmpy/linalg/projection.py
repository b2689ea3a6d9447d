"""The space that a regression's columns span: projection, coefficients and leverage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from hdmpy.arrays import NOTHING, Array, Index, Sparse, blocks, dots, reciprocal, squares
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.cholesky import independent_cholesky, invert_lower

# A column is rounding residue if less than this share of its spread, or of its size, is left.
RESIDUE_OF_SPREAD = 1e-11
RESIDUE_OF_SIZE = 1e-13


@dataclass(frozen=True, eq=False)
class Span:
    """Absorbed sparse columns, then an orthonormal basis of what dense columns add.

    Coefficient vectors list the absorber's columns and then the dense ones. Their last
    ``len(ids)`` entries belong to the columns `ids`; those before are fixed effects.

    Attributes
    ----------
    root : square roots of the weights, by which all rows are already multiplied.
    transform : the coefficients that make each column of `basis`.
    sizes : the length of the column behind each coefficient.
    slack : scales the share of its spread that a target must add to the span.
    """

    root: Array
    absorber: Absorber | None
    ids: Index
    basis: Array
    transform: Array
    sizes: Array
    slack: float = 1.0

    @classmethod
    def of(
        cls, root: Array, absorber: Absorber | None = None, ids: Index = NOTHING, slack: float = 1.0
    ) -> "Span":
        sizes = np.sqrt(absorber.matrix.power(2).sum(axis=0)) if absorber else np.empty(0)
        basis = np.empty((len(root), 0), order="F")
        return cls(root, absorber, ids, basis, np.empty((len(sizes), 0)), sizes, slack)

    @property
    def rank(self) -> int:
        return self.basis.shape[1] + (self.absorber.rank if self.absorber else 0)

    @property
    def exact_leverage(self) -> bool:
        return self.absorber is None or self.absorber.direct

    @cached_property
    def _constant(self) -> Array:
        """The unit-length constant's inner products with the absorber's columns and the basis."""
        constant = self.root / np.sqrt(self.root @ self.root)
        absorbed = [self.absorber.matrix.T @ constant] if self.absorber else []
        return np.concatenate([*absorbed, constant @ self.basis])

    @cached_property
    def _only_column(self) -> Array:
        """A basis of one column as a row; as one number if it is the same throughout."""
        row = self.basis.T
        return row[:, :1] if row.min() == row.max() else row

    def _subtract(self, values: Array, coefficients: Array | None) -> tuple[Array, Array]:
        """Project out in place and add to `coefficients`.

        Returns each column's explained sum of squares, and the part of it that is its mean's.
        """
        nobs, width = values.shape
        explained, mean, first = np.zeros(width), np.zeros(width), 0
        if self.absorber:
            matrix, first = self.absorber.matrix, self.absorber.matrix.shape[1]
            for part in blocks(width, nobs, 2**20):
                moments = matrix.T @ values[:, part]
                absorbed = self.absorber.solve(moments, values[:, part])
                values[:, part] -= matrix @ absorbed
                explained[part] = dots(absorbed, moments)
                mean[part] = self._constant[:first] @ absorbed
                if coefficients is not None:
                    coefficients[:first, part] += absorbed
        loads = self.basis.T @ values
        if len(loads) == 1:
            for part in blocks(width, self._only_column.size):
                values.T[part] -= loads.T[part] * self._only_column
        elif len(loads):
            for part in blocks(nobs, width, 2**18, least=256):
                values.T[:, part] -= loads.T @ self.basis.T[:, part]
        if coefficients is not None:
            coefficients += self.transform @ loads
        return explained + squares(loads), (mean + self._constant[first:] @ loads) ** 2

    def sweep(
        self, values: Array, residue: float = RESIDUE_OF_SPREAD, coefficients: Array | None = None
    ) -> Array:
        """Project the span out of `values` in place, and return the norms that are left.

        Columns of which only rounding residue is left become exactly zero.
        """
        explained, level = self._subtract(values, coefficients)
        left = squares(values)
        size = explained + left
        again = np.flatnonzero(left < 1e-4 * size)  # Cancellation has left these inexact.
        for part in blocks(len(again), len(values), 2**20):
            inexact = again[part]
            redone = values[:, inexact]
            change = None if coefficients is None else coefficients[:, inexact]
            self._subtract(redone, change)
            left[inexact] = squares(redone)
            floor = residue**2 * (size[inexact] - level[inexact])
            alive = left[inexact] > np.maximum(floor, RESIDUE_OF_SIZE**2 * size[inexact])
            values[:, inexact] = redone * alive
            left[inexact] *= alive
            if coefficients is not None:
                coefficients[:, inexact] = change
        return np.sqrt(left)

    def residual(self, values: Array) -> Array:
        """What the span leaves of a vector or of each column of a matrix."""
        left = np.array(values.reshape(len(values), -1), dtype=float, order="F")
        self.sweep(left, residue=0)
        return left.reshape(values.shape)

    def fit(self, values: Array) -> tuple[Array, Array]:
        """Least-squares coefficients and residuals of a vector or of each column of a matrix."""
        left = np.array(values.reshape(len(values), -1), dtype=float, order="F")
        coefficients = np.zeros((len(self.transform), left.shape[1]))
        self.sweep(left, 0, coefficients)
        return coefficients.reshape(-1, *values.shape[1:]), left.reshape(values.shape)

    def positions(self, ids: Index) -> Index:
        """Where the coefficients of these columns stand in a coefficient vector."""
        first = len(self.transform) - len(self.ids)
        place = {column: first + k for k, column in enumerate(self.ids.tolist())}
        return np.array([place[column] for column in ids.tolist()], dtype=np.intp)

    def extended(self, values: Array, ids: Index, residue: float = RESIDUE_OF_SPREAD) -> "Span":
        """The span with the independent ones of these dense columns.

        Well-separated columns are orthonormalised together through their Gram matrix. Doubtful
        ones go round again as explicit residuals, which keeps the accuracy of a QR factorisation.
        """
        if not len(ids):
            return self
        old, explained = self.basis.shape[1], np.zeros((len(self.transform), len(ids)))
        basis = np.empty((len(values), old + len(ids)), order="F")
        basis[:, :old], basis[:, old:], left = self.basis, values, basis[:, old:]
        norms = self.sweep(left, residue if self.exact_leverage else max(residue, 1e-8), explained)
        # Large coefficients that cancel leave large rounding errors.
        real = norms > RESIDUE_OF_SIZE / 10 * (self.sizes @ np.abs(explained))
        scale = reciprocal(norms * real)
        clear, factor = independent_cholesky((left.T @ left) * scale * scale[:, None], 1e-6)
        if not len(clear):
            return self
        new, doubtful = len(clear), scale > 0
        doubtful[clear] = False
        mix = (invert_lower(factor) * scale[clear]).T
        left = _remix(left, clear, mix)
        if factor.diagonal().min() < 0.05:
            polish = invert_lower(np.linalg.cholesky(left.T @ left)).T
            _remix(left, np.arange(new), polish)
            mix = mix @ polish
        transform = np.zeros((len(explained) + new, old + new))
        transform[:-new, :old] = self.transform
        transform[:-new, old:] = -explained[:, clear] @ mix
        transform[-new:, old:] = mix
        sizes = np.append(self.sizes, np.sqrt(squares(values))[clear])
        span = Span(
            self.root,
            self.absorber,
            np.append(self.ids, ids[clear]),
            basis[:, : old + new],
            transform,
            sizes,
            self.slack,
        )
        return span.extended(values[:, doubtful], ids[doubtful], residue)

    @cached_property
    def leverage(self) -> Array:
        dense = np.einsum("ij,ij->i", self.basis, self.basis)
        return dense + self.absorber.leverage if self.absorber else dense

    def orthonormal(self, rows: Index | slice, with_major: bool) -> Array:
        """Some rows of an orthonormal basis, with or without the largest fixed effect's columns."""
        if self.absorber is None:
            return self.basis[rows]
        return np.hstack([self.absorber.orthonormal(rows, with_major), self.basis[rows]])

    def hat(self, rows: Index) -> tuple[Array, Array]:
        """R and A such that R A R′ is the hat matrix on these rows."""
        pairs = [(self.basis[rows], np.eye(self.basis.shape[1]))]
        pairs += self.absorber.hat(rows) if self.absorber else []
        return np.hstack([pair[0] for pair in pairs]), linalg.block_diag(*(p[1] for p in pairs))

    @cached_property
    def columns(self) -> Sparse:
        """The absorber's columns beside the basis, as one sparse matrix."""
        parts = [self.absorber.matrix] if self.absorber else []
        return sparse.hstack([*parts, sparse.csr_array(self.basis)], format="csr")

    def influence(self, ids: Index) -> tuple[Array | Sparse, Array]:
        """Z and C such that the coefficients of the columns `ids` on any v are (Z C)′v."""
        place = self.positions(ids)
        mix = self.transform[place].T
        absorbed = len(self.transform) - self.basis.shape[1]
        if self.absorber is None or (place >= absorbed).all():
            first = int(mix.any(axis=1).argmax()) if mix.size else 0
            return self.basis[:, first:], mix[first:]
        units = (np.arange(absorbed)[:, None] == place).astype(float)
        return self.columns, np.vstack([self.absorber.solve(units), mix])


def _remix(columns: Array, chosen: Index, mix: Array) -> Array:
    """Overwrite the first columns with ``columns[:, chosen] @ mix``, and return those."""
    picked = slice(None) if len(chosen) == columns.shape[1] else chosen
    for rows in blocks(len(columns), len(chosen), 2**18, least=1024):
        columns.T[: len(chosen), rows] = mix.T @ columns.T[picked, rows]
    return columns[:, : len(chosen)]
