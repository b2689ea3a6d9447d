"""Degrees of freedom that differ from one coefficient, or test, to another."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.tolerances import RESIDUE_OF_SIZE


class WorkingModel(Protocol):
    """How an estimated covariance would vary, if the errors were independent and alike."""

    @property
    def variances(self) -> Array:
        """Each coefficient's, up to one factor."""

    def degrees(self, restrictions: Array) -> float:
        """Those of the covariance of some linear restrictions; NaN if it is singular."""


def whitening(covariance: Array) -> Array | None:
    """What turns some estimates into uncorrelated ones of unit variance, if any can."""
    values, vectors = np.linalg.eigh(covariance)
    if values.min() <= RESIDUE_OF_SIZE / 10 * values.max():
        return None
    return vectors / np.sqrt(values)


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

    @property
    def variances(self) -> Array:
        return np.einsum("gss->s", self.own)

    def degrees(self, restrictions: Array) -> float:
        """Pustejovsky and Tipton's (2018) η, which for one restriction is Bell and McCaffrey's."""
        whitener = whitening(restrictions @ self.own.sum(axis=0) @ restrictions.T)
        if whitener is None:
            return float("nan")
        rotation, count = restrictions.T @ whitener, len(restrictions)
        own, loads = rotation.T @ self.own @ rotation, self.loads @ rotation
        variance = (own**2).sum() + (np.einsum("gss->g", own) ** 2).sum()
        pulled = np.einsum("kl,gls->gks", self.core, loads, optimize=True)
        traces = np.zeros((len(loads), len(loads)))
        for g, cluster in enumerate(loads if count > 1 else ()):
            between = cluster.T @ pulled
            between[g] = 0
            variance += (between * between.mT).sum()
            traces[g] = np.einsum("hss->h", between)
        if count == 1:  # Both sums are then the same, and need no loop.
            traces = loads[:, :, 0] @ pulled[:, :, 0].T
            np.fill_diagonal(traces, 0)
            variance += (traces**2).sum()
        return float(count * (count + 1) / (variance + (traces**2).sum()))


@dataclass(frozen=True, eq=False)
class Degrees:
    """Student's degrees of freedom for each coefficient.

    Attributes
    ----------
    covariances : if known, for the coefficients at `places`.
    """

    each: Array
    covariances: WorkingModel | None = None
    places: Index | None = None

    def among(self, places: Index, count: int, default: float) -> Degrees:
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
        scale = np.sqrt(self.covariances.variances)
        chosen = restrictions[:, places]
        return self.covariances.degrees(chosen * reciprocal(np.abs(chosen) @ scale)[:, None])


def hotelling(degrees: float, count: int) -> tuple[float, float]:
    """What multiplies a Wald statistic over `count`, and the denominator's df, for an F test."""
    denominator = degrees - count + 1
    if not denominator > 0:
        return float("nan"), float("nan")
    return denominator / degrees, denominator
