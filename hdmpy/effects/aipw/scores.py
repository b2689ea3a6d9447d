"""The doubly robust scores, and the effect that their means give."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Index
from hdmpy.effects.aipw.arms import Arms
from hdmpy.effects.aipw.models import ArmLearner, Models, Predictions
from hdmpy.effects.aipw.small_arms import ArmRegression, corrected
from hdmpy.effects.estimate import Estimate, median_over_splits
from hdmpy.inference.few_clusters import FEW, cluster_shares, effective_clusters
from hdmpy.inference.influence import Influence
from hdmpy.inference.sandwich import Precision
from hdmpy.learners.problem import LassoProblem
from hdmpy.rows.column import Column, choose, derive, stack
from hdmpy.rows.sums import total

NO_TAKE_UP = 1e-9  # An instrument that moves the treatment by less identifies nothing.


@dataclass(frozen=True, eq=False, kw_only=True)
class AIPWEstimate(Estimate):
    """An estimate, with the models on all rows and the propensities that it used."""

    models: Models
    propensity: Column


def score(
    arms: Arms, value: Column, predicted: tuple[Column, Column], propensity: Column
) -> Column:
    """The doubly robust score for the effect of assignment on a value."""
    z, m, (untreated, treated) = arms.assigned, arms.clipped(propensity), predicted
    correction = (1 - z) * (value - untreated) / (1 - m)
    if arms.options.on_treated:
        return value - untreated - correction
    return treated - untreated + z * (value - treated) / m - correction


def ratio(arms: Arms, above: Column, below: Column) -> Estimate:
    """One mean over another, with the delta method's variance."""
    sample, covariance, sqrt_weights = arms.sample, arms.covariance, arms.sample.sqrt_weights
    numerator, denominator = total(sample.rows, stack(above, below) * _weights(arms)[:, None])
    if abs(denominator) < NO_TAKE_UP * sample.nobs:
        return Estimate.unidentified(1)
    effect = numerator / denominator
    residuals = sqrt_weights * (above - effect * below) * np.sqrt(covariance.factor(rank=1))
    influence = Influence(1, sqrt_weights[:, None] / denominator, residuals[:, None])
    return Estimate(
        coef=np.array([effect]),
        cov=influence.covariance(sample.score_variance),
        df_resid=covariance.df_resid(rank=1),
        influence=influence,
        design=arms.design,
    )


def _weights(arms: Arms) -> Column:
    return arms.sample.sqrt_weights * arms.sample.sqrt_weights


def average_effect(
    arms: Arms, predicted: Predictions, controls: list[Index] | None, is_long: bool = False
) -> Estimate:
    """The effect. `controls` are those of each arm's regression, unless it is cross-fitted.

    With `is_long` they are many, so the standard error must allow for them.
    """
    sample, z, outcome = arms.sample, arms.assigned, arms.design.observed
    of_outcome = score(arms, outcome, predicted.outcome, predicted.propensity)
    of_take_up = score(arms, arms.treated, predicted.take_up, predicted.propensity)
    estimate = ratio(arms, of_outcome, of_take_up)
    if estimate.influence is None:
        return estimate

    # The estimate's error is Σ weights × errors, plus that of averaging the effects.
    m, scale = arms.clipped(predicted.propensity), estimate.influence.weights[:, 0]
    (effect,) = estimate.coef
    net = outcome - effect * arms.treated
    net0, net1 = (g - effect * r for g, r in zip(predicted.outcome, predicted.take_up, strict=True))
    pulls: list[Column | None]
    if arms.options.on_treated:
        weights = scale * (z - (1 - z) * m / (1 - m))
        residual, effects = net - net0, 0 * net
        pulls = [-weights, None]
    else:
        weights = scale * (z / m - (1 - z) / (1 - m))
        residual, effects = net - choose(z, net1, net0), net1 - net0
        pulls = [scale * ((1 - z) / (1 - m) - 1), scale * (1 - z / m)]

    effective, has_few_clusters = None, False
    if clusterings := sample.score_variance.clusters:
        shares = [cluster_shares(sample.rows, groups, weights[:, None]) for groups in clusterings]
        effective = np.min([effective_clusters(own) for own in shares], axis=0)
        has_few_clusters = arms.covariance.adapts and effective[0] < FEW
    if not (is_long or arms.is_small or has_few_clusters):
        return replace(estimate, precision=Precision(arms.covariance.kind, effective=effective))

    regressions = []
    for arm, (own, pull) in enumerate(zip(arms.samples, pulls, strict=True)):
        if controls is None or pull is None:
            regressions.append(ArmRegression(z.equals(arm), own.absorbed, None))
        else:
            regressions.append(ArmRegression(z.equals(arm), own.controlling(controls[arm]), pull))
    residual, effects = sample.sqrt_weights * residual, sample.sqrt_weights * scale * effects
    found = corrected(sample, arms.covariance, regressions, weights, residual, effects)
    return replace(estimate, cov=found.cov, influence=found.influence, precision=found.precision)


def in_sample(arms: Arms, models: Models, is_long: bool = False) -> AIPWEstimate:
    """The effect from models that were fitted on all rows."""
    estimate = average_effect(arms, models.predicted, models.controls, is_long)
    return AIPWEstimate(**vars(estimate), models=models, propensity=models.predicted.propensity)


def by_method(arms: Arms, problem: LassoProblem, models: Models, included: Index) -> AIPWEstimate:
    """The effect from models on all rows, or from their cross-fitted counterparts."""
    if arms.options.method != "cross_fit":
        return in_sample(arms, models)
    learner, splits, propensities = ArmLearner(arms, included, models.predicted), [], []
    for held_out in arms.options.cross_fitting.run(learner, problem, strata=arms.assigned):
        predicted = Predictions.of(held_out.predictions)
        splits.append(average_effect(arms, predicted, controls=None))
        propensities.append(predicted.propensity)
    propensity = derive(np.median, stack(*propensities), 1)
    return AIPWEstimate(**vars(median_over_splits(splits)), models=models, propensity=propensity)
