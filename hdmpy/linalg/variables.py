"""Variables as blends of a few stored columns, whose cross-products are known.

Residuals, fitted values and first stages are all linear in the data's columns. So once those
columns' Gram matrix is known, regressions among them need no pass over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, columns_at, cross, dots, without
from hdmpy.linalg.tiles import assembled, tiles_of
from hdmpy.rows.column import ONES, Column, Factored, derive
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import together

MANY = 256  # Variables from which a product of their blends is worth saving.
MOST_STORED = 4  # Columns that are worth keeping beside the blocks rather than computing again.


class Origin(Protocol):
    """Where some of the stored columns come from."""

    @property
    def tiles(self) -> Column: ...

    def combine(self, places: Index, mix: Array) -> Column: ...
    def known_products(self, left: Index, right: Index | slice) -> Array | None: ...


@dataclass(frozen=True, eq=False)
class Computed:
    """An `Origin` for any matrix."""

    values: Column

    @cached_property
    def tiles(self) -> Column:
        return tiles_of(self.values)

    def combine(self, places: Index, mix: Array) -> Column:
        return derive(columns_at, self.values, places) @ mix

    def known_products(self, left: Index, right: Index | slice) -> None:
        return None


class CrossProducts:
    """The Gram matrix of the columns that a sample's regressions have used so far.

    The columns are weighted, and the fixed effects are taken out of them. Each has a *slot*, and
    slots are only ever added. So a blend that is shorter than the Gram matrix ends in zeros.

    Attributes
    ----------
    has_constant : whether the first slot is the intercept's.
    """

    def __init__(self, rows: Rows, sqrt_weights: Column) -> None:
        self.rows = rows
        self.sqrt_weights = sqrt_weights
        self.gram = np.empty((0, 0))
        self.has_constant = False
        self._origins: list[Origin] = []
        self._orthogonal_to: list[int] = []  # For each origin, a number of leading slots.
        self._homes: list[tuple[int, int]] = []  # For each slot, its origin and its place there.
        self._last_read: tuple[Array, Index, Column] | None = None

    def __len__(self) -> int:
        return len(self.gram)

    def add_constant(self, mass: float) -> "Variables":
        """The intercept's column, whose sum of squares is the sum of the weights."""
        self._record(Computed(self.sqrt_weights[:, None]), np.zeros(1, dtype=np.intp), 0)
        self.gram, self.has_constant = np.array([[mass]]), True
        return Variables(self, np.ones((1, 1)))

    def add(self, origin: Origin, places: Index, orthogonal_to: int = 0) -> Index:
        """Give slots to some columns, which are orthogonal to that many leading slots.

        This takes a pass, unless the origin knows all the products that are needed.
        """
        old, number = len(self), self._number(origin)
        others = np.arange(orthogonal_to, old)
        siblings, sibling_places = self._slots_of(number)
        gram = np.zeros((old + len(places),) * 2)
        gram[:old, :old] = self.gram
        known = origin.known_products(places, np.concatenate([sibling_places, places]))
        if known is not None:
            gram[old:, siblings] = known[:, : len(siblings)]
            gram[old:, old:] = known[:, len(siblings) :]
            others = without(others, siblings)
        if known is None or len(others):
            new, parts = _columns([(origin, places)]), self._by_origin(others)
            sums = [derive(cross, new, _columns([(own, at)])) for _, own, at in parts]
            if known is None:
                sums.append(derive(cross, new, new))
            found = self.rows.sum(together, *sums)
            for (slots, _, _), between in zip(parts, found, strict=False):
                gram[old:, slots] = between
            if known is None:
                gram[old:, old:] = found[-1]
        gram[:old, old:] = gram[old:, :old].T
        self._record(origin, places, orthogonal_to)
        self.gram = gram
        return np.arange(old, len(gram))

    def add_computed(self, values: Column, width: int) -> "Variables":
        """Weighted columns that are free of the fixed effects, as variables."""
        if width <= MOST_STORED or self.rows.keeps_columns:
            values = self.rows.store(values)
        slots = self.add(Computed(values), np.arange(width))
        return Variables(self, np.eye(len(self), width, -slots[0]))

    def _number(self, origin: Origin) -> int:
        for number, known in enumerate(self._origins):
            if known is origin:
                return number
        return len(self._origins)

    def _record(self, origin: Origin, places: Index, orthogonal_to: int) -> None:
        number = self._number(origin)
        if number == len(self._origins):
            self._origins.append(origin)
            self._orthogonal_to.append(orthogonal_to)
        self._homes += [(number, place) for place in places.tolist()]

    def _slots_of(self, number: int) -> tuple[Index, Index]:
        """An origin's slots, and their places in it."""
        pairs = [(slot, home[1]) for slot, home in enumerate(self._homes) if home[0] == number]
        slots, places = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return slots, places

    def read(self, slots: Index) -> tuple[Index, Column]:
        """These slots' columns and perhaps a few more, and the slot of each.

        One handle serves all the variables of a regression, so that a pass reads the data once.
        """
        if not len(slots):
            return slots, ONES[:, None][:, :0]
        most = len(slots) + len(slots) // 8 + MOST_STORED
        if self._last_read:
            is_read, read, columns = self._last_read
            if len(read) <= most and slots[-1] < len(is_read) and is_read[slots].all():
                return read, columns
        parts = self._by_origin(np.arange(len(self)) if len(self) <= most else slots)
        read = np.concatenate([own for own, _, _ in parts])
        columns = _columns([(origin, places) for _, origin, places in parts])
        self._last_read = np.bincount(read) > 0, read, columns
        return read, columns

    def combine(self, blend: Array, slots: Index) -> Column:
        """Rows × variables, from a blend that uses these slots."""
        if self.rows.keeps_columns or not len(slots):  # Then the columns are at hand anyway.
            return self.factored(blend, slots).values
        first, *others = (
            origin.combine(places, blend[own]) for own, origin, places in self._by_origin(slots)
        )
        return sum(others, first)

    def factored(self, blend: Array, slots: Index) -> Factored:
        read, columns = self.read(slots)
        padded = np.zeros((len(self), blend.shape[1]))
        padded[: len(blend)] = blend
        return Factored(columns, padded[read])

    def _by_origin(self, slots: Index) -> list[tuple[Index, Origin, Index]]:
        """Some slots, origin by origin, with their places there and in that order."""
        by_number: dict[int, list[tuple[int, int]]] = {}
        for slot in slots.tolist():
            number, place = self._homes[slot]
            by_number.setdefault(number, []).append((place, slot))
        parts = []
        for number, pairs in by_number.items():
            places, own = np.array(sorted(pairs)).T
            parts.append((own, self._origins[number], places))
        return parts

    def known_products(self, origin: Origin, variables: "Variables") -> Array | None:
        """Variables × all the columns of an origin: their products, if those need no pass."""
        number = self._number(origin)
        if number == len(self._origins):
            return None
        slots = variables.slots[variables.slots >= self._orthogonal_to[number]]
        homes = [self._homes[slot] for slot in slots.tolist()]
        if any(own != number for own, _ in homes):
            return None
        places = np.array([place for _, place in homes], dtype=np.intp)
        products = origin.known_products(places, slice(None))
        return None if products is None else variables.blend[slots].T @ products


