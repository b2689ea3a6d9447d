"""The safeguard of `telasso`. docs/safeguards.md gives its rule and its evidence."""

from dataclasses import replace

import numpy as np

from hdmpy.arrays import Array
from hdmpy.estimators.arm_scores import average, estimate
from hdmpy.estimators.arms import Arms, Fits
from hdmpy.estimators.binary import most_controls, rarer_rows
from hdmpy.estimators.findings import Basis, Check, Effect
from hdmpy.estimators.guard import floor, ladder, live
from hdmpy.inference.floor import all_controls
from hdmpy.inference.logit import Separation
from hdmpy.inference.safeguard import check_controls
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.projection import Span


def check_arms(
    arms: Arms, work: Workspace, fits: Fits, published: Effect, selected: Span
) -> tuple[Check, tuple[Fits, Array]]:
    """The check, and the fits and propensities behind its estimate if it triggered."""
    design, sample = arms.design, arms.design.sample
    tried = [(fits, fits.predictions[:, -1])]

    def unpenalised(span: Span, whole: bool) -> Effect:
        found = arms.fit_all(fits, span.ids[span.ids < work.size])
        tried.append((found, found.predictions[:, -1]))
        return average(arms, found.predictions, found.controls, long=True)

    def with_more(span: Span, whole: bool) -> Effect:
        if not whole:  # It is only shown, which is not worth more Lassos or folds.
            return unpenalised(span, whole)
        more = span.ids[span.ids < work.size]
        try:
            found = arms.fit(work, np.arange(sample.nobs), more)
        except Separation:  # An added control separates, so the propensity goes without them.
            return unpenalised(span, whole)
        effect, propensity = estimate(arms, work, found, more)
        tried.append((found, propensity))
        return effect

    candidates = live(work, work.size)
    span = all_controls(sample, candidates, design.treatments[-1:], rarer_rows(arms.assigned))
    if check := floor(published, span, candidates, unpenalised):
        return check, tried[-1]

    # The ladder is on the linear model of the same variables.
    controls = np.sort(selected.ids[selected.ids < work.size])
    verdict = check_controls(
        arms.plan.plug_in(design),
        work,
        design.names,
        np.ones(work.size, dtype=bool),
        controls,
        selected,
        design.response,
        arms.weighted[:, :1],
        arms.weighted[:, -1:],
        arms.covariance,
        most_controls(arms.assigned),
    )
    check = ladder(verdict, with_more)
    # That model has every selected control, but a small arm's own Lasso may have missed them.
    is_missed = any(len(own) < len(controls) for own in fits.controls)
    if is_missed and not check.triggered:
        shared = floor(published, selected, controls, unpenalised)
        if shared and shared.triggered:
            check = replace(shared, basis=Basis.SHARED)
    return check, tried[-1]
