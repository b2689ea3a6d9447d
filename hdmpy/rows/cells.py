"""Groups that may be as many as the rows, such as a panel's units by periods."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.rows.column import Column, derive
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows

ROWS_PER_LISTED_CELL = 16  # With this many, a table by cell is slight beside the data.
STRETCH_ROWS = 2**12  # In a stretch, so that a few stretches make a block.
MOST_STRETCHES = 2**12


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows that share a code. No table lists them: blocks hold whole stretches of the codes.

    Attributes
    ----------
    codes, span : each row's code, and a bound on them. Not every code need occur.
    stretch, stretches : how many codes make a stretch, and each row's stretch.
    count : the number of cells.
    """

    codes: Column
    span: int
    stretch: int
    stretches: Column
    count: int

    @classmethod
    def of(cls, rows: Rows, codes: Column, span: int, step: int = 1) -> Cells:
        """A stretch is a multiple of `step`, unless that would make it much longer."""
        wanted = 1 if rows.keeps_columns else min(rows.count // STRETCH_ROWS + 1, MOST_STRETCHES)
        stretch = -(-span // wanted)
        if step <= 2 * stretch:
            stretch = -(-stretch // step) * step
        stretches = derive(np.floor_divide, codes, stretch)
        count = rows.grouped(stretches).sum(_count_distinct, codes)
        return cls(codes, span, stretch, stretches, count)

    def whole(self, rows: Rows) -> Rows:
        """The rows, in blocks that split no cell."""
        return rows.grouped(self.stretches)

    def work(self, nobs: int, columns: int) -> float:
        """As in `Groups`, if the cells were equal."""
        return nobs * min(nobs / self.count, columns)


def are_few(rows: Rows, count: int) -> bool:
    """Whether so many cells are best listed."""
    return ROWS_PER_LISTED_CELL * count <= rows.count


def listed(rows: Rows, codes: Column, span: int) -> tuple[Index, Groups]:
    """The codes that occur, in order, and their rows as groups."""
    if are_few(rows, span):
        sizes = rows.sum(np.bincount, codes, None, span)
        return np.flatnonzero(sizes), Groups(codes, sizes).shrunk_to(sizes)
    distinct = distinct_values(rows, codes, span)
    numbers = derive(_places, distinct, codes, levels=len(distinct))
    return distinct, Groups(numbers, rows.sum(np.bincount, numbers, None, len(distinct)))


def distinct_values(rows: Rows, values: Column, most: int) -> Array:
    """Those of a vector, in order. If there are over `most`, some may be left out."""
    return np.unique(np.concatenate(rows.sum(_distinct, values, most + 1)))


def _count_distinct(codes: Index) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(codes))))


def _distinct(values: Array, most: int) -> list[Array]:
    return [np.unique(values)[:most]]


def _places(distinct: Index, codes: Index) -> Index:
    """Any other code gets a neighbour's place."""
    return distinct.searchsorted(codes).clip(max=len(distinct) - 1)
