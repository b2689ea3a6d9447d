"""Treatment effects with many controls."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import (
    check_method_uses,
    family_named,
    method_with,
    outside_learners,
    why_in_memory,
)
from hdmpy.api.outcomes import for_each_outcome
from hdmpy.data.design import Design
from hdmpy.data.model import Model
from hdmpy.effects import many_outcomes
from hdmpy.effects.generalised_linear import GLMEffects, generalised_linear
from hdmpy.effects.glm_lassos import GLMOptions
from hdmpy.effects.partially_linear import LinearEffects, LinearOptions
from hdmpy.effects.recipes import linear
from hdmpy.formula.roles import Fragment
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions, PenaltyChoice
from hdmpy.report.effects import of_glm, of_linear
from hdmpy.results.effect import EffectResult
from hdmpy.results.label_effects import effect_result
from hdmpy.results.outcomes import OutcomeResults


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
    family: Literal["gaussian", "logit", "poisson"] = "gaussian",
    exposure: str | None = None,
    learner: Any = None,
    safeguard: bool = True,
    folds: int | str = 5,
    repeats: int = 5,
    seed: int = 0,
) -> EffectResult | OutcomeResults:
    """The effects α in y = d′α + x′β + e, with controls x chosen by the Lasso.

    Double selection runs one Lasso of the outcome and one of each treatment on the candidates,
    then regresses the outcome on the treatments and on every control that any Lasso selected.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``. The treatments may be repeated in it. Write
        ``y1 + y2 ~`` for several outcomes.
    treatment : str or list of str
        The target terms. A product such as ``d:m`` brings its lower-order terms as kept controls.
    penalty : Penalty or {"cv", "aic", "aicc", "bic", "ebic", "gcv"}, optional
        The plug-in rule's settings, or another way to choose λ as a robustness check. A GLM
        also takes a dict of penalties for its "outcome" and "treatment" steps.
    post : bool
        Whether partialling out subtracts the post-Lasso fits or the shrunk ones.
    method : {"double_selection", "partialling_out", "cross_fit"}
        The other two regress the outcome's Lasso residual on the treatments'; cross-fitting
        takes each row's residuals from Lassos that did not see it.
    selection : {"joint", "separate"}
        One control set for all targets, or each target in turn with the others among its
        candidates, which suits many targets.
    family : {"gaussian", "logit", "poisson"}
        With "logit" the outcome is binary and the effects are on its log odds. With "poisson" it is
        zero or more, and they are on the log of its mean. Its variance can be anything.
    exposure : str, optional
        For "poisson", the column of time or population at risk, in levels.
    learner : scikit-learn estimator or dict, optional
        Takes the Lassos' place, and is cross-fitted. A dict names one for each of the steps
        "outcome" and "treatment"; any other step gets the plug-in Lasso.
    safeguard : bool
        Check for controls that are too weak to select. If all candidates fit, report the
        regression on all of them when it moves a target by over 0.75 standard errors; otherwise
        try lower penalties. False gives the published estimator whatever the data say.
    folds : int or str
        The number of cross-fitting's folds, or the column that holds each row's fold.
    repeats : int
        The random splits into folds, over which it takes the median.
    data, keep, cluster, weights, weight_type, cov_type, small_sample, missing, sqrt, seed
        As in `rlasso`.
    include, bandwidth, kernel, time, panel
        As in `rlasso`.

    Returns
    -------
    EffectResult
        For several outcomes, `OutcomeResults`.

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
    glm_family = family_named(family, exposure)
    glm_steps = ("outcome", "treatment") if glm_family else ()
    lassos = LassoOptions(penalty=penalty, post=post, sqrt=sqrt, seed=seed, glm_steps=glm_steps)
    cross_fitting = CrossFitting(folds=folds, repeats=repeats, seed=seed)
    learners = outside_learners(
        learner,
        ("outcome", "treatment"),
        lassos,
        include=(include, None),
        selection=(selection, "joint"),
        family=(family, "gaussian"),
    )
    method = method_with(learner, method, "double_selection")
    options = LinearOptions(
        lassos=lassos,
        method=method,
        cross_fitting=cross_fitting,
        safeguard=safeguard,
        selection=selection,
        learners=learners,
    )
    check_method_uses(method, cross_fitting, post)
    if glm_family and (selection, post, sqrt) != ("joint", True, False):
        raise ValueError(f"family={family!r} takes the default selection, post and sqrt.")
    model = Model(
        formula,
        treatment=treatment,
        keep=keep,
        include=include,
        cluster=cluster,
        weights=weights,
        weight_type=weight_type,
        cov_type=cov_type,
        small_sample=small_sample,
        bandwidth=bandwidth,
        kernel=kernel,
        time=time,
        panel=panel,
        missing=missing,
        extra={"folds": cross_fitting.column, "exposure": exposure},
        needs_memory=why_in_memory(lassos, learners),
    )
    caller = capture_context(1)
    if glm_family is None:
        return for_each_outcome(model, data, caller, partial(_linear, options), _linear_result)
    glm_options = GLMOptions(
        family=glm_family,
        lassos=lassos,
        method=method,
        cross_fitting=cross_fitting,
        safeguard=safeguard,
    )
    return for_each_outcome(model, data, caller, partial(_glm, glm_options), _glm_result)


def _check_targets(design: Design) -> None:
    if not design.roles.treatments:
        raise ValueError('pdslasso needs the target terms, as in treatment="d".')


def _linear(options: LinearOptions, designs: Sequence[Design]) -> list[LinearEffects]:
    _check_targets(designs[0])
    return many_outcomes.linear(designs, options)


def _linear_result(fit: LinearEffects) -> EffectResult:
    return effect_result(fit, of_linear(fit), linear, fit.options)


def _glm(options: GLMOptions, designs: Sequence[Design]) -> list[GLMEffects]:
    _check_targets(designs[0])
    return [generalised_linear(design, options) for design in designs]


def _glm_result(fit: GLMEffects) -> EffectResult:
    return effect_result(fit, of_glm(fit), generalised_linear, fit.options)
