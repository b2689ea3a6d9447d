"""A comparison's two models: the outcome among the untreated, and being in the cohort."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Index, union
from hdmpy.effects.aipw.safeguard import STEADY
from hdmpy.effects.did.cells import Lack, NotEstimable
from hdmpy.effects.did.groups import TwoGroups
from hdmpy.effects.did.selection import Controls
from hdmpy.inference.glm import GLM
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import ONES, Column, derive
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
    """

    fits: list[Column]
    propensity: Column
    controls: list[Index]
    regressions: list[Projection] | None = None
    logit: Projection | None = None


def in_sample(groups: TwoGroups, controls: Controls, for_propensity: Index) -> Models:
    """Least squares on the common controls. The logit takes them too if it can bear so many."""
    used = [controls.fitting(wave.untreated) for wave in groups.waves]
    common = [own for own in (union(*used), controls.selected) if len(own)]
    steady = [own for own in common if STEADY * len(own) <= groups.fewest_rows]
    logit, propensity = _logit(groups, [*steady, controls.with_included(for_propensity)])
    fits, regressions = [], []
    for wave, ids in zip(groups.waves, used, strict=True):
        regressors = wave.untreated.controlling(ids)
        if len(regressors.ids) > 1 and not regressors.df_resid:
            raise NotEstimable(Lack.ERRORS)
        fits.append(predicted(groups.sample, regressors, wave.variables(wave.untreated)))
        regressions.append(regressors)
    return Models(
        fits=fits, propensity=propensity, controls=used, regressions=regressions, logit=logit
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
            return None, ONES / 2  # The weights are normalised, so any constant serves.
        try:
            log_odds, separated = model.fit(controls)
        except Diverged:
            culprits = union(sample.kept, controls)
            continue
        if not (separated and total(sample.rows, groups.is_treated * separated.is_separated)):
            return sample.controlling(controls), derive(LOGIT.mean, log_odds)
        culprits = union(np.array(separated.culprits, dtype=np.intp))
    raise NotEstimable(Lack.OVERLAP, culprits)
