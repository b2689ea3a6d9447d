"""What `didlasso`'s summary says."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, union
from hdmpy.data.encodings import level_text
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.cells import Cell, Lack, NotEstimable, last_untreated
from hdmpy.effects.did.estimation import Estimation
from hdmpy.effects.did.pretest import Pretest
from hdmpy.effects.did.recipe import DiDEffects
from hdmpy.effects.safeguards.floor import THRESHOLD
from hdmpy.formula.terms import label
from hdmpy.messages import counted, listing
from hdmpy.report import facts, verdicts
from hdmpy.report.account import Account, Lines
from hdmpy.report.effects import learner_lines, learner_notes, safeguarded
from hdmpy.rows.cells import listed

TITLE = "Difference-in-differences, doubly robust"
FROM_THE_START = "treated from the start"
UNCOMPARED = "in no cell with an estimate"
LACKS = {
    Lack.TREATED: "none of the cohort is observed in both periods",
    Lack.UNTREATED: "no untreated unit is observed in both periods",
    Lack.OVERLAP: "no overlap",
    Lack.ERRORS: "too few units or clusters to estimate an error",
}
FEW_ROWS = 10  # Where a cohort has fewer units or clusters, its large-sample error is too small.


def text(value: Any) -> str:
    """A period's label. A date at midnight shows no time."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return level_text(value)


def cohort_text(rollout: Rollout, cohort: int) -> str:
    return text(rollout.clock.label(rollout.starts[cohort]))


def why_lacking(rollout: Rollout, error: NotEstimable) -> str:
    if len(error.culprits):
        return f"{LACKS[error.lack]} in {listing(rollout.design.label(error.culprits), 3)}"
    return LACKS[error.lack]


def lacking_text(rollout: Rollout, lacking: Mapping[Cell, NotEstimable]) -> str:
    """By reason, how many cells of which cohorts have no estimate."""
    parts = []
    for lack in Lack:
        if cells := sorted(cell for cell, error in lacking.items() if error.lack is lack):
            joined = NotEstimable(lack, union(*(lacking[cell].culprits for cell in cells)))
            cohorts, reason = _cohorts(rollout, cells), why_lacking(rollout, joined)
            parts.append(f"{counted(len(cells), 'cell')} of cohort {cohorts} ({reason})")
    return "; ".join(parts)


def _cohorts(rollout: Rollout, cells: list[Cell]) -> str:
    return listing(list(dict.fromkeys(cohort_text(rollout, cell.cohort) for cell in cells)))


def no_effects(rollout: Rollout, lacking: Mapping[Cell, NotEstimable]) -> str:
    if not lacking:
        return "All cohorts are treated at once and none is never treated, so nothing compares."
    message = f"No effect can be estimated: {lacking_text(rollout, lacking)}."
    if any(error.lack is Lack.OVERLAP for error in lacking.values()):
        message += " Leave out any control that is made from the treatment or the cohort."
    return message


def reasons_left_out(fit: DiDEffects, estimation: Estimation) -> Array:
    """For each group, why none of its rows is used; or else empty text."""
    is_early = last_untreated(fit.rollout, fit.options.anticipation)[fit.rollout.cohort_of] < 0
    kinds = np.where(is_early, 1, 2) * ~estimation.is_used.any(axis=1)
    return np.array(["", FROM_THE_START, UNCOMPARED], dtype=object)[kinds]


def rows_used(rollout: Rollout, estimation: Estimation) -> int:
    return int(rollout.sizes.sum(where=estimation.is_used))


def account(fit: DiDEffects, estimation: Estimation, title: str) -> Account:
    """The facts above the estimates, which hold for all of their averages too."""
    rollout, design = fit.rollout, fit.rollout.design
    penalty = "" if fit.learned else facts.penalty_text(fit.options.lassos, design)
    lines = dict(facts.describe_design(design, penalty if len(design.controls) else "", 0))
    reasons = reasons_left_out(fit, estimation)
    early = int(rollout.sizes[reasons == FROM_THE_START].sum())
    unused = {FROM_THE_START: early, UNCOMPARED: design.sample.nobs - early}
    unused[UNCOMPARED] -= rows_used(rollout, estimation)
    lines["Rows"] = facts.rows_text(design, {why: count for why, count in unused.items() if count})
    outcome, rows, *others = lines.items()
    cov_type, cov_kind = _covariance_text(rollout, estimation)
    found = facts.account(
        design,
        title=title,
        facts=[outcome, rows, *_design_lines(fit, estimation, reasons), *others],
        selected=len(fit.selected if fit.learned else estimation.controls),
        covariance=None,
    )
    return replace(
        found,
        cov_type=cov_type,
        cov_kind=cov_kind,
        facts=[*found.facts, ("Covariance", cov_type)],
        clusters=_clustering(rollout),
    )


