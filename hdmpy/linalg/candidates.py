"""The candidate matrix: the one way in which higher layers touch penalised columns."""

from typing import Protocol

from hdmpy.arrays import Array, Index
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.variables import Variables
from hdmpy.linalg.variance_parts import Piece
from hdmpy.rows.column import Column


class Candidates(Protocol):
    """X: weighted columns, less their projection on the unpenalised ones, scaled to unit length.

    Attributes
    ----------
    norms : each column's length before scaling; zero, like the column, if it is absorbed.
    """

    unpenalised: Projection
    norms: Array

    def omit(self, chosen: Index) -> None:
        """Treat some columns as absorbed."""

    def xty(self, variables: Variables) -> Array:
        """X′V, from the cross-products if they are known."""

    def cross(self, values: Column) -> Array:
        """X′V for any weighted matrix, in one pass."""

    def combine(self, chosen: Index, coefficients: Array) -> Column:
        """X[:, chosen] B, for a matrix B."""

    def columns(self, chosen: Index) -> Column:
        """X[:, chosen], dense."""

    def gram(self, chosen: Index) -> Array:
        """X[:, chosen]′X, for sorted columns."""

    def score_variances(self, residuals: Column, count: int, piece: Piece) -> Array:
        """Columns × residuals: one piece of the variance of Σᵢ xᵢⱼeᵢ, for `count` residuals e."""
