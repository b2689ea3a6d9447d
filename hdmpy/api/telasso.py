"""Average effects of a treatment's arms, by doubly robust scores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import check_method_uses, method_with, outside_learners, why_in_memory
from hdmpy.api.outcomes import for_each_outcome
from hdmpy.data.design import Design
from hdmpy.data.model import Model
from hdmpy.effects import many_outcomes
from hdmpy.effects.aipw.arms import MOST_ARMS, AIPWOptions, SeveralValues
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.formula.roles import Fragment
from hdmpy.formula.terms import label, written
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions, PenaltyChoice
from hdmpy.results.average_effect import AverageEffectResult, average_effect_result
from hdmpy.results.outcomes import OutcomeResults

MOST_EFFECTS = 1000  # They are dummies in the logit, whose time grows with their square.
ROWS_PER_EFFECT = 20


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
    learner: Any = None,
    safeguard: bool = True,
    folds: int | str = 5,
    repeats: int = 5,
    seed: int = 0,
) -> AverageEffectResult | OutcomeResults:
    """The average effect of a treatment, which may differ from row to row.

    Let z be the instrument, or else the treatment. Lassos fit the outcome in each arm, g₁ and g₀,
    and the propensity m. The ATE is the mean of g₁ − g₀ + z(y − g₁)/m − (1 − z)(y − g₀)/(1 − m).
    Each estimand is such a mean for the outcome over the same mean for the treatment, and its
    standard error comes from the delta method.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``. Write ``y1 + y2 ~`` for several outcomes.
    treatment : str
        A term with two values. The larger one, or the later label, is the treated one. With up
        to 20 values, each arm is compared with the first, or with the base that ``C()`` names.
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
    learner : scikit-learn estimator or dict, optional
        Takes the Lassos' place, and is cross-fitted. A dict names one for each of the steps
        that `penalty` names; any other step gets the plug-in Lasso.
    safeguard, folds, repeats
        As in `pdslasso`.
    data, keep, include, cluster, weights, weight_type, small_sample, time, panel, missing
        As in `rlasso`.
    post, seed
        As in `rlasso`.

    Returns
    -------
    AverageEffectResult
        Its `overlap` reports and plots the propensities and the balance. For several outcomes,
        `OutcomeResults`.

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
    steps = ["outcome", "propensity"]
    if instrument is not None:
        steps.append("treatment")
    lassos = LassoOptions(penalty=penalty, post=post, seed=seed, glm_steps=steps)
    learners = outside_learners(learner, steps, lassos, include=(include, None))
    method = method_with(learner, method, "partialling_out")
    options = AIPWOptions(
        lassos=lassos,
        learners=learners,
        method=method,
        estimand=estimand,
        trim=trim,
        cross_fitting=CrossFitting(folds=folds, repeats=repeats, seed=seed),
        safeguard=safeguard,
    )
    check_method_uses(method, options.cross_fitting)
    if treatment is None:
        raise ValueError('telasso needs the treatment, as in treatment="d".')
    if instrument is None and estimand in ("late", "latet"):
        raise ValueError(f"estimand={estimand!r} needs instrument=.")
    terms = [treatment] if instrument is None else [treatment, instrument]
    model = Model(
        formula,
        keep=keep,
        include=include,
        cluster=cluster,
        weights=weights,
        weight_type=weight_type,
        small_sample=small_sample,
        time=time,
        panel=panel,
        missing=missing,
        treatment=terms,
        absorbs=False,
        extra={"folds": options.cross_fitting.column},
        needs_memory=why_in_memory(lassos, learners),
    )
    caller, estimate = capture_context(1), partial(_each, options, terms)
    try:
        return for_each_outcome(model, data, caller, estimate, average_effect_result)
    except SeveralValues as error:  # Arms that are coded as numbers.
        model = replace(model, treatment=[f"C({written(error.term)})"])
    return for_each_outcome(model, data, caller, estimate, average_effect_result)


def _each(options: AIPWOptions, terms: list[str], designs: Sequence[Design]) -> list[AverageEffect]:
    _check_design(designs[0], terms)
    return many_outcomes.average(designs, options)


def _check_effects(design: Design) -> None:
    """Each arm has its own fixed effects, and so does the propensity."""
    if not design.roles.dummied:
        return
    count, nobs = 0, design.sample.nobs
    for effect in design.roles.dummied:
        count += design.dataset.grouping(effect.term)[1].count * len(effect.labels)
    if count > MOST_EFFECTS or nobs < ROWS_PER_EFFECT * count:
        raise ValueError(
            f"telasso takes up to {MOST_EFFECTS:,} fixed effects, with {ROWS_PER_EFFECT} rows for "
            f"each on average, and here are {count:,} for {nobs:,} rows. Absorb coarser ones, or "
            "use pdslasso."
        )


def _check_design(design: Design, terms: list[str]) -> None:
    _check_effects(design)
    if not len(design.sample.intercept):
        raise ValueError("telasso needs the intercept.")
    if products := [term for term in design.roles.treatments.values() if len(term) > 1]:
        raise ValueError(
            f"telasso compares arms, and cannot hold the parts of {label(products[0])} fixed. "
            f"For the product alone write I({' * '.join(products[0])})."
        )
    first, *_ = found = list(design.roles.treatments.values())
    has_arms = len(terms) == len(found) == 1 and design.dataset.factors.is_categorical(first[0])
    if has_arms and len(design.treatments) >= MOST_ARMS:
        raise ValueError(f"{label(first)} has over {MOST_ARMS} arms. Merge some, or use pdslasso.")
    if not has_arms and not len(design.treatments) == len(found) == len(terms):
        raise ValueError(
            f"{' and '.join(map(str, terms))} must each be a different column with two values. "
            "Without an instrument, one column can hold several arms."
        )
