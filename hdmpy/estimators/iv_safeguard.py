"""The safeguard of `ivlasso`. docs/safeguards.md gives its rule and its evidence."""

import numpy as np

from hdmpy.arrays import without
from hdmpy.estimators.findings import Basis, Check, Effect, Findings
from hdmpy.estimators.guard import floor, ladder, live
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.iv_stages import Stages
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.floor import all_controls
from hdmpy.inference.many_instruments import Jackknife
from hdmpy.inference.safeguard import check_controls
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.projection import Span

# The selected instruments' F, in squares of the selection threshold cΦ⁻¹(1 − γ/2p).
MARGINAL = 2.5  # Below this they may be a lucky few of many that matter.
LUCKY = 1.5  # Below this they owe their place to noise, if there were many to choose from.
LUCKY_TOTAL = 4.0  # Likewise for F times their number.
MANY = 10
SIGNIFICANT = 2.326  # One-sided, 1%.


def guard(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    """Check the instruments and then the controls. Returns the stages of the final estimate."""
    stages = _guard_instruments(findings, selected, work)
    if stages is not selected:
        findings.check = without_check(stages, findings.effect)
    elif selected.identified:
        return _guard_controls(findings, selected, work)
    else:
        findings.instrument_verdict = findings.instrument_verdict or "not triggered"
    return stages


def without_check(stages: Stages, effect: Effect) -> Check | None:
    """An estimator on all instruments needs no floor if it has all the controls too."""
    if len(stages.controls) < len(stages.variables.design.controls):
        return None
    return Check(Basis.ALL, False, 0.0, stages.controls, effect)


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
        findings.instrument_verdict = (
            "could not check the instruments: they are too many for these rows"
        )
        selected.is_marginal = True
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
    findings.switch(effect, "Unbiased jackknife IV (UJIVE), chosen by the safeguard")
    findings.instrument_verdict = (
        f"TRIGGERED. {why}. The Lasso then keeps the lucky ones, which biases it towards OLS. "
        "The result above uses them all."
    )
    return everything


def _guard_controls(findings: Findings, selected: Stages, work: Workspace) -> Stages:
    variables, design = selected.variables, selected.variables.design
    sample, count, tried = design.sample, len(design.controls), [selected]
    if not count:
        findings.check = without_check(selected, findings.effect)
        return selected

    def on(span: Span, covariance: Covariance, whole: bool) -> Effect:
        if tried[-1].included is not span:
            controls = span.ids[(span.ids >= 0) & (span.ids < count)]
            tried.append(Stages(variables, controls, selected.instruments, False, span, covariance))
            tried[-1].is_marginal = selected.is_marginal
        return tried[-1].two_stage(whole)

    candidates, instruments = live(work, count), selected.instruments
    spare = len(instruments) + len(design.treatments) - 1
    focus = np.concatenate([instruments[:MANY], design.treatments])
    check = floor(
        findings.effect,
        all_controls(sample, candidates, focus, spare=spare),
        candidates,
        lambda span, whole: on(span, variables.covariance.for_many_controls(span), whole),
    )
    if check is None:
        mix = purging(design, sample, variables.targets)
        verdict = check_controls(
            variables.plan.plug_in(design),
            work,
            design.names,
            np.arange(work.size) < count,
            selected.controls,
            selected.included,
            variables.outcome,
            variables.regressors @ mix,
            variables.beside_treatments(selected.first_stage_fit) @ mix,
            variables.covariance,
        )
        check = ladder(verdict, lambda span, whole: on(span, variables.covariance, whole))
    findings.follow(check, "Post-Lasso two-stage least squares")
    return tried[-1] if check.triggered else selected
