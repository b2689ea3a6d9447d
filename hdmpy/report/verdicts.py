"""What the safeguards and the standard errors found, in words."""

import numpy as np

from hdmpy.arrays import Array
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.safeguards.check import Basis, Check
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.few_clusters import FEW
from hdmpy.messages import counted, listing

UNCHECKED = "could not check: a lower penalty selects too many controls for these rows"
FLOOR = "about 90% coverage or more, whatever the controls' effects"
LARGE_SAMPLE = "a floor under coverage, if the rows far outnumber controls"
LEARNED = "the interval covers if the learners come close to the true means"
NOT_FOR_LEARNERS = "not used: its linear regression would undo what the learners found"
SPARSITY = "the interval covers if only a few controls matter"


def promise(fit: EffectFit) -> str:
    """When the intervals cover."""
    if fit.learned:
        return LEARNED
    if not (fit.check and fit.check.basis in (Basis.FLOOR, Basis.ALL)):
        return SPARSITY
    return FLOOR if fit.covariance.small_sample and fit.covariance.kind != "HC0" else LARGE_SAMPLE


def reason(fit: EffectFit, of_instruments: str = "") -> str:
    """Whether the safeguard changed the estimate, and why."""
    if fit.learned:
        return NOT_FOR_LEARNERS
    check = fit.check
    of_controls = _of_controls(fit, check) if check and check.basis is not Basis.ALL else ""
    if not fit.replacement:
        joined = "; ".join(filter(None, [of_instruments, of_controls]))
        return joined or ("not triggered" if check else "off")

    sentences = [of_controls, of_instruments]
    if fit.published.is_cross_fitted and not fit.reported.is_cross_fitted:
        sentences.append("That regression on all rows replaces the cross-fitting.")
    return " ".join(filter(None, sentences))


def _of_controls(fit: EffectFit, check: Check) -> str:
    used = f"uses {counted(len(check.controls), 'control')} instead of {len(fit.selected):,}"
    if check.basis is Basis.UNCHECKED:
        return UNCHECKED
    if check.basis is Basis.FLOOR:
        move = f"all candidates move the estimate by {check.move:.2f} standard errors"
        if check.replacement:
            limit = f"over the limit of {check.threshold}"
            return f"TRIGGERED. Together, {move}, {limit}. The result {used}."
        return f"not triggered: {move}" if len(check.controls) else "not needed: no candidates"
    if check.basis is Basis.SHARED:
        return (
            "TRIGGERED. Giving both arms every selected control moves the estimate by "
            f"{check.move:.2f} standard errors, so the result above does that."
        )
    if len(check.triggered_for):
        targets = ", ".join(fit.design.label(check.triggered_for))
        return (
            f"TRIGGERED for {targets}. Controls that were too weak to select "
            "moved those estimates by more than chance would, so the result above includes them."
        )
    if check.replacement:
        return (
            "TRIGGERED. Controls that were too weak to select moved the estimate by more than "
            f"chance would (z = {check.move:.1f}). The result above {used}."
        )
    return f"not triggered: no clear move with up to {counted(len(check.controls), 'control')}"


def precision_notes(
    estimate: Estimate, names: list[str], covariance: Covariance
) -> tuple[list[str], list[str]]:
    """Reasons to doubt the standard errors: those for the summary, and those worth a warning."""
    precision, notes, warnings = estimate.precision, [], []
    if precision is None:
        return [], []
    if precision.repaired:
        notes.append(
            "The usual variance was negative, so a conservative one is reported. Say so, or use "
            "one clustering, or the Bartlett kernel."
        )
    is_lone = estimate.is_lone
    is_plain = precision.kind not in ("CR2", "CR3") and not precision.degrees
    is_blank = np.isnan(estimate.cov.diagonal())

    def alone(chosen: Array) -> str:
        terms = listing([name for name, flag in zip(names, chosen, strict=True) if flag])
        return f"One cluster alone identifies {terms}, and shows nothing of its own error."

    if (is_lone & is_blank).any():
        if covariance.adapts:
            cause = "No fixed effects compare it with other clusters to borrow a variance from"
        else:
            cause = "CR3 cannot leave it out"
        warnings.append(
            f"{alone(is_lone & is_blank)} {cause}, so there is no interval. Absorb period "
            "effects, and leave out cov_type."
        )
    if (is_lone & ~is_blank).any() and precision.borrowed:
        notes.append(
            f"{alone(is_lone & ~is_blank)} Its variance is borrowed from the other clusters, which "
            "assumes that its errors are like theirs. Check that on placebo periods."
        )
    elif (is_lone & ~is_blank).any():
        warnings.append(
            f"{alone(is_lone & ~is_blank)} The interval is far too short. The default covariance "
            "borrows that error from the other clusters."
        )
    elif precision.effective is not None and precision.effective.min() < FEW / 2 and is_plain:
        notes.append(
            "With so few effective clusters, only CR2 or CR3 gives reliable intervals. Leave "
            "out cov_type and small_sample."
        )
    return notes + warnings, warnings
