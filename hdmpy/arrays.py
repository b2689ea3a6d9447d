"""Type names and small array helpers that every layer shares."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # A scipy.sparse array; scipy ships no types.

NOTHING: Index = np.empty(0, dtype=np.intp)
CACHE = 2**16  # Numbers that stay in a processor's cache between two operations.


def blocks(length: int, width: int, budget: int = CACHE, least: int = 1) -> Iterator[slice]:
    """Cut `length` items of `width` numbers each into slices of about `budget` numbers."""
    step = max(1, least, budget // max(width, 1))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def dots(left: Array, right: Array) -> Array:
    """Each column's inner product with its counterpart."""
    return np.vecdot(left.T, right.T)


def squares(values: Array) -> Array:
    """Each column's sum of squares."""
    return dots(values, values)


def reciprocal(values: Array) -> Array:
    """One over each value, and zero for zero."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def union(*sets: Index) -> Index:
    """The sorted indices that are in any of the sets."""
    return np.flatnonzero(np.bincount(np.concatenate([NOTHING, *sets])))


def without(indices: Index, unwanted: Index) -> Index:
    """The indices that are not unwanted, in their order."""
    excluded = set(unwanted.tolist())
    return np.array([index for index in indices.tolist() if index not in excluded], dtype=np.intp)


def renumber(codes: Index) -> Index:
    """Group codes without gaps, in the same order."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
