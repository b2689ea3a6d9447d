"""A wide matrix on one block, read a few columns at a time so that they stay in the cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmpy.arrays import CACHE, Array, Index, columns_at, slices
from hdmpy.rows.column import Column, derive

NARROWEST = 8  # Columns in a tile. Data that is stored row by row has that many in a cache line.


@dataclass(frozen=True, eq=False)
class Tiles:
    """One block's matrix.

    Attributes
    ----------
    read : gives some of the columns. They may be overwritten only if they own their memory.
    write : if given, does the same, but in a given array if it has anything to compute.
    """

    read: Callable[[Index], Array]
    nobs: int
    write: Callable[[Index, Array], Array] | None = None

    def each(self, places: Index, budget: int = CACHE) -> Iterator[tuple[slice, Array]]:
        """A few of these columns at a time, and where they stand among them."""
        for some in slices(len(places), self.nobs, budget, least=NARROWEST):
            yield some, self.read(places[some])


def assembled(*tiles_and_places: Any) -> Array:
    """Columns of several matrices side by side, given each one's `Tiles` and then its places."""
    parts = list(zip(tiles_and_places[::2], tiles_and_places[1::2], strict=True))
    nobs, width = parts[0][0].nobs, sum(len(places) for _, places in parts)
    if len(parts) == 1 and (nobs * width <= CACHE or parts[0][0].write is None):
        return parts[0][0].read(parts[0][1])  # Consecutive columns are then not even copied.
    if nobs * width <= CACHE:
        return np.concatenate([tiles.read(places).T for tiles, places in parts]).T
    out, first = np.empty((nobs, width), order="F"), 0
    for tiles, places in parts:
        for some in slices(len(places), nobs, least=NARROWEST):
            target = out[:, first + some.start : first + some.stop]
            tile = tiles.write(places[some], target) if tiles.write else tiles.read(places[some])
            if tile is not target:
                target[:] = tile
        first += len(places)
    return out


def tiles_of(values: Column) -> Column:
    """The `Tiles` of a matrix that each block holds whole."""
    return derive(_tiles_of, values)


def _tiles_of(values: Array) -> Tiles:
    values = np.asarray(values, dtype=float)
    return Tiles(lambda places: columns_at(values, places), len(values))


def scratch(tile: Array) -> Array:
    """Memory of a tile's shape that may be overwritten: its own, unless it is a view."""
    return tile if tile.flags.owndata else np.empty(tile.shape, order="F")
