"""What the estimators may ask of the rows, wherever those are kept."""

from typing import Any, Protocol

from hdmpy.arrays import Array
from hdmpy.rows.column import Column, Kernel


class Rows(Protocol):
    """Some rows of the data, in blocks. `sum`, `store` and `collect` each make one pass.

    Attributes
    ----------
    count : the number of rows.
    keeps_columns : whether a column stays in memory once it is computed, as on small data.
    """

    count: int
    keeps_columns: bool

    def sum(self, kernel: Kernel, *arguments: Any) -> Any:
        """Add up a kernel's results over the blocks. `sums.add` says what it may return."""

    def where(self, condition: Column) -> Rows:
        """Those of the rows on which a condition holds."""

    def grouped(self, codes: Column) -> Rows:
        """The same rows, in blocks that split no group."""

    def store(self, column: Column) -> Column:
        """A narrow column that is computed now and kept beside the blocks, to be read again."""

    def hold(self, column: Column) -> Column:
        """A matrix that many passes will read. It is stored if that takes little memory."""

    def collect(self, column: Column) -> Array:
        """A column's values on all rows. This is for results, and for rows that are few."""
