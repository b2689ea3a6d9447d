"""Summaries of columns that take one pass, since those of the blocks can be merged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmpy.arrays import Array


@dataclass(frozen=True, eq=False)
class Moments:
    """The total weight, and each column's mean and its sum of squares about that."""

    weight: float
    means: Any
    spreads: Any

    @classmethod
    def of(cls, sqrt_weights: Array, values: Array) -> Moments:
        weights = sqrt_weights**2
        weight = float(weights.sum())
        means = weights @ values / (weight or 1)
        return cls(weight, means, weights @ (values - means) ** 2)

    def __add__(self, other: Moments) -> Moments:
        weight, gap = self.weight + other.weight, other.means - self.means
        share = other.weight / (weight or 1)
        spreads = self.spreads + other.spreads + self.weight * share * gap**2
        return Moments(weight, self.means + share * gap, spreads)

    def squares(self, centred: bool) -> Any:
        """About the means, or else about zero."""
        return self.spreads if centred else self.spreads + self.weight * self.means**2


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each column's least and greatest value, and one between them, or else NaN."""

    least: Any
    greatest: Any
    between: Any

    @classmethod
    def of(cls, values: Array) -> Bounds:
        least, greatest = values.min(axis=0), values.max(axis=0)
        below_top = np.where(values < greatest, values, least).max(axis=0)
        return cls(least, greatest, np.where(below_top > least, below_top, np.nan)[()])

    def __add__(self, other: Bounds) -> Bounds:
        known = [
            [own.least, np.fmax(own.least, own.between), own.greatest] for own in (self, other)
        ]
        return self.of(np.concatenate(known))

    @property
    def are_all(self) -> bool:
        """Whether no column has any other value."""
        return bool(np.isnan(self.between).all())
