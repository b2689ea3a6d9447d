"""Difference-in-differences with staggered adoption and many controls."""

from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import check_method_uses, method_with, outside_learners, why_in_memory
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.estimation import NoEffects
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.recipe import difference_in_differences
from hdmpy.formula.roles import Fragment
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions, PenaltyChoice
from hdmpy.report.did import no_effects
from hdmpy.results.did import DiDResult
from hdmpy.results.label_did import did_result

STEPS = ["outcome", "propensity"]


def didlasso(
    formula: str,
    data: Any,
    *,
    time: str | None = None,
    panel: str | None = None,
    cohort: str | None = None,
    treatment: str | None = None,
    control_group: Literal["never", "not_yet"] = "never",
    base_period: Literal["varying", "universal"] = "varying",
    anticipation: int = 0,
    keep: Fragment = None,
    include: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    small_sample: bool = True,
    missing: str = "drop",
    penalty: PenaltyChoice = None,
    method: Literal["double_selection", "cross_fit"] = "double_selection",
    trim: float = 0.005,
    learner: Any = None,
    safeguard: bool = True,
    folds: int | str = 5,
    repeats: int = 5,
    seed: int = 0,
) -> DiDResult:
    """Difference-in-differences with staggered adoption, if trends are parallel given controls.

    ATT(g, t) compares the change Δ in the outcome, from a base period to t, between cohort g and
    untreated units. Lassos fit its mean m among the untreated, and the chance p of being in the
    cohort. The effect is the cohort's mean of Δ − m, less that of the untreated under weights
    p/(1 − p).

    Parameters
    ----------
    formula : str
        ``"y ~ candidates"``. In a panel, they are read in the earlier period of each difference.
    time : str
        The column of periods: numbers or dates, with or without gaps.
    panel : str, optional
        The column of units. Without it the rows are repeated cross-sections.
    cohort : str, optional
        The first treated period. Zero, missing and infinite values mean never.
    treatment : str, optional
        In place of `cohort`, an indicator that never switches off. In cross-sections it must be
        the same throughout a cluster in each period.
    control_group : {"never", "not_yet"}
        Compare with the never treated, or also with the cohorts that start later.
    base_period : {"varying", "universal"}
        Set each period before adoption against the one before it, or against the cohort's last
        untreated period, as the later ones are.
    anticipation : int
        How long before adoption units may respond, in event time.
    cluster : str, optional
        One column, in which a panel's units are nested. By default the units themselves.
    small_sample : bool
        Allow for small cohorts, few clusters and many controls. False gives the errors of R's did.
    penalty : Penalty or dict, optional
        One for both steps, or one each for "outcome" and "propensity".
    method : {"double_selection", "cross_fit"}
        Refit on all that any cell's Lassos selected; or predict each unit from Lassos that did not
        see it.
    trim : float
        Untreated rows with a propensity of 1 − trim or more get no weight.
    learner : scikit-learn estimator or dict, optional
        Takes the Lassos' place, and is cross-fitted. A dict names one for each step.
    repeats : int
        The number of random splits into folds, over which the predictions are averaged.
    safeguard, folds
        As in `pdslasso`.
    data, keep, include, weights, weight_type, missing, seed
        As in `rlasso`.

    Returns
    -------
    DiDResult
        With the overall effect, `cells`, `aggregate()`, `pretest` and `plot()`.

    References
    ----------
    Callaway and Sant'Anna (2021), Difference-in-differences with multiple time periods, Journal of
    Econometrics 225. Sant'Anna and Zhao (2020), Doubly robust difference-in-differences
    estimators, Journal of Econometrics 219.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_rollout()
    >>> did = hdmpy.didlasso("jobs ~ .", data, panel="county", time="year", cohort="adopted")
    >>> did.aggregate("cohort").params.index.tolist()
    [2013, 2015, 2016]
    """
    lassos = LassoOptions(penalty=penalty, seed=seed, glm_steps=STEPS)
    learners = outside_learners(learner, STEPS, lassos, include=(include, None))
    options = DiDOptions(
        control_group=control_group,
        base_period=base_period,
        anticipation=anticipation,
        trim=trim,
        lassos=lassos,
        method=method_with(learner, method, "double_selection"),
        cross_fitting=CrossFitting(folds=folds, repeats=repeats, seed=seed),
        safeguard=safeguard,
        learners=learners,
    )
    check_method_uses(options.method, options.cross_fitting)
    if time is None:
        raise ValueError('didlasso needs the column of periods, as in time="year".')
    if (cohort is None) == (treatment is None):
        raise ValueError(
            "didlasso needs either cohort=, the first treated period, or treatment=, an indicator."
        )
    if treatment is not None and panel is None and cluster is None:
        raise ValueError(
            "treatment= does not tell who will be treated later. Name the units with panel=, or "
            "the groups that adopt together with cluster=, or give cohort=."
        )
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
        is_staggered=True,
        extra={"cohort": cohort, "treatment": treatment, "folds": options.cross_fitting.column},
        needs_memory=why_in_memory(lassos, learners),
    )
    with build(model, data, capture_context(1)) as design:
        rollout = Rollout.of(design, anticipation)
        try:
            return did_result(difference_in_differences(rollout, options))
        except NoEffects as error:
            raise ValueError(no_effects(rollout, error.lacking)) from None
