"""What a summary says of any effect estimator, below its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hdmpy.arrays import Index, without
from hdmpy.data.design import Design
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.fit import EffectFit, LearnerFit
from hdmpy.effects.generalised_linear import GLMEffects
from hdmpy.effects.partially_linear import LinearEffects
from hdmpy.effects.safeguards.check import Basis
from hdmpy.inference.student import critical
from hdmpy.messages import listing
from hdmpy.report import verdicts
from hdmpy.report.account import Lines
from hdmpy.report.facts import MOST_LISTED, RATIOS, iteration_notes, names
from hdmpy.report.targets import base_warnings
from hdmpy.rows.sums import extremes
from hdmpy.tolerances import COLLINEAR

TITLES = {
    "double_selection": "Post-double-selection regression",
    "partialling_out": "Lasso partialling-out regression",
    "cross_fit": "Cross-fitted partialling-out regression",
}
OVERFITTED = -0.1  # An out-of-fold R² below this is no chance.
CORRECTED = "The logit's coefficients are corrected for the bias from its fixed effects."
FIRTH = "The logit has Firth's correction for the bias from so many controls."


@dataclass(frozen=True, eq=False, kw_only=True)
class Wording:
    """What one estimator has to say of itself.

    Attributes
    ----------
    reason : why the safeguard changed the estimate, or did not.
    first_notes : those that come before all others.
    warnings : the notes that are also worth a warning.
    gamma : the estimator's own default for the penalty's γ, if it has one.
    ratio : as in `Account`.
    statistics : its own, for tables.
    """

    title: str
    reason: str
    lines: Lines = field(default_factory=list)
    first_notes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    gamma: str = ""
    ratio: str = ""
    statistics: dict[str, float] = field(default_factory=dict)


def safeguarded(title: str) -> str:
    return f"{title}, safeguarded"


def of_linear(fit: LinearEffects) -> Wording:
    check, notes = fit.check, []
    title = "One regression for each target" if fit.is_separate else TITLES[fit.options.method]
    if check and check.replacement and not len(check.triggered_for):
        title = safeguarded(TITLES["double_selection"])  # On common controls, all are this.
    if check and len(check.unchecked_for):
        targets = listing(fit.design.label(check.unchecked_for))
        notes.append(f"For {targets} the safeguard {verdicts.UNCHECKED}. See sensitivity().")
    return Wording(title=title, reason=verdicts.reason(fit), notes=notes)


def of_glm(fit: GLMEffects) -> Wording:
    name, estimate = fit.model.family.name, fit.reported
    method = "double_selection" if fit.replacement else fit.options.method
    title = TITLES[method].replace(
        "regression", "Poisson regression" if name == "Poisson" else name
    )
    margins = np.sqrt(estimate.cov.diagonal().clip(0)) * critical(fit.df_t(estimate), 0.025)
    with np.errstate(over="ignore"):
        bounds = np.exp(estimate.coef[:, None] + np.outer(margins, [0, -1, 1]))
    ratios = [
        f"{target} = {ratio:.4g} (95% interval {low:.4g} to {high:.4g})"
        for target, (ratio, low, high) in zip(fit.design.label(fit.targets), bounds, strict=True)
    ]
    return Wording(
        title=safeguarded(title) if fit.replacement else title,
        reason=verdicts.reason(fit),
        lines=[(RATIOS[name], listing(ratios, MOST_LISTED))],
        gamma="0.1 p/max(n, p ln n)",
        ratio=RATIOS[name],
    )


def bias_notes(estimate: Estimate) -> list[str]:
    if estimate.is_firth:
        return [FIRTH]
    return [CORRECTED] if any(own.correction is not None for own in estimate.regressions) else []


def findings(fit: EffectFit, wording: Wording) -> Lines:
    """The Lassos, the estimator's own lines, and the safeguard."""
    design, check = fit.design, fit.check
    lines = [
        *_lassos(fit),
        *learner_lines(fit.learned, bool(design.sample.effects)),
        *wording.lines,
    ]
    if check and check.estimate and len(design.controls) and check.basis is not Basis.ALL:
        count = "all" if check.basis is Basis.FLOOR else f"{len(check.controls):,} of"
        estimates = _estimates(fit, check.estimate, with_interval=False)
        lines.append(("Most controls", f"with {count} {len(design.controls):,}, {estimates}"))
    lines.append(("Safeguard", wording.reason))
    if fit.replacement:
        lines.append(("Without it", _estimates(fit, fit.published, with_interval=True)))
    if fit.reported.is_identified and len(design.controls):
        lines.append(("Promise", verdicts.promise(fit)))
    return lines


