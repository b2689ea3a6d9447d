"""The safeguard of `ivlasso`. docs/safeguards.md gives its rule and its evidence."""

import numpy as np

from hdmpy.arrays import without
from hdmpy.estimators.findings import Findings
from hdmpy.estimators.iv_steps import Stages
from hdmpy.inference.many_instruments import jackknife
from hdmpy.inference.safeguard import check_controls
from hdmpy.selection.workspace import Workspace

MARGINAL = 2.5  # Selected instruments are marginal if F is below this many squared thresholds.
SIGNIFICANT = 2.326
DEBUG = []


def guard(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    """Check the instruments and then the controls. Returns the stages of the final estimate."""
    findings.reason = "not triggered"
    stages = _guard_instruments(findings, selected, work)
    return (
        _guard_controls(findings, selected, work)
        if stages is selected and selected.identified
        else stages
    )


def _guard_instruments(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    variables, design = selected.variables, selected.variables.design
    sample = design.sample
    if not len(without(design.instruments, selected.instruments)):
        return selected
    penalty = variables.plan.plug_in(design).penalty
    threshold = penalty.level(sample.nobs, work.size, sample.errors.units) ** 2 / (4 * sample.nobs)
    strength = min((stage.conditional_f for stage in selected.first_stages), default=0)
    if selected.identified and strength >= MARGINAL * threshold and not DEBUG:
        return selected
    if selected.room(selected.controls) > 0.5 or not sample.span.exact_leverage:
        findings.reason = "could not check the instruments: they are too many for these rows"
        findings.notes.append(
            "The selected instruments are marginal, which biases the estimate towards OLS. "
            "Trust the sup-score set over the interval."
        ) if selected.identified else None
        return selected

    everything = selected.on_all_instruments()
    known = sample.widen(everything.exogenous, selected.instruments)
    rest = jackknife(sample, known, everything.whole, variables.endogenous).strength.max()
    if DEBUG:
        effect, left_out = everything.ujive()
        DEBUG.append(
            (
                strength / threshold,
                len(selected.instruments),
                rest,
                left_out.strength[0],
                findings.effect.coef[0],
                findings.effect.cov[0, 0] ** 0.5,
                effect.coef[0],
                effect.cov[0, 0] ** 0.5,
            )
        )
        return selected
    if rest <= SIGNIFICANT:
        return selected
    effect, _ = everything.ujive()
    if np.isnan(effect.coef).any():
        return selected
    found = "Only marginal instruments were" if selected.identified else "Too few instruments were"
    findings.added = without(everything.controls, selected.controls)
    findings.switch(
        effect,
        "Unbiased jackknife IV (UJIVE), chosen by the safeguard",
        f"TRIGGERED. {found} selected, yet the others matter together (z = {rest:.1f}). The Lasso "
        "then keeps the lucky ones, which biases it towards OLS. The result above uses all.",
    )
    return everything


def _guard_controls(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    variables, design = selected.variables, selected.variables.design
    if not len(design.controls):
        return selected
    verdict = check_controls(
        variables.plan.plug_in(design),
        work,
        np.arange(work.size) < len(design.controls),
        selected.controls,
        selected.included,
        variables.outcome,
        variables.regressors,
        np.hstack([selected.first_stage_fit, variables.regressors[:, variables.count :]]),
        variables.covariance,
    )
    if not verdict.triggered:
        if findings.reason == "not triggered":
            findings.reason = verdict.reason(len(selected.controls))
        return selected
    stages = Stages(variables, verdict.controls, selected.instruments)
    findings.added = without(verdict.controls, selected.controls)
    title = "Two-stage least squares with the safeguard's controls"
    findings.switch(stages.two_stage(), title, verdict.reason(len(selected.controls)))
    return stages
