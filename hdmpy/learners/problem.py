"""The candidates and their working set, which all the Lassos of one estimate share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal, union
from hdmpy.linalg.candidates import Candidates
from hdmpy.linalg.cholesky import gram_solve
from hdmpy.linalg.sample import Sample
from hdmpy.solvers.gram import Gram, WideGram

WIDE = 8  # Columns for each row, from which the Gram matrix is too large to cache.


@dataclass(frozen=True, eq=False)
class Selection:
    """One Lasso's outcome, in the data's units.

    Attributes
    ----------
    chosen, coefficients : the selected columns and their shrunk slopes.
    refitted : their least-squares slopes, if those came cheaply.
    restarted : whether the usual iteration collapsed into overfitting and was begun again.
    index : a logistic Lasso's log odds.
    """

    chosen: Index
    coefficients: Array
    candidates: int
    lambda_: float
    sigma: float
    loadings: Array
    n_iter: int = 1
    converged: bool = True
    restarted: bool = False
    index: Array | None = None
    refitted: Array | None = None


@dataclass(frozen=True, eq=False)
class Workspace:
    """A sample's first columns as candidates.

    Attributes
    ----------
    order : returns the rows in an order that random draws can follow.
    """

    sample: Sample
    matrix: Candidates
    order: Callable[[], Index]

    @property
    def size(self) -> int:
        return len(self.matrix.norms)

    @property
    def is_wide(self) -> bool:
        return self.size >= WIDE * self.sample.nobs

    @cached_property
    def gram(self) -> Gram:
        if self.is_wide:
            return WideGram(self.matrix, self.sample.nobs)
        return Gram(self.matrix.gram, self.size, self.sample.nobs)

    def keeping(self, ids: Index) -> "Workspace":
        """The same candidates, with these columns unpenalised too."""
        if not len(ids):
            return self
        sample = self.sample.keeping(ids)
        return Workspace(sample, self.matrix.purged(sample.span), self.order)

    def take(self, rows: Index) -> "Workspace":
        sample = self.sample.take(rows)
        return Workspace(
            sample, sample.candidates(self.size), lambda: self.order().argsort()[rows].argsort()
        )

    def refit(self, chosen: Index, moments: Array) -> Array:
        """Least squares on some candidates, as coefficients of their unit-length columns."""
        return gram_solve(self.gram.block(chosen), moments[chosen])

    def residuals(self, responses: Array, fits: list[tuple[Index, Array]]) -> Array:
        """Each response less its fit, in one pass over the columns used."""
        used = union(*(chosen for chosen, _ in fits))
        coefficients = np.zeros((len(used), len(fits)))
        for k, (chosen, values) in enumerate(fits):
            coefficients[used.searchsorted(chosen), k] = values
        return responses - self.matrix.combine(used, coefficients)

    def slopes(self, chosen: Index, coefficients: Array) -> Array:
        """Coefficients of unit-length columns in the data's units."""
        return coefficients * reciprocal(self.matrix.norms[chosen])
