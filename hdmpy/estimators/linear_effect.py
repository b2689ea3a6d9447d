"""Double selection and partialling out (Belloni, Chernozhukov and Hansen, 2014)."""

from dataclasses import replace
from functools import partial

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.data.design import Design
from hdmpy.estimators.findings import Basis, Check, Effect, Findings
from hdmpy.estimators.guard import floor, ladder, live
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.partialling import Partialling, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.estimators.verdicts import UNCHECKED
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.floor import all_controls, surely_fit
from hdmpy.inference.regression import regress, with_targets
from hdmpy.inference.safeguard import check_controls
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.messages import listing

TITLES = {
    "double_selection": "Post-double-selection regression",
    "partialling_out": "Lasso partialling-out regression",
    "cross_fit": "Cross-fitted partialling-out regression",
}


def linear_effect(design: Design, plan: Plan) -> Findings:
    """Select, regress and check; once for all targets, or once for each."""
    covariance, targets = design.covariance(), design.treatments
    if plan.selection == "separate" and len(targets) > 1:
        return _one_at_a_time(design, plan, covariance)
    work = design.workspace(len(design.controls))
    variables = _Variables(design, targets, np.ones(work.size, dtype=bool))
    lassos = plan.rule(design)(work, variables.responses, variables.allowed)
    candidates = live(work, work.size)
    may_climb = plan.safeguard and not surely_fit(design.sample, candidates)
    needed = work if may_climb or plan.method == "cross_fit" else None
    del work  # If the candidates are not needed again, the regressions can have their memory.
    findings = _one_set(design, plan, covariance, needed, variables, lassos)
    if plan.safeguard:
        check = _floor(design, findings, candidates)
        if check is None:
            work = needed or design.workspace(len(design.controls))
            check = _ladder(design, plan, work, variables, findings)
        findings.follow(check, TITLES["double_selection"])  # On common controls, all are this.
    return findings


def least_squares(
    design: Design, targets: Index, covariance: Covariance, span: Span, whole: bool = True
) -> Effect:
    """The regression on the targets and a span of controls."""
    values, shown = design.sample.dense(targets), None if whole else targets
    return Effect.of(regress(design.response, span, covariance, values, targets, shown=shown))


def _floor(design: Design, findings: Findings, candidates: Index) -> Check | None:
    targets, covariance = design.treatments, findings.covariance

    def refit(span: Span, whole: bool) -> Effect:
        return least_squares(design, targets, covariance.for_many_controls(span), span, whole)

    span = all_controls(design.sample, candidates, targets, spare=len(targets) - 1)
    return floor(findings.effect, span, candidates, refit)


def _ladder(
    design: Design, plan: Plan, work: Workspace, variables: "_Variables", findings: Findings
) -> Check:
    verdict = check_controls(
        plan.plug_in(design),
        work,
        design.names,
        variables.allowed[:, 0],
        findings.controls,
        design.sample.widen(design.sample.span, findings.controls),
        design.response,
        variables.responses[:, 1:],
        variables.responses[:, 1:],
        findings.covariance,
    )
    return ladder(verdict, partial(least_squares, design, variables.targets, findings.covariance))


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


