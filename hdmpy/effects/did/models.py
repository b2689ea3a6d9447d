"""A comparison's two models: the outcome among the untreated, and being in the cohort."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Index, union
from hdmpy.effects.aipw.arms import LEAST_ARM
from hdmpy.effects.aipw.nuisances import probabilities, unseen
from hdmpy.effects.did.cells import Lack, NotEstimable
from hdmpy.effects.did.groups import TwoGroups
from hdmpy.effects.did.selection import Controls
from hdmpy.inference.glm import GLM
from hdmpy.learners.cross_fitting import Predicted
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import ONES, Column, choose, derive, stack
from hdmpy.rows.sums import total
from hdmpy.solvers.families import LOGIT
from hdmpy.solvers.reweighting import Diverged


@dataclass(frozen=True, eq=False, kw_only=True)
class Models:
    """Their predictions on all of the comparison's rows.

    Attributes
    ----------
    fits : for each wave, rows × cells.
    controls : the candidates in each wave's regression.
    regressions, logit : the regressors of each wave's fit and of the propensity, unless the
        predictions are from other folds.
    is_extrapolated : whether a small cohort has no counterpart, so that its propensity is constant.
    """

    fits: list[Column]
    propensity: Column
    controls: list[Index]
    regressions: list[Projection] | None = None
    logit: Projection | None = None
    is_extrapolated: bool = False


def in_sample(groups: TwoGroups, controls: Controls) -> Models:
    """Least squares and a logit, fitted on all of the comparison's rows."""
    used = [controls.fitting(wave.untreated) for wave in groups.waves]
    choices, is_extrapolated = controls.for_logit(groups, union(*used)), False
    try:
        logit, propensity = _logit(groups, choices)
    except NotEstimable:
        if not _can_extrapolate(groups, choices[-1]):
            raise
        logit, propensity, is_extrapolated = None, _share_treated(groups), True
    fits, regressions = [], []
    for wave, ids in zip(groups.waves, used, strict=True):
        regressors = wave.untreated.controlling(ids)
        if len(regressors.ids) > 1 and not regressors.df_resid:
            raise NotEstimable(Lack.ERRORS)
        fits.append(predicted(groups.sample, regressors, wave.variables(wave.untreated)))
        regressions.append(regressors)
    return Models(
        fits=fits,
        propensity=propensity,
        controls=used,
        regressions=regressions,
        logit=logit,
        is_extrapolated=is_extrapolated,
    )


def predicted(sample: Sample, regressors: Projection, values: Variables) -> Column:
    """The least-squares fits of some variables, on any of a sample's rows."""
    coefficients = np.zeros((sample.width, len(values)))
    coefficients[regressors.ids] = regressors.fit(values)[0]
    return sample.unweighted.combine(coefficients)


def _logit(groups: TwoGroups, choices: list[Index]) -> tuple[Projection | None, Column]:
    """That on the first set of controls under which every treated row has a counterpart.

    Untreated rows that are like no treated one get a propensity of zero, and so no weight.
    """
    sample, culprits = groups.sample, NOTHING
    model = GLM(LOGIT, sample, groups.is_treated)
    for controls in choices:
        if not (len(controls) or len(sample.kept)):
            return None, _share_treated(groups)
        try:
            log_odds, separated = model.fit(controls)
        except Diverged:
            culprits = union(sample.kept, controls)
            continue
        if not (separated and total(sample.rows, groups.is_treated * separated.is_separated)):
            return sample.controlling(controls), derive(LOGIT.mean, log_odds)
        culprits = union(np.array(separated.culprits, dtype=np.intp))
    raise NotEstimable(Lack.OVERLAP, culprits)


def _share_treated(groups: TwoGroups) -> Column:
    treated = sum(wave.treated.total_weight for wave in groups.waves)
    return ONES * (treated / groups.sample.total_weight)


def _can_extrapolate(groups: TwoGroups, controls: Index) -> bool:
    """A few units lie apart from the others by chance. The regression alone then serves.

    It must be able to predict for them, which it cannot for a category that they alone have.
    """
    if min(wave.treated.score_variance.units for wave in groups.waves) >= LEAST_ARM:
        return False
    sample = groups.sample.keeping(controls)
    lacking = (unseen(sample, wave.untreated.keeping(controls)) for wave in groups.waves)
    return not any(
        total(wave.treated.rows, own) for wave, own in zip(groups.waves, lacking, strict=True)
    )


def out_of_sample(
    groups: TwoGroups, training: TwoGroups, controls: Controls, whole: Models, has_propensity: bool
) -> Predicted:
    """The same fits on some rows, side by side. The `whole` sample's supply what they lack."""
    sample, used, fits = groups.sample, [], []
    for wave, of_whole in zip(training.waves, whole.fits, strict=True):
        used.append(controls.fitting(wave.untreated))
        fit = predicted(
            sample, wave.untreated.controlling(used[-1]), wave.variables(wave.untreated)
        )
        fits.append(choose(unseen(sample, wave.untreated)[:, None], of_whole, fit))

    model, propensity = GLM(LOGIT, training.sample, groups.is_treated), whole.propensity
    for ids in controls.for_logit(training, union(*used)) if has_propensity else []:
        with suppress(Diverged):
            log_odds, separated = model.fit(ids)
            if not separated:
                own = probabilities(training.sample, ids, log_odds)
                propensity = choose(unseen(sample, training.sample), propensity, own)
                break
    return Predicted(stack(*fits, propensity))
