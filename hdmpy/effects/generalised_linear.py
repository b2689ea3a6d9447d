"""Double selection for a generalised linear model (Belloni, Chernozhukov and Wei, 2016)."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.data.design import Design
from hdmpy.effects.binary import EVENTS_PER_CONTROL, explained, for_logit
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.interactions import net_of_parents
from hdmpy.effects.safeguards.check import Check
from hdmpy.effects.safeguards.floor import all_controls, floor
from hdmpy.effects.safeguards.ladder import Ladder
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.glm import GLM, GLMRegression, Separation
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.projection import Projection
from hdmpy.messages import check_flags
from hdmpy.rows.column import Column, derive

SURE = 36  # A linear predictor that stands for certainty. An infinite one would leave no weight.


@dataclass(frozen=True, kw_only=True)
class GLMOptions:
    """`pdslasso`'s keywords for a logit."""

    lassos: LassoOptions
    safeguard: bool

    def __post_init__(self) -> None:
        check_flags(safeguard=self.safeguard)


@dataclass(frozen=True, eq=False, kw_only=True)
class GLMEffects(EffectFit):
    """Effects on the linear predictor of `model`."""

    is_linear = False

    options: GLMOptions
    model: GLM


def generalised_linear(design: Design, options: GLMOptions) -> GLMEffects:
    design, model = for_logit(design)
    sample, targets, count = design.sample, design.treatments, len(design.controls)
    covariance = Covariance.for_design(design, is_ols=False)

    # 1. A post-Lasso fit of the outcome on the treatments and the candidates.
    of_outcome, linear_predictor = _outcome_lasso(design, options, model)

    # 2. A Lasso of each treatment, with rows weighted by that fit's variance.
    problem = LassoProblem.of(sample.reweighted(model.sd(linear_predictor)), count)
    treatments = net_of_parents(design, problem.sample, targets)
    rule = _rule(design, options, "treatment", count)
    of_treatments = rule.select(problem, treatments, np.ones((count, len(targets)), dtype=bool))

    # 3. The model on the treatments and on all that any Lasso selected.
    chosen = union(without(of_outcome.chosen, targets), *(own.chosen for own in of_treatments))
    selected = sample.with_indicators(union(design.included, chosen))
    with explained(design, "the outcome"):
        published = estimate_of(design, model.regress(selected, covariance, targets))

    names = [str(design.roles.outcome), *design.label(targets)]
    fit = GLMEffects(
        design=design,
        options=options,
        model=model,
        targets=targets,
        covariance=covariance,
        lassos=dict(zip(names, [of_outcome, *of_treatments], strict=True)),
        selected=selected,
        published=published,
    )
    if not options.safeguard:
        return fit
    check = _check_floor(fit, problem.live(count)) or _check_ladder(fit, problem, linear_predictor)
    return replace(fit, check=check)


def _outcome_lasso(design: Design, options: GLMOptions, model: GLM) -> tuple[Selection, Column]:
    """The selection, and the linear predictor of its refit."""
    # If a treatment is a product, none is penalised: the penalty would depend on factors' origins.
    free = design.treatments if design.parents else NOTHING
    with explained(design, "the outcome"):
        if len(free) and (separated := model.fit(free)[1]):
            raise Separation(separated)
    count = len(design.controls) + len(design.treatments) - len(free)
    model = model.on(design.sample.keeping(free))
    problem = LassoProblem.of(model.sample, count, is_for_glm=True)
    selection, _ = select_glm(_rule(design, options, "outcome", count), problem, model)
    linear_predictor, _ = model.fit(selection.chosen)
    return selection, derive(np.clip, linear_predictor, -SURE, SURE)


def _rule(design: Design, options: GLMOptions, step: str, count: int) -> PlugIn:
    """Unless γ is given, the paper's tail probability 0.05/max(n, p ln n)."""
    rule, units = options.lassos.plug_in(design, step), design.sample.score_variance.units
    gamma = rule.penalty.gamma or 0.1 * max(count, 1) / max(units, count * np.log(units))
    return replace(rule, penalty=replace(rule.penalty, gamma=float(gamma)))


def estimate_of(design: Design, found: GLMRegression) -> Estimate:
    estimate = Estimate.of(found.regression)
    return replace(estimate, design=design.set_aside(found.separated), is_firth=found.is_firth)


def _check_floor(fit: GLMEffects, candidates: Index) -> Check | None:
    model, targets = fit.model, fit.targets

    def refit(controls: Projection, whole: bool) -> Estimate:
        covariance = fit.covariance.for_many_controls(controls)
        return estimate_of(fit.design, model.regress_on_many(controls, covariance, targets))

    rows, spare = model.informative_rows, len(targets) - 1
    everything = all_controls(model.sample, candidates, targets, rows, spare)
    return floor(fit.published, everything, candidates, refit)


def _check_ladder(fit: GLMEffects, problem: LassoProblem, linear_predictor: Column) -> Check:
    """The ladder is on the weighted regression that is one Newton step on from the first fit."""
    design, model, reweighted = fit.design, fit.model, problem.sample
    standardised = model.residual(linear_predictor) / model.sd(linear_predictor)
    working_response = reweighted.sqrt_weights * linear_predictor + standardised
    treatments = net_of_parents(design, reweighted, fit.targets).on(reweighted)

    def refit(projection: Projection, whole: bool) -> Estimate:
        controls = projection.ids[projection.ids < problem.size]
        return estimate_of(design, model.regress(controls, fit.covariance, fit.targets))

    ladder = Ladder(
        rule=_rule(design, fit.options, "treatment", problem.size),
        problem=problem,
        names=design.names,
        allowed=np.ones(problem.size, dtype=bool),
        outcome=reweighted.adopt(working_response[:, None], 1),
        targets=treatments,
        instruments=treatments,
        covariance=fit.covariance,
        most=model.informative_rows // EVENTS_PER_CONTROL,
    )
    with explained(design, "the outcome"):
        return ladder.check(fit.selected, reweighted.controlling(fit.selected), refit)
