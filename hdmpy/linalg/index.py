"""Linear indices: coefficients on a sample's columns and on its fixed effects, for any row."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column


@dataclass(frozen=True, eq=False)
class LinearIndex:
    """One index, or several if the arrays have a further axis.

    Attributes
    ----------
    coef : on all of the design's columns.
    effects : each factor's levels × variables, numbered as on all the rows.
    """

    coef: Array
    effects: tuple[Array, ...] = ()

    @classmethod
    def fitted(
        cls, sample: Sample, regressors: Projection, values: Column, count: int, unseen: float = 0.0
    ) -> LinearIndex:
        """The least-squares fits of an unweighted matrix. Absent levels get the value `unseen`."""
        weighted, coef = sample.sqrt_weights[:, None] * values, np.zeros((sample.width, count))
        coef[regressors.ids] = regressors.coefficients(regressors.purge(weighted, count))
        return cls.completed(sample, coef, values, unseen)

    @classmethod
    def completed(cls, sample: Sample, coef: Array, values: Column, unseen: float) -> LinearIndex:
        """The same, if the columns' coefficients are known and only the effects are not."""
        left = sample.sqrt_weights[:, None] * values - sample.weighted.combine(coef)
        found = sample.absorbed.fixed_effects(left, coef.shape[1])
        pairs = zip(sample.effects, found, strict=True)
        return cls(coef, tuple(effect.widened(own, unseen) for effect, own in pairs))

    @property
    def first(self) -> LinearIndex:
        return LinearIndex(self.coef[:, 0], tuple(own[..., 0] for own in self.effects))

    def on(self, sample: Sample) -> Column:
        """Its unweighted values."""
        values = sample.unweighted.combine(self.coef)
        for effect, coefficients in zip(sample.effects, self.effects, strict=False):
            values = values + effect.whole.fitted(coefficients)
        return values
