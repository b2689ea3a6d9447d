"""Double selection for a generalised linear model (Belloni, Chernozhukov and Wei, 2016)."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.data.design import Design
from hdmpy.effects.binary import EVENTS_PER_CONTROL, check_group_sizes, explained, for_glm
from hdmpy.effects.estimate import Estimate, PartialledOut, median_over_splits
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.glm_lassos import GLMLassos, GLMLearner, GLMOptions, plug_in_rule
from hdmpy.effects.interactions import net_of_parents
from hdmpy.effects.safeguards.check import Basis, Check
from hdmpy.effects.safeguards.floor import THRESHOLD, all_controls, floor
from hdmpy.effects.safeguards.ladder import Ladder
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.glm import GLM, GLMRegression
from hdmpy.inference.regression import with_targets
from hdmpy.learners.cross_fitting import Rowwise
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column
from hdmpy.rows.sums import total
from hdmpy.solvers.reweighting import Diverged

LEAST_POSITIVE = 5  # With fewer such rows, a Poisson fit's residuals say nothing of its errors.
# Rows with large means carry a Poisson fit, so candidates fill more of it than their share of the
# rows. Above this share, the floor needs a lower threshold.
CROWDED, CROWDED_THRESHOLD = 1 / 3, 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class GLMEffects(EffectFit):
    """Effects on the linear predictor of `model`."""

    is_linear = False

    options: GLMOptions
    model: GLM


def generalised_linear(design: Design, options: GLMOptions) -> GLMEffects:
    targets = design.treatments
    design, model = for_glm(design, options.family, targets if options.frees_targets else NOTHING)
    sample = design.sample
    if options.family.has_units and total(sample.rows, design.observed > 0) < LEAST_POSITIVE:
        raise ValueError(
            f"The outcome {design.roles.outcome!r} is positive in fewer than {LEAST_POSITIVE} "
            "rows, which is too few to estimate a standard error."
        )
    covariance = Covariance.for_design(design, prefers_hc3=options.family.has_units)

    # 1. A post-Lasso fit of the outcome on the treatments and the candidates, and
    # 2. a Lasso of each treatment, with rows weighted by that fit's variance.
    learner = GLMLearner(design, options, model)
    with explained(design, "the outcome"):
        lassos = learner.select(sample)

    # 3. The model on the treatments and on all that any Lasso selected, or one of its relatives.
    chosen = without(union(*(own.chosen for own in lassos.selections)), targets)
    selected = sample.with_indicators(union(design.included, chosen))
    model = model.starting_at(lassos.linear_predictor)
    with explained(design, "the outcome"):
        if options.method == "double_selection":
            published = estimate_of(design, model.regress(selected, covariance, targets))
        else:
            with_targets(sample.controlling(selected), sample.variables(targets), targets)
            published = _partialling(learner, model, lassos, covariance)
    check_group_sizes((published.design or design).sample, published.regressions[0])

    names = [str(design.roles.outcome), *design.label(targets)]
    fit = GLMEffects(
        design=design,
        options=options,
        model=model,
        targets=targets,
        covariance=covariance,
        lassos=dict(zip(names, lassos.selections, strict=False)),
        selected=selected,
        published=published,
    )
    if not options.safeguard:
        return fit
    if lassos.reweighted is None:
        return replace(fit, check=Check(basis=Basis.ALL, controls=NOTHING, estimate=published))
    problem = lassos.reweighted
    check = _check_floor(fit, problem.live(problem.size))
    return replace(fit, check=check or _check_ladder(fit, problem, lassos.linear_predictor))


def _partialling(
    learner: GLMLearner, model: GLM, lassos: GLMLassos, covariance: Covariance
) -> Estimate:
    """The model on the treatments' residuals v, which solves Σ v(y − μ) = 0."""
    design, targets, sample = learner.design, learner.design.treatments, model.sample
    used = learner.slopes(lassos)

    def regress(predicted: Column) -> Estimate:
        def regressors(own: Sample) -> Projection:
            residuals = own.unpenalised.left_of(
                own.sqrt_weights[:, None] * predicted[:, 1:], len(targets)
            )
            return with_targets(own.unpenalised, residuals, targets)

        offset = predicted[:, 0] + model.offset if model.offset else predicted[:, 0]
        found = replace(model, offset=offset).regress_on(
            regressors, covariance, targets, is_firth=False
        )
        if found is None:
            raise Diverged(model.family.name, offset, offset)
        return replace(Estimate.of(found), design=design, partialled_out=PartialledOut(used[:, 0]))

    if learner.options.method == "partialling_out":
        return regress(sample.rows.store(sample.unweighted.combine(used)))
    splits = learner.options.cross_fitting.run(learner, Rowwise(sample))
    return median_over_splits([regress(split.predictions) for split in splits])


def estimate_of(design: Design, found: GLMRegression) -> Estimate:
    estimate = Estimate.of(found.regression)
    return replace(estimate, design=design.set_aside(found.separated), is_firth=found.is_firth)


def _check_floor(fit: GLMEffects, candidates: Index) -> Check | None:
    model, targets = fit.model, fit.targets

    def refit(controls: Projection, whole: bool) -> Estimate:
        covariance = fit.covariance.for_many_controls(controls)
        if model.family.has_units and covariance.adapts and covariance.kind == "HC2":
            covariance = replace(covariance, kind="HC3")  # HC2 is too small for overdispersed rows.
        return estimate_of(fit.design, model.regress_on_many(controls, covariance, targets))

    rows, spare = model.informative_rows, len(targets) - 1
    everything = all_controls(model.sample, candidates, targets, rows, spare)
    is_crowded = model.family.has_units and len(candidates) > CROWDED * rows
    threshold = CROWDED_THRESHOLD if is_crowded else THRESHOLD
    return floor(fit.published, everything, candidates, refit, threshold)


def _check_ladder(fit: GLMEffects, problem: LassoProblem, linear_predictor: Column) -> Check:
    """The ladder is on the weighted regression that is one Newton step on from the first fit."""
    design, model, reweighted = fit.design, fit.model, problem.sample
    standardised = model.standardised(linear_predictor)
    working_response = (
        reweighted.sqrt_weights * model.without_offset(linear_predictor) + standardised
    )
    treatments = net_of_parents(design, reweighted, fit.targets).on(reweighted)

    def refit(projection: Projection, whole: bool) -> Estimate:
        controls = projection.ids[projection.ids < problem.size]
        return estimate_of(design, model.regress(controls, fit.covariance, fit.targets))

    ladder = Ladder(
        rule=plug_in_rule(design, fit.options, "treatment", problem.size),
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
