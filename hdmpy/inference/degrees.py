"""Degrees of freedom that differ from one coefficient, or test, to another."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.tolerances import RESIDUE_OF_SIZE


@dataclass(frozen=True, eq=False)
class ScoreCovariances:
    """The covariances Ω of the clusters' CR2 scores, if the errors were independent.

    Attributes
    ----------
    own : clusters × coefficients × coefficients: each cluster with itself.
    loads, core : between two of the clusters that matter most, Ω is loads′ core loads. Covariances
        between any others are left out.
    """

    own: Array
    loads: Array
    core: Array

    def degrees(self, restrictions: Array) -> float:
        """Pustejovsky and Tipton's (2018) η, which for one restriction is Bell and McCaffrey's."""
        values, vectors = np.linalg.eigh(restrictions @ self.own.sum(axis=0) @ restrictions.T)
        if values.min() <= RESIDUE_OF_SIZE / 10 * values.max():
            return float("nan")
        rotation = restrictions.T @ vectors / np.sqrt(values)
        own, loads = rotation.T @ self.own @ rotation, self.loads @ rotation
        variance = (own**2).sum() + (np.einsum("gss->g", own) ** 2).sum()
        pulled = np.einsum("kl,gls->gks", self.core, loads, optimize=True)
        traces = np.zeros((len(loads), len(loads)))
        for g, cluster in enumerate(loads if len(values) > 1 else ()):
            between = cluster.T @ pulled
            between[g] = 0
            variance += (between * between.mT).sum()
            traces[g] = np.einsum("hss->h", between)
        if len(values) == 1:  # Both sums are then the same, and need no loop.
            traces = loads[:, :, 0] @ pulled[:, :, 0].T
            np.fill_diagonal(traces, 0)
            variance += (traces**2).sum()
        return float(len(values) * (len(values) + 1) / (variance + (traces**2).sum()))


@dataclass(frozen=True, eq=False)
class Degrees:
    """Student's degrees of freedom for each coefficient.

    Attributes
    ----------
    covariances : if known, for the coefficients at `places`.
    """

    each: Array
    covariances: ScoreCovariances | None = None
    places: Index | None = None

    def among(self, places: Index, count: int, default: float) -> "Degrees":
        """The same coefficients, at these places in a longer list."""
        each = np.full(count, float(default))
        each[places] = self.each
        return replace(self, each=each, places=places)

    def of(self, restrictions: Array) -> float:
        """The degrees of freedom of the covariance of some linear restrictions."""
        involved = np.abs(restrictions).sum(axis=0) > 0
        places = np.arange(len(self.each)) if self.places is None else self.places
        if self.covariances is None or involved.sum() > involved[places].sum():
            return float(self.each[involved].min())
        scale = np.sqrt(np.einsum("gss->s", self.covariances.own))
        chosen = restrictions[:, places]
        return self.covariances.degrees(chosen * reciprocal(np.abs(chosen) @ scale)[:, None])


def hotelling(degrees: float, count: int) -> tuple[float, float]:
    """What multiplies a Wald statistic over `count`, and the denominator's df, for an F test."""
    denominator = degrees - count + 1
    if not denominator > 0:
        return float("nan"), float("nan")
    return denominator / degrees, denominator
