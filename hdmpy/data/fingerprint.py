"""A digest of a design, which tells whether data given later is still the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.columns import Columns
from hdmpy.tolerances import RESIDUE_OF_SIZE

SAME = 1e-9  # Sums that differ by less than this share were only added in another order.
KEY_STEPS = 4093.3  # A column's range is cut into this many, which rounding does not cross.


def row_weights(key: Array) -> Array:
    """3 × rows: two pseudo-random weights that each row's key fixes, and ones."""
    halves = pd.util.hash_array(key).view(np.int32).reshape(-1, 2)
    return np.vstack([halves.T / 2**31, np.ones(len(key))])


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Labels, and each column's sums under two sets of pseudo-random weights.

    A row's weights are a hash of its own values. So the sums ignore the order of the rows, but
    change when one column is shuffled against the others.
    """

    names: list[str]
    levels: list[pd.Index]
    sums: Array

    @classmethod
    def of(cls, columns: Columns, keys: Sequence[Array], levels: list[pd.Index]) -> Fingerprint:
        """`keys` are the vectors that tell the rows apart, and `levels` the groups' labels."""
        key = np.zeros(len(keys[0]))
        for values in keys:
            low = values.min()
            spread = float(values.max() - low)
            key = np.pi * key + np.floor((values - low) * (KEY_STEPS / (spread or 1)) + 0.37)
        weights = row_weights(key)
        sums = [columns.inner(weights), np.array([weights @ values for values in keys]).T]
        return cls(columns.names, levels, np.hstack(sums))

    def matches(self, other: Fingerprint) -> bool:
        if self.names != other.names or self.sums.shape != other.sums.shape:
            return False
        if not all(map(pd.Index.equals, self.levels, other.levels, strict=False)):
            return False
        # Rounding grows with the plain sum, which is large if a column is far from zero.
        tolerance = SAME * np.abs(self.sums[:2]).sum(axis=0) + RESIDUE_OF_SIZE * np.abs(
            self.sums[2]
        )
        return bool((np.abs(self.sums[:2] - other.sums[:2]) <= tolerance).all())
