"""Double selection and partialling out (Belloni, Chernozhukov and Hansen, 2014)."""

from dataclasses import replace

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.partialling import Partialling, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import regress, with_targets
from hdmpy.inference.safeguard import UNCHECKED, check_controls
from hdmpy.matrix.sample import Sample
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
    covariance = design.covariance()
    if plan.selection == "separate" and len(design.treatments) > 1:
        return _together(design, _one_at_a_time(design, plan, covariance))
    targets, work = design.treatments, design.workspace(len(design.controls))
    variables = _Variables(design, targets, np.ones(work.size, dtype=bool))
    lassos = plan.rule(design)(work, variables.responses, variables.allowed)
    needed = work if plan.safeguard or plan.method == "cross_fit" else None
    del work  # If the candidates are not needed again, the final regression can have their memory.
    return _one_set(design, plan, covariance, needed, variables, lassos)


class _Variables:
    """The outcome and some targets that share their controls.

    Attributes
    ----------
    responses : what their Lassos predict, which is `values` times `mix`.
    allowed : candidates × responses: whether each Lasso may select each candidate.
    """

    def __init__(self, design: Design, targets: Index, allowed: Array) -> None:
        self.targets = targets
        self.values = np.column_stack([design.response, design.sample.dense(targets)])
        self.mix = purging(design, design.sample, np.append(-1, targets))
        self.responses = self.values @ self.mix if design.parents else self.values
        self.allowed = np.tile(allowed, (1 + len(targets), 1)).T


def _one_at_a_time(design: Design, plan: Plan, covariance: Covariance) -> list[Findings]:
    """Each target with the others among its candidates, except for its lower-order terms."""
    everything = design.workspace(len(design.controls) + len(design.treatments))
    sharing: dict[tuple[int, ...], list[int]] = {}
    for target in design.treatments.tolist():
        sharing.setdefault(tuple(design.parents.get(target, ())), []).append(target)
    findings = {}
    for parents, targets in sharing.items():
        work = everything.keeping(np.array(parents, dtype=np.intp))
        own = replace(design, sample=work.sample)
        sets = [_Variables(own, np.array([k]), np.arange(work.size) != k) for k in targets]
        responses = np.hstack([variables.responses for variables in sets])
        lassos = plan.rule(own)(work, responses, np.hstack([v.allowed for v in sets]))
        for k, (target, variables) in enumerate(zip(targets, sets, strict=True)):
            pair = lassos[2 * k : 2 * k + 2]
            findings[target] = _one_set(own, plan, covariance, work, variables, pair)
    return [findings[target] for target in design.treatments.tolist()]


def _one_set(
    design: Design,
    plan: Plan,
    covariance: Covariance,
    work: Workspace | None,
    variables: _Variables,
    lassos: list[Selection],
) -> Findings:
    """The estimate for targets that share their controls."""
    sample, included, targets = design.sample, design.included, variables.targets
    outcome, treatments = variables.values[:, 0], variables.values[:, 1:]
    controls = sample.with_indicators(union(included, *(lasso.chosen for lasso in lassos)))
    span = sample.widen(sample.span, controls)

    def least_squares(span: Span) -> Effect:
        return Effect.of(regress(outcome, span, covariance, treatments, targets))

    def fits(on: Sample, responses: Array, found: list[Selection]) -> Array:
        return slopes(on, responses, found, plan.post, included) @ np.linalg.inv(variables.mix)

    def learn(fold: Workspace, rows: Index) -> Array:
        responses = variables.responses[rows]
        return fits(fold.sample, responses, plan.rule(design)(fold, responses, variables.allowed))

    partialling = Partialling(design, covariance, targets, variables.values)
    if plan.method == "double_selection":
        effect = least_squares(span)
    else:
        with_targets(span, treatments, targets)  # Refuses a control that copies a treatment.
        if work and plan.method == "cross_fit":
            effect = partialling.cross_fit(work, plan, learn)
        else:
            effect = partialling.in_sample(fits(sample, variables.responses, lassos))

    steps = dict(zip([str(design.roles.outcome), *design.label(targets)], lassos, strict=True))
    findings = Findings(TITLES[plan.method], targets, effect, covariance, steps, controls)
    if work and plan.safeguard:
        verdict = check_controls(
            plan.plug_in(design),
            work,
            variables.allowed[:, 0],
            controls,
            span,
            outcome,
            variables.responses[:, 1:],
            variables.responses[:, 1:],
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
