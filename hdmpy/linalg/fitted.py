"""The fit of some columns on a projection, found from the rows and subtracted on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmpy.arrays import (
    TILE,
    Array,
    Index,
    Sparse,
    as_slice,
    cross,
    dots,
    sparse_times,
    squares,
    times,
)
from hdmpy.linalg.hat import Hat
from hdmpy.linalg.tiles import Tiles, assembled, scratch, tiles_of
from hdmpy.rows.column import Column, derive
from hdmpy.rows.sums import LevelSums, together


@dataclass(frozen=True, eq=False)
class Fitted:
    """The least-squares coefficients of some of a matrix's columns.

    Attributes
    ----------
    places : the sorted columns, or None for all.
    loads : basis × columns.
    absorbed : the absorber's columns × columns.
    explained : each column's fitted sum of squares.
    level : the part of its sum of squares that is its mean's.
    """

    places: Index | None
    loads: Array
    absorbed: Array
    explained: Array
    level: Array

    def among(self, places: Index) -> Fitted:
        """Of the fit of all columns, that of some."""
        loads, absorbed = self.loads[:, places], self.absorbed[:, places]
        return Fitted(places, loads, absorbed, self.explained[places], self.level[places])


def fit_columns(hat: Hat, sqrt_weights: Column, tiles: Column, places: Index) -> Fitted:
    """Regress some weighted columns on a projection's, in one pass."""
    sums = hat.rows.sum(_regression_sums, tiles, places, *_regressors(hat, sqrt_weights))
    return _solved(hat, *sums)


def fit_with_gram(
    hat: Hat, sqrt_weights: Column, tiles: Column, places: Index
) -> tuple[Fitted, Array]:
    """The same, and from the same pass the residuals' Gram matrix, as a difference of sums."""
    values, everything = derive(assembled, tiles, places, width=len(places)), np.arange(len(places))
    sums, gram = hat.rows.sum(
        together,
        derive(_regression_sums, tiles_of(values), everything, *_regressors(hat, sqrt_weights)),
        derive(cross, values, values),
    )
    fitted = _solved(hat, *sums)
    gram -= fitted.loads.T @ fitted.loads
    if hat.absorber:
        explained = fitted.absorbed.T @ sums[2]
        gram -= (explained + explained.T) / 2
    return fitted, gram


def _regressors(hat: Hat, sqrt_weights: Column) -> tuple[Column, Column, Column | None]:
    return hat.basis.values, sqrt_weights, hat.absorber.matrix if hat.absorber else None


def _solved(hat: Hat, products: Array, total_weight: float, *with_absorber: Array) -> Fitted:
    totals, loads = products[0], products[1:]
    absorbed, explained = loads[:0], squares(loads)
    if hat.absorber:
        xty, sums_of_squares = with_absorber
        absorbed = hat.absorber.solve(xty, sums_of_squares)
        explained += dots(absorbed, xty)
    return Fitted(None, loads, absorbed, explained, totals**2 / total_weight)


def _regression_sums(
    tiles: Tiles, places: Index, basis: Array, sqrt_weights: Array, matrix: Sparse
) -> tuple[Any, ...]:
    dense = np.concatenate([sqrt_weights[None], basis.T]).T
    products, sums_of_squares = np.empty((dense.shape[1], len(places))), np.empty(len(places))
    by_level = None if matrix is None else LevelSums(matrix, len(places))
    for some, tile in tiles.each(places, 4 * TILE if matrix is None else TILE):
        products[:, some] = cross(dense, tile)
        if by_level:
            by_level.fill(some, tile)
            sums_of_squares[some] = squares(tile)
    if by_level:
        return products, squares(sqrt_weights), by_level.result(), sums_of_squares
    return products, squares(sqrt_weights)


def less_fits(raw: Tiles, basis: Array, matrix: Sparse, rounds: list[Fitted]) -> Tiles:
    """A block's columns, each less the fits that were found for it."""
    is_constant = basis.shape[1] == 1 and basis.min() == basis.max()  # An intercept, no weights.

    def less_fit(tile: Array, fitted: Fitted, chosen: Index | slice, out: Array) -> Array:
        loads = fitted.loads[:, chosen]
        if is_constant and matrix is None:
            return np.subtract(tile, basis[0, 0] * loads, out=out)
        if matrix is None:
            return np.subtract(tile, times(basis, loads), out=out)
        fit = sparse_times(matrix, fitted.absorbed[:, chosen], np.empty(tile.shape, order="F"))
        if basis.shape[1]:
            fit += times(basis, loads)
        return np.subtract(tile, fit, out=out)

    def write(places: Index, out: Array | None = None) -> Array:
        tile = raw.read(places)
        out = scratch(tile) if out is None else out
        for fitted in rounds:
            if fitted.places is None:
                tile = less_fit(tile, fitted, as_slice(places), out)
            elif len(among := np.flatnonzero(np.isin(places, fitted.places))):
                chosen, own = fitted.places.searchsorted(places[among]), tile[:, among]
                if tile is not out:
                    out[:], tile = tile, out
                tile[:, among] = less_fit(own, fitted, chosen, own)
        return tile

    return Tiles(write, raw.nobs, write)
