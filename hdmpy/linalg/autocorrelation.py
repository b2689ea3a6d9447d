"""Which rows' errors are correlated over time, and the kernel's weight for each pair."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse
from hdmpy.linalg.variance_parts import BlockCells, Part, Piece
from hdmpy.rows.cells import Cells, are_few, listed
from hdmpy.rows.column import Column, derive
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows

KERNELS: dict[str, Callable[[Array], Array]] = {
    "bartlett": lambda x: 1 - x,
    "parzen": lambda x: np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3),
    "truncated": np.ones_like,
}
MOST_PERIODS = 500  # The allowance for few periods grows with their cube, and is slight by then.


@dataclass(frozen=True, eq=False)
class Lags:
    """One time line for all panels, on which no lag reaches from one panel to the next.

    Rows that share a panel and a period make a cell.

    Attributes
    ----------
    stamps : each row's place on that line.
    length : the part of it that each panel takes.
    """

    stamps: Column
    panels: int
    length: int
    bandwidth: int
    kernel: str

    @classmethod
    def of(
        cls, period: Column, periods: int, units: Groups | None, bandwidth: int, kernel: str
    ) -> Lags:
        """Each row's `period` is below `periods`."""
        length = periods + bandwidth
        if units is None:
            return cls(period, 1, length, bandwidth, kernel)
        return cls(units.codes * length + period, units.count, length, bandwidth, kernel)

    @property
    def span(self) -> int:
        return self.panels * self.length

    @property
    def by_lag(self) -> Array:
        return KERNELS[self.kernel](np.arange(self.bandwidth + 1) / (self.bandwidth + 1))

    def between_cells(self, rows: Rows) -> Part:
        """The term of the variance that pairs different cells."""
        if not are_few(rows, self.span):
            cells = Cells.of(rows, self.stamps, self.span, step=self.length)
            has_few_periods = self.panels == 1 and cells.count <= min(MOST_PERIODS, rows.count - 1)
            if not (has_few_periods or are_few(rows, cells.count)):
                return Part(self._pieces(rows, cells), cells)
        stamps, groups = listed(rows, self.stamps, self.span)
        forward = _forward(stamps, self.by_lag)
        return Part((Piece(rows, groups, forward + forward.T),), groups)

    def _pieces(self, rows: Rows, cells: Cells) -> tuple[Piece, ...]:
        """Blocks see the pairs within a stretch. The few cells near a stretch's ends are listed."""
        in_block = derive(_correlated_cells, self.stamps, self.by_lag, cells.stretch)
        within = Piece(cells.whole(rows), cells=in_block)
        if cells.stretch % self.length == 0:
            return (within,)
        is_near_end = derive(_is_near_end, self.stamps, cells.stretch, self.bandwidth)
        ends = rows.where(is_near_end)
        if not ends.count:
            return (within,)
        stamps, groups = listed(ends, self.stamps, self.span)
        across = _forward(stamps, self.by_lag) - _forward(stamps, self.by_lag, cells.stretch)
        return within, Piece(ends, groups, across + across.T, is_inside=is_near_end)


def has_pairs(part: Part) -> bool:
    """Whether any two cells are within the bandwidth of each other."""
    return any(
        piece.kernel.nnz if piece.groups else piece.rows.sum(_count_pairs, piece.cells)
        for piece in part.pieces
    )


def _forward(stamps: Index, by_lag: Array, stretch: int | None = None) -> Sparse:
    """Cells × cells: the weight of each cell with each later one, or with those in its stretch."""
    cells, last = np.arange(len(stamps)), stamps + len(by_lag) - 1
    if stretch:
        last = np.minimum(last, stamps // stretch * stretch + stretch - 1)
    # Each cell is paired with the later ones that lie within the bandwidth.
    counts = stamps.searchsorted(last, side="right") - cells - 1
    starts = np.append(0, counts.cumsum())
    later = np.arange(starts[-1]) + np.repeat(cells + 1 - starts[:-1], counts)
    lags = stamps[later] - np.repeat(stamps, counts)
    return sparse.csr_array((by_lag[lags], later, starts), (len(cells), len(cells)))


def _correlated_cells(stamps: Index, by_lag: Array, stretch: int) -> BlockCells:
    distinct, cells = BlockCells.of(stamps)
    return replace(cells, forward=_forward(distinct, by_lag, stretch))


def _is_near_end(stamps: Index, stretch: int, bandwidth: int) -> Array:
    return (stamps + bandwidth) % stretch < 2 * bandwidth


def _count_pairs(cells: BlockCells) -> int:
    return cells.forward.nnz
