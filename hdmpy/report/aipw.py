"""What `telasso`'s summary says."""

import numpy as np

from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.inference.instruments import WEAK
from hdmpy.messages import counted
from hdmpy.report import verdicts
from hdmpy.report.effects import Wording, safeguarded
from hdmpy.rows.sums import extremes

POOR_OVERLAP = 0.01  # The share of the rows that may be clipped without a warning.


def of_average_effect(fit: AverageEffect, clipped: int) -> Wording:
    arms, (low, high) = fit.arms, fit.options.propensity_bounds
    least, most = extremes(arms.sample.rows, fit.reported.propensity)
    overlap = (
        f"propensities from {least:.3g} to {most:.3g}; "
        f"{counted(clipped, 'row')} clipped to [{low:g}, {high:g}]"
    )
    lines, warnings, notes = [("Overlap", overlap)], [], []
    if clipped > POOR_OVERLAP * arms.sample.nobs:
        warnings.append(
            f"Overlap is poor: {counted(clipped, 'row')} have next to no counterpart in the "
            "other arm, so their effects are extrapolated. See overlap.plot()."
        )

    first_notes = []
    if not fit.reported.is_identified:
        first_notes.append(
            f"The effect is not identified: {arms.assignment_name} does not move "
            f"{arms.treatment_name}."
        )
    elif arms.is_local:
        first_stage = fit.first_stage()
        move, error = first_stage.coef[0], np.sqrt(first_stage.cov[0, 0])
        text = f"{arms.assignment_name} moves {arms.treatment_name} by {move:.3f} (se {error:.3f})"
        lines.append(("First stage", text))
        if move**2 < WEAK * error**2:
            notes.append("The instrument is weak, so the interval is not reliable.")
    return Wording(
        title=_title(fit),
        reason=verdicts.reason(fit),
        lines=lines,
        first_notes=first_notes,
        notes=warnings + notes,
        warnings=warnings + first_notes,
    )


def _title(fit: AverageEffect) -> str:
    title = "Local average treatment effect" if fit.arms.is_local else "Average treatment effect"
    if fit.options.on_treated:
        title += " on the treated"
    if fit.reported.is_cross_fitted:
        title += ", cross-fitted"
    return safeguarded(title) if fit.replacement else title
