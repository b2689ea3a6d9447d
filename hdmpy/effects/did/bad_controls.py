"""Controls in repeated cross-sections, where the later period's are measured after treatment."""

from dataclasses import replace

import numpy as np
import scipy

from hdmpy.arrays import Index, reciprocal
from hdmpy.data.rollout import Rollout
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.rows.column import look_up
from hdmpy.rows.groups import Groups

LEVEL = 0.001  # Of the test, over all the controls.


def moved_by_treatment(rollout: Rollout, controls: Index) -> Index:
    """Those whose own difference-in-differences, by two-way fixed effects, is clearly not 0."""
    sample, clock = rollout.design.sample, rollout.clock
    if rollout.is_panel or not len(controls):
        return controls[:0]
    periods = Groups(clock.period, rollout.sizes.sum(axis=0))
    sample = replace(sample, effects=[FixedEffect(rollout.cohorts), FixedEffect(periods)])
    start, tick = look_up(rollout.starts, rollout.cohorts.codes), look_up(clock.ticks, clock.period)
    treated = sample.absorbed.purge((sample.sqrt_weights * ~(tick < start))[:, None], 1)
    within = sample.purged_of(sample.absorbed, controls)
    variances = sample.score_variance.variances(within, treated.values, treated.norms**2)
    statistics = np.abs(within.cross(treated.values)) * np.sqrt(reciprocal(variances))
    return controls[statistics[:, 0] > -scipy.special.ndtri(LEVEL / (2 * len(controls)))]
