"""Instrumental variables with many instruments, many controls, or both."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.data.design import Design, build
from hdmpy.data.model import Model
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.iv_lassos import Variables
from hdmpy.estimators.iv_safeguard import guard, without_check
from hdmpy.estimators.iv_stages import Stages
from hdmpy.estimators.plan import PenaltyChoice, Plan, pick
from hdmpy.estimators.report import run
from hdmpy.formula.roles import Fragment
from hdmpy.inference.anderson_rubin import AndersonRubin
from hdmpy.messages import check_choice
from hdmpy.results.effect import EffectResult

MOST_JOINT = 500
TITLES = {
    "double_selection": "Post-Lasso two-stage least squares",
    "partialling_out": "Lasso partialling-out IV regression",
    "cross_fit": "Cross-fitted partialling-out IV regression",
    "ujive": "Unbiased jackknife IV (UJIVE) on all instruments",
    "liml": "Limited-information maximum likelihood on all instruments",
    "fuller": "Fuller's estimator on all instruments",
}


def ivlasso(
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
    method: Literal[
        "double_selection", "partialling_out", "cross_fit", "ujive", "liml", "fuller"
    ] = "double_selection",
    safeguard: bool = True,
    folds: int = 5,
    repeats: int = 5,
    fuller: float = 1.0,
    seed: int = 0,
) -> EffectResult:
    """The effects α in y = d′α + x′β + e for endogenous d, with the Lasso choosing x and z.

    Lassos of the outcome and of each target choose controls. A Lasso of each endogenous variable
    on controls and instruments chooses the instruments. Two-stage least squares follows.

    Parameters
    ----------
    formula : str
        ``"y ~ controls + [endogenous ~ instruments] | fixed effects"``. If there are no more
        instruments than endogenous variables, they are kept.
    data : DataFrame or mapping
        A pandas, polars or pyarrow frame, or names mapped to vectors and dense or sparse matrices.
    treatment : str or list of str, optional
        Exogenous targets, reported after the endogenous ones.
    keep : str or list of str, optional
        Controls, or instruments written in the bracket, that are never penalised.
    include : str or list of str, optional
        Controls or instruments that stay penalised but always enter the final regression.
    cluster : str or list of str, optional
        One or two columns. They act on the selection and on the covariance.
    weights : str, optional
        The column of weights, or arithmetic such as ``"1/variance"``.
    weight_type : {"analytic", "probability"}
        Probability weights always get robust loadings and standard errors.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3", "HAC", "DK"}, optional
        By default HC1. Given `cluster` it is Stata's CR1, or CR2 if fewer than 50 clusters inform
        a target. "HAC" is within panels, and "DK" is Driscoll and Kraay's, which sums all rows of
        a period first.
    small_sample : bool
        False drops degrees-of-freedom factors and uses the normal law, as Stata does.
    bandwidth : int, optional
        For HAC, the number of lags. By default ⌊4(T/100)^(2/9)⌋.
    kernel : {"bartlett", "parzen", "truncated"}
        For HAC, the lags' weights.
    time, panel : str, optional
        The columns of periods and of units, for ``lag()`` and for HAC errors.
    missing : {"drop", "indicator"}
        Drop incomplete rows, or fill gaps in candidate controls with their means, beside an
        indicator. A gap in an instrument always drops the row.
    penalty : Penalty or {"cv", "aic", "aicc", "bic", "ebic", "gcv"}, optional
        The plug-in rule's settings, or another way to choose λ as a robustness check.
    post : bool
        Whether partialling out subtracts the post-Lasso fits or the shrunk ones.
    sqrt : bool
        Select with the square-root Lasso.
    method : {"double_selection", "partialling_out", "cross_fit", "ujive", "liml", "fuller"}
        2SLS on all that was selected; IV on Lasso residuals; or that with each row's residuals
        from other folds. The last three use every instrument, and every control if they fit in
        half the rows.
    safeguard : bool
        Switch to UJIVE if the selected instruments are marginal while many others matter, and
        check for controls that are too weak to select. False gives the published estimator.
    folds, repeats : int
        Cross-fitting's folds, and the random splits over which it takes the median.
    fuller : float
        Fuller's constant.
    seed : int
        For folds and for the simulated penalty.

    Returns
    -------
    EffectResult
        With no usable instrument it warns, `identified` is False and the estimates are NaN.

    References
    ----------
    Chernozhukov, Hansen and Spindler (2015), Post-selection and post-regularization inference in
    linear models with many controls and instruments, American Economic Review 105.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(4000)
    >>> formula = "earnings ~ age + earnings_1 + [training ~ offer:C(lottery)] | lottery"
    >>> fit = hdmpy.ivlasso(formula, data)
    >>> low, high = fit.conf_int().loc["training"]
    >>> low < data.attrs["effects"]["training"] < high
    True
    """
    check_choice("method", method, TITLES)
    plan = pick(Plan, locals())
    plan.check_keywords()
    design = build(pick(Model, locals(), instrumented=True), data, capture_context(1))
    return run(iv_effect, design, plan, _benchmarks, anderson_rubin=_anderson_rubin)


def iv_effect(design: Design, plan: Plan) -> Findings:
    variables = Variables(design, plan)
    work = design.workspace(len(design.controls) + len(design.instruments))
    lassos = variables.select(work)
    chosen = union(design.included, *(lasso.chosen for lasso in lassos.values()))
    controls = design.sample.with_indicators(without(chosen, design.instruments))
    instruments = union(without(chosen, controls), design.kept_instruments)
    selected = stages = Stages(variables, controls, instruments)

    if plan.method in ("ujive", "liml", "fuller"):
        stages = selected.on_all_instruments()
        effect = stages.ujive() if plan.method == "ujive" else stages.k_class()
    elif plan.method == "double_selection" or not selected.identified:
        effect = selected.two_stage()
    elif plan.method == "partialling_out":
        effect = variables.partial_out(work, lassos)
    else:
        effect = variables.cross_fit(work)

    findings = Findings(
        TITLES[plan.method],
        variables.targets,
        effect,
        variables.covariance,
        lassos,
        stages.controls,
        stages.instruments,
    )
    if plan.safeguard and stages is selected:
        stages = guard(findings, selected, work)
    elif plan.safeguard:
        findings.instrument_verdict = "not needed: every instrument is used"
        findings.check = without_check(stages, effect)
    stages.diagnose(findings)
    return findings


def _benchmarks(design: Design, plan: Plan, selected: Findings) -> Iterator[tuple[str, Findings]]:
    variables = Variables(design, plan)
    if not len(design.instruments) and selected.identified:
        work = design.workspace(len(design.controls))
        for name, post in (("post-Lasso", True), ("Lasso", False)):
            optimal = Variables(design, replace(plan, post=post), combine_instruments=True)
            effect: Effect = optimal.partial_out(work, optimal.select(work))
            yield f"{name} combined instrument", replace(selected, effect=effect)
    everything = union(design.instruments, design.kept_instruments)
    for name, controls, instruments in (
        ("no candidates", NOTHING, selected.instruments),
        ("all candidates", design.controls, everything),
    ):
        if design.sample.span.rank + len(controls) + len(instruments) < design.sample.nobs - 1:
            with suppress(ValueError):  # Collinearity: it is not feasible after all.
                span = design.sample.widen(design.sample.span, controls)
                covariance = variables.covariance
                covariance = covariance.for_many_controls(span) if len(controls) else covariance
                stages = Stages(variables, controls, instruments, False, span, covariance)
                effect = stages.two_stage(whole=False)
                yield (
                    name,
                    replace(selected, effect=effect, controls=controls, instruments=instruments),
                )
    with suppress(ValueError):  # The instruments are too many to use them all.
        stages = Stages(variables, selected.controls, selected.instruments).on_all_instruments()
        if stages.identified:
            used = replace(selected, controls=stages.controls, instruments=stages.instruments)
            yield "UJIVE", replace(used, effect=stages.ujive())
            yield "ManyIV's UJIVE", replace(used, effect=stages.published_ujive())


def _anderson_rubin(plan: Plan, controls: Index, design: Design) -> AndersonRubin | None:
    """The test on all instruments. Selected ones would make it reject too often."""
    variables = Variables(design, plan)
    instruments = union(design.instruments, design.kept_instruments)
    room = design.sample.nobs - design.sample.span.rank - len(controls)
    if len(instruments) > min(MOST_JOINT, room / 2):
        raise ValueError(
            f"The Anderson-Rubin set takes up to {MOST_JOINT} instruments, in at most half the "
            "rows. Use sup_score_set."
        )
    span = design.sample.widen(design.sample.span, controls)
    stages = Stages(variables, controls, instruments, included=span)
    return stages.anderson_rubin() if len(stages.instruments) else None
