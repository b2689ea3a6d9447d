"""Variables as blends of a few columns, whose cross-products are known.

Residuals, fitted values and first stages are all linear in the data's columns. So once those
columns' Gram matrix is known, regressions among them need no pass over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, dots
from hdmpy.linalg.cross_products import CrossProducts, Supplier
from hdmpy.rows.column import Column, Factored

MANY = 256  # Variables from which a product of their blends is worth saving.


@dataclass(frozen=True, eq=False)
class Extent:
    """Each variable's length about zero and about its mean, before anything was taken out of it.

    What a regression leaves of it is measured against these.
    """

    sizes: Array
    spreads: Array


class Variables:
    """Some weighted variables, without their fixed effects. They behave like a matrix's columns.

    Attributes
    ----------
    blend : slots × variables.
    """

    __array_ufunc__ = None

    def __init__(self, products: CrossProducts, blend: Array, extent: Extent | None = None) -> None:
        self.products = products
        self.blend = blend
        self._extent = extent

    @classmethod
    def computed(cls, products: CrossProducts, values: Column, width: int) -> Variables:
        """Weighted columns that are free of the fixed effects, each in a new slot."""
        slots = products.add_computed(values, width)
        return cls(products, np.eye(len(products), width, -slots[0]))

    @classmethod
    def side_by_side(cls, parts: Sequence[Variables]) -> Variables:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        height = max(len(part.blend) for part in parts)
        return cls(
            parts[0].products, np.concatenate([part._padded(height) for part in parts], axis=1)
        )

    @classmethod
    def store(cls, parts: Sequence[Variables]) -> None:
        """Compute their values in one pass and keep them, so that no other reads all columns."""
        parts = list(dict.fromkeys(parts))
        stored, first = parts[0].products.rows.store(cls.side_by_side(parts).values), 0
        for part in parts:
            part.values, first = stored[:, first : first + len(part)], first + len(part)

    def __len__(self) -> int:
        return self.blend.shape[1]

    def __getitem__(self, chosen: int | slice | Index) -> Variables:
        """Some of the variables. A single one is still a matrix."""
        if isinstance(chosen, int):
            chosen = slice(chosen, chosen + 1)
        if isinstance(chosen, slice) and chosen.indices(len(self)) == (0, len(self), 1):
            return self  # What is remembered about it then stays in use.
        extent = self._extent
        if extent:
            extent = Extent(extent.sizes[chosen], extent.spreads[chosen])
        return Variables(self.products, self.blend[:, chosen], extent)

    def _padded(self, height: int) -> Array:
        if len(self.blend) >= height:
            return self.blend
        padded = np.zeros((height, len(self)))
        padded[: len(self.blend)] = self.blend
        return padded

    def __add__(self, other: Variables) -> Variables:
        blend = self._padded(len(other.blend)) + other._padded(len(self.blend))
        return Variables(self.products, blend)

    def __sub__(self, other: Variables) -> Variables:
        blend = self._padded(len(other.blend)) - other._padded(len(self.blend))
        return Variables(self.products, blend)

    def __mul__(self, factors: Array | float) -> Variables:
        """Each variable times its factor."""
        return Variables(self.products, self.blend * factors)

    def __matmul__(self, mix: Array) -> Variables:
        """Blends of the variables: one for each column of a matrix, or one for a vector."""
        mix = mix if mix.ndim == 2 else mix[:, None]
        return Variables(self.products, (self._thin if mix.shape[1] > MANY else self.blend) @ mix)

    @cached_property
    def _thin(self) -> Array | Sparse:
        """The blend, sparse if it is of many variables that each have little but their own slot."""
        if len(self) > MANY and 30 * np.count_nonzero(self.blend) < self.blend.size:
            return sparse.csc_array(self.blend)
        return self.blend

    @cached_property
    def _with_own_slots(self) -> Array:
        """Slots × variables: the products with the slots that `blend` reaches."""
        height = len(self.blend)
        return (self._thin.T @ self.products.gram[:height, :height]).T

    def cross(self, other: Variables) -> Array:
        """self′other."""
        if other is self:
            return self._thin.T @ self._with_own_slots
        gram = self.products.gram[: len(self.blend), : len(other.blend)]
        if len(self) <= len(other):
            return (self.blend.T @ gram) @ other.blend
        return self.blend.T @ (gram @ other.blend)

    def squares(self) -> Array:
        """Each variable's sum of squares."""
        return np.maximum(dots(self.blend, self._with_own_slots), 0)

    def norms(self) -> Array:
        return np.sqrt(self.squares())

    def bulk(self) -> Array:
        """The sums of squares if nothing cancelled, to which their rounding is proportional."""
        return self.products.gram.diagonal()[: len(self.blend)] @ self.blend**2

    def known_products(self, supplier: Supplier) -> Array | None:
        """Variables × all the columns of a supplier: their products, if those need no pass."""
        return self.products.known_products(supplier, self.blend, self.slots)

    def recomputed(self, chosen: Index) -> Variables:
        """The same variables, with some in slots of their own, so that nothing cancels in them."""
        fresh = self.computed(self.products, self[chosen].factored.values, len(chosen))
        blend = self._padded(len(fresh.blend))
        blend[:, chosen] = fresh.blend
        return Variables(self.products, blend)

    @property
    def extent(self) -> Extent:
        if self._extent:
            return self._extent
        centred = self.blend.copy()
        centred[: int(self.products.has_constant)] = 0  # The other slots have mean zero.
        return Extent(self.norms(), Variables(self.products, centred).norms())

    @property
    def slots(self) -> Index:
        """Those that are in use."""
        return np.nonzero(self.blend.any(axis=1))[0]

    @cached_property
    def factored(self) -> Factored:
        """The slots' columns, and the blend of those."""
        return self.products.factored(self.blend, self.slots)

    @cached_property
    def values(self) -> Column:
        """Rows × variables."""
        return self.products.combine(self.blend, self.slots)

    @property
    def vector(self) -> Column:
        """The values of a single variable."""
        return self.values[:, 0]
