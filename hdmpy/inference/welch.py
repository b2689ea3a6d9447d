"""Degrees of freedom for a covariance that adds up the estimated ones of a few strata."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, reciprocal
from hdmpy.inference.degrees import whitening


@dataclass(frozen=True, eq=False)
class Welch:
    """The `WorkingModel` of blends of contrasts, each between two periods.

    Every stratum's covariance counts as a Wishart matrix. Their sum gets the degrees of freedom
    that match its variance, which for one estimate are Welch's and Satterthwaite's.

    Attributes
    ----------
    mix : estimates × contrasts.
    periods : contrasts × periods: one in a period, and minus one in its base.
    loads : strata × contrasts: the signed root of a stratum's variance in a contrast.
    noise : strata × contrasts: one over the degrees of freedom of that variance's estimate.
    most : a bound on the degrees of freedom.
    """

    mix: Array
    periods: Array
    loads: Array
    noise: Array
    most: float

    @property
    def variances(self) -> Array:
        return np.array([self._covariances(row[None]).sum() for row in self.mix])

    def _covariances(self, blends: Array) -> Array:
        """Strata × blends × blends."""
        used = blends.any(axis=0)
        by_period = (blends[:, used] * self.loads[:, None, used]) @ self.periods[used]
        return by_period @ by_period.mT

    def degrees(self, restrictions: Array) -> float:
        blends, count = restrictions @ self.mix, len(restrictions)
        covariances = self._covariances(blends)
        if (whitener := whitening(covariances.sum(axis=0))) is None:
            return float("nan")
        shares = whitener.T @ covariances @ whitener
        importance = self.loads**2 * ((whitener.T @ blends) ** 2).sum(axis=0)
        noise = (importance * self.noise).sum(axis=1) * reciprocal(importance.sum(axis=1))
        spreads = (shares**2).sum(axis=(1, 2)) + np.einsum("sjj->s", shares) ** 2
        return float(min(count * (count + 1) / (noise @ spreads), self.most))

    def each(self) -> Array:
        """Those of each estimate alone."""
        variances = np.array([self._covariances(row[None])[:, 0, 0] for row in self.mix])
        weights = self.mix**2
        noise = weights @ (self.loads**2 * self.noise).T * reciprocal(weights @ self.loads.T**2)
        return np.minimum(
            variances.sum(axis=1) ** 2 / (noise * variances**2).sum(axis=1), self.most
        )
