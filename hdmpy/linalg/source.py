"""The design's raw columns, as handles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from hdmpy.arrays import BATCH, Array, Index, Sparse, slices, times
from hdmpy.linalg.tiles import NARROWEST, Tiles, scratch
from hdmpy.rows.column import BLOCK, Column, Where, derive, length


class Source(Protocol):
    """Numbered raw columns on one block. Dense ones may be a view of the user's data."""

    @property
    def is_sparse(self) -> Array: ...

    def dense(self, ids: Index, where: Where) -> Array: ...
    def sparse(self, ids: Index, where: Where) -> Sparse: ...


@dataclass(frozen=True, eq=False)
class Held:
    """A `Source` of a few vectors in memory, which keep the numbers of the columns they replace."""

    is_sparse: Array
    vectors: Mapping[int, Array]

    @classmethod
    def of(cls, width: int, vectors: Mapping[int, Array]) -> Held:
        return cls(np.zeros(width, dtype=bool), vectors)

    def dense(self, ids: Index, where: Where) -> Array:
        return np.array([self.vectors[k][where] for k in ids.tolist()]).reshape(-1, length(where)).T

    def sparse(self, ids: Index, where: Where) -> Sparse:
        return sparse.csc_array(self.dense(ids, where))


@dataclass(frozen=True, eq=False)
class Reader:
    """A source's columns, with each row multiplied by `sqrt_weights` if there are any."""

    source: Source
    sqrt_weights: Column | None = None

    def dense(self, ids: Index) -> Column:
        return derive(_dense, self.source, ids, BLOCK, self.sqrt_weights, width=len(ids))

    def tiles(self, ids: Index) -> Column:
        return derive(_tiles, self.source, ids, BLOCK, self.sqrt_weights, width=NARROWEST)

    def sparse(self, ids: Index) -> Column:
        return derive(_sparse, self.source, ids, BLOCK, self.sqrt_weights)

    def combine(self, coefficients: Array) -> Column:
        """All the columns times a vector or matrix of coefficients. Only those in use are read."""
        ids = np.flatnonzero(coefficients.any(axis=1) if coefficients.ndim > 1 else coefficients)
        width = int((~self.source.is_sparse[ids]).sum()) + sum(coefficients.shape[1:])
        arguments = self.source, ids, coefficients[ids], BLOCK, self.sqrt_weights
        return derive(_combined, *arguments, width=width)


def _dense(source: Source, ids: Index, where: Where, sqrt_weights: Array | None) -> Array:
    values = source.dense(ids, where)
    if sqrt_weights is None:
        return values
    return np.multiply(values, sqrt_weights[:, None], out=scratch(values))


def _tiles(source: Source, ids: Index, where: Where, sqrt_weights: Array | None) -> Tiles:
    return Tiles(lambda places: _dense(source, ids[places], where, sqrt_weights), length(where))


def _sparse(source: Source, ids: Index, where: Where, sqrt_weights: Array | None) -> Sparse:
    values = source.sparse(ids, where)
    if sqrt_weights is not None:
        values.data *= sqrt_weights[values.indices]
    return values


def _combined(
    source: Source, ids: Index, coefficients: Array, where: Where, sqrt_weights: Array | None
) -> Array:
    combined = np.zeros((length(where), *coefficients.shape[1:]), order="F")
    is_sparse = source.is_sparse[ids]
    if is_sparse.any():
        combined += source.sparse(ids[is_sparse], where) @ coefficients[is_sparse]
    ids, coefficients = ids[~is_sparse], coefficients[~is_sparse]
    for some in slices(len(ids), len(combined), BATCH // 2, least=16):
        combined += times(source.dense(ids[some], where), coefficients[some])
    return combined if sqrt_weights is None else (combined.T * sqrt_weights).T
