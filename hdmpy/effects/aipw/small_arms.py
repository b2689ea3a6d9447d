"""`telasso`'s standard error when an arm is small, or its model large, or the clusters few.

The usual variance takes each arm's fit as known. Here the estimate is written as a weighted sum of
the outcomes, whose residuals are corrected for leverage as those of a regression are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from hdmpy.arrays import cross
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.sandwich import Ingredients, Sandwich, sandwich
from hdmpy.linalg.cholesky import invert_lower
from hdmpy.linalg.hat import Hat
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, Factored, stack
from hdmpy.rows.groups import Groups


@dataclass(frozen=True, eq=False)
class ArmRegression:
    """One arm's regression.

    Attributes
    ----------
    regressors : its columns, on the rows that are `is_inside` it.
    pull : how the estimate moves with its prediction on each of the sample's rows, if it does.
    """

    is_inside: Column
    regressors: Projection
    pull: Column | None


def corrected(
    sample: Sample,
    covariance: Covariance,
    regressions: Sequence[ArmRegression],
    weights: Column,
    residual: Column,
    effects: Column,
) -> Sandwich:
    """The variance of Σ weights × errors + Σ effects, where the effects have mean zero."""
    for arm in regressions:
        if arm.pull is not None:  # What the propensities leave unbalanced, the regression fits.
            ids = arm.regressors.ids
            imbalance = sample.rows.sum(cross, arm.pull, sample.weighted.dense(ids))
            own = arm.regressors.weights(ids)
            weights = weights + arm.is_inside * (own.columns @ (own.mix @ imbalance))

    bases = [_orthonormal(arm.regressors) for arm in regressions]
    inside = (
        arm.is_inside[:, None] * own.columns for arm, own in zip(regressions, bases, strict=True)
    )
    both = Factored(stack(*inside), linalg.block_diag(*(own.mix for own in bases)))
    if not covariance.clusters:  # HC2 is CR2 with each row as a cluster.
        each_row = ScoreVariance.clustered(
            sample.rows, [Groups.of(sample.rows, np.arange(sample.nobs))]
        )
        covariance = replace(
            covariance, score_variance=each_row, clusters=sample.nobs, adapts=False
        )
    ingredients = Ingredients(
        hat=Hat(sample.rows, both),
        weights=None,
        tested=np.arange(1),
        tested_weights=weights[:, None],
        residual=residual,
        rss=np.nan,
        extra=effects[:, None],
    )
    found = sandwich(ingredients, replace(covariance, kind="CR2"))
    if sample.score_variance.clusters:
        return found
    return replace(found, precision=replace(found.precision, kind="HC2", effective=None, lone=None))


def _orthonormal(regressors: Projection) -> Factored:
    spanning = regressors.dense_columns()
    if regressors.absorber is None:
        return spanning
    gram = regressors.rows.sum(cross, spanning.columns, spanning.columns)
    return Factored(spanning.columns, invert_lower(np.linalg.cholesky(gram)).T)
