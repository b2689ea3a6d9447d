"""The test that nothing happens before a cohort can respond."""

from dataclasses import dataclass

import numpy as np
import scipy

from hdmpy.arrays import reciprocal
from hdmpy.effects.did.averages import GroupTimeEffects
from hdmpy.effects.estimate import Estimate
from hdmpy.inference.degrees import hotelling
from hdmpy.tolerances import SINGULAR

ENOUGH = 10  # With fewer degrees of freedom left, a test of all the cells has no power.


@dataclass(frozen=True)
class Pretest:
    """The Wald test that the effects before treatment are all zero.

    Attributes
    ----------
    statistic : float
        The Wald statistic. It is NaN, like the p-value, if there is no test.
    df, df_denom : int, float
        The number of effects, and the degrees of freedom of their covariance in an F test. Under
        ``small_sample=False`` those are infinite, and the law is χ².
    of : {"cells", "event times"}
        What is tested. Where the cells are too many for the clusters, the averages at the last
        `df` event times before treatment stand in.
    """

    statistic: float
    pvalue: float
    df: int
    df_denom: float
    of: str


def pretest(effects: GroupTimeEffects, anticipation: int) -> Pretest:
    is_before = effects.event_times < -anticipation
    if not is_before.any():
        return Pretest(np.nan, np.nan, 0, np.nan, "cells")
    of_cells = _wald(effects.estimate(effects.cells[is_before]), "cells")
    if of_cells.df_denom >= ENOUGH or not effects.welch:
        return of_cells
    by_time = effects.by_event_time()
    is_early = by_time.keys < -anticipation
    # The earliest event times go first: they rest on the fewest cohorts.
    for first in by_time.keys[is_early]:
        averages = by_time.parts[is_early & (by_time.keys >= first)]
        of_averages = _wald(effects.estimate(averages), "event times")
        if of_averages.df_denom >= ENOUGH:
            break
    return of_averages


def _wald(estimate: Estimate, of: str) -> Pretest:
    count, scale = len(estimate.coef), np.sqrt(reciprocal(estimate.cov.diagonal()))
    correlations, statistics = estimate.cov * scale * scale[:, None], estimate.coef * scale
    factor, df_denom = 1.0, np.inf
    if estimate.degrees:
        factor, df_denom = hotelling(estimate.degrees.of(np.eye(count)), count)
    if np.isnan(factor) or np.linalg.eigvalsh(correlations)[0] < SINGULAR:
        return Pretest(np.nan, np.nan, count, np.nan, of)
    wald = float(statistics @ np.linalg.solve(correlations, statistics))
    if estimate.degrees:
        pvalue = scipy.special.fdtrc(count, df_denom, factor * wald / count)
    else:
        pvalue = scipy.special.chdtrc(count, wald)
    return Pretest(wald, float(pvalue), count, df_denom, of)
