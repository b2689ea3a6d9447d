"""Average effects of a binary treatment, by doubly robust scores."""

from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context

from hdmpy.arrays import union
from hdmpy.data.design import Design, build
from hdmpy.data.model import Model
from hdmpy.estimators.arm_report import report_arms
from hdmpy.estimators.arm_safeguard import check_arms
from hdmpy.estimators.arm_scores import estimate
from hdmpy.estimators.arms import Arms
from hdmpy.estimators.binary import check_no_effects, explained
from hdmpy.estimators.findings import Findings
from hdmpy.estimators.plan import PenaltyChoice, Plan, pick
from hdmpy.estimators.report import run
from hdmpy.formula.roles import Fragment
from hdmpy.formula.terms import label
from hdmpy.inference.logit import Separation
from hdmpy.inference.regression import with_targets
from hdmpy.messages import check_choice
from hdmpy.results.effect import EffectResult

TITLES = {
    "ate": "Average treatment effect",
    "atet": "Average treatment effect on the treated",
    "late": "Local average treatment effect",
    "latet": "Local average treatment effect on the treated",
}


def telasso(
    formula: str,
    data: Any,
    *,
    treatment: str | None = None,
    instrument: str | None = None,
    estimand: Literal["ate", "atet", "late", "latet"] = "ate",
    keep: Fragment = None,
    include: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    small_sample: bool = True,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
    penalty: PenaltyChoice = None,
    post: bool = True,
    method: Literal["partialling_out", "double_selection", "cross_fit"] = "partialling_out",
    trim: float = 0.01,
    safeguard: bool = True,
    folds: int = 5,
    repeats: int = 5,
    seed: int = 0,
) -> EffectResult:
    """The average effect of a binary treatment, which may differ from row to row.

    Let z be the instrument, or else the treatment. Lassos fit the outcome in each arm, g₁ and g₀,
    and the propensity m. The ATE is the mean of g₁ − g₀ + z(y − g₁)/m − (1 − z)(y − g₀)/(1 − m).
    Each estimand is such a mean for the outcome over the same mean for the treatment, and its
    standard error comes from the delta method.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates"``.
    treatment : str
        A term with two values. The larger one, or the later label, is the treated one.
    instrument : str, optional
        A term with two values. It turns the ATE into the LATE and the ATET into the LATET.
    estimand : {"ate", "atet", "late", "latet"}
    penalty : Penalty or dict, optional
        One for all steps, or one each for "outcome", "propensity" and, given an instrument,
        "treatment" (take-up).
    method : {"partialling_out", "double_selection", "cross_fit"}
        Refit each model on its own selection; or on all that any Lasso selected; or predict each
        row from Lassos that did not see it.
    trim : float
        Propensities are clipped to [trim, 1 − trim]. No row is dropped.
    safeguard, folds, repeats
        As in `pdslasso`.
    data, keep, include, cluster, weights, weight_type, small_sample, time, panel, missing
        As in `rlasso`.
    post, seed
        As in `rlasso`.

    Returns
    -------
    EffectResult
        Its `overlap` reports and plots the propensities.

    References
    ----------
    Belloni, Chernozhukov, Fernández-Val and Hansen (2017), Program evaluation and causal
    inference with high-dimensional data, Econometrica 85.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(2000)
    >>> formula = "earnings ~ age + earnings_1 + odds"
    >>> fit = hdmpy.telasso(formula, data, treatment="training", instrument="offer")
    >>> fit.overlap.clipped
    0
    """
    check_choice("method", method, ("partialling_out", "double_selection", "cross_fit"))
    steps = ("outcome", "propensity", *(["treatment"] if instrument is not None else []))
    plan = pick(Plan, locals(), family="logit")
    plan.check_keywords(refits=True)
    if treatment is None:
        raise ValueError('telasso needs the binary treatment, as in treatment="d".')
    if instrument is None and estimand.startswith("l"):
        raise ValueError(f"estimand={estimand!r} needs instrument=.")
    terms = [treatment] if instrument is None else [treatment, instrument]
    design = build(pick(Model, locals(), treatment=terms), data, capture_context(1))
    check_no_effects(design)
    if not len(design.sample.intercept):
        raise ValueError("telasso needs the intercept.")
    if products := [term for term in design.roles.treatments.values() if len(term) > 1]:
        raise ValueError(
            f"telasso compares two arms, and cannot hold the parts of {label(products[0])} fixed. "
            f"For the product alone write I({' * '.join(products[0])})."
        )
    if len(design.treatments) != len(terms):
        raise ValueError(
            f"{' and '.join(map(str, terms))} must each be a different column with two values."
        )
    return run(average_effect, design, plan)


def average_effect(design: Design, plan: Plan) -> Findings:
    """An effect on the treated loses nothing by rows that are certain to be untreated."""
    while True:
        arms = Arms(design, plan)
        try:
            return _average_effect(arms)
        except Separation as error:
            rows = error.separated.rows
            is_harmless = len(rows) == len(arms.assigned) and not arms.assigned[rows].any()
            if not (arms.on_treated and is_harmless):
                with explained(design, f"{arms.names[-1]} (there is no overlap)"):
                    raise
            design = design.set_aside(error.separated)


def _average_effect(arms: Arms) -> Findings:
    design, plan, sample = arms.design, arms.plan, arms.design.sample
    work = design.workspace(len(design.controls))
    fits = arms.fit(work, np.arange(sample.nobs), design.included)
    chosen = union(design.included, *(step.chosen for step in fits.steps.values()))
    controls = sample.with_indicators(chosen)
    span = sample.widen(sample.span, controls)
    with_targets(span, arms.weighted[:, -1:], design.treatments[-1:])
    if plan.method == "double_selection":
        fits = arms.fit(work, np.arange(sample.nobs), controls)
    effect, propensity = estimate(arms, work, fits, design.included)

    estimand = ("l" + plan.estimand.removeprefix("l")) if arms.local else plan.estimand
    title = TITLES[estimand] + ", cross-fitted" * (plan.method == "cross_fit")
    findings = Findings(title, design.treatments[:1], effect, arms.covariance, fits.steps, controls)
    if plan.safeguard:
        check, refitted = check_arms(arms, work, fits, effect, span)
        if check.triggered:
            fits, propensity = refitted
        is_cross_fitted = check.effect is not None and check.effect.is_cross_fitted
        findings.follow(check, title if is_cross_fitted else TITLES[estimand])
    report_arms(arms, findings, fits, propensity)
    return findings
