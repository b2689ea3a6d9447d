"""The safeguard of `ivlasso`. docs/safeguards.md gives its rule and its evidence."""

import numpy as np

from hdmpy.arrays import without
from hdmpy.estimators.findings import Findings
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.iv_stages import Stages
from hdmpy.inference.many_instruments import Jackknife
from hdmpy.inference.safeguard import check_controls
from hdmpy.selection.workspace import Workspace

# The selected instruments' F, in squares of the selection threshold cΦ⁻¹(1 − γ/2p).
MARGINAL = 2.5  # Below this they may be a lucky few of many that matter.
LUCKY = 1.5  # Below this they owe their place to noise, if there were many to choose from.
LUCKY_TOTAL = 4.0  # Likewise for F times their number.
MANY = 10
SIGNIFICANT = 2.326  # One-sided, 1%.
MARGINAL_NOTE = (
    "The selected instruments are marginal, which can bias the estimate towards OLS. "
    "Trust the sup-score set over the interval."
)


def guard(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    """Check the instruments and then the controls. Returns the stages of the final estimate."""
    findings.reason = "not triggered"
    stages = _guard_instruments(findings, selected, work)
    if stages is selected and selected.identified:
        return _guard_controls(findings, selected, work)
    return stages


def _guard_instruments(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    variables, design = selected.variables, selected.variables.design
    sample, unselected = design.sample, len(without(design.instruments, selected.instruments))
    penalty = variables.plan.plug_in(design).penalty
    threshold = penalty.level(sample.nobs, work.size, sample.errors.units) ** 2 / (4 * sample.nobs)
    # A robust F overstates instruments that touch few rows, so the classical one is a cap.
    strengths = [min(np.nan_to_num(s.conditional_f), s.classical_f) for s in selected.first_stages]
    strength = min(strengths) / threshold if selected.identified else 0
    if not unselected or strength >= MARGINAL:
        return selected
    if selected.room(selected.controls) > 0.5 or not sample.span.exact_leverage:
        findings.reason = "could not check the instruments: they are too many for these rows"
        findings.notes += [MARGINAL_NOTE] * selected.identified
        return selected

    everything = selected.on_all_instruments()
    chosen = len(without(selected.instruments, design.kept_instruments))
    lucky = strength < LUCKY or strength * chosen < LUCKY_TOTAL
    if selected.identified and chosen and lucky and unselected >= MANY:
        why = f"Of {len(design.instruments):,} instruments, those selected barely passed"
    else:
        known = sample.widen(everything.exogenous, selected.instruments)
        rest = Jackknife(sample, known, everything.whole, variables.endogenous).strength.max()
        if rest <= SIGNIFICANT:
            return selected
        found = "Only marginal" if selected.identified else "Too few"
        why = f"{found} instruments were selected, yet the others matter together (z = {rest:.1f})"
    effect = everything.ujive()
    if np.isnan(effect.coef).any():
        return selected
    findings.added = without(everything.controls, selected.controls)
    findings.added_instruments = without(everything.instruments, selected.instruments)
    findings.switch(
        effect,
        "Unbiased jackknife IV (UJIVE), chosen by the safeguard",
        f"TRIGGERED. {why}. The Lasso then keeps the lucky ones, which biases it towards OLS. "
        "The result above uses them all.",
    )
    return everything


def _guard_controls(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    variables, design = selected.variables, selected.variables.design
    if not len(design.controls):
        return selected
    mix = purging(design, design.sample, variables.targets)
    verdict = check_controls(
        variables.plan.plug_in(design),
        work,
        np.arange(work.size) < len(design.controls),
        selected.controls,
        selected.included,
        variables.outcome,
        variables.regressors @ mix,
        variables.beside_treatments(selected.first_stage_fit) @ mix,
        variables.covariance,
    )
    if not verdict.triggered:
        if findings.reason == "not triggered":  # Else it says why the instruments went unchecked.
            findings.follow(verdict, selected.two_stage)
        return selected
    stages = Stages(variables, verdict.controls, selected.instruments)
    findings.title = "Post-Lasso two-stage least squares"
    findings.follow(verdict, stages.two_stage)
    return stages