def title(fit: DiDEffects) -> str:
    if fit.reported is not fit.published:
        return safeguarded(TITLE)
    return f"{TITLE}, cross-fitted" if fit.options.method == "cross_fit" else TITLE


def _design_lines(fit: DiDEffects, estimation: Estimation, reasons: Array) -> Lines:
    rollout, options, clock = fit.rollout, fit.options, fit.rollout.clock
    is_used, noun = reasons == "", "unit" if rollout.is_panel else "row"
    members = is_used if rollout.is_panel else is_used * rollout.groups.sizes
    sizes = np.bincount(rollout.cohort_of, members).astype(int)
    kind = "repeated cross-sections"
    if rollout.is_panel:
        kind = "balanced" if rollout.is_balanced else "unbalanced"
        kind = f"{kind} panel of {counted(int(is_used.sum()), 'unit')}"
    periods = f"{len(clock):,} periods from {text(clock.labels[0])} to {text(clock.labels[-1])}"
    cohorts = [
        f"{cohort_text(rollout, own)} ({sizes[own]:,})" for own in union(estimation.effects.cohorts)
    ]
    never = sizes[np.isinf(rollout.starts)].sum()
    compared = f"the never treated ({counted(int(never), noun)})"
    if options.control_group == "not_yet":
        compared = f"the not yet treated, and {compared}" if never else "the not yet treated"
    steps = f"units of {clock.name}" if clock.has_own_units else "periods"
    timing = f"{options.base_period} base period; event time in {steps}"
    if options.anticipation:
        timing += f"; anticipation of {options.anticipation}"
    if rollout.is_panel and len(rollout.design.names) > 1:
        timing += "; controls from the earlier period of each difference"
    lines = [
        ("Design", f"{kind}; {periods}"),
        ("Cohorts", listing(cohorts, facts.MOST_LISTED)),
        ("Compared with", compared),
        ("Timing", timing),
    ]
    if rollout.is_panel and (left_out := Counter(reasons[~is_used].tolist())):
        lines.append(("Units left out", "; ".join(f"{n:,} {why}" for why, n in left_out.items())))
    return lines


def _clustering(rollout: Rollout) -> list[str]:
    roles = rollout.design.roles
    if roles.clusters:
        return [label(roles.clusters[0])]
    return [roles.columns["panel"]] if rollout.is_panel else []


def _covariance_text(rollout: Rollout, estimation: Estimation) -> tuple[str, str]:
    """In full, and in a word for tables."""
    clusters, effects = rollout.clusters, estimation.effects
    parts = [
        f"clustered by {_clustering(rollout)[0]} ({clusters.count:,})" if clusters else "robust"
    ]
    kind = "cluster" if clusters else "robust"
    if corrected := sum(own.is_corrected for own in estimation.found.values()):
        kind = "CR2" if clusters else "HC2"
        parts.append(f"{kind} in {corrected:,} of {counted(len(estimation.found), 'cell')}")
    parts.append("Student's t" if effects.welch else "no small-sample factor")
    return ", ".join(parts), kind


def findings(fit: DiDEffects, pretest: Pretest) -> Lines:
    design, estimation = fit.rollout.design, fit.reported
    is_after = estimation.effects.event_times >= 0
    cells = f"{is_after.sum():,} from adoption on, and {(~is_after).sum():,} before"
    lines = [("Cells", cells), ("Pre-trend test", _pretest_text(pretest))]
    if estimation.lacking:
        lines.insert(1, ("Cells left out", lacking_text(fit.rollout, estimation.lacking)))
    lines += learner_lines(fit.learned)
    if not len(design.controls):
        return lines
    if not fit.learned:
        for step in ("outcome", "propensity"):
            chosen = union(*(getattr(own, f"for_{step}") for own in fit.chosen.values()))
            names = f": {facts.names(design, chosen)}" if len(chosen) else ""
            lines.append((f"For the {step}", f"{len(chosen):,} of {len(design.controls):,}{names}"))
    lines.append(("Safeguard", reason(fit)))
    if fit.check and fit.check.longer:
        is_triggered = fit.check.is_triggered
        effects = (fit.published if is_triggered else fit.check.longer).effects
        other = effects.estimate(effects.overall)
        estimate = f"ATT = {other.coef[0]:.4g} (se {np.sqrt(other.cov[0, 0]):.4g})"
        lines.append(("Without it" if is_triggered else "Most controls", estimate))
    return [*lines, ("Promise", promise(fit))]


