"""The covariance of a regression's coefficients, under the model's errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, Sparse
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.few_clusters import (
    FEW,
    bias_reduced,
    borrowed,
    effective_clusters,
    hidden_weights,
    jackknifed,
)
from hdmpy.inference.few_periods import correction, persistence
from hdmpy.inference.hat_blocks import HatBlocks
from hdmpy.linalg.projection import Span


@dataclass(frozen=True, eq=False)
class Precision:
    """How the errors of the tested coefficients were found.

    Attributes
    ----------
    kind : the covariance, once the default is resolved.
    degrees : their degrees of freedom, if those are not the usual ones.
    effective : the effective number of clusters behind each.
    lone : whether one cluster alone identifies each.
    borrowed : whether such a cluster's variance came from the others.
    repaired : whether a negative variance forced the conservative form of the covariance.
    """

    kind: str
    degrees: Degrees | None = None
    effective: Array | None = None
    lone: Array | None = None
    borrowed: bool = False
    repaired: bool = False


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A covariance, and the rescaled residuals whose plain sandwich gives it."""

    cov: Array
    scaled: Array
    precision: Precision


@dataclass(frozen=True, eq=False)
class Influence:
    """Coefficients as sums over rows: their weights are ``columns @ mix``.

    Attributes
    ----------
    tested : the places of those that inference is about.
    extra : further scores that add to theirs, rows × tested.
    """

    columns: Array | Sparse
    mix: Array
    tested: Index
    extra: Array | None = None

    @cached_property
    def weights(self) -> Array:
        """Rows × tested."""
        return self.columns @ self.mix[:, self.tested]


def sandwich(
    span: Span, influence: Influence, residual: Array, covariance: Covariance, root: Array | None
) -> Sandwich:
    """`root` holds √w if the rows are weighted by choice, and not by their precision."""
    if not covariance.errors.clusters:
        scaled = [covariance.scale(residual, span)]
        found = _assembled(influence, scaled, covariance, Precision(covariance.kind))
        return (
            _for_few_periods(found, influence, covariance) if covariance.period_degrees else found
        )

    clusterings, weights = covariance.errors.clusters, influence.weights
    counts = np.array([effective_clusters(groups, weights) for groups in clusterings])
    scaled, precision = _by_cluster(span, weights, residual, covariance, root, counts.min(axis=0))

    # A lone cluster is sought in the clustering that has fewest effective ones.
    fewest = int(counts.min(axis=1, initial=np.inf).argmin())
    hidden = hidden_weights(span, clusterings[fewest], weights)
    lone = np.abs(hidden).sum(axis=0) > 0
    found = _assembled(influence, scaled, covariance, replace(precision, lone=lone))
    if lone.any() and covariance.adapts:
        own = scaled[min(fewest, len(scaled) - 1)]
        return _with_borrowed(found, influence.tested, hidden, clusterings[fewest], own, covariance)
    if precision.kind == "CR3":
        _blank(found.cov, influence.tested[lone])
    return found


def _for_few_periods(found: Sandwich, influence: Influence, covariance: Covariance) -> Sandwich:
    errors, scale, each = covariance.errors, np.ones(len(found.cov)), []
    for place, weights in zip(influence.tested, influence.weights.T, strict=True):
        rho = persistence(errors, weights * found.scaled) if covariance.fits_persistence else 0
        factor, degrees = correction(errors, rho)
        scale[place] = np.sqrt(factor / covariance.period_factor)
        each.append(degrees)
    precision = replace(found.precision, degrees=Degrees(np.array(each)))
    return Sandwich(found.cov * scale * scale[:, None], found.scaled, precision)


def _by_cluster(
    span: Span,
    weights: Array,
    residual: Array,
    covariance: Covariance,
    root: Array | None,
    effective: Array,
) -> tuple[list[Array], Precision]:
    """The residuals for each part of a clustered variance, or one set for all parts."""
    kind = "CR2" if covariance.adapts and (effective < FEW).any() else covariance.kind
    if kind not in ("CR2", "CR3"):
        return [covariance.scale(residual, span)], Precision(kind, effective=effective)

    convention = root if kind == "CR2" else None
    parts = [HatBlocks(span, np.asarray(p.groups), convention) for p in covariance.errors.parts]
    if not all(blocks.is_feasible for blocks in parts):
        if not covariance.adapts:
            raise ValueError(
                f"{kind} needs each cluster's leverages, and there are too many fixed effects that "
                'cut across the clusters. Use cov_type="CR1".'
            )
        # The effective number of clusters can still set the degrees of freedom.
        degrees = Degrees(np.maximum(effective - 1, 1))
        scaled = replace(covariance, kind="CR1").scale(residual, span)
        return [scaled], Precision("CR1", degrees, effective)
    if kind == "CR3":
        return [jackknifed(blocks, residual) for blocks in parts], Precision(kind, None, effective)

    reduced = [bias_reduced(blocks, residual, weights) for blocks in parts]
    degrees = reduced[0][1]
    if len(reduced) > 1:
        degrees = Degrees(np.minimum(degrees.each, reduced[1][1].each))
    return [scaled for scaled, _ in reduced], Precision(kind, degrees, effective)


def _assembled(
    influence: Influence, scaled: list[Array], covariance: Covariance, precision: Precision
) -> Sandwich:
    """Add up the error structure's parts, each with its own residuals or all with the same."""
    errors, terms = covariance.errors, []
    for k, part in enumerate(errors.parts):
        residual = errors.pooled(scaled[min(k, len(scaled) - 1)])
        if influence.extra is None:
            term = part.covariance(influence.columns, influence.mix, residual)
        else:
            scores = influence.weights * residual[:, None] + influence.extra
            term = part.covariance(scores, np.eye(scores.shape[1]), np.ones(len(scores)))
        terms.append(part.weight * term)
    cov = np.sum(terms, axis=0)
    checked = influence.tested if len(influence.tested) else slice(None)
    if len(terms) > 1 and (cov.diagonal()[checked] < 0).any():
        cov, precision = cov - terms[-1], replace(precision, repaired=True)
    return Sandwich((cov + cov.T) / 2, scaled[0], precision)


def _with_borrowed(
    found: Sandwich,
    tested: Index,
    hidden: Array,
    groups: Index,
    scaled: Array,
    covariance: Covariance,
) -> Sandwich:
    """Add what lone clusters hide. An estimate with nothing to borrow from gets no variance."""
    cov, known = found.cov.copy(), found.precision.degrees
    each = known.each.copy() if known else np.full(len(tested), covariance.clusters - 1.0)
    scores, unknown = np.zeros((groups.max() + 1, len(tested))), []
    for k in np.flatnonzero(hidden.any(axis=0)):
        loan = borrowed(covariance.kept, groups, hidden[:, k], scaled)
        if loan is None:
            unknown.append(tested[k])
            continue
        scores[:, k] = loan.scores
        dominates = loan.scores @ loan.scores > cov[tested[k], tested[k]]
        each[k] = loan.degrees if dominates else np.fmin(loan.degrees, each[k])
    cov[np.ix_(tested, tested)] += scores.T @ scores
    _blank(cov, np.array(unknown, dtype=np.intp))
    precision = replace(found.precision, degrees=Degrees(each), borrowed=bool(scores.any()))
    return Sandwich(cov, found.scaled, precision)


def _blank(cov: Array, places: Index) -> None:
    cov[places], cov[:, places] = np.nan, np.nan