def _columns(parts: list[tuple[Origin, Index]]) -> Column:
    arguments = [item for origin, places in parts for item in (origin.tiles, places)]
    return derive(assembled, *arguments, width=sum(len(places) for _, places in parts))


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
    def side_by_side(cls, parts: Sequence["Variables"]) -> "Variables":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        height = max(len(part.blend) for part in parts)
        return cls(
            parts[0].products, np.concatenate([part._padded(height) for part in parts], axis=1)
        )

    def __len__(self) -> int:
        return self.blend.shape[1]

    def __getitem__(self, chosen: int | slice | Index) -> "Variables":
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

    def __add__(self, other: "Variables") -> "Variables":
        blend = self._padded(len(other.blend)) + other._padded(len(self.blend))
        return Variables(self.products, blend)

    def __sub__(self, other: "Variables") -> "Variables":
        blend = self._padded(len(other.blend)) - other._padded(len(self.blend))
        return Variables(self.products, blend)

    def __mul__(self, factors: Array | float) -> "Variables":
        """Each variable times its factor."""
        return Variables(self.products, self.blend * factors)

    def __matmul__(self, mix: Array) -> "Variables":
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

    def cross(self, other: "Variables") -> Array:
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

    def recomputed(self, chosen: Index) -> "Variables":
        """The same variables, with some in slots of their own, so that nothing cancels in them."""
        fresh = self.products.add_computed(self[chosen].factored.values, len(chosen))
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