def _pretest_text(test: Pretest) -> str:
    if not test.df:
        return "none: no two periods lie before any cohort's treatment"
    if np.isnan(test.pvalue):
        return "none: too few units or clusters"
    tested = f"in {counted(test.df, 'earlier cell')}"
    if test.of == "event times":
        tested = f"at the last {counted(test.df, 'event time')} before treatment"
    return f"p = {test.pvalue:.3f} that the effects are zero {tested}"


def reason(fit: DiDEffects) -> str:
    check, count = fit.check, len(fit.published.found)
    if fit.learned:
        return verdicts.NOT_FOR_LEARNERS
    if check is None:
        return "not needed: no candidates" if fit.options.safeguard else "off"
    if check.by_ladder:
        return (
            "TRIGGERED. Controls that were too weak to select moved a cohort's effect by more than "
            f"chance would (z = {check.ladder:.1f}), so the result above includes them."
        )
    if check.longer:
        where = (
            f", in the {check.with_all:,} cells that they fit," if check.with_all < count else ""
        )
        move = f"all candidates{where} move an estimate by up to {check.move:.2f} standard errors"
        if check.is_triggered:
            return (
                f"TRIGGERED. Together, {move}, over the limit of {THRESHOLD}. The result uses them."
            )
        return f"not triggered: {move}"
    if check.ladder is None:
        return "could not check: the candidates are too many for these cohorts"
    return "not triggered: no clear move with more controls"


def promise(fit: DiDEffects) -> str:
    if fit.learned:
        return verdicts.LEARNED
    has_candidates = len(fit.rollout.design.controls) > 0
    if has_candidates and not (fit.check and fit.check.with_all == len(fit.published.found)):
        return verdicts.SPARSITY
    return verdicts.FLOOR if fit.rollout.design.model.small_sample else verdicts.LARGE_SAMPLE


def notes_and_warnings(fit: DiDEffects) -> tuple[list[str], list[str]]:
    rollout, estimation, notes, warnings = fit.rollout, fit.reported, [], []
    found = estimation.found

    doubtful = {
        cell: error
        for cell, error in estimation.lacking.items()
        if error.lack in (Lack.OVERLAP, Lack.ERRORS)
    }
    if doubtful:
        warnings.append(
            f"The averages leave out {lacking_text(rollout, doubtful)}. To bring them in, keep "
            "fewer controls, or drop the units that are like no untreated one."
        )
    if len(fit.suspects):
        warnings.append(
            f"{listing(rollout.design.label(fit.suspects))} changes when the treatment does. In "
            "repeated cross-sections the controls are also measured after it, and any that it "
            "affects biases the estimate. Leave those out."
        )
    if trimmed := [cell for cell, own in found.items() if own.trimmed]:
        warnings.append(
            f"Overlap is poor for cohort {_cohorts(rollout, trimmed)}: untreated rows with a "
            f"propensity of {1 - fit.options.trim:g} or more get no weight, so effects there are "
            "extrapolated."
        )
    if apart := [cell for cell, own in found.items() if own.is_extrapolated]:
        notes.append(
            f"The controls set the few units of cohort {_cohorts(rollout, apart)} apart from all "
            "untreated ones, so those effects rest on the outcome's regression alone."
        )
    if lone := [cell for cell, own in found.items() if own.is_borrowed]:
        notes.append(
            f"In cells of cohort {_cohorts(rollout, lone)}, one side has a single unit or cluster, "
            "which shows nothing of its own error. Its variance is borrowed from the others, which "
            "assumes that its errors are like theirs."
        )
    if not rollout.design.model.small_sample and _has_small_cohorts(rollout, estimation):
        notes.append(
            f"Some cohorts have under {FEW_ROWS} units or clusters, so these large-sample "
            "intervals are too short. Leave out small_sample."
        )
    whole = [cell for cell, own in found.items() if not own.is_cross_fitted]
    if whole and fit.options.method == "cross_fit" and estimation is fit.published:
        notes.append(
            f"{counted(len(whole), 'cell')} had too few untreated rows to cross-fit, and got "
            "linear fits on all of them."
        )
    return [*warnings, *notes, *learner_notes(fit.learned)], warnings


def _has_small_cohorts(rollout: Rollout, estimation: Estimation) -> bool:
    rows, clusters, cohorts = rollout.design.sample.rows, rollout.clusters, rollout.cohorts
    counts = cohorts.sizes
    if clusters:
        pairs = listed(
            rows, clusters.codes * cohorts.count + cohorts.codes, clusters.count * cohorts.count
        )[0]
        counts = np.bincount(pairs % cohorts.count)
    return bool(counts[estimation.effects.cohorts].min() < FEW_ROWS)
