"""Clustered errors that hold when few clusters inform an estimate."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal, squares
from hdmpy.inference.degrees import Degrees, Moments
from hdmpy.inference.hat_blocks import HatBlocks
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import Part

FEW = 50  # Below this many effective clusters the default is CR2.
LEADING = 300  # Clusters whose covariances with each other count in the degrees of freedom.
HIDDEN = 0.01  # A cluster is lone if it hides this share of an estimate's variance.


def cluster_sums(groups: Index, values: Array) -> Array:
    return Part(groups=groups).summer(np.ones(len(groups))) @ values


def effective_clusters(groups: Index, weights: Array) -> Array:
    """(Σγ)²/Σγ² for each estimate, where γ adds up a cluster's squared weights."""
    gamma = cluster_sums(groups, weights**2)
    gamma = gamma * reciprocal(gamma.sum(axis=0))
    return reciprocal(squares(gamma))


def bias_reduced(blocks: HatBlocks, residual: Array, weights: Array) -> tuple[Array, Degrees]:
    """CR2's residuals, and Bell and McCaffrey's (2002) degrees of freedom for some estimates."""
    root, groups = blocks.root, blocks.groups
    weights = weights * root[:, None]
    adjusted, hidden = blocks.power(np.column_stack([residual / root, weights]), -0.5)
    visible, count = weights - hidden[:, 1:], weights.shape[1]
    own = np.empty((groups.max() + 1, count, count))
    for k in range(count):
        own[:, k] = cluster_sums(groups, visible * visible[:, [k]])
    variances = np.einsum("gss->gs", own)
    importance = (variances * reciprocal(variances.sum(axis=0))).max(axis=1, initial=0)
    leading = np.sort((-importance).argsort(kind="stable")[:LEADING])
    moments = Moments(own, blocks.loads(adjusted[:, 1:], leading), blocks.core)
    each = np.array([moments.degrees(row[None]) for row in np.eye(count)])
    return adjusted[:, 0] * root, Degrees(each, moments)


def jackknifed(blocks: HatBlocks, residual: Array) -> Array:
    """CR3's residuals: those of fits that leave each cluster out, times √((G − 1)/G)."""
    return blocks.power(residual[:, None], -1)[0][:, 0] * np.sqrt(1 - 1 / (blocks.groups.max() + 1))


def hidden_weights(span: Span, groups: Index, weights: Array) -> Array:
    """The part of each estimate's weights whose errors no residual can show.

    It is not zero where one cluster alone identifies the estimate, as a single treated state does.
    """
    gamma = cluster_sums(groups, weights**2)
    shares = gamma * reciprocal(gamma.sum(axis=0))
    if not (shares > 0.1).any():
        return np.zeros(weights.shape)
    blocks = HatBlocks(span, groups)
    if not blocks.is_feasible:  # Without leverages, only a cluster with nearly all weight shows.
        return weights * (shares > 0.9)[groups]
    hidden = blocks.power(weights, 1)[1]
    return hidden * (cluster_sums(groups, hidden**2) > HIDDEN * gamma.sum(axis=0))[groups]


@dataclass(frozen=True, eq=False)
class Borrowed:
    """Scores, one for each cluster, whose squares add up to a lone cluster's variance."""

    scores: Array
    degrees: float


def borrowed(kept: Span, groups: Index, hidden: Array, scaled: Array) -> Borrowed | None:
    """The variance of a lone cluster's share of one estimate, from the other clusters.

    The fixed effects and kept terms carry its contrast, such as after less before, over to the
    clusters that it is compared with (Conley and Taber, 2011). Their variances are fitted as one
    part that falls with a cluster's size and one that does not (Ferman and Pinto, 2019).
    """
    is_lone = np.bincount(groups, hidden**2) > 0
    contrast = (hidden - kept.residual(hidden)) * ~is_lone[groups]
    mass = np.bincount(groups, kept.root**2)

    def parts(weights: Array) -> Array:
        return np.column_stack(
            [np.bincount(groups, weights**2), np.bincount(groups, np.abs(weights) * kept.root) ** 2]
        )

    # Period effects spread a share of the contrast like the cluster's own; chance spreads less.
    share = mass[is_lone].sum() / mass.sum()
    if squares(contrast) < 0.5 * share * (1 - share) * squares(hidden):
        return None
    known, wanted = parts(contrast), parts(hidden).sum(axis=0)
    donors = known[:, 0] > 1e-9 * known[:, 0].max()
    scores = np.bincount(groups, contrast * scaled)
    if donors.sum() < 2 or not scores[donors].any():
        return None
    multiples, variances = _variance_model(known[donors] / wanted, scores[donors] ** 2)
    scores[~donors] = 0
    scores[donors] *= np.sqrt(multiples)
    terms = multiples * variances
    return Borrowed(scores, max(terms.sum() ** 2 / squares(terms) - 1, 1))


def _variance_model(parts: Array, observed: Array) -> tuple[Array, Array]:
    """Fit variances as blends of two parts, each scaled so that the lone cluster's is one.

    Returns the multiples of `observed` that add up to the lone cluster's, and the fitted variances.
    """
    mixes = np.linspace(0, 1, 21)
    shapes = np.outer(mixes, parts[:, 0]) + np.outer(1 - mixes, parts[:, 1])
    levels = (observed / shapes).mean(axis=1)
    # Average over the blends by their normal likelihood, which is steadier than the best one.
    likelihood = -0.5 * (np.log(shapes).sum(axis=1) + len(observed) * np.log(levels))
    chances = np.exp(likelihood - likelihood.max())
    chances /= chances.sum()
    return chances @ (1 / shapes) / len(observed), (chances * levels) @ shapes
