"""Treatment effects with many controls."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.estimators.binary import check_logit
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.logit_effect import final_logit, logit_effect
from hdmpy.estimators.partialling import Partialling, slopes
from hdmpy.estimators.plan import PenaltyChoice, Plan, pick
from hdmpy.estimators.report import run
from hdmpy.formula.design import Design, build
from hdmpy.formula.model import Model
from hdmpy.formula.roles import Fragment
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import regress, with_targets
from hdmpy.inference.safeguard import check_controls
from hdmpy.matrix.span import Span
from hdmpy.messages import check_choice
from hdmpy.results.effect import EffectResult
from hdmpy.selection.workspace import Selection, Workspace

TITLES = {
    "double_selection": "Post-double-selection regression",
    "partialling_out": "Lasso partialling-out regression",
    "cross_fit": "Cross-fitted partialling-out regression",
}


def pdslasso(
    formula: str,
    data: Any,
    *,
    treatment: Fragment = None,
    keep: Fragment = None,
    include: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    cov_type: str | None = None,
    small_sample: bool = True,
    bandwidth: int | None = None,
    kernel: str = "bartlett",
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
    penalty: PenaltyChoice = None,
    post: bool = True,
    sqrt: bool = False,
    method: Literal["double_selection", "partialling_out", "cross_fit"] = "double_selection",
    selection: Literal["joint", "separate"] = "joint",
    family: Literal["gaussian", "logit"] = "gaussian",
    safeguard: bool = True,
    folds: int = 5,
    repeats: int = 5,
    seed: int = 0,
) -> EffectResult:
    """The effects α in y = d′α + x′β + e, with controls x chosen by the Lasso.

    Double selection runs one Lasso of the outcome and one of each treatment on the candidates,
    then regresses the outcome on the treatments and on every control that any Lasso selected.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``. The treatments may be repeated in it.
    treatment : str or list of str
        The target terms. Categoricals and interactions are allowed.
    penalty : Penalty or {"cv", "aic", "aicc", "bic", "ebic", "gcv"}, optional
        The plug-in rule's settings, or another way to choose λ as a robustness check. A logit
        also takes a dict of penalties for its "outcome" and "treatment" steps.
    post : bool
        Whether partialling out subtracts the post-Lasso fits or the shrunk ones.
    method : {"double_selection", "partialling_out", "cross_fit"}
        The other two regress the outcome's Lasso residual on the treatments'; cross-fitting
        takes each row's residuals from Lassos that did not see it.
    selection : {"joint", "separate"}
        One control set for all targets, or each target in turn with the others among its
        candidates, which suits many targets.
    family : {"gaussian", "logit"}
        With "logit" the outcome is binary and the effects are on its log odds.
    safeguard : bool
        Check for confounders that are too weak to select, and add them if they move the
        estimate. False gives the published estimator whatever the data say.
    folds, repeats : int
        Cross-fitting's folds, and the random splits over which it takes the median.
    data, keep, cluster, weights, weight_type, cov_type, small_sample, missing, sqrt, seed
        As in `rlasso`.
    include, bandwidth, kernel, time, panel
        As in `rlasso`.

    Returns
    -------
    EffectResult

    References
    ----------
    Belloni, Chernozhukov and Hansen (2014), Inference on treatment effects after selection among
    high-dimensional controls, Review of Economic Studies 81.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> controls = hdmpy.polynomial(["age", "male", "tickets", "earnings_1"])
    >>> fit = hdmpy.pdslasso(f"earnings ~ {controls}", data, treatment="prize")
    >>> low, high = fit.conf_int().loc["prize"]
    >>> low < data.attrs["effects"]["prize"] < high
    True
    """
    check_choice("method", method, TITLES)
    plan = pick(Plan, locals())
    design = build(pick(Model, locals()), data, capture_context(1))
    if not design.roles.treatments:
        raise ValueError('pdslasso needs the target terms, as in treatment="d".')
    if not len(design.treatments):
        raise ValueError(f"The treatment {treatment!r} is constant on the rows used.")
    if family == "gaussian":
        return run(linear_effect, design, plan, _benchmarks)
    if (method, selection, post, sqrt) != ("double_selection", "joint", True, False):
        raise ValueError('family="logit" takes the default method, selection, post and sqrt.')
    check_logit(design)
    return run(logit_effect, design, plan, _benchmarks)


def linear_effect(design: Design, plan: Plan) -> Findings:
    """Select, regress and check; once for all targets, or once for each."""
    targets, covariance, rule = design.treatments, design.covariance(), plan.rule(design)
    separate = plan.selection == "separate" and len(targets) > 1
    groups = list(targets[:, None]) if separate else [targets]
    work: Workspace | None = design.workspace(len(design.controls) + separate * len(targets))
    assert work is not None

    variables = [np.column_stack([design.response, design.sample.dense(group)]) for group in groups]
    allowed = [np.arange(work.size) != group[0] for group in groups]
    width = variables[0].shape[1]
    lassos = rule(work, np.hstack(variables), np.repeat(allowed, width, axis=0).T)
    if not plan.safeguard and plan.method != "cross_fit":
        work = None  # The final regression can have its memory.

    parts = [
        _one_set(design, plan, covariance, work, *step, lassos[k * width : (k + 1) * width])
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
    sample, included, outcome, treatments = (
        design.sample,
        design.included,
        variables[:, 0],
        variables[:, 1:],
    )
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
        findings.reason = verdict.reason(len(controls))
        if verdict.triggered:
            findings.added = without(verdict.controls, controls)
            effect = least_squares(verdict.span)
            findings.switch(
                effect, "Double selection with the safeguard's controls", findings.reason
            )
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


def _benchmarks(design: Design, plan: Plan, selected: Findings) -> Iterator[tuple[str, Findings]]:
    sample, targets, covariance = design.sample, design.treatments, selected.covariance
    for name, controls in (("no candidates", NOTHING), ("all candidates", design.controls)):
        if sample.span.rank + len(controls) + len(targets) < sample.nobs:
            with suppress(ValueError):  # Collinearity or separation: it is not feasible after all.
                if plan.family == "logit":
                    effect = final_logit(design, controls, covariance)
                else:
                    span, treatments = sample.widen(sample.span, controls), sample.dense(targets)
                    effect = Effect.of(
                        regress(design.response, span, covariance, treatments, targets)
                    )
                yield name, replace(selected, effect=effect, controls=controls)
