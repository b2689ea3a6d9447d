"""The lines below an effect's coefficients in the summary."""

import numpy as np

from hdmpy.data.design import Design
from hdmpy.estimators import verdicts
from hdmpy.estimators.findings import Basis, Effect, Findings
from hdmpy.estimators.plan import Plan
from hdmpy.messages import listing
from hdmpy.results import describe

MOST_STEPS = 12  # Lassos or targets listed in a summary.
Lines = list[tuple[str, str]]


def summary_lines(
    design: Design, plan: Plan, findings: Findings, reason: str
) -> tuple[Lines, list[str]]:
    """The labelled lines, and any notes that they call for."""
    robust, notes = _robust_set(design, findings)
    lines = [*_lassos(design, findings), *findings.lines, *_first_stages(design, findings), *robust]
    names, check = design.label(findings.targets), findings.check
    if check and check.effect and len(design.controls) and check.basis is not Basis.ALL:
        count = "all" if check.basis is Basis.FLOOR else f"{len(check.controls):,} of"
        estimates = _estimates(findings, check.effect, names, plan, with_interval=False)
        lines.append(("Most controls", f"with {count} {len(design.controls):,}, {estimates}"))
    lines.append(("Safeguard", reason))
    if findings.published is not None:
        lines.append(("Without it", _estimates(findings, findings.published, names, plan, True)))
    if findings.identified and len(design.controls):
        lines.append(("Promise", verdicts.promise(findings)))
    return lines, notes


def _estimates(
    findings: Findings, effect: Effect, names: list[str], plan: Plan, with_interval: bool
) -> str:
    if np.isnan(effect.coef).any():
        return "not identified"
    errors = np.sqrt(effect.cov.diagonal().clip(0))
    texts = [
        f"{n} = {b:.4g} (se {se:.4g}" for n, b, se in zip(names, effect.coef, errors, strict=True)
    ]
    if with_interval:
        bounds = findings.estimates(effect, names, plan).conf_int().to_numpy()
        texts = [
            f"{t}, 95% interval {a:.4g} to {b:.4g}" for t, (a, b) in zip(texts, bounds, strict=True)
        ]
    return listing([f"{text})" for text in texts], MOST_STEPS)


def _lassos(design: Design, findings: Findings) -> Lines:
    lines = []
    for name, step in list(findings.steps.items())[:MOST_STEPS]:
        text = f"{len(step.chosen):,} of {step.candidates:,} (lambda = {step.lambda_:.4g})"
        if len(step.chosen):
            text += f": {describe.names(design, step.chosen)}"
        if step.candidates:
            lines.append((f"Lasso of {name}", text))
    if len(findings.steps) > MOST_STEPS:
        lines.append(("Other Lassos", f"{len(findings.steps) - MOST_STEPS:,}; see selections"))
    return lines


def _first_stages(design: Design, findings: Findings) -> Lines:
    lines = []
    for name, stage in zip(design.label(findings.targets), findings.first_stages, strict=False):
        parts = ["too few clusters for an F statistic"]
        if np.isfinite(stage.f.statistic):
            degrees = f"{stage.df_denom:,.1f}".removesuffix(".0").replace("nan", "too few")
            parts = [f"F({stage.f.df:,}, {degrees}) = {stage.f.statistic:.2f}"]
        if len(findings.first_stages) > 1:
            parts.append(f"conditional F = {stage.conditional_f:.2f}")
        parts.append(f"partial R-squared = {stage.partial_rsquared:.3f}")
        lines.append(("First stage", f"{name}: {', '.join(parts)}"))
    if test := findings.overidentification:
        text = f"J({test.df}) = {test.statistic:.2f}, p = {test.pvalue:.3f}"
        lines.append(("Overidentification", text))
    return lines


def _robust_set(design: Design, findings: Findings) -> tuple[Lines, list[str]]:
    """The confidence set or test that is valid with weak instruments."""
    if findings.sup_score is None:
        return [], []
    if len(design.endogenous) > 1:
        pvalue = findings.sup_score.test(np.zeros(len(design.endogenous)), 0.05).pvalue
        return [("Sup-score test", f"p = {pvalue:.3f} that every endogenous effect is zero")], []
    found = (findings.anderson_rubin or findings.sup_score).confidence_set(0.05)
    if findings.anderson_rubin:
        line = ("Anderson-Rubin", f"95% set {found}; valid with weak instruments")
    else:
        line = ("Sup-score 95% set", f"{found}; valid with weak instruments")
    if found.intervals:
        return [line], []
    note = (
        f"The {findings.robust_inference} is empty, which rejects the model: no one effect suits "
        "all the instruments. Some may be invalid, or they may identify different effects."
    )
    return [line], [note]
