"""An absorbed factor: an intercept for each level, a slope on some variables, or both."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, reciprocal, renumber

RESIDUE = 1e-13  # A level has no slope if less than this share of the variable's size is left.


@dataclass(frozen=True, eq=False)
class FixedEffect:
    """Coefficients come as levels × variables, the intercept being the first variable.

    Attributes
    ----------
    codes : each row's level, from zero and without gaps.
    slopes : the variables whose slopes differ by level, unweighted.
    """

    codes: Index
    slopes: tuple[Array, ...] = ()
    has_intercept: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.codes.max()) + 1, self.has_intercept + len(self.slopes)

    @property
    def variables(self) -> Array:
        """Rows × variables."""
        intercept = [np.ones(len(self.codes))] if self.has_intercept else []
        return np.column_stack([*intercept, *self.slopes])

    def take(self, rows: Index) -> "FixedEffect":
        slopes = tuple(values[rows] for values in self.slopes)
        return replace(self, codes=renumber(self.codes[rows]), slopes=slopes)

    def fitted(self, coefficients: Array) -> Array:
        """Each row's effect, from coefficients that may have a further axis."""
        return np.einsum("ik,ik...->i...", self.variables, coefficients[self.codes])

    def basis(self, root: Array) -> tuple[Sparse, Sparse]:
        """Orthogonal columns with its weighted span, and the coefficients that make each.

        The variables are orthogonalised within each level, so calendar years lose no precision.
        A level with too few rows for a slope gets no column for it.
        """
        (levels, width), codes = self.shape, self.codes
        if not self.slopes:
            return _by_level(codes, root[:, None], levels), sparse.eye_array(levels, format="csr")

        def sums(values: Array) -> Array:
            return np.bincount(codes, values, levels)

        columns = self.variables * root[:, None]
        recipes, sizes = np.tile(np.eye(width), (levels, 1, 1)), np.zeros((levels, width))
        for k, column in enumerate(columns.T):
            before = sums(column**2)
            for earlier in 2 * list(range(k)):  # A second sweep removes the first one's rounding.
                slope = sums(column * columns[:, earlier]) * reciprocal(sizes[:, earlier])
                column -= slope[codes] * columns[:, earlier]
                recipes[:, :, k] -= slope[:, None] * recipes[:, :, earlier]
            left = sums(column**2)
            sizes[:, k] = np.where(left > RESIDUE**2 * before, left, 0)
        live = np.flatnonzero(sizes)
        owners = np.repeat(np.arange(levels), width)
        coefficients = _by_level(owners, recipes.reshape(-1, width), levels)
        return _by_level(codes, columns, levels)[:, live], coefficients[:, live]


def _by_level(codes: Index, values: Array, levels: int) -> Sparse:
    """A matrix with each row's values in the columns of its level."""
    rows, width = values.shape
    columns = width * codes[:, None] + np.arange(width)
    starts = width * np.arange(rows + 1)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (rows, levels * width))