def _one_at_a_time(design: Design, plan: Plan, covariance: Covariance) -> Findings:
    """Each target with the others among its candidates, except for its lower-order terms."""
    everything = design.workspace(len(design.controls) + len(design.treatments))
    sharing: dict[tuple[int, ...], list[int]] = {}
    for target in design.treatments.tolist():
        sharing.setdefault(tuple(design.parents.get(target, ())), []).append(target)
    parts, ladders = {}, {}
    for parents, targets in sharing.items():
        work = everything.keeping(np.array(parents, dtype=np.intp))
        own = replace(design, sample=work.sample)
        sets = [_Variables(own, np.array([k]), np.arange(work.size) != k) for k in targets]
        responses = np.hstack([variables.responses for variables in sets])
        lassos = plan.rule(own)(work, responses, np.hstack([v.allowed for v in sets]))
        for k, (target, variables) in enumerate(zip(targets, sets, strict=True)):
            pair = lassos[2 * k : 2 * k + 2]
            parts[target] = _one_set(own, plan, covariance, work, variables, pair)
            ladders[target] = partial(_ladder, own, plan, work, variables, parts[target])

    order = design.treatments.tolist()
    findings = _together(design, [parts[target] for target in order])
    if plan.safeguard:  # With all candidates, one regression serves every target.
        check = _floor(design, findings, live(everything, len(design.controls)))
        if check is not None:
            findings.follow(check, TITLES["double_selection"])
        else:
            checks = [ladders[target]() for target in order]
            _follow_each(design, findings, [parts[target].effect for target in order], checks)
    return findings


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
    controls = sample.with_indicators(union(included, *(lasso.chosen for lasso in lassos)))
    span = sample.widen(sample.span, controls)

    def fits(on: Sample, responses: Array, found: list[Selection]) -> Array:
        return slopes(on, responses, found, plan.post, included) @ np.linalg.inv(variables.mix)

    def learn(fold: Workspace, rows: Index) -> Array:
        responses = variables.responses[rows]
        return fits(fold.sample, responses, plan.rule(design)(fold, responses, variables.allowed))

    partialling = Partialling(design, covariance, targets, variables.values)
    if plan.method == "double_selection":
        effect = least_squares(design, targets, covariance, span)
    else:
        with_targets(span, variables.values[:, 1:], targets)  # Refuses a copy of a treatment.
        if work and plan.method == "cross_fit":
            effect = partialling.cross_fit(work, plan, learn)
        else:
            effect = partialling.in_sample(fits(sample, variables.responses, lassos))

    steps = dict(zip([str(design.roles.outcome), *design.label(targets)], lassos, strict=True))
    return Findings(TITLES[plan.method], targets, effect, covariance, steps, controls)


def _together(design: Design, parts: list[Findings]) -> Findings:
    """Targets that were estimated one at a time, with their joint covariance."""
    covariance, names = parts[0].covariance, design.label(design.treatments)
    steps: dict[str, Selection] = {}
    for name, part in zip(names, parts, strict=True):
        (outcome, of_outcome), (_, of_target) = part.steps.items()
        steps |= {f"{outcome} (for {name})": of_outcome, name: of_target}
    return Findings(
        "One regression for each target",
        design.treatments,
        Effect.side_by_side([part.effect for part in parts], covariance),
        covariance,
        steps,
        without(union(*(part.controls for part in parts)), design.treatments),
    )


def _follow_each(
    design: Design, findings: Findings, effects: list[Effect], checks: list[Check]
) -> None:
    """Let each target's own ladder replace its estimate."""
    named = list(zip(design.label(design.treatments), checks, strict=True))
    if unchecked := [name for name, check in named if check.basis is Basis.UNCHECKED]:
        findings.notes.append(f"For {listing(unchecked)} the safeguard {UNCHECKED}.")
    widest = [check.effect or effect for check, effect in zip(checks, effects, strict=True)]
    triggered = tuple(name for name, check in named if check.triggered)
    findings.check = Check(
        basis=Basis.UNCHECKED if len(unchecked) == len(checks) else Basis.LADDER,
        triggered=bool(triggered),
        move=max(check.move for check in checks),
        controls=without(union(*(check.controls for check in checks)), design.treatments),
        effect=Effect.side_by_side(widest, findings.covariance),
        targets=triggered,
    )
    if triggered:
        added = union(*(check.controls for check in checks if check.triggered))
        findings.added = without(added, union(findings.controls, design.treatments))
        reported = [
            w if c.triggered else e for w, c, e in zip(widest, checks, effects, strict=True)
        ]
        findings.switch(Effect.side_by_side(reported, findings.covariance), findings.title)
