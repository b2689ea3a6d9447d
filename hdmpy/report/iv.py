"""What `ivlasso`'s summary says."""

from collections.abc import Sequence

import numpy as np

from hdmpy.arrays import without
from hdmpy.effects.iv.diagnostics import Diagnostics
from hdmpy.effects.iv.recipe import IVEffects
from hdmpy.effects.iv.safeguard import Finding
from hdmpy.inference.instruments import WEAK, FirstStage
from hdmpy.messages import counted
from hdmpy.report import verdicts
from hdmpy.report.account import Lines
from hdmpy.report.effects import Wording, safeguarded
from hdmpy.report.facts import names

TITLES = {
    "double_selection": "Post-Lasso two-stage least squares",
    "partialling_out": "Lasso partialling-out IV regression",
    "cross_fit": "Cross-fitted partialling-out IV regression",
    "ujive": "Unbiased jackknife IV (UJIVE) on all instruments",
    "liml": "Limited-information maximum likelihood on all instruments",
    "fuller": "Fuller's estimator on all instruments",
}


def of_iv(fit: IVEffects, diagnostics: Diagnostics) -> Wording:
    title = TITLES[fit.options.method]
    if fit.ujive_replacement:
        title = "Unbiased jackknife IV (UJIVE), chosen by the safeguard"
    elif fit.replacement:
        title = safeguarded(TITLES["double_selection"])

    robust = _robust_inference(fit, diagnostics)
    unidentified = []
    if not fit.reported.is_identified:
        unidentified.append(
            "The effects are not identified: too few instruments predict the endogenous variables "
            f"once the controls are held fixed. The {robust} is still valid. "
            "keep= uses an instrument whether or not it is selected."
        )
    trust = f"trust the {robust} over the interval."
    if fit.uses_all_instruments:
        notes = _jackknife_notes(diagnostics, trust)
    else:
        notes = _selection_notes(fit, diagnostics, trust)
    robust_line, robust_notes = _robust_set(fit, diagnostics, robust)
    return Wording(
        title=title,
        reason=verdicts.reason(fit, _of_instruments(fit)),
        lines=[("Instruments", _instruments(fit)), *_first_stages(fit, diagnostics), robust_line],
        first_notes=unidentified,
        notes=notes + robust_notes,
        warnings=unidentified,
        statistics=_strength(diagnostics.first_stages),
    )


def _strength(stages: Sequence[FirstStage]) -> dict[str, float]:
    """For tables: the F statistic, or with several first stages the least conditional one."""
    return {"first_stage_F": min((stage.conditional_f for stage in stages), default=np.nan)}


def _robust_inference(fit: IVEffects, diagnostics: Diagnostics) -> str:
    """What the summary shows that is valid with weak instruments."""
    if diagnostics.anderson_rubin:
        return "Anderson-Rubin set"
    return "sup-score set" if len(fit.design.endogenous) == 1 else "sup-score test"


def _of_instruments(fit: IVEffects) -> str:
    """The safeguard's verdict on the instruments, if it is worth a word."""
    check = fit.instrument_check
    if check is None:
        return ""
    if check.finding is Finding.SOUND:
        return "" if fit.published_stages.is_identified else "not triggered"
    if check.finding is Finding.ALL_USED:
        return "not needed: every instrument is used"
    if check.finding is Finding.TOO_MANY:
        return "could not check the instruments: they are too many for these rows"
    if check.finding is Finding.LUCKY:
        why = f"Of {len(fit.design.instruments):,} instruments, those selected barely passed"
    else:
        found = "Only marginal" if check.finding is Finding.OTHERS_MATTER else "Too few"
        why = (
            f"{found} instruments were selected, yet the others matter together "
            f"(z = {check.strength:.1f})"
        )
    return (
        f"TRIGGERED. {why}. The Lasso then keeps the lucky ones, which biases it towards OLS. "
        "The result above uses them all."
    )


def _instruments(fit: IVEffects) -> str:
    stages = fit.stages
    if not fit.uses_all_instruments:
        return names(stages.design, stages.instruments)
    controls = counted(len(stages.controls), "control")
    return f"all {len(stages.instruments):,} independent ones, with {controls}"


def _jackknife_notes(diagnostics: Diagnostics, trust: str) -> list[str]:
    notes = []
    if diagnostics.stuck_rows:
        rows = counted(diagnostics.stuck_rows, "row")
        notes.append(f"UJIVE sets aside {rows} that the instruments fit exactly.")
    if diagnostics.is_weak_together:
        notes.append(f"Even together the instruments are weak, so {trust}")
    if diagnostics.leaves_out_rows:
        notes.append(
            "Most instruments lie within one cluster, so UJIVE leaves out rows and not "
            "clusters. Errors that are correlated within a cluster can bias it, so compare it "
            'with method="liml".'
        )
    return notes


def _selection_notes(fit: IVEffects, diagnostics: Diagnostics, trust: str) -> list[str]:
    if not fit.reported.is_identified:
        return []
    notes = []
    if len(without(fit.stages.instruments, fit.stages.design.kept_instruments)):
        notes.append(
            "The first-stage F is optimistic: the instruments were selected for their fit. "
            "Report the sup-score set beside it."
        )
    if fit.instrument_check and fit.instrument_check.finding is Finding.TOO_MANY:
        notes.append(
            "The selected instruments are marginal, which can bias the estimate towards OLS, "
            f"so {trust}"
        )
    elif any(stage.conditional_f < WEAK for stage in diagnostics.first_stages):
        notes.append(f"The instruments are weak, so {trust}")
    return notes


def _first_stages(fit: IVEffects, diagnostics: Diagnostics) -> Lines:
    lines = []
    for name, stage in zip(fit.design.label(fit.targets), diagnostics.first_stages, strict=False):
        parts = ["too few clusters for an F statistic"]
        if np.isfinite(stage.f.statistic):
            degrees = f"{stage.df_denom:,.1f}".removesuffix(".0").replace("nan", "too few")
            parts = [f"F({stage.f.df:,}, {degrees}) = {stage.f.statistic:.2f}"]
        if len(diagnostics.first_stages) > 1:
            parts.append(f"conditional F = {stage.conditional_f:.2f}")
        parts.append(f"partial R-squared = {stage.partial_rsquared:.3f}")
        lines.append(("First stage", f"{name}: {', '.join(parts)}"))
    if test := diagnostics.overidentification:
        text = f"J({test.df}) = {test.statistic:.2f}, p = {test.pvalue:.3f}"
        lines.append(("Overidentification", text))
    return lines


def _robust_set(
    fit: IVEffects, diagnostics: Diagnostics, robust: str
) -> tuple[tuple[str, str], list[str]]:
    """The line for the set or test that is valid with weak instruments, and any note on it."""
    if (count := len(fit.design.endogenous)) > 1:
        pvalue = diagnostics.sup_score.test(np.zeros(count), 0.05).pvalue
        return ("Sup-score test", f"p = {pvalue:.3f} that every endogenous effect is zero"), []
    found = (diagnostics.anderson_rubin or diagnostics.sup_score).confidence_set(0.05)
    if diagnostics.anderson_rubin:
        line = ("Anderson-Rubin", f"95% set {found}; valid with weak instruments")
    else:
        line = ("Sup-score 95% set", f"{found}; valid with weak instruments")
    if found.intervals:
        return line, []
    note = (
        f"The {robust} is empty, which rejects the model: no one effect suits "
        "all the instruments. Some may be invalid, or they may identify different effects. Fit "
        "them one at a time."
    )
    return line, [note]
