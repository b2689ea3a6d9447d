"""Each cluster's block of the residual maker, and powers of it.

With weights, the block is that of errors which have one variance whatever their weight, as in
Pustejovsky and Tipton (2018). Either way it is I + F K F′, where F has few columns and K is shared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.arrays import BATCH, Array, Index, reciprocal, slices
from hdmpy.linalg.hat import BlockHat, Hat
from hdmpy.rows.column import ONES, Column, derive
from hdmpy.rows.groups import Groups
from hdmpy.rows.sums import Scattered, extremes, occurring
from hdmpy.tolerances import SINGULAR

MOST_WORK = 2e11  # Multiplications, or about half a minute.
MOST_WEIGHTED_LEVELS = 500  # Nested levels that are carried along when weights vary within them.
EQUAL_WEIGHTS = 1e-12  # Weights that differ by less are the same.
NO_DIRECTION = 1e-14  # A Gram matrix's eigenvalue below this share of its largest is rounding.


class HatBlocks:
    """The blocks for one regression and one clustering.

    Attributes
    ----------
    sqrt_weights : what turns the weighted rows into those of the blocks: √w, or else ones.
    is_feasible : false if there are too many fixed effects that are not nested in the clusters.
    """

    def __init__(self, hat: Hat, groups: Groups, sqrt_weights: Column = ONES) -> None:
        self._hat, self.groups, self.rows = hat, groups, hat.rows
        is_weighted = sqrt_weights is not ONES
        if is_weighted:
            lightest, heaviest = extremes(hat.rows, sqrt_weights)
            is_weighted = heaviest - lightest > EQUAL_WEIGHTS

        # Nested effects only add directions in which weights and residuals are both zero.
        with_major, width = True, hat.rank
        major = hat.absorber.major if hat.absorber else None
        if hat.absorber and major and major.groups.is_constant(hat.rows, groups.codes):
            with_major = is_weighted and not major.groups.is_constant(hat.rows, sqrt_weights)
            if with_major and major.groups.count > MOST_WEIGHTED_LEVELS:
                with_major = is_weighted = False
            if not with_major:
                width -= hat.absorber.major_rank

        self.sqrt_weights = sqrt_weights if is_weighted else ONES
        self._shape = _Shape(width, with_major, is_weighted)
        columns = 2 * width if is_weighted else width
        work = (groups.sizes * np.minimum(groups.sizes, columns)).sum() * float(columns)
        self.is_feasible = hat.has_leverages and work + 100 * hat.rows.count * columns <= MOST_WORK

    @cached_property
    def core(self) -> Array:
        """K."""
        identity = np.eye(self._shape.width)
        if not self._shape.is_weighted:
            return -identity
        gram = self.rows.sum(_weighted_gram, self._hat.on_block, self._shape, self.sqrt_weights)
        return np.block([[gram, -identity], [-identity, 0 * identity]])

    @cached_property
    def _clusters(self) -> Column:
        hat, codes = self._hat.on_block, self.groups.codes
        return derive(_Clusters, hat, self._shape, codes, self.groups.count, self.sqrt_weights)

    def power(self, values: Column, count: int, exponent: float) -> tuple[Column, Column]:
        """Each block's pseudo-power times `count` columns, and their part in its null space."""
        both = derive(_Clusters.power, self._clusters, self.core, values, exponent)
        both = self.rows.grouped(self.groups.codes).store(both)
        return both[:, :count], both[:, count:]

    def loads(self, values: Column, clusters: Index) -> Array:
        """F′v within some sorted clusters, as clusters × columns of F × columns of v."""
        loads = self.rows.sum(_Clusters.loads, self._clusters, values, clusters)
        return loads.reshape(len(clusters), len(self.core), -1)


@dataclass(frozen=True)
class _Shape:
    """Which basis F is made from, and whether it holds that basis twice, for weights."""

    width: int
    with_major: bool
    is_weighted: bool


def _weighted_gram(hat: BlockHat, shape: _Shape, sqrt_weights: Array) -> Array:
    gram = np.zeros((shape.width, shape.width))
    for some in slices(len(sqrt_weights), shape.width, BATCH):
        basis = hat.orthonormal(np.arange(some.start, some.stop), shape.with_major)
        weighted = basis * sqrt_weights[some, None]
        gram += weighted.T @ weighted
    return gram


