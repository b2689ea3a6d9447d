"""The candidate matrix: the one way in which higher layers touch penalised columns."""

from typing import Protocol

from hdmpy.arrays import Array, Index
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import Part

# A candidate with less than this share of its spread left is absorbed. The bound is loose enough
# to catch dependence that was rounded to single precision.
ABSORBED = 1e-7


class Candidates(Protocol):
    """Weighted columns, with a span projected out, scaled to unit length.

    Attributes
    ----------
    span : what is projected out.
    norms : each column's length before scaling; zero, like the column, if it is absorbed.
    """

    span: Span
    norms: Array

    def inner(self, values: Array) -> Array:
        """X′V, for a matrix V."""

    def combine(self, chosen: Index, coefficients: Array) -> Array:
        """X[:, chosen] B, for a matrix B."""

    def columns(self, chosen: Index, rows: Index | None = None) -> Array:
        """X[rows, chosen], dense; all rows by default."""

    def gram(self, chosen: Index) -> Array:
        """X[:, chosen]′X, for sorted columns."""

    def score_variances(self, residuals: Array, part: Part) -> Array:
        """One term of the variance of Σᵢ xᵢⱼeᵢ, for each column j and each residual e."""

    def purged(self, span: Span) -> "Candidates":
        """The same columns with a wider span projected out, sharing their storage."""
