"""Columns with a projection taken out of them row by row, which loses no precision."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmpy.arrays import (
    NOTHING,
    TILE,
    Array,
    Index,
    Sparse,
    as_slice,
    columns_at,
    cross,
    dots,
    slices,
    sparse_times,
    squares,
    times,
)
from hdmpy.linalg.hat import Hat
from hdmpy.linalg.tiles import Tiles, scratch, tiles_of
from hdmpy.rows.column import Column, derive
from hdmpy.rows.sums import LevelSums
from hdmpy.tolerances import CANCELLED, RESIDUE_OF_SIZE

NEARLY_ALL = 0.9  # For this share of the columns or more, all are read, which other sums can share.


@dataclass(frozen=True, eq=False)
class Fitted:
    """The least-squares coefficients of the columns `places`.

    Attributes
    ----------
    loads : basis × columns.
    absorbed : the absorber's columns × columns.
    explained : each column's fitted sum of squares.
    level : the part of its sum of squares that is its mean's.
    """

    places: Index
    loads: Array
    absorbed: Array
    explained: Array
    level: Array


def fit_columns(hat: Hat, sqrt_weights: Column, tiles: Column, places: Index) -> Fitted:
    """Regress some weighted columns on a projection's, in one pass."""
    absorber = hat.absorber
    matrix = absorber.matrix if absorber else None
    products, total_weight, *with_absorber = hat.rows.sum(
        _regression_sums, tiles, places, hat.basis.values, sqrt_weights, matrix
    )
    totals, loads = products[0], products[1:]
    absorbed, explained = loads[:0], squares(loads)
    if absorber:
        xty, sums_of_squares = with_absorber
        absorbed = absorber.solve(xty, sums_of_squares)
        explained += dots(absorbed, xty)
    return Fitted(places, loads, absorbed, explained, totals**2 / total_weight)


def _regression_sums(
    tiles: Tiles, places: Index, basis: Array, sqrt_weights: Array, matrix: Sparse
) -> tuple[Any, ...]:
    dense = np.concatenate([sqrt_weights[None], basis.T])
    products, sums_of_squares = np.empty((len(dense), len(places))), np.empty(len(places))
    by_level = None if matrix is None else LevelSums(matrix, len(places))
    for some, tile in tiles.each(places, TILE):
        products[:, some] = dense @ tile
        if by_level:
            by_level.fill(some, tile)
            sums_of_squares[some] = squares(tile)
    if by_level:
        return products, squares(sqrt_weights), by_level.result(), sums_of_squares
    return products, squares(sqrt_weights)


