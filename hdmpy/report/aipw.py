"""What `telasso`'s summary says."""

import numpy as np

from hdmpy.arrays import Array
from hdmpy.effects.aipw.models import modelled_arms
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.estimate import median_over_splits
from hdmpy.inference.instruments import WEAK
from hdmpy.messages import counted
from hdmpy.report import verdicts
from hdmpy.report.effects import Wording, safeguarded
from hdmpy.rows.sums import extremes

CARRIED = 0.5  # Heavy rows get a note once they have this share of the variance.
POOR_OVERLAP = 0.01  # The share of the rows that may be clipped without a warning.


def of_average_effect(fit: AverageEffect, clipped: int, heavy: Array) -> Wording:
    """`heavy` are the shares of the rows that have most of the variance."""
    arms, (low, high) = fit.arms, fit.options.propensity_bounds
    least, most = extremes(arms.sample.rows, fit.reported.propensities[:, modelled_arms(arms)])
    overlap = (
        f"propensities from {least.min():.3g} to {most.max():.3g}; "
        f"{counted(clipped, 'row')} clipped to [{low:g}, {high:g}]"
    )
    lines, warnings, notes = [("Overlap", overlap)], [], []
    if arms.count > 2:
        sizes = [f"{label} ({size:,})" for label, size in zip(arms.labels, arms.sizes, strict=True)]
        lines.insert(0, ("Arms", f"{', '.join(sizes[1:])}, each against {sizes[0]}"))
    if clipped > POOR_OVERLAP * arms.sample.nobs:
        warnings.append(
            f"Overlap is poor: {counted(clipped, 'row')} have next to no counterpart in the "
            "other arm, so their effects are extrapolated. See overlap.plot(), and drop such rows "
            'or use estimand="atet".'
        )
    if heavy.sum() > CARRIED:
        notes.append(
            f"{heavy.sum():.0%} of the variance comes from {counted(len(heavy), 'row')}, so the "
            "interval is fragile. Find them with overlap.variance_share.nlargest(). If their "
            "propensities are extreme, offer squares and products of the controls, or raise trim=."
        )

    first_notes = []
    if not fit.reported.is_identified:
        first_notes.append(
            f"The effect is not identified: {arms.assignment_name} does not move "
            f"{arms.treatment_name}."
        )
    elif arms.is_local:
        first_stage = median_over_splits([own.first_stage() for own in fit.reported.scores])
        move, error = first_stage.coef[0], np.sqrt(first_stage.cov[0, 0])
        text = f"{arms.assignment_name} moves {arms.treatment_name} by {move:.3f} (se {error:.3f})"
        lines.append(("First stage", text))
        if move**2 < WEAK * error**2:
            notes.append(
                "The instrument is weak, so the interval is not reliable. Report its own effect "
                "on the outcome, or ivlasso's Anderson-Rubin set."
            )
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
