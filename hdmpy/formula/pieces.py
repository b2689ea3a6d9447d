"""Stretches of the model matrix, each able to write its columns on request."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, blocks

TILE = 2**21  # Numbers read from the user's data at once.


class Grid:
    """Columns of the user's own DataFrame or array, read in tiles and never copied whole.

    Attributes
    ----------
    rows : the rows in the sample, if not all.
    fill : whether gaps read as zero.
    """

    def __init__(self, source: Any, positions: Index) -> None:
        if isinstance(source, pd.DataFrame) and len(source) * len(positions) <= TILE // 4:
            source = source.iloc[:, _run(positions)].to_numpy(dtype=float)
            positions = np.arange(len(positions))
        self._source, self._positions = source, positions
        self.rows: Index | None = None
        self.fill = False

    def _tiles(self, chosen: Index) -> Iterator[tuple[slice, slice, Array]]:
        source, nobs = self._source, len(self._source)
        # Picking scattered columns copies them, so long ones are read singly, as views.
        singly = nobs > 2**15 and not isinstance(_run(self._positions[chosen]), slice)
        for columns in blocks(len(chosen), nobs, 0 if singly else TILE, 1 if singly else 64):
            positions = _run(self._positions[chosen[columns]])
            for rows in blocks(nobs, columns.stop - columns.start, TILE):
                if isinstance(source, pd.DataFrame):
                    yield rows, columns, source.iloc[rows, positions].to_numpy(dtype=float)
                else:
                    yield rows, columns, np.asarray(source[rows, positions], dtype=float)

    @cached_property
    def sums(self) -> Array:
        """Each column's sum, which is finite only if all of its values are."""
        sums = np.zeros(len(self._positions))
        with np.errstate(all="ignore"):
            for _, columns, tile in self._tiles(np.arange(len(sums))):
                sums[columns] += np.ones(len(tile)) @ tile
        return sums

    def column(self, k: int) -> Array:
        """One column on every row, as it stands."""
        return np.concatenate([tile[:, 0] for _, _, tile in self._tiles(np.array([k]))])

    def write(self, out: Array, chosen: Index, rows: Index | None) -> None:
        if self.rows is not None:
            rows = self.rows if rows is None else self.rows[rows]
        for stretch, columns, tile in self._tiles(chosen):
            if rows is not None:
                first, last = rows.searchsorted([stretch.start, stretch.stop])
                tile, stretch = tile[rows[first:last] - stretch.start], slice(first, last)
            target = out[stretch, columns]
            # Row-major data is turned over in strips that stay in the cache.
            strips = (
                blocks(len(tile), 1, 512) if tile.strides[0] > tile.strides[1] else [slice(None)]
            )
            for strip in strips:
                target[strip] = tile[strip]
            if self.fill:
                target[np.isnan(target)] = 0


def _run(positions: Index) -> Index | slice:
    """Consecutive positions as a slice, which reads without copying."""
    first = int(positions[0])
    consecutive = positions[-1] - first == len(positions) - 1 and (np.diff(positions) == 1).all()
    return slice(first, first + len(positions)) if consecutive else positions


class Products:
    """Columns that are each a product of vectors."""

    def __init__(self, columns: list[Sequence[Array]]) -> None:
        self.columns = columns

    @property
    def sums(self) -> Array:
        vectors = {id(vector): vector for column in self.columns for vector in column}
        return np.array([vector.sum() for vector in vectors.values()])

    def write(self, out: Array, chosen: Index, rows: Index | None) -> None:
        for target, k in zip(out.T, chosen.tolist(), strict=True):
            first, *others = (v if rows is None else v[rows] for v in self.columns[k])
            target[:] = first
            for vector in others:
                target *= vector


class Stored:
    """Dummies and other columns that are mostly zero."""

    def __init__(self, factors: Sequence[Sparse]) -> None:
        product = sparse.csr_array(factors[0]) if len(factors) > 1 else factors[0]
        for factor in factors[1:]:
            product = _row_products(product, sparse.csr_array(factor))
        self.values = sparse.csc_array(product)

    @property
    def sums(self) -> Array:
        return self.values.sum(axis=0)

    def take(self, chosen: Index, rows: Index | None) -> Sparse:
        columns = self.values[:, chosen]
        return columns if rows is None else columns[rows]

    def write(self, out: Array, chosen: Index, rows: Index | None) -> None:
        self.take(chosen, rows).toarray(out=out)


def _row_products(left: Sparse, right: Sparse) -> Sparse:
    """Every column of `left` times every column of `right`, the former changing fastest."""
    paired = right[np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))]
    counts = np.diff(paired.indptr)
    values = paired.data * np.repeat(left.data, counts)
    columns = np.repeat(left.indices, counts) + left.shape[1] * paired.indices
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((values, columns, paired.indptr[left.indptr]), shape)
