"""A comparison's effects and their influence functions (Sant'Anna and Zhao, 2020).

Each wave is `telasso`'s effect on the treated, with weights that are normalised to add up to one.
"""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, cross
from hdmpy.effects.aipw.small_arms import ArmRegression
from hdmpy.effects.aipw.weighting import Weighting
from hdmpy.effects.did.cells import Lack, NotEstimable
from hdmpy.effects.did.groups import TwoGroups, Wave
from hdmpy.effects.did.models import Models, predicted
from hdmpy.effects.safeguards.floor import FILL
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column, derive, stack
from hdmpy.rows.sums import together


@dataclass(frozen=True, eq=False)
class Side:
    """The treated or the untreated rows of a wave. They add Σ weights × residuals to the error.

    Attributes
    ----------
    weights, residuals : a vector that is zero on other rows, and rows × cells. Both are weighted.
    regressors : those that were fitted on these rows, unless the residuals are from other folds.
    """

    is_treated: bool
    sample: Sample
    weights: Column
    residuals: Column
    regressors: Projection | None


@dataclass(frozen=True, eq=False)
class Scores:
    """The cells' estimates, and the terms of their influence functions, each as rows × cells.

    Attributes
    ----------
    of_effects : that from averaging effects that differ between the treated.
    of_weights : that from estimating the weights of the untreated.
    trimmed : the number of untreated rows whose propensity is too high to weight by.
    """

    coef: Array
    sides: list[Side]
    of_effects: Column
    of_weights: Column
    trimmed: int

    def __add__(self, other: Scores) -> Scores:
        return Scores(
            coef=self.coef + other.coef,
            sides=self.sides + other.sides,
            of_effects=self.of_effects + other.of_effects,
            of_weights=self.of_weights + other.of_weights,
            trimmed=self.trimmed + other.trimmed,
        )


def doubly_robust(groups: TwoGroups, models: Models, trim: float) -> Scores:
    first, *others = (_of_wave(groups, models, k, trim) for k in range(len(groups.waves)))
    return sum(others, first)


def _of_wave(groups: TwoGroups, models: Models, place: int, trim: float) -> Scores:
    sample, wave, fit = groups.sample, groups.waves[place], models.fits[place]
    rows, sqrt_weights = sample.rows, sample.sqrt_weights

    # The weights. Each set adds up to the wave's sign, once it is multiplied by √w.
    is_constant = models.regressions is not None and models.logit is None
    is_trimmed = ~(models.propensity < (1 if is_constant else 1 - trim))
    m = derive(np.clip, models.propensity, 0, None) * ~is_trimmed
    raw = Weighting.to_the_treated(wave.is_untreated, wave.is_treated, 1 - m, m)
    weights = sqrt_weights[:, None] * stack(*raw, groups.is_treated)
    totals, trimmed = rows.sum(
        together,
        derive(cross, weights, sqrt_weights),
        derive(cross, wave.is_untreated, is_trimmed),
    )
    if not totals[0] > 0:
        raise NotEstimable(Lack.OVERLAP)
    of_untreated, of_treated, of_cohort = (
        weights[:, k] * (wave.sign / totals[k]) for k in range(3)
    )

    # A cross-section's treated stand for those of both periods, as far as their controls tell.
    gaps = rows.store(wave.values - fit)
    treated, own = _among_the_treated(groups, wave, models.controls[place])
    effects = predicted(sample, own, wave.variables(treated, gaps))
    if len(own.ids) > 1:
        pull = of_cohort - of_treated
        of_treated += ArmRegression(wave.is_treated, own, pull).weights(sample)

    # The estimate, and the two means that it does not show.
    weighting = Weighting(*((side * sqrt_weights)[:, None] for side in (of_untreated, of_treated)))
    coef, mean_effect, mean_gap = rows.sum(
        together,
        derive(np.sum, weighting.score_on_treated(wave.values, fit), 0),
        derive(cross, effects, wave.sign * of_cohort * sqrt_weights),
        derive(cross, gaps, wave.sign * of_untreated * sqrt_weights),
    )

    # Its weights on the outcomes of the untreated include those that come through their fit.
    regressors, on_untreated = models.regressions and models.regressions[place], -of_untreated
    if regressors:
        pull = of_untreated - of_treated
        on_untreated += ArmRegression(wave.is_untreated, regressors, pull).weights(sample)
        of_weights = weighting.of_base * mean_gap
        if models.logit:
            moved = weighting.of_base * (gaps - mean_gap)
            of_weights -= _through_the_logit(groups, models.logit, models.propensity, moved)
    else:
        of_weights = weighting.of_arm * mean_gap

    scale = sqrt_weights[:, None]
    return Scores(
        coef=coef,
        sides=[
            Side(True, wave.treated, of_treated, scale * (gaps - effects), own),
            Side(False, wave.untreated, on_untreated, scale * gaps, regressors or None),
        ],
        of_effects=(of_cohort * sqrt_weights)[:, None] * (effects - mean_effect),
        of_weights=of_weights,
        trimmed=int(trimmed),
    )


def _among_the_treated(groups: TwoGroups, wave: Wave, controls: Index) -> tuple[Sample, Projection]:
    """The same controls as the untreated have, if they are of use and fit. Else the intercept."""
    treated = wave.treated
    if len(groups.waves) == 1 or len(treated.kept) + len(controls) > FILL * (treated.nobs - 1):
        treated, controls = replace(treated, kept=NOTHING), NOTHING
    return treated, treated.controlling(controls)


def _through_the_logit(
    groups: TwoGroups, logit: Projection, propensity: Column, moved: Column
) -> Column:
    """Each row's influence on the sum of some terms that are proportional to the fitted odds."""
    sample, basis = groups.sample, logit.dense_columns()
    sd = derive(np.sqrt, propensity * (1 - propensity))
    reweighted = basis.columns * sd[:, None]
    hessian, slopes = sample.rows.sum(
        together,
        derive(cross, reweighted, reweighted),
        derive(cross, basis.columns, moved / sample.sqrt_weights[:, None]),
    )
    mix = basis.mix
    steps = mix @ np.linalg.lstsq(mix.T @ hessian @ mix, mix.T @ slopes)[0]
    residual = sample.sqrt_weights * (groups.is_treated - propensity)
    return residual[:, None] * (basis.columns @ steps)