def notes_and_warnings(fit: EffectFit, wording: Wording) -> tuple[list[str], list[str]]:
    of_precision, warnings = verdicts.precision_notes(
        fit.reported, fit.design.label(fit.targets), fit.covariance
    )
    of_bases = base_warnings(fit.design)
    notes = [*wording.first_notes, *of_bases, *of_precision, *wording.notes]
    notes += [*iteration_notes(fit.lassos), *learner_notes(fit.learned)]
    return notes, [*wording.warnings, *of_bases, *warnings]


def _lassos(fit: EffectFit) -> Lines:
    lines = []
    for name, lasso in list(fit.lassos.items())[:MOST_LISTED]:
        text = f"{len(lasso.chosen):,} of {lasso.candidates:,} (lambda = {lasso.lambda_:.4g})"
        if len(lasso.chosen):
            text += f": {names(fit.design, lasso.chosen)}"
        if lasso.candidates:
            lines.append((f"Lasso of {name}", text))
    if len(fit.lassos) > MOST_LISTED:
        lines.append(("Other Lassos", f"{len(fit.lassos) - MOST_LISTED:,}; see selections"))
    return lines


def learner_lines(learned: Mapping[str, LearnerFit], has_effects: bool = False) -> Lines:
    within = " within effects" if has_effects else ""
    return [
        (
            f"Learner of {name}",
            f"{own.learner}; out of fold, RMSE = {own.rmse:.4g} and R-squared{within} = "
            f"{own.rsquared:.3f}",
        )
        for name, own in learned.items()
    ]


def learner_notes(learned: Mapping[str, LearnerFit]) -> list[str]:
    if poor := [name for name, own in learned.items() if own.rsquared < OVERFITTED]:
        return [
            f"The learner predicts {listing(poor)} worse than a constant does, which adds noise "
            "and can bias the estimate. Regularise it more, or try another."
        ]
    return []


def _estimates(fit: EffectFit, estimate: Estimate, with_interval: bool) -> str:
    if not estimate.is_identified:
        return "not identified"
    errors, texts = np.sqrt(estimate.cov.diagonal().clip(0)), []
    margins = errors * critical(fit.df_t(estimate), 0.025) if with_interval else errors
    for k, name in enumerate(fit.design.label(fit.targets)):
        coef, details = estimate.coef[k], f"se {errors[k]:.4g}"
        if with_interval:
            details += f", 95% interval {coef - margins[k]:.4g} to {coef + margins[k]:.4g}"
        texts.append(f"{name} = {coef:.4g} ({details})")
    return listing(texts, MOST_LISTED)


def collinear(design: Design, target: int, partners: Index) -> str:
    """Why a target has no variation of its own."""
    name, sample, column = design.names[target], design.sample, np.array([target])
    least, most = extremes(sample.rows, sample.unweighted.dense(column)[:, 0])
    if least == most:
        return f"{name!r} is constant on the rows used."
    within = sample.absorbed.purge(sample.weighted.dense(column), 1)
    if sample.effects and within.norms[0] <= COLLINEAR * within.spreads[0]:
        return f"{name!r} is absorbed by the fixed effects: it does not vary within them."
    others = design.label(without(partners[partners >= 0], sample.intercept)) or ["the constant"]
    message = (
        f"{name!r} is a copy or an exact combination of {listing(others)}, so it has no "
        "variation of its own. Remove those terms."
    )
    return f"{message} If a factor is far from zero, centre it." if ":" in name else message
