"""Each cluster's block of the residual maker, and powers of it.

With weights, the block is that of errors which have one variance whatever their weight, as in
Pustejovsky and Tipton (2018). Either way it is I + F K F′, where F has few columns and K is shared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hdmpy.arrays import BATCH, Array, Index, slices
from hdmpy.inference.cluster_batches import Clusters, Shape, power_from_sums
from hdmpy.linalg.hat import BlockHat, Hat
from hdmpy.rows.cells import Cells
from hdmpy.rows.column import ONES, Column, derive, stack
from hdmpy.rows.groups import Groups
from hdmpy.rows.sums import extremes

MOST_WORK = 2e11  # Multiplications, or about half a minute.
MOST_WEIGHTED_LEVELS = 500  # Nested levels that are carried along when weights vary within them.
EQUAL_WEIGHTS = 1e-12  # Weights that differ by less are the same.
LONG = 16  # Rows for each column of F, from which a cluster's sums are slight beside it.


@dataclass(frozen=True, eq=False)
class Powered:
    """Each block's pseudo-power times some columns v.

    Attributes
    ----------
    hidden : the part of v that is in the blocks' null spaces.
    loads : given sorted clusters, F′values within each: clusters × columns of F × columns of v.
    on_basis : the last of those loads, which are on the hat's dense basis, for every cluster. They
        are known if the clusters are long.
    """

    values: Column
    hidden: Column
    loads: Callable[[Index], Array]
    on_basis: Array | None = None


class HatBlocks:
    """The blocks for one regression and one clustering.

    Attributes
    ----------
    sqrt_weights : what turns the weighted rows into those of the blocks: √w, or else ones.
    is_feasible : false if there are too many fixed effects that are not nested in the clusters.
    """

    def __init__(self, hat: Hat, groups: Groups | Cells, sqrt_weights: Column = ONES) -> None:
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
        self._shape = Shape(width, with_major, is_weighted)
        columns = self._shape.columns
        work = groups.work(hat.rows.count, columns) * columns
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
        return derive(Clusters, hat, self._shape, codes, self.groups.span, self.sqrt_weights)

    def power(self, values: Column, count: int, exponent: float) -> Powered:
        """Long clusters need only their sums. Others need blocks of rows that hold them whole."""
        rows, clusters, columns = self.rows, self._clusters, self._shape.columns
        core = self.core if self._shape.is_weighted else None
        are_long = rows.count >= LONG * columns * self.groups.span
        if are_long and self.groups.span * columns**2 <= BATCH:
            gram, loads = rows.sum(Clusters.sums, clusters, values, self.groups.span)
            added, null = np.split(power_from_sums(gram, loads, core, exponent), 2, axis=2)
            loads += gram @ added
            hidden = (
                rows.store(derive(Clusters.times, clusters, null)) if null.any() else 0 * values
            )
            return Powered(
                values=values + derive(Clusters.times, clusters, added),
                hidden=hidden,
                loads=loads.__getitem__,
                on_basis=loads[:, columns - self._hat.basis.mix.shape[1] :],
            )

        both = derive(Clusters.power, clusters, values, core, exponent)
        both = stack(values + both[:, :count], both[:, count:])
        both = self.groups.whole(rows).store(both)
        powered = both[:, :count]
        return Powered(
            powered, both[:, count:], partial(rows.sum, Clusters.loads, clusters, powered)
        )


def _weighted_gram(hat: BlockHat, shape: Shape, sqrt_weights: Array) -> Array:
    gram = np.zeros((shape.width, shape.width))
    for some in slices(len(sqrt_weights), shape.width, BATCH):
        basis = hat.orthonormal(np.arange(some.start, some.stop), shape.with_major)
        weighted = basis * sqrt_weights[some, None]
        gram += weighted.T @ weighted
    return gram
