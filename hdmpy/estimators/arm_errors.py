"""`telasso`'s standard error when an arm is small, or its model large, or the clusters few.

The usual variance takes each arm's fit as known. Here the estimate is written as a weighted sum of
the outcomes, whose residuals are corrected for leverage as those of a regression are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.sandwich import Influence, Sandwich, sandwich
from hdmpy.learners.logistic import free_columns
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import clustered


@dataclass(frozen=True, eq=False)
class ArmModel:
    """One arm's regression.

    Attributes
    ----------
    span : its columns, on its `rows`.
    pull : how the estimate moves with its prediction on each of the sample's rows, if it does.
    """

    rows: Index
    span: Span
    pull: Array | None


def corrected(
    sample: Sample,
    covariance: Covariance,
    models: Sequence[ArmModel],
    weights: Array,
    residual: Array,
    spread: Array,
) -> Sandwich:
    """The variance of Σ weights × errors + Σ spread, where `spread` is that of the effects."""
    weights = weights.copy()
    basis = np.zeros((sample.nobs, sum(model.span.rank for model in models)), order="F")
    first = 0
    for model in models:
        span = model.span
        if model.pull is not None:  # What the propensities leave unbalanced, the regression fits.
            columns, mix = span.influence(span.ids)
            weights[model.rows] += columns @ (mix @ (model.pull @ sample.dense(span.ids)))
        own = span.basis
        if span.absorber:
            own = np.linalg.qr(free_columns(span) * span.root[:, None])[0]
        basis[model.rows, first : first + span.rank] = own
        first += span.rank
    both = Span(sample.root, None, np.arange(first), basis, np.eye(first), np.ones(first))
    if not covariance.clusters:
        rows = clustered([np.arange(sample.nobs)])
        covariance = replace(covariance, errors=rows, clusters=sample.nobs, adapts=False)
    influence = Influence(weights[:, None], np.eye(1), np.arange(1), spread[:, None])
    found = sandwich(both, influence, residual, replace(covariance, kind="CR2"), None)
    if sample.errors.clusters:
        return found
    return replace(found, precision=replace(found.precision, kind="HC2", effective=None, lone=None))
