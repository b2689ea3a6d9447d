"""Double selection for a binary outcome (Belloni, Chernozhukov and Wei, 2016)."""

from dataclasses import replace

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.estimators.binary import explained, most_controls
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import logit, logit_index
from hdmpy.inference.safeguard import check_controls
from hdmpy.selection.logistic import select_logit
from hdmpy.selection.plug_in import PlugIn
from hdmpy.selection.workspace import Workspace


def logit_effect(design: Design, plan: Plan) -> Findings:
    sample, outcome, targets = design.sample, design.outcome, design.treatments
    count, covariance = len(design.controls), design.covariance(least_squares=False)

    # 1. A post-Lasso logit of the outcome on the treatments and the candidates.
    size = count + len(targets)
    with explained(design, NOTHING, "the outcome"):
        rule = _rule(design, plan, "outcome", size)
        first = select_logit(rule, design.workspace(size), outcome, np.ones(size, bool))
    with explained(design, first.chosen, "the outcome"):
        index = logit_index(sample.widen(sample.span, first.chosen), outcome)

    # 2. A Lasso of each treatment, with rows weighted by that logit's variance.
    spread = np.sqrt(scipy.special.expit(index) * scipy.special.expit(-index)).clip(1e-8)
    tilted = replace(sample, root=sample.root * spread)
    work = Workspace(tilted, tilted.candidates(count), lambda: design.order)
    rule, treatments = _rule(design, plan, "treatment", count), tilted.dense(targets)
    lassos = rule(work, treatments, np.ones((count, len(targets)), bool))

    # 3. A logit on the treatments and all that was selected.
    controls = union(design.included, without(first.chosen, targets), *(s.chosen for s in lassos))
    steps = dict(
        zip([str(design.roles.outcome), *design.label(targets)], [first, *lassos], strict=True)
    )
    effect = final_logit(design, controls, covariance)
    findings = Findings("Post-double-selection logit", targets, effect, covariance, steps, controls)

    if plan.safeguard:  # On the weighted regression that is one Newton step from step 1.
        working = (
            tilted.root * index + sample.root * (outcome - scipy.special.expit(index)) / spread
        )
        most = most_controls(outcome)
        span, allowed = tilted.widen(tilted.span, controls), np.ones(count, bool)
        verdict = check_controls(
            rule, work, allowed, controls, span, working, treatments, treatments, covariance, most
        )
        findings.follow(verdict, lambda: final_logit(design, verdict.controls, covariance))
    return findings


def final_logit(design: Design, controls: Index, covariance: Covariance) -> Effect:
    with explained(design, union(controls, design.treatments), "the outcome"):
        return Effect.of(
            logit(design.sample, design.outcome, controls, covariance, design.treatments)
        )


def _rule(design: Design, plan: Plan, step: str, count: int) -> PlugIn:
    """Unless γ is given, the paper's tail probability 0.05/max(n, p ln n)."""
    rule, units = plan.plug_in(design, step), design.sample.errors.units
    gamma = rule.penalty.gamma or 0.1 * max(count, 1) / max(units, count * np.log(units))
    return replace(rule, penalty=replace(rule.penalty, gamma=float(gamma)))
