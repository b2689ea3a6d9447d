"""Double selection for a binary outcome (Belloni, Chernozhukov and Wei, 2016)."""

from dataclasses import replace

import numpy as np
import scipy

from hdmpy.arrays import Index, union, without
from hdmpy.data.design import Design
from hdmpy.estimators.binary import explained, for_logit, most_controls, rarer_rows
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.guard import floor, ladder, live
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.plan import Plan
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.floor import all_controls
from hdmpy.inference.logit import Separation, log_odds, logit, long_logit
from hdmpy.inference.safeguard import check_controls
from hdmpy.learners.logistic import select_logit
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.projection import Span

SURE = 36  # Log odds that stand for certainty, where infinite ones would leave no weight at all.


def logit_effect(design: Design, plan: Plan) -> Findings:
    design = for_logit(design)
    sample, outcome, targets = design.sample, design.outcome, design.treatments
    count, covariance = len(design.controls), design.covariance(least_squares=False)

    # 1. A post-Lasso logit of the outcome on the treatments and the candidates. Where a treatment
    # is a product, none is penalised: the penalty would depend on its factors' origins.
    free = targets if design.parents else targets[:0]
    size = count + len(targets) - len(free)
    with_free = sample.keeping(free)
    work = Workspace(with_free, with_free.candidates(size), lambda: design.order)
    with explained(design, "the outcome"):
        if len(free) and (separated := log_odds(sample, outcome, free)[1]):
            raise Separation(separated)
    first = select_logit(_rule(design, plan, "outcome", size), work, outcome, np.ones(size, bool))
    index = log_odds(with_free, outcome, first.chosen)[0].clip(-SURE, SURE)

    # 2. A Lasso of each treatment, with rows weighted by that logit's variance.
    spread = np.sqrt(scipy.special.expit(index) * scipy.special.expit(-index))
    tilted = replace(sample, root=sample.root * spread)
    work = Workspace(tilted, tilted.candidates(count), lambda: design.order)
    rule = _rule(design, plan, "treatment", count)
    treatments = tilted.dense(targets) @ purging(design, tilted, targets)
    lassos = rule(work, treatments, np.ones((count, len(targets)), bool))

    # 3. A logit on the treatments and all that was selected.
    chosen = union(design.included, without(first.chosen, targets), *(s.chosen for s in lassos))
    controls = sample.with_indicators(chosen)
    steps = dict(
        zip([str(design.roles.outcome), *design.label(targets)], [first, *lassos], strict=True)
    )
    effect = final_logit(design, controls, covariance)
    findings = Findings("Post-double-selection logit", targets, effect, covariance, steps, controls)

    if not plan.safeguard:
        return findings

    def with_all(span: Span, whole: bool) -> Effect:
        long = covariance.for_many_controls(span)
        regression, separated, is_firth = long_logit(sample, outcome, span, long, targets)
        return replace(Effect.of(regression), design=design.set_aside(separated), is_firth=is_firth)

    def with_more(span: Span, whole: bool) -> Effect:
        return _final(design, span.ids[span.ids < count], covariance)

    candidates = live(work, count)
    span = all_controls(sample, candidates, targets, rarer_rows(outcome), len(targets) - 1)
    check = floor(effect, span, candidates, with_all)
    if check is None:  # The ladder is on the weighted regression that is one Newton step on.
        residual = sample.root * (outcome - scipy.special.expit(index))
        verdict = check_controls(
            rule,
            work,
            design.names,
            np.ones(count, bool),
            controls,
            tilted.widen(tilted.span, controls),
            tilted.root * index + residual / spread,
            treatments,
            treatments,
            covariance,
            most_controls(outcome),
        )
        with explained(design, "the outcome"):
            check = ladder(verdict, with_more)
    findings.follow(check)
    return findings


def final_logit(design: Design, controls: Index, covariance: Covariance) -> Effect:
    with explained(design, "the outcome"):
        return _final(design, controls, covariance)


def _final(design: Design, controls: Index, covariance: Covariance) -> Effect:
    sample, targets = design.sample, design.treatments
    regression, separated = logit(sample, design.outcome, controls, covariance, targets)
    return replace(Effect.of(regression), design=design.set_aside(separated))


def _rule(design: Design, plan: Plan, step: str, count: int) -> PlugIn:
    """Unless γ is given, the paper's tail probability 0.05/max(n, p ln n)."""
    rule, units = plan.plug_in(design, step), design.sample.errors.units
    gamma = rule.penalty.gamma or 0.1 * max(count, 1) / max(units, count * np.log(units))
    return replace(rule, penalty=replace(rule.penalty, gamma=float(gamma)))
