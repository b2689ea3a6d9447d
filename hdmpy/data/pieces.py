"""Stretches of the model matrix, each able to write its columns on request."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import BATCH, Array, Index, Sparse, as_slice, cross, slices
from hdmpy.rows.column import Where, length

SHORT = 1000  # Up to this many rows, copying a column costs less than asking pandas for a view.
ALL = slice(None)


class Grid:
    """Columns of the user's own DataFrame or array, read through views.

    Attributes
    ----------
    rows : the rows in the sample, if not all.
    fills : for each column that has gaps, the value that they read as.
    """

    def __init__(self, source: Any, positions: Index) -> None:
        self._source: Array | list[Array] = source
        self._positions = positions
        if isinstance(source, pd.DataFrame):
            stretch = source.iloc[:, positions.min() : positions.max() + 1]
            top = stretch.iloc[:1]
            if np.may_share_memory(top.to_numpy(), top.to_numpy()):  # It is one array inside.
                self._source, self._positions = stretch.to_numpy(), positions - positions.min()
            else:
                self._source, self._positions = (
                    _columns(source, positions),
                    np.arange(len(positions)),
                )
        self.rows: Index | None = None
        self.fills: dict[int, float] = {}

    def _stretches(self, chosen: Index, rows: slice = ALL) -> Iterator[tuple[slice, Array]]:
        """The chosen columns on a range of rows, a few at a time. Long ones are never copied."""
        source, positions = self._source, self._positions[chosen]
        if isinstance(source, list):
            for k, position in enumerate(positions.tolist()):
                yield slice(k, k + 1), source[position][rows, None]
            return
        source, run = source[rows], as_slice(positions)
        if isinstance(run, slice):
            yield slice(0, len(chosen)), source[:, run]
        else:
            for part in slices(len(chosen), len(source)):
                yield part, source[:, as_slice(positions[part])]

    @cached_property
    def sums(self) -> Array:
        """Each column's sum, which is finite only if all of its values are."""
        sums = np.empty(len(self._positions))
        with np.errstate(all="ignore"):
            for part, values in self._stretches(np.arange(len(sums))):
                quick = values.dtype == float and values.shape[1] > 1
                sums[part] = np.ones(len(values)) @ values if quick else values.sum(0, float)
        return sums

    def column(self, k: int) -> Array:
        """One column on every row, as it stands."""
        return next(self._stretches(np.array([k])))[1][:, 0].astype(float)

    def view(self, chosen: Index, where: Where) -> Array | None:
        """The columns as they are stored, if that is how a working copy would hold them."""
        source, run = self._source, as_slice(self._positions[chosen])
        if self.rows is not None or self.fills or not isinstance(source, np.ndarray):
            return None
        if not (isinstance(run, slice) and isinstance(where, slice)):
            return None
        is_ready = source.dtype == float and source.strides[0] == source.itemsize
        return source[where, run] if is_ready else None

    def write(self, out: Array, chosen: Index, where: Where) -> None:
        if self.rows is not None:
            where = self.rows[where]
        if isinstance(where, slice):
            for part, values in self._stretches(chosen, where):
                _copy(values, out[:, part])
        else:
            for part, values in self._stretches(chosen):
                _gather(values, where, out[:, part])
        for k, column in zip(chosen.tolist() if self.fills else (), out.T, strict=False):
            if k in self.fills:
                column[np.isnan(column)] = self.fills[k]

    def inner(self, weights: Array) -> Array:
        """Each column's sum under each row of weights."""
        spread = weights
        if self.rows is not None:
            spread = np.zeros((len(weights), len(self.column(0))))
            spread[:, self.rows] = weights
        sums = np.empty((len(weights), len(self._positions)))
        with np.errstate(invalid="ignore"):
            for part, values in self._stretches(np.arange(len(self._positions))):
                for some in [slice(None)] if values.dtype == float else _tiles(values):
                    sums[:, part][:, some] = cross(spread.T, values[:, some])
        column = np.empty((weights.shape[1], 1))
        for k in self.fills:
            self.write(column, np.array([k]), slice(0, len(column)))
            sums[:, [k]] = weights @ column
        return sums


def _is_by_row(values: Array) -> bool:
    return values.strides[0] > values.strides[1] and values.shape[1] > 1


def _copy(values: Array, out: Array) -> None:
    if not _is_by_row(values):
        out[:] = values
        return
    for strip in slices(len(out), values.shape[1], least=64):  # Turned over in the cache.
        out[strip] = values[strip]


def _gather(values: Array, rows: Index, out: Array) -> None:
    if _is_by_row(values):
        for strip in slices(len(out), values.shape[1], least=64):
            out[strip] = values[rows[strip]]
    elif values.flags.f_contiguous and values.dtype == out.dtype:
        np.take(values.T, rows, axis=1, out=out.T, mode="clip")
    else:  # `take` would first copy all the rows.
        for some in slices(values.shape[1], len(out)):
            out[:, some] = values[rows, some]


def _tiles(values: Array) -> Iterator[slice]:
    """Few enough columns at a time that converting them to floats takes little memory."""
    return slices(values.shape[1], len(values), BATCH // 4)


def _columns(frame: pd.DataFrame, positions: Index) -> Array | list[Array]:
    if len(frame) <= SHORT:
        return frame.iloc[:, as_slice(positions)].to_numpy(dtype=float)
    return [frame.iloc[:, position].to_numpy() for position in positions.tolist()]


class Products:
    """Columns that are each a product of vectors."""

    def __init__(self, columns: list[Sequence[Array]]) -> None:
        self.columns = columns

    def inner(self, weights: Array) -> Array:
        vectors = {id(vector): vector for column in self.columns for vector in column}
        return np.array([weights @ v for v in vectors.values()]).reshape(-1, len(weights)).T

    def write(self, out: Array, chosen: Index, where: Where) -> None:
        for target, k in zip(out.T, chosen.tolist(), strict=True):
            first, *others = (vector[where] for vector in self.columns[k])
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
    def nonzeros(self) -> Index:
        """Each column's number of them."""
        return np.diff(np.append(0, (self.values.data != 0).cumsum())[self.values.indptr])

    def keep(self, is_kept: Array) -> None:
        self.values = self.values[:, is_kept]

    def inner(self, weights: Array) -> Array:
        return (self.values.T @ weights.T).T

    @cached_property
    def _by_row(self) -> Sparse:
        return self.values.tocsr()

    def take(self, chosen: Index, where: Where) -> Sparse:
        if length(where) == self.values.shape[0]:
            return self.values[:, chosen]
        return self._by_row[where][:, chosen].tocsc()

    def write(self, out: Array, chosen: Index, where: Where) -> None:
        self.take(chosen, where).toarray(out=out)


def _row_products(left: Sparse, right: Sparse) -> Sparse:
    """Every column of `left` times every column of `right`, the former changing fastest."""
    paired = right[np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))]
    counts = np.diff(paired.indptr)
    values = paired.data * np.repeat(left.data, counts)
    columns = np.repeat(left.indices, counts) + left.shape[1] * paired.indices
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((values, columns, paired.indptr[left.indptr]), shape)
