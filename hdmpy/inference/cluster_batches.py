"""The kernels behind `HatBlocks`: the clusters in one block of rows, a few at a time.

Each cluster has a matrix I + F K F′. A `core` is K, and none stands for −I. A power of that matrix
is found as two parts side by side: what it adds to some columns, and their part in its null space.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import BATCH, Array, Index, reciprocal
from hdmpy.linalg.hat import BlockHat
from hdmpy.rows.sums import Scattered, occurring
from hdmpy.tolerances import SINGULAR

NO_DIRECTION = 1e-14  # A Gram matrix's eigenvalue below this share of its largest is rounding.


@dataclass(frozen=True)
class Shape:
    """Which basis F is made from, and whether it holds that basis twice, for weights."""

    width: int
    with_major: bool
    is_weighted: bool

    @property
    def columns(self) -> int:
        """Those of F."""
        return 2 * self.width if self.is_weighted else self.width


def power_from_sums(gram: Array, loads: Array, core: Array | None, exponent: float) -> Array:
    """For each cluster, the coefficients on F of both parts, given F′F and F′v."""
    sizes, turn = np.linalg.eigh(gram)
    lengths = np.sqrt(np.where(sizes > NO_DIRECTION * sizes[:, -1:], sizes, 0))[:, None, :]
    to_basis = turn * reciprocal(lengths)
    if core is None:
        return _both_parts(to_basis, 1 - sizes, loads, exponent)
    values, vectors = np.linalg.eigh((turn * lengths).mT @ core @ (turn * lengths))
    return _both_parts(to_basis @ vectors, 1 + values, loads, exponent)


def _both_parts(vectors: Array, eigenvalues: Array, values: Array, exponent: float) -> Array:
    is_null = eigenvalues[:, :, None] < SINGULAR
    gain = np.where(is_null, 0, np.where(is_null, 1, eigenvalues[:, :, None]) ** exponent) - 1
    loads = vectors.mT @ values
    return vectors @ np.concatenate([gain * loads, is_null * loads], axis=2)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Clusters that have equally many rows here.

    Attributes
    ----------
    rows : clusters × size.
    columns, mix : F is their product, clusters × size × width. No mix stands for the identity.
    """

    clusters: Index
    rows: Index
    columns: Array
    mix: Array | None

    def gram(self) -> Array:
        """F′F."""
        gram = self.columns.mT @ self.columns
        return gram if self.mix is None else self.mix.T @ gram @ self.mix

    def loads(self, values: Array) -> Array:
        """F′v."""
        loads = self.columns.mT @ values
        return loads if self.mix is None else self.mix.T @ loads

    def times(self, coefficients: Array) -> Array:
        """F b."""
        return self.columns @ (coefficients if self.mix is None else self.mix @ coefficients)

    def power(self, values: Array, core: Array | None, exponent: float) -> Array:
        """Both parts, for whole clusters, from the smaller of two eigenproblems."""
        if self.rows.shape[1] > self.columns.shape[2]:
            return self.times(power_from_sums(self.gram(), self.loads(values), core, exponent))
        sides = self.columns if self.mix is None else self.columns @ self.mix
        shifts, vectors = np.linalg.eigh((-sides if core is None else sides @ core) @ sides.mT)
        return _both_parts(vectors, 1 + shifts, values, exponent)


class Clusters:
    """The clusters in one block of rows."""

    def __init__(
        self, hat: BlockHat, shape: Shape, codes: Index, count: int, sqrt_weights: Array
    ) -> None:
        self._hat, self._shape, self._sqrt_weights = hat, shape, sqrt_weights
        places, codes = occurring(codes, count)
        self._numbers = np.r_[places]
        self._sizes = np.bincount(codes, minlength=len(self._numbers))
        # Small codes sort in linear time.
        self._order = codes.astype(np.min_scalar_type(len(self._sizes))).argsort(kind="stable")

    def _batches(self, clusters: Index | None = None) -> Iterator[_Batch]:
        """The basis is read for many clusters at once, and then cut by their size."""
        clusters = np.flatnonzero(self._sizes) if clusters is None else clusters
        starts = self._sizes.cumsum() - self._sizes
        clusters = clusters[self._sizes[clusters].argsort(kind="stable")]
        for some in _runs(clusters, self._sizes[clusters].cumsum() * self._shape.width // BATCH):
            alike = _runs(some, self._sizes[some])
            rows = [
                self._order[starts[own, None] + np.arange(self._sizes[own[0]])] for own in alike
            ]
            columns, mix = self._sides(np.concatenate([own.ravel() for own in rows]))
            cut = np.split(columns, np.cumsum([own.size for own in rows])[:-1])
            for own, own_rows, own_columns in zip(alike, rows, cut, strict=True):
                sides = own_columns.reshape(*own_rows.shape, columns.shape[1])
                yield _Batch(self._numbers[own], own_rows, sides, mix)

    def _sides(self, rows: Index) -> tuple[Array, Array | None]:
        """F on some rows, as in `_Batch`."""
        if not self._shape.is_weighted:
            return self._hat.spanning(rows, self._shape.with_major)
        basis = self._hat.orthonormal(rows, self._shape.with_major)
        sqrt_weights = self._sqrt_weights[rows, None]
        return np.hstack([basis / sqrt_weights, basis * sqrt_weights]), None

    def power(self, values: Array, core: Array | None, exponent: float) -> Array:
        """Both parts, if the block holds its clusters whole."""
        values, both = np.ascontiguousarray(values), np.empty((len(values), 2 * values.shape[1]))
        for batch in self._batches():
            both[batch.rows] = batch.power(values.take(batch.rows, axis=0), core, exponent)
        return both

    def sums(self, values: Array, count: int) -> tuple[Array, Array]:
        """This block's share of F′F and F′v, for each of `count` clusters."""
        values, width = np.ascontiguousarray(values), self._shape.columns
        gram, loads = np.zeros((count, width, width)), np.zeros((count, width, values.shape[1]))
        for batch in self._batches():
            gram[batch.clusters] = batch.gram()
            loads[batch.clusters] = batch.loads(values.take(batch.rows, axis=0))
        return gram, loads

    def times(self, coefficients: Array) -> Array:
        """Each row of F times its own cluster's coefficients."""
        products = np.empty((len(self._order), coefficients.shape[2]))
        for batch in self._batches():
            products[batch.rows] = batch.times(coefficients[batch.clusters])
        return products

    def loads(self, values: Array, wanted: Index) -> Scattered:
        """F′v for those of the wanted clusters that are here."""
        here = np.flatnonzero(np.isin(self._numbers, wanted) & (self._sizes > 0))
        numbers = self._numbers[here]
        loads = np.empty((len(here), self._shape.columns, values.shape[1]))
        for batch in self._batches(here):
            loads[numbers.searchsorted(batch.clusters)] = batch.loads(values[batch.rows])
        return Scattered(wanted.searchsorted(numbers), loads, len(wanted))


def _runs(items: Index, keys: Index) -> list[Index]:
    """The items, cut wherever their key changes."""
    return np.split(items, np.flatnonzero(np.diff(keys)) + 1) if len(items) else []
