"""A fit's exposure to omitted confounders, and the strength of a control as a benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, squares, union, without
from hdmpy.data.design import Design
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.aipw.scores import Scores
from hdmpy.effects.comparison import Recipe
from hdmpy.effects.estimate import Estimate, median_over_splits, with_blocks
from hdmpy.effects.fit import EffectFit
from hdmpy.inference.confounding import Confounding, Debiased, OfRegression, like_benchmark
from hdmpy.inference.influence import Influence
from hdmpy.inference.regression import Regression
from hdmpy.inference.student import critical
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column, stack
from hdmpy.rows.sums import total

WIDER = 1.1  # The fit's own interval replaces the classical one if it is this much wider.


@dataclass(frozen=True)
class Benchmark:
    """How much some controls explain: their partial R², or their gains if the fit is debiased."""

    of_outcome: float
    of_treatment: float
    is_partial: bool

    def times(self, for_outcome: Array, for_treatment: Array) -> tuple[Array, Array]:
        """The shares of a confounder that is so many times as strong."""
        most = (1 - self.of_treatment if self.is_partial else 1) / max(self.of_treatment, 1e-300)
        if for_treatment.max() >= most:
            raise ValueError(
                f"A confounder {most:.3g} times as strong as the benchmark would explain all of "
                "the treatment. Use a lower strength."
            )
        shares = for_outcome * self.of_outcome, for_treatment * self.of_treatment
        if self.is_partial:
            shares = like_benchmark(self.of_outcome, self.of_treatment, for_outcome, for_treatment)
        return np.minimum(shares[0], 1), shares[1]


def exposure(
    recipe: Recipe, options: Any, design: Design, place: int, benchmark: Sequence[str]
) -> tuple[Confounding, Benchmark | None]:
    """That of the target at some place, and the strength of the controls that are named."""
    ids = design.controls_from(benchmark)
    fit = recipe(design, options)
    if not (isinstance(fit, AverageEffect) or fit.reported.is_cross_fitted):
        return _of_regression(fit, place), _partial_rsquared(fit, place, ids) if len(ids) else None

    long = _debiased(fit, place)
    (theta, reach, variance, riesz), degrees = long.coef, _degrees(fit, place)
    confounding = Debiased(estimate=theta, reach=reach, cov=long.cov[:2, :2], degrees=degrees)
    if not len(ids):
        return confounding, None
    # The short model differs in the benchmark alone, so it has what the safeguard added.
    short = fit.design.without(ids)
    if fit.replacement:
        short = replace(short, included=without(fit.controls, ids))
    refitted = recipe(short, replace(options, safeguard=False))
    *_, short_variance, short_riesz = _debiased(refitted, place).coef
    gains = np.clip([short_variance / variance - 1, riesz / short_riesz - 1], 0, 1)
    return confounding, Benchmark(gains[0], gains[1], is_partial=False)


def _degrees(fit: EffectFit, place: int) -> float:
    return float(np.broadcast_to(fit.df_t(fit.reported), len(fit.targets))[place])


def _own(fit: EffectFit, place: int) -> tuple[Estimate, int]:
    """The estimate that holds a target, and its place there."""
    return (fit.reported.parts[place], 0) if fit.reported.parts else (fit.reported, place)


def _weights(regression: Regression, place: int) -> Column:
    return regression.regressors.weight_values(regression.ids[regression.tested])[:, place]


# Regressions.


def _of_regression(fit: EffectFit, place: int) -> OfRegression:
    estimate, k = _own(fit, place)
    (regression,), degrees = estimate.regressions, _degrees(fit, place)
    df_resid = regression.regressors.df_resid
    if not regression.rss or df_resid < 2:
        raise ValueError("The regression fits the outcome exactly, so nothing is left to omit.")
    reach = np.sqrt(regression.rss * fit.design.sample.rows.sum(squares, _weights(regression, k)))

    error, classical = np.sqrt(estimate.cov[k, k]), reach / np.sqrt(df_resid)
    is_classical = error * critical(degrees, 0.025) <= WIDER * classical * critical(df_resid, 0.025)
    if is_classical:
        error, degrees = classical, df_resid
    return OfRegression(
        estimate=estimate.coef[k],
        reach=reach,
        degrees=degrees,
        error=error,
        df_resid=df_resid,
        is_classical=bool(is_classical),
    )


def _partial_rsquared(fit: EffectFit, place: int, ids: Index) -> Benchmark:
    """Given the other controls. A benchmark that was not selected joins them for this."""
    design, sample, target = fit.design, fit.design.sample, fit.targets[[place]]
    others = without(union(sample.kept, fit.controls, fit.targets), union(ids, target))

    def share(column: Index, given: Index) -> float:
        short = sample.widen(sample.absorbed, np.concatenate([others, given]))
        long, variable = sample.widen(short, ids), sample.variables(column)
        left = long.residual(variable).squares()[0] / short.residual(variable).squares()[0]
        return max(float(1 - left), 0)

    return Benchmark(share(design.outcome, target), share(target, NOTHING), is_partial=True)


# Debiased estimators. Their reach is σν, for the variance σ² of the outcome's residual and the
# mean square ν² of the estimate's weights on the outcome (its Riesz representer).


def _debiased(fit: EffectFit, place: int) -> Estimate:
    """The estimate, its reach, σ² and ν²."""
    sample = fit.design.sample
    if isinstance(fit, AverageEffect):
        return median_over_splits([_of_scores(own, place) for own in fit.reported.scores])
    estimate, k = _own(fit, place)
    return median_over_splits([_of_residuals(sample, own, k) for own in estimate.splits])


def _of_residuals(sample: Sample, estimate: Estimate, place: int) -> Estimate:
    (regression,), weights = estimate.regressions, sample.sqrt_weights * sample.sqrt_weights
    representer = sample.total_weight * _weights(regression, place)
    riesz = sample.rows.sum(squares, representer) / sample.total_weight
    of_riesz = 2 * riesz * weights - representer * representer
    return _with_reach(sample, estimate[place], regression.residual * regression.residual, of_riesz)


def _of_scores(scores: Scores, place: int) -> Estimate:
    arms, sample, arm = scores.arms, scores.arms.sample, place + 1
    weights, m = (
        sample.sqrt_weights * sample.sqrt_weights,
        arms.clipped(scores.predicted.propensities),
    )
    of_base, of_arm = arms.inverse_weights(scores.predicted.propensities, arm)
    squared = weights * (of_arm - of_base) * (of_arm - of_base)

    # Twice the representer's own effect, less its square, is a debiased ν².
    if arms.options.on_treated:
        own_effect = weights * of_arm * (1 + m[:, arm] / m[:, 0])
    else:
        own_effect = weights / m[:, arm] + weights / m[:, 0]
    of_riesz = 2 * own_effect - squared
    if total(sample.rows, of_riesz) <= 0:  # As it can be where overlap is poor.
        of_riesz = squared
    if arms.options.on_treated:  # Its weights are over the treated share, which is estimated too.
        treated, riesz = total(sample.rows, stack(weights * of_arm, of_riesz)) / sample.total_weight
        of_riesz = (of_riesz - 2 * riesz * weights * (of_arm / treated - 1)) / treated**2

    residual = arms.design.observed - scores.fitted
    return _with_reach(sample, scores.effects()[place], weights * residual * residual, of_riesz)


def _with_reach(
    sample: Sample, effect: Estimate, of_variance: Column, of_riesz: Column
) -> Estimate:
    """From each row's weighted terms in σ² and in ν²."""
    assert effect.influence
    terms = stack(of_variance, of_riesz) / sample.total_weight
    means = total(sample.rows, terms)
    reach, weights = np.sqrt(means.prod()), sample.sqrt_weights * sample.sqrt_weights
    errors = terms - weights[:, None] * (means / sample.total_weight)
    scores = stack(effect.influence.scores, errors @ (reach / (2 * means)), errors)
    cov = Influence.of_scores(scores, 4).covariance(sample.score_variance.robust)
    return Estimate(
        coef=np.array([effect.coef[0], reach, *means]),
        cov=with_blocks(cov, [effect.cov, *cov.diagonal()[1:, None, None]]),
        df_resid=effect.df_resid,
    )
