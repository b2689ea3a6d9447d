"""Rows whose outcome some columns predict perfectly."""

from dataclasses import dataclass

from hdmpy.linalg.index import LinearIndex
from hdmpy.rows.column import ONES, Column


@dataclass(frozen=True, eq=False)
class Separated:
    """Those rows, and what predicts them. It is false if there are none.

    Attributes
    ----------
    is_separated, count : which rows they are, and how many.
    among : the number of rows that were searched.
    directions : the first of these that is not zero on a row is positive if its outcome is
        certainly one, and negative if it is zero.
    culprits, guilty_effects : the columns in those, and the places of the fixed effects.
    """

    is_separated: Column = ONES < 0
    count: int = 0
    among: int = 0
    directions: tuple[LinearIndex, ...] = ()
    culprits: tuple[int, ...] = ()
    guilty_effects: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.directions)