class Purged:
    """Weighted columns less their projection, with their lengths and some of their products.

    Parameters
    ----------
    raw : the columns' `Tiles`.
    paired : the columns whose products with all others are found in the same pass as the lengths.

    Attributes
    ----------
    values, tiles : what is left. On tall data each pass reads the columns and subtracts their fit.
    norms : its lengths; zero where only rounding is left.
    sizes, spreads : the columns' lengths before, about zero and about their means.
    loads, absorbed : the coefficients that were subtracted, as in `Fitted`.
    """

    def __init__(
        self, hat: Hat, sqrt_weights: Column, raw: Column, width: int, paired: Index = NOTHING
    ) -> None:
        self.rows, self._hat, self._all = hat.rows, hat, np.arange(width)
        first = fit_columns(hat, sqrt_weights, raw, self._all)
        self.loads, self.absorbed = first.loads, first.absorbed
        self._subtract(raw, [first])
        self._pair(paired)
        size = first.explained + self._squares

        again = (self._squares < CANCELLED * size).nonzero()[0]
        if len(again):  # Cancellation has left some of the projection in these.
            second = fit_columns(hat, sqrt_weights, self.tiles, again)
            self.loads, self.absorbed = self.loads.copy(), self.absorbed.copy()
            self.loads[:, again] += second.loads
            self.absorbed[:, again] += second.absorbed
            self._subtract(raw, [first, second])
            self._pair_again(again, paired)
        self.sizes = np.sqrt(size)
        self.spreads = np.sqrt(np.maximum(size - first.level, self._squares))
        self.norms = np.sqrt(self._squares * (self._squares > RESIDUE_OF_SIZE**2 * size))

    def _subtract(self, raw: Column, rounds: list[Fitted]) -> None:
        hat = self._hat
        matrix = hat.absorber.matrix if hat.absorber else None
        self.tiles = derive(_purged_tiles, raw, hat.basis.values, matrix, rounds)
        self.values = derive(_read, self.tiles, self._all, width=len(self._all))
        if self.rows.keeps_columns:
            self.tiles = tiles_of(self.values)

    def _products_with_all(self, chosen: Index) -> tuple[Array, Array]:
        """All columns' sums of squares, and chosen × all: their products."""
        if len(chosen) == len(self._all):
            gram = self.rows.sum(cross, self.values, self.values)
            return gram.diagonal().copy(), gram
        return self.rows.sum(_squares_and_products, self.tiles, self._all, chosen)

    def _pair(self, paired: Index) -> None:
        self._row = np.full(len(self._all), -1)
        self._row[paired] = np.arange(len(paired))
        self._squares, self._products = self._products_with_all(paired)

    def _pair_again(self, changed: Index, paired: Index) -> None:
        if len(paired) <= len(changed):
            self._pair(paired)
            return
        self._squares, products = self._products_with_all(changed)
        self._products[:, changed] = products[:, paired].T
        is_paired = self._row[changed] >= 0
        self._products[self._row[changed[is_paired]]] = products[is_paired]

    def take(self, places: Index) -> Column:
        """Some of `values`. On tall data, only those columns are read."""
        if self.rows.keeps_columns or len(places) > NEARLY_ALL * len(self._all):
            return derive(columns_at, self.values, places)
        return derive(_read, self.tiles, places, width=len(places))

    def pair_all(self) -> None:
        """Find the whole Gram matrix."""
        if len(self._products) < len(self._all):
            self._pair(self._all)

    def known_products(self, left: Index, right: Index | slice) -> Array | None:
        """values[:, left]′values[:, right], if that needs no pass."""
        rows = self._row[left]
        if (rows < 0).any():
            return None
        products = self._products.take(rows, axis=0)
        return products[:, right] if isinstance(right, slice) else products.take(right, axis=1)


def _read(tiles: Tiles, places: Index) -> Array:
    return tiles.read(places)


def _squares_and_products(tiles: Tiles, places: Index, chosen: Index) -> tuple[Array, Array]:
    left = tiles.read(chosen)
    sums_of_squares, products = np.empty(len(places)), np.empty((len(chosen), len(places)))
    for some, tile in tiles.each(places, TILE):
        sums_of_squares[some], products[:, some] = squares(tile), left.T @ tile
    return sums_of_squares, products


def _purged_tiles(raw: Tiles, basis: Array, matrix: Sparse, rounds: list[Fitted]) -> Tiles:
    is_constant = basis.shape[1] == 1 and basis.min() == basis.max()  # An intercept, no weights.

    def less_fit(tile: Array, fitted: Fitted, chosen: Index | slice) -> Array:
        out, loads = scratch(tile), fitted.loads[:, chosen]
        if is_constant and matrix is None:
            return np.subtract(tile, basis[0, 0] * loads, out=out)
        absorbed = fitted.absorbed[:, chosen]
        for some in slices(tile.shape[1], len(tile), TILE, least=1 + basis.shape[1] // 2):
            fit = times(basis, loads[:, some]) if basis.shape[1] else None
            if matrix is not None:
                of_effects = sparse_times(matrix, absorbed[:, some], np.empty_like(out[:, some]))
                fit = of_effects if fit is None else fit + of_effects
            np.subtract(tile[:, some], 0 if fit is None else fit, out=out[:, some])
        return out

    def read(places: Index) -> Array:
        first, *others = rounds
        tile = less_fit(raw.read(places), first, as_slice(places))
        for fitted in others:
            among = np.flatnonzero(np.isin(places, fitted.places))
            chosen = fitted.places.searchsorted(places[among])
            tile[:, among] = less_fit(tile[:, among], fitted, chosen)
        return tile

    return Tiles(read, raw.nobs)
