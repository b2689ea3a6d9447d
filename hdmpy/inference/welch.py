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
    pools : pools × strata: strata whose variances are estimated from the same errors count as one.
    most : a bound on the degrees of freedom.
    """

    mix: Array
    periods: Array
    loads: Array
    noise: Array
    pools: Array
    most: float

    @property
    def variances(self) -> Array:
        return np.array([self._covariances(row[None]).sum() for row in self.mix])

    def _covariances(self, blends: Array) -> Array:
        """Pools × blends × blends."""
        used = blends.any(axis=0)
        by_period = (blends[:, used] * self.loads[:, None, used]) @ self.periods[used]
        return np.tensordot(self.pools, by_period @ by_period.mT, 1)

    def _noise(self, weights: Array) -> Array:
        """Each pool's, as a mean over the contrasts under some weights."""
        weighted, plain = (self.pools @ (self.loads**2 * own) for own in (self.noise, 1))
        return weights @ weighted.T * reciprocal(weights @ plain.T)

    def degrees(self, restrictions: Array) -> float:
        blends, count = restrictions @ self.mix, len(restrictions)
        covariances = self._covariances(blends)
        if (whitener := whitening(covariances.sum(axis=0))) is None:
            return float("nan")
        shares = whitener.T @ covariances @ whitener
        noise = self._noise(((whitener.T @ blends) ** 2).sum(axis=0))
        spreads = (shares**2).sum(axis=(1, 2)) + np.einsum("sjj->s", shares) ** 2
        return float(min(count * (count + 1) / (noise @ spreads), self.most))

    def each(self) -> Array:
        """Those of each estimate alone."""
        variances = np.array([self._covariances(row[None])[:, 0, 0] for row in self.mix])
        noise = self._noise(self.mix**2)
        return np.minimum(
            variances.sum(axis=1) ** 2 / (noise * variances**2).sum(axis=1), self.most
        )
