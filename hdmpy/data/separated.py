"""Rows whose outcome some columns predict perfectly."""

from dataclasses import dataclass

from hdmpy.arrays import Array
from hdmpy.rows.column import ONES, Column


@dataclass(frozen=True, eq=False)
class Separated:
    """Those rows, and what predicts them. It is false if there are none.

    Attributes
    ----------
    is_separated, count : which rows they are, and how many.
    among : the number of rows that were searched.
    directions : coefficients on all of the design's columns. The first of these blends that is not
        zero on a row is positive if its outcome is certainly one, and negative if it is zero.
    culprits : the columns in those blends.
    """

    is_separated: Column = ONES < 0
    count: int = 0
    among: int = 0
    directions: tuple[Array, ...] = ()
    culprits: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.directions)
