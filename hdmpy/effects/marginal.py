"""Average marginal effects of a GLM's targets, with errors from the delta method."""

from dataclasses import replace
from functools import partial

import numpy as np

from hdmpy.effects.estimate import Estimate
from hdmpy.effects.generalised_linear import GLMEffects
from hdmpy.formula.terms import label
from hdmpy.inference.influence import Influence
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column, derive, stack
from hdmpy.rows.sums import extremes, total


def marginal_effects(fit: GLMEffects) -> Estimate:
    """For a binary target or a category, the change from its base. For any other, the slope."""
    design, factors = fit.design, fit.design.dataset.factors
    terms = list(design.roles.treatments.values())
    for term in terms:
        others = [own for own in [*terms, *design.roles.kept.values()] if own != term]
        is_basis = len(design.columns.ids([term])) > 1 and not factors.is_categorical(term[0])
        if (
            len(term) > 1
            or is_basis
            or not factors.read_by(term).isdisjoint(factors.read_by(*others))
        ):
            raise ValueError(
                f"{label(term)} cannot move while the other terms stay fixed, so it has no "
                "marginal effect of its own. Use predict at the values that you want to compare."
            )
    return fit.reported.derived(partial(_averaged, fit), design.sample.score_variance)


def _averaged(fit: GLMEffects, estimate: Estimate) -> Estimate:
    (regression,), family, design = estimate.regressions, fit.model.family, fit.design
    sample, index = (estimate.design or design).sample, regression.linear_predictor
    assert index and estimate.influence
    coef = estimate.coef
    if regression.correction is not None:  # The averages are nearly unbiased without it.
        coef = coef - regression.correction[regression.targets]

    # Each row's effect, and its slopes in the linear predictor and in the targets' coefficients.
    values, units = sample.unweighted.dense(fit.targets), np.eye(len(coef))
    effects, by_index, by_coef = [], [], []
    for term in design.roles.treatments.values():
        own = np.isin(fit.targets, design.columns.ids([term]))
        for k in np.flatnonzero(own):
            if ends := _two_values(sample, values[:, k]):
                at_base = (ends[0] - values) * own
                shifts = at_base, at_base + (ends[1] - ends[0]) * units[k]
                low, high = (index + shift @ coef for shift in shifts)
                effects.append(derive(family.mean, high) - derive(family.mean, low))
                of_low, of_high = (derive(family.variance, at)[:, None] for at in (low, high))
                by_index.append((of_high - of_low)[:, 0])
                by_coef.append(of_high * shifts[1] - of_low * shifts[0])
            else:
                slope = derive(family.variance, index)
                effects.append(coef[k] * slope)
                by_index.append(coef[k] * slope * derive(family.skewness, index))
                by_coef.append(slope[:, None] * units[k])

    rows, shares = sample.rows, sample.sqrt_weights * sample.sqrt_weights / sample.total_weight
    means = total(rows, shares[:, None] * stack(*effects))
    gradient = np.array([total(rows, shares[:, None] * own) for own in by_coef])

    # The linear predictor's error is the reweighted regression's fit of the residuals.
    pulls = (shares / regression.regressors.sqrt_weights)[:, None] * stack(*by_index)
    weights = pulls - regression.regressors.purge(pulls, len(means)).values
    weights = weights + estimate.influence.weights @ gradient.T
    spread = shares[:, None] * (stack(*effects) - means)
    influence = Influence(len(means), weights, estimate.influence.residuals, spread)
    cov = influence.covariance(sample.score_variance)
    return replace(estimate, coef=means, cov=cov, influence=influence, regressions=())


def _two_values(sample: Sample, values: Column) -> tuple[float, float] | None:
    low, high = extremes(sample.rows, values)
    is_binary = not total(sample.rows, (values > low) & (values < high))
    return (low, high) if is_binary else None
