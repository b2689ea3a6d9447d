"""Treatment effects with many controls."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.arrays import NOTHING
from hdmpy.data.design import Design, build
from hdmpy.data.model import Model
from hdmpy.estimators.binary import for_logit
from hdmpy.estimators.findings import Findings
from hdmpy.estimators.linear_effect import TITLES, least_squares, linear_effect
from hdmpy.estimators.logit_effect import final_logit, logit_effect
from hdmpy.estimators.plan import PenaltyChoice, Plan, pick
from hdmpy.estimators.report import run
from hdmpy.formula.roles import Fragment
from hdmpy.messages import check_choice
from hdmpy.results.effect import EffectResult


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
        The target terms. A product such as ``d:m`` brings its lower-order terms as kept controls.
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
        Check for controls that are too weak to select. If all candidates fit, report the
        regression on all of them when it moves a target by over 0.75 standard errors; otherwise
        try lower penalties. False gives the published estimator whatever the data say.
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
    plan = pick(Plan, locals(), steps=("outcome", "treatment"))
    plan.check_keywords()
    design = build(pick(Model, locals()), data, capture_context(1))
    if not design.roles.treatments:
        raise ValueError('pdslasso needs the target terms, as in treatment="d".')
    if family == "gaussian":
        return run(linear_effect, design, plan, _benchmarks)
    if (method, selection, post, sqrt) != ("double_selection", "joint", True, False):
        raise ValueError('family="logit" takes the default method, selection, post and sqrt.')
    return run(logit_effect, design, plan, _benchmarks)


def _benchmarks(design: Design, plan: Plan, selected: Findings) -> Iterator[tuple[str, Findings]]:
    design = for_logit(design) if plan.family == "logit" else design
    sample, targets, covariance = design.sample, design.treatments, selected.covariance
    for name, controls in (("no candidates", NOTHING), ("all candidates", design.controls)):
        if sample.span.rank + len(controls) + len(targets) < sample.nobs:
            with suppress(ValueError):  # Collinearity or separation: it is not feasible after all.
                if plan.family == "logit":
                    effect = final_logit(design, controls, covariance)
                else:
                    span = sample.widen(sample.span, controls)
                    long = covariance.for_many_controls(span) if len(controls) else covariance
                    effect = least_squares(design, targets, long, span, whole=False)
                yield name, replace(selected, effect=effect, controls=controls)
