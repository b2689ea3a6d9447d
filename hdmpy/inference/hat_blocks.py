"""Each cluster's block of the residual maker, and powers of it.

With weights, the block is that of errors which have one variance whatever their weight, as in
Pustejovsky and Tipton (2018). Either way it is I + F K F′, where F has few columns and K is shared.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, blocks, reciprocal
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import is_nested

SINGULAR = 1e-9  # Eigenvalues of a block below this are zero.
MOST_WORK = 2e11  # Multiplications, or about half a minute.
MOST_WEIGHTED_LEVELS = 500  # Nested levels that are carried along when weights vary within them.
BATCH = 2**22  # Numbers of F that are held at a time.


class HatBlocks:
    """The blocks for one regression and one clustering.

    Attributes
    ----------
    root : what turns the span's weighted rows into those of the blocks: √w, or else ones.
    is_feasible : false if there are too many fixed effects that are not nested in the clusters.
    """

    def __init__(self, span: Span, groups: Index, root: Array | None = None) -> None:
        self._span, self.groups, self._sizes = span, groups, np.bincount(groups)
        self._is_weighted = root is not None and bool(np.ptp(root) > 1e-12)
        absorber, self._with_major = span.absorber, True
        if absorber and absorber.major and is_nested(absorber.major.codes, groups):
            # Nested effects only add directions in which weights and residuals are both zero.
            varies = root is not None and not is_nested(absorber.major.codes, root)
            if varies and absorber.major.shape[0] > MOST_WEIGHTED_LEVELS:
                self._is_weighted = False
            self._with_major = varies and self._is_weighted
        self.root = root if root is not None and self._is_weighted else np.ones(len(groups))
        self._width = span.rank - (absorber.major_rank if absorber and not self._with_major else 0)
        width = self._width * (1 + self._is_weighted)
        work = (self._sizes * np.minimum(self._sizes, width)).sum() * float(width)
        self.is_feasible = span.exact_leverage and work + len(groups) * width * 100 <= MOST_WORK

    @cached_property
    def _all_rows(self) -> Array:
        rows = self._span.orthonormal(slice(None), self._with_major)
        return np.ascontiguousarray(rows)

    @cached_property
    def _order(self) -> Index:
        """The rows, cluster by cluster. Small codes sort in linear time."""
        return self.groups.astype(np.min_scalar_type(len(self._sizes))).argsort(kind="stable")

    def _basis(self, rows: Index) -> Array:
        if len(self.groups) * self._width <= BATCH:
            return self._all_rows.take(rows, axis=0)
        return self._span.orthonormal(rows, self._with_major)

    @cached_property
    def core(self) -> Array:
        """K."""
        identity = np.eye(self._width)
        if not self._is_weighted:
            return -identity
        gram = np.zeros((self._width, self._width))
        for part in blocks(len(self.groups), self._width, BATCH):
            weighted = self._basis(np.arange(part.start, part.stop)) * self.root[part, None]
            gram += weighted.T @ weighted
        return np.block([[gram, -identity], [-identity, 0 * identity]])

    def _batches(self, clusters: Index) -> Iterator[tuple[Index, Index, Array]]:
        """Clusters of equal size, their rows as clusters × size, and F on those rows."""
        order, starts = self._order, self._sizes.cumsum() - self._sizes
        for size in np.unique(self._sizes[clusters]).tolist():
            alike = clusters[self._sizes[clusters] == size]
            for part in blocks(len(alike), size * max(self._width, 1), BATCH):
                rows = order[starts[alike[part], None] + np.arange(size)]
                sides = self._basis(rows.ravel()).reshape(*rows.shape, self._width)
                if self._is_weighted:
                    root = self.root[rows][:, :, None]
                    sides = np.concatenate([sides / root, sides * root], axis=2)
                yield alike[part], rows, sides

    def power(self, values: Array, exponent: float) -> tuple[Array, Array]:
        """Each block's pseudo-power times the values, and their part in the block's null space."""
        powered, hidden = values.copy(), np.zeros(values.shape)
        for _, rows, sides in self._batches(np.arange(len(self._sizes))):
            vectors, eigenvalues = self._spectrum(sides)
            is_null = eigenvalues < SINGULAR
            gain = np.where(is_null, 0, np.where(is_null, 1, eigenvalues) ** exponent) - 1
            own = values.take(rows, axis=0)
            loads = vectors.mT @ own
            powered[rows] = own + vectors @ (gain[:, :, None] * loads)
            if is_null.any():
                hidden[rows] = vectors @ (is_null[:, :, None] * loads)
        return powered, hidden

    def _spectrum(self, sides: Array) -> tuple[Array, Array]:
        """The eigenvectors and eigenvalues of I + F K F′, leaving out some whose value is one."""
        if sides.shape[1] <= sides.shape[2]:
            pulled = sides @ self.core if self._is_weighted else -sides
            values, vectors = np.linalg.eigh(pulled @ sides.mT)
            return vectors, 1 + values
        sizes, turn = np.linalg.eigh(sides.mT @ sides)
        lengths = np.sqrt(np.where(sizes > 1e-14 * sizes[:, -1:], sizes, 0))[:, None, :]
        basis = sides @ (turn * reciprocal(lengths))
        if not self._is_weighted:
            return basis, 1 - sizes
        values, vectors = np.linalg.eigh((turn * lengths).mT @ self.core @ (turn * lengths))
        return basis @ vectors, 1 + values

    def loads(self, values: Array, clusters: Index) -> Array:
        """F′v within some sorted clusters, as clusters × columns of F × columns of v."""
        loads = np.empty((len(clusters), len(self.core), values.shape[1]))
        for some, rows, sides in self._batches(clusters):
            loads[clusters.searchsorted(some)] = sides.mT @ values.take(rows, axis=0)
        return loads
