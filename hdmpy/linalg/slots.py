"""Which slot of the cross-products holds each of the design's columns."""

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, union
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.purged import Purged
from hdmpy.linalg.source import Reader
from hdmpy.linalg.variables import Extent, Variables

FEW = 3  # So few columns, such as the outcome or the targets, are asked for again and again.


class Slots:
    """Turns numbered columns into variables, and reads each from the data once.

    A column is stored as what the `base` projection leaves of it, as in the Frisch–Waugh–Lovell
    theorem. So no mean or kept term cancels in the Gram matrix.

    Attributes
    ----------
    absorbed : the fixed effects and the intercept.
    base : those and the kept columns, if all of them are dense.
    main : the candidates, the targets and the outcome, once a Lasso has asked for them.
    """

    def __init__(self, reader: Reader, empty: Projection) -> None:
        self.absorbed = self.base = empty
        self.main: Purged | None = None
        self._reader = reader
        self._products = empty.basis.products
        self._base_slots = 0
        self._added: list[tuple[Index, Purged, Index]] = []
        self._remembered: dict[tuple[int, ...], Variables] = {}

        # A column is its slot plus a blend of the slots that the base had when it was added.
        width = len(reader.source.is_sparse)
        self._slot = np.full(width, -1)
        self._place_in_main = np.full(width, -1)
        self._on_base = np.zeros((0, width))
        self._is_live = np.ones(width, dtype=bool)
        self._sizes, self._spreads = np.zeros((2, width))

    def centre(self, intercept: Index, total_weight: float) -> None:
        """Start the base with the intercept, whose Gram matrix needs no pass."""
        self._products.add_constant(total_weight)
        size = np.sqrt([total_weight])
        self._slot[intercept], self._sizes[intercept] = 0, size
        transform = 1 / size[:, None]
        basis = Variables(self._products, transform)
        self._set_base(Projection(basis, None, intercept, transform, size, self.base.slack))

    def partial_out(self, ids: Index) -> None:
        """Add some columns to the base."""
        if len(ids):
            self._set_base(self.base.extended(self.variables(ids), ids))

    def _set_base(self, base: Projection) -> None:
        self.base, self._base_slots = base, len(self._products)
        added = np.zeros((self._base_slots - len(self._on_base), len(self._slot)))
        self._on_base = np.vstack([self._on_base, added])

    def read_main(self, ids: Index, paired: Index) -> Purged:
        self.main = self._purged(ids, paired)
        self._place_in_main[ids] = np.arange(len(ids))
        return self.main

    def _purged(self, ids: Index, paired: Index) -> Purged:
        return self.base.purge_tiles(self._reader.tiles(ids), len(ids), paired)

    def variables(self, ids: Index) -> Variables:
        if len(ids) > FEW:
            return self._variables(ids)
        key = tuple(ids.tolist())
        if key not in self._remembered:
            self._remembered[key] = self._variables(ids)
        return self._remembered[key]

    def _variables(self, ids: Index) -> Variables:
        self.ensure(ids)
        blend = np.zeros((len(self._products), len(ids)))
        blend[: self._base_slots] = self._on_base[:, ids]
        blend[self._slot[ids], np.arange(len(ids))] += self._is_live[ids]
        return Variables(self._products, blend, Extent(self._sizes[ids], self._spreads[ids]))

    def ensure(self, ids: Index) -> None:
        """Give slots to those of these columns that have none."""
        ids = ids[self._slot[ids] < 0]
        if not len(ids):
            return
        ids = union(ids)
        in_main = ids[self._place_in_main[ids] >= 0] if self.main else NOTHING
        if self.main and len(in_main):
            self._add(in_main, self.main, self._place_in_main[in_main])
        others = ids[self._slot[ids] < 0]
        if len(others):
            places = np.arange(len(others))
            self._add(others, self._purged(others, paired=places), places)

    def _add(self, ids: Index, purged: Purged, places: Index) -> None:
        self._slot[ids] = self._products.add(purged, places, orthogonal_to=self._base_slots)
        self._added.append((ids, purged, places))
        on_base = self.base.basis.blend @ purged.loads[:, places]
        self._on_base[: len(on_base), ids] = on_base
        self._is_live[ids] = purged.norms[places] > 0
        self._sizes[ids], self._spreads[ids] = purged.sizes[places], purged.spreads[places]

    def on_absorber(self, coefficients: Array) -> Array | None:
        """The fixed effects' part of blends of the columns, if all that they use have slots."""
        if coefficients[self._slot < 0].any():
            return None
        parts = [own.absorbed[:, places] @ coefficients[ids] for ids, own, places in self._added]
        return np.sum(parts, axis=0)