@dataclass(frozen=True, eq=False)
class _Batch:
    """Clusters of equal size.

    Attributes
    ----------
    rows : clusters × size.
    columns, mix : F is their product, clusters × size × width. No mix stands for the identity.
    """

    clusters: Index
    rows: Index
    columns: Array
    mix: Array | None

    def loads(self, values: Array) -> Array:
        """F′v."""
        loads = self.columns.mT @ values
        return loads if self.mix is None else self.mix.T @ loads

    def spectrum(self, core: Array | None) -> tuple[Array, Array, Array]:
        """The eigenvectors, as a product, and eigenvalues of I + F K F′. No core stands for −I.

        Some whose value is one are left out.
        """
        size = self.rows.shape[1]
        if size <= self.columns.shape[2]:
            sides = self.columns if self.mix is None else self.columns @ self.mix
            values, vectors = np.linalg.eigh((-sides if core is None else sides @ core) @ sides.mT)
            return vectors, np.eye(size), 1 + values

        gram = self.columns.mT @ self.columns
        sizes, turn = np.linalg.eigh(gram if self.mix is None else self.mix.T @ gram @ self.mix)
        lengths = np.sqrt(np.where(sizes > NO_DIRECTION * sizes[:, -1:], sizes, 0))[:, None, :]
        to_basis = turn * reciprocal(lengths)
        if self.mix is not None:
            to_basis = self.mix @ to_basis
        if core is None:
            return self.columns, to_basis, 1 - sizes
        values, vectors = np.linalg.eigh((turn * lengths).mT @ core @ (turn * lengths))
        return self.columns, to_basis @ vectors, 1 + values


class _Clusters:
    """The whole clusters in one block of rows."""

    def __init__(
        self, hat: BlockHat, shape: _Shape, codes: Index, count: int, sqrt_weights: Array
    ) -> None:
        self._hat, self._shape, self._sqrt_weights = hat, shape, sqrt_weights
        places, codes = occurring(codes, count)
        self._numbers = np.r_[places]
        self._sizes = np.bincount(codes, minlength=len(self._numbers))
        # Small codes sort in linear time.
        self._order = codes.astype(np.min_scalar_type(len(self._sizes))).argsort(kind="stable")

    def _batches(self, clusters: Index) -> Iterator[_Batch]:
        """The basis is read for many clusters at once, and then cut by their size."""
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

    def power(self, core: Array, values: Array, exponent: float) -> Array:
        """The powered values, beside their part in the null space."""
        values = np.ascontiguousarray(values)
        powered, hidden = values.copy(), np.zeros(values.shape)
        for batch in self._batches(np.flatnonzero(self._sizes)):
            sides, turn, eigenvalues = batch.spectrum(core if self._shape.is_weighted else None)
            is_null = eigenvalues < SINGULAR
            gain = np.where(is_null, 0, np.where(is_null, 1, eigenvalues) ** exponent) - 1
            own = values.take(batch.rows, axis=0)
            loads = turn.mT @ (sides.mT @ own)
            powered[batch.rows] = own + sides @ (turn @ (gain[:, :, None] * loads))
            if is_null.any():
                hidden[batch.rows] = sides @ (turn @ (is_null[:, :, None] * loads))
        return np.hstack([powered, hidden])

    def loads(self, values: Array, wanted: Index) -> Scattered:
        """F′v, flattened, for those of the wanted clusters that are here."""
        here = np.flatnonzero(np.isin(self._numbers, wanted) & (self._sizes > 0))
        columns = 2 * self._shape.width if self._shape.is_weighted else self._shape.width
        numbers, loads = self._numbers[here], np.empty((len(here), columns, values.shape[1]))
        for batch in self._batches(here):
            loads[numbers.searchsorted(batch.clusters)] = batch.loads(values[batch.rows])
        flat = loads.reshape(len(here), columns * values.shape[1])
        return Scattered(wanted.searchsorted(numbers), flat, len(wanted))


def _runs(items: Index, keys: Index) -> list[Index]:
    """The items, cut wherever their key changes."""
    return np.split(items, np.flatnonzero(np.diff(keys)) + 1) if len(items) else []
