"""The doubly robust scores of `telasso`, and the effect that their means give."""

from dataclasses import replace

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.estimators.arm_errors import ArmModel, corrected
from hdmpy.estimators.arms import Arms, Fits
from hdmpy.estimators.findings import Effect
from hdmpy.estimators.partialling import splits_of
from hdmpy.inference.few_clusters import FEW, effective_clusters
from hdmpy.inference.sandwich import Precision
from hdmpy.learners.problem import Workspace
from hdmpy.progress import progress


def estimate(arms: Arms, work: Workspace, fits: Fits, included: Index) -> tuple[Effect, Array]:
    """The effect and the propensities behind it."""
    if arms.plan.method != "cross_fit":
        return average(arms, fits.predictions, fits.controls), fits.predictions[:, -1]
    effects, propensities = [], []
    for folds in progress(splits_of(arms.design, arms.plan, arms.assigned), "Cross-fitting"):
        predictions = np.empty_like(fits.predictions)
        for fold in range(len(folds)):
            train, test = folds.train(fold), folds.test(fold)
            predictions[test] = arms.fit(work.take(train), train, included, fits).predictions[test]
        effects.append(average(arms, predictions, None))
        propensities.append(predictions[:, -1])
    return Effect.median(effects), np.median(propensities, axis=0)


def _clipped(arms: Arms, propensity: Array) -> Array:
    return propensity.clip(0 if arms.on_treated else arms.plan.trim, 1 - arms.plan.trim)


def score(arms: Arms, value: Array, untreated: Array, treated: Array, propensity: Array) -> Array:
    """The doubly robust score for the effect of assignment on a value."""
    z, m = arms.assigned, _clipped(arms, propensity)
    correction = (1 - z) * (value - untreated) / (1 - m)
    if arms.on_treated:
        return value - untreated - correction
    return treated - untreated + z * (value - treated) / m - correction


def ratio(arms: Arms, above: Array, below: Array) -> Effect:
    """One mean over another, with the delta method's variance."""
    sample, covariance = arms.design.sample, arms.covariance
    share = sample.root**2 @ below
    if abs(share) < 1e-9 * sample.nobs:
        return Effect.unidentified(1)
    effect = sample.root**2 @ above / share
    scaled = covariance.scale(sample.root * (above - effect * below), sample.absorbed)
    cov = sample.errors.joint_covariance(sample.root[:, None] / share, scaled[:, None])
    return Effect(np.array([effect]), cov, covariance.degrees(1, sample.nobs), design=arms.design)


def average(
    arms: Arms, predictions: Array, controls: list[Index] | None, long: bool = False
) -> Effect:
    """The effect. `controls` are those of each arm's regression, unless it is cross-fitted.

    With `long` they are many, so the standard error must allow for them.
    """
    sample, z, outcome = arms.design.sample, arms.assigned, arms.design.outcome
    g0, g1, r0, r1, m = predictions.T
    below = score(arms, arms.treated, r0, r1, m)
    effect = ratio(arms, score(arms, outcome, g0, g1, m), below)
    if np.isnan(effect.coef).any():
        return effect

    # The estimate's error is Σ weights × errors, plus that of averaging the effects.
    m, scale, (theta,) = _clipped(arms, m), sample.root / (sample.root**2 @ below), effect.coef
    net, net0, net1 = outcome - theta * arms.treated, g0 - theta * r0, g1 - theta * r1
    if arms.on_treated:
        weights = scale * (z - (1 - z) * m / (1 - m))
        residual, spread = net - net0, np.zeros(len(z))
        pulls = [-weights, None]
    else:
        weights = scale * (z / m - (1 - z) / (1 - m))
        residual, spread = net - np.where(z, net1, net0), net1 - net0
        pulls = [scale * ((1 - z) / (1 - m) - 1), scale * (1 - z / m)]
    counts = [effective_clusters(groups, weights[:, None]) for groups in sample.errors.clusters]
    effective = np.min(counts, axis=0) if counts else None
    has_few = effective is not None and arms.covariance.adapts and effective[0] < FEW
    if not (long or arms.is_small or has_few):
        return replace(effect, precision=Precision(arms.covariance.kind, effective=effective))

    models = []
    for arm, pull in enumerate(pulls):
        rows = np.flatnonzero(z == arm)
        part = sample.take(rows)
        if controls is None or pull is None:
            models.append(ArmModel(rows, part.absorbed, None))
        else:
            models.append(ArmModel(rows, part.widen(part.span, controls[arm]), pull))
    residual, spread = sample.root * residual, sample.root * scale * spread
    found = corrected(sample, arms.covariance, models, weights, residual, spread)
    return replace(effect, cov=found.cov, precision=found.precision)
