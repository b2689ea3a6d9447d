"""Double selection and partialling out (Belloni, Chernozhukov and Hansen, 2014)."""

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.partialling import Partialling, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import regress, with_targets
from hdmpy.inference.safeguard import UNCHECKED, check_controls
from hdmpy.matrix.span import Span
from hdmpy.messages import listing
from hdmpy.selection.workspace import Selection, Workspace

TITLES = {
    "double_selection": "Post-double-selection regression",
    "partialling_out": "Lasso partialling-out regression",
    "cross_fit": "Cross-fitted partialling-out regression",
}


def linear_effect(design: Design, plan: Plan) -> Findings:
    """Select, regress and check; once for all targets, or once for each."""
    targets, covariance, rule = design.treatments, design.covariance(), plan.rule(design)
    separate = plan.selection == "separate" and len(targets) > 1
    groups = list(targets[:, None]) if separate else [targets]
    work = design.workspace(len(design.controls) + separate * len(targets))

    variables = [np.column_stack([design.response, design.sample.dense(group)]) for group in groups]
    allowed = [np.arange(work.size) != group[0] for group in groups]
    width = variables[0].shape[1]
    lassos = rule(work, np.hstack(variables), np.repeat(allowed, width, axis=0).T)
    needed = work if plan.safeguard or plan.method == "cross_fit" else None
    del work  # If the candidates are not needed again, the final regression can have their memory.

    parts = [
        _one_set(design, plan, covariance, needed, *step, lassos[k * width : (k + 1) * width])
        for k, step in enumerate(zip(groups, variables, allowed, strict=True))
    ]
    return _together(design, parts) if separate else parts[0]


def _one_set(
    design: Design,
    plan: Plan,
    covariance: Covariance,
    work: Workspace | None,
    targets: Index,
    variables: Array,
    allowed: Array,
    lassos: list[Selection],
) -> Findings:
    """The estimate for targets that share their controls. `variables` is y and those targets."""
    sample, included = design.sample, design.included
    outcome, treatments = variables[:, 0], variables[:, 1:]
    controls = union(included, *(lasso.chosen for lasso in lassos))
    span = sample.widen(sample.span, controls)

    def least_squares(span: Span) -> Effect:
        return Effect.of(regress(outcome, span, covariance, treatments, targets))

    def learn(fold: Workspace, rows: Index) -> Array:
        masks = np.tile(allowed, (len(lassos), 1)).T
        found = plan.rule(design)(fold, variables[rows], masks)
        return slopes(fold.sample, variables[rows], found, plan.post, included)

    partialling = Partialling(design, covariance, targets, variables)
    if plan.method == "double_selection":
        effect = least_squares(span)
    else:
        with_targets(span, treatments, targets)  # Refuses a control that copies a treatment.
        if work and plan.method == "cross_fit":
            effect = partialling.cross_fit(work, plan, learn)
        else:
            effect = partialling.in_sample(slopes(sample, variables, lassos, plan.post, included))

    steps = dict(zip([str(design.roles.outcome), *design.label(targets)], lassos, strict=True))
    findings = Findings(TITLES[plan.method], targets, effect, covariance, steps, controls)
    if work and plan.safeguard:
        verdict = check_controls(
            plan.plug_in(design),
            work,
            allowed,
            controls,
            span,
            outcome,
            treatments,
            treatments,
            covariance,
        )
        if verdict.triggered:  # On common controls, every method is this regression.
            findings.title = TITLES["double_selection"]
        findings.follow(verdict, lambda: least_squares(verdict.span))
    return findings


def _together(design: Design, parts: list[Findings]) -> Findings:
    """Targets that were estimated one at a time, with their joint covariance."""
    covariance, names = parts[0].covariance, design.label(design.treatments)
    steps: dict[str, Selection] = {}
    for name, part in zip(names, parts, strict=True):
        (outcome, of_outcome), (_, of_target) = part.steps.items()
        steps |= {f"{outcome} (for {name})": of_outcome, name: of_target}
    findings = Findings(
        "One regression for each target",
        design.treatments,
        Effect.side_by_side([part.published or part.effect for part in parts], covariance),
        covariance,
        steps,
        without(union(*(part.controls for part in parts)), design.treatments),
        reason="off" if parts[0].reason == "off" else "not triggered for any target",
    )
    if unchecked := [n for n, part in zip(names, parts, strict=True) if part.reason == UNCHECKED]:
        findings.reason = "not triggered for any target that it could check"
        findings.notes.append(f"For {listing(unchecked)} the safeguard {UNCHECKED}.")
    if triggered := [name for name, part in zip(names, parts, strict=True) if part.published]:
        added = union(*(part.added for part in parts))
        findings.added = without(added, union(findings.controls, design.treatments))
        findings.switch(
            Effect.side_by_side([part.effect for part in parts], covariance),
            findings.title,
            f"TRIGGERED for {', '.join(triggered)}. Controls that were too weak to select moved "
            "those estimates by more than chance would, so the result above includes them.",
        )
    return findings
