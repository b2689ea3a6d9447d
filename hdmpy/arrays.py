"""Type names and small array helpers that every layer shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Index = NDArray[Any]
type Sparse = Any  # A scipy.sparse array; scipy ships no types.

NOTHING: Index = np.empty(0, dtype=np.intp)

# How many numbers one step of a loop handles.
CACHE = 2**16  # They stay in a core's own cache from one operation to the next.
TILE = 2**18  # Enough for a matrix product to run at full speed.
BATCH = 2**22  # As many as are worth holding at once: 32 MB.

LONG = 2**15  # Numbers in a column that is best handled on its own.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which stirs bits well.
FEW_VECTORS = 3  # Up to this many, a product with each vector beats one product with all.


def slices(length: int, width: int, budget: int = CACHE, least: int = 1) -> Iterator[slice]:
    """Cut `length` items of `width` numbers each into slices of about `budget` numbers."""
    step = max(1, least, budget // max(width, 1))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def dots(left: Array, right: Array) -> Array:
    """Each column's inner product with its counterpart."""
    return np.vecdot(left.T, right.T)


def squares(values: Array) -> Array:
    """Each column's sum of squares."""
    return dots(values, values)


def cross(left: Array | Sparse, right: Array | Sparse) -> Array | Sparse:
    """left′right."""
    is_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    if (
        is_dense
        and left is not right
        and left.ndim == 2
        and 1 < left.shape[1] <= FEW_VECTORS
        and right.size > CACHE
    ):
        return np.array([vector @ right for vector in left.T])
    return left.T @ right


def times(columns: Array | Sparse, mix: Array | Sparse) -> Array:
    """columns @ mix, stored column by column, as the data is."""
    if isinstance(columns, np.ndarray):
        return (mix.T @ columns.T).T
    return columns @ mix


def sparse_times(matrix: Sparse, columns: Array, out: Array) -> Array:
    """Write matrix @ columns. For several at once scipy turns them over, which suits short ones."""
    if max(matrix.shape) >= LONG:
        for column, target in zip(columns.T, out.T, strict=True):
            target[:] = matrix @ column
    else:
        for some in slices(columns.shape[1], max(matrix.shape), TILE):
            out[:, some] = matrix @ columns[:, some]
    return out


def columns_at(values: Array, places: Index) -> Array:
    """Some columns, stored column by column. Consecutive ones are not copied."""
    run = as_slice(places)
    return values[:, run] if isinstance(run, slice) else values.T.take(places, axis=0).T


def as_slice(places: Index) -> Index | slice:
    """Consecutive places as a slice, which reads without copying."""
    count = len(places)
    if not count or places[-1] - places[0] != count - 1:
        return places
    if count > 2 and np.count_nonzero(places[1:] <= places[:-1]):
        return places
    return slice(int(places[0]), int(places[-1]) + 1)


def reciprocal(values: Array) -> Array:
    """One over each value, and zero for zero."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def union(*sets: Index) -> Index:
    """The sorted indices that are in any of the sets."""
    return np.bincount(np.concatenate([NOTHING, *sets])).nonzero()[0]


def without(indices: Index, unwanted: Index) -> Index:
    """The indices that are not unwanted, in their order."""
    excluded = set(unwanted.tolist())
    return np.array([index for index in indices.tolist() if index not in excluded], dtype=np.intp)


def hashed(numbers: Index, seed: int) -> Array:
    """Sixty-four random bits for each number, which depend on it and the seed alone."""
    bits = numbers.astype(np.uint64) + np.uint64(1)
    for factor in np.random.default_rng(seed).integers(2**63, size=3, dtype=np.uint64) * 2 + 1:
        bits *= factor
        bits ^= bits >> np.uint64(32)
    return bits


def hashed_rows(*matrices: Array) -> Array:
    """A number for each row of some floats, which is the same only where all of its values are."""
    bits = np.zeros(len(matrices[0]), dtype=np.uint64)
    for values in matrices:
        for column in values.T:
            bits ^= column.view(np.uint64)
            bits *= GOLDEN
            bits ^= bits >> np.uint64(32)
    return bits.astype(float)
