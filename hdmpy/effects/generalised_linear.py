"""Double selection for a generalised linear model (Belloni, Chernozhukov and Wei, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.data.design import Design
from hdmpy.effects.binary import EVENTS_PER_CONTROL, explained, for_glm
from hdmpy.effects.estimate import Estimate, PartialledOut, median_over_splits
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.interactions import net_of_parents
from hdmpy.effects.safeguards.check import Basis, Check
from hdmpy.effects.safeguards.floor import all_controls, floor
from hdmpy.effects.safeguards.ladder import Ladder
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.glm import GLM, GLMRegression, Separation
from hdmpy.inference.regression import with_targets
from hdmpy.learners.cross_fitting import CrossFitting, Predicted, Rowwise
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.linear import slopes
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column
from hdmpy.solvers.families import LOGIT, POISSON, Family
from hdmpy.solvers.reweighting import Diverged

LEAST_ROWS = 3  # For each fixed effect of a logit.
LEFT_OF_BIAS = 3  # In simulations with T rows for each, the correction leaves 3/T² of itself.
MOST_BIAS = 0.5  # In standard errors. It costs three points of coverage.


@dataclass(frozen=True, kw_only=True)
class GLMOptions:
    """`pdslasso`'s keywords for a logit or a Poisson model."""

    family: Family
    lassos: LassoOptions
    method: str
    cross_fitting: CrossFitting
    safeguard: bool

    @property
    def frees_targets(self) -> bool:
        """Only the logit's double selection penalises them in the first Lasso, as published."""
        return self.family != LOGIT or self.method != "double_selection"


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
    covariance = Covariance.for_design(design, prefers_hc3=options.family == POISSON)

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
    check_group_sizes(design, published)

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


@dataclass(frozen=True, eq=False)
class GLMLassos:
    """Those of the outcome and of each treatment. Without candidates there are none.

    Attributes
    ----------
    linear_predictor : that of the outcome's refit.
    reweighted : the candidates, under that fit's variance.
    """

    linear_predictor: Column
    selections: Sequence[Selection] = ()
    reweighted: LassoProblem | None = None


@dataclass(frozen=True, eq=False)
class GLMLearner:
    """Steps 1 and 2, on any rows. As a `Learner`, it predicts what partialling out holds fixed."""

    design: Design
    options: GLMOptions
    model: GLM

    def select(self, sample: Sample) -> GLMLassos:
        design, options, model = self.design, self.options, self.model.on(sample)
        targets, count = design.treatments, len(design.controls)
        if not count and options.frees_targets and model.start:
            return GLMLassos(model.start)

        # If a target is a product, none is penalised: the penalty would depend on factors' origins.
        free = targets if options.frees_targets or design.parents else NOTHING
        if len(free) and not options.frees_targets and (separated := model.fit(free)[1]):
            raise Separation(separated)
        model, offered = model.on(sample.keeping(free)), count + len(targets) - len(free)
        problem = LassoProblem.of(model.sample, offered, is_for_glm=True)
        of_outcome, shrunk = select_glm(_rule(design, options, "outcome", offered), problem, model)
        linear_predictor = model.finite(model.starting_at(shrunk).fit(of_outcome.chosen)[0])

        problem = LassoProblem.of(
            sample.reweighted(sample.rows.store(model.sd(linear_predictor))), count
        )
        treatments = net_of_parents(design, problem.sample, targets)
        allowed = np.ones((count, len(targets)), dtype=bool)
        of_treatments = _rule(design, options, "treatment", count).select(
            problem, treatments, allowed
        )
        return GLMLassos(linear_predictor, [of_outcome, *of_treatments], problem)

    def fit(self, training: Rowwise) -> Predicted:
        linear_predictor, separated = self.model.on(training.sample).fit(self.design.treatments)
        model = self.model.on(training.sample).rest(separated).starting_at(linear_predictor)
        lassos = replace(self, model=model).select(model.sample)
        return Predicted(self.design.sample.unweighted.combine(self.slopes(lassos)))

    def slopes(self, lassos: GLMLassos) -> Array:
        """The design's columns × (the index at no residual treatment, and each such residual).

        With the fits x′β + d′α of the outcome and x′π of the treatments, those are x′(β + πα) and
        d − x′π. Fixed effects and kept terms are left to the final model, which has all rows.
        """
        design, targets = self.design, self.design.treatments
        residuals = 1.0 * np.equal.outer(np.arange(design.sample.width), targets)
        if lassos.reweighted is None:
            return np.column_stack([np.zeros(design.sample.width), residuals])
        sample, (of_outcome, *of_treatments) = lassos.reweighted.sample, lassos.selections
        treatments = net_of_parents(design, sample, targets)
        fits = slopes(sample, treatments, of_treatments, True, design.included)
        residuals -= fits @ np.linalg.inv(treatments.mix)

        regressors = sample.controlling(union(of_outcome.chosen, targets))
        index = np.zeros(sample.width)
        values = sample.sqrt_weights * self.model.without_offset(lassos.linear_predictor)
        index[regressors.ids] = regressors.slopes(values)
        return np.column_stack([index - residuals @ index[targets], residuals])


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


def check_group_sizes(design: Design, estimate: Estimate) -> None:
    """Refuse a logit whose fixed effects leave a bias that its correction does not remove."""
    regression = estimate.regressions[0]
    if regression.correction is None:
        return
    sample = (estimate.design or design).sample
    rows_per_effect = sample.nobs / sample.absorbed.rank
    moves = np.abs(regression.correction[regression.targets]) / np.sqrt(estimate.cov.diagonal())
    if rows_per_effect < LEAST_ROWS or moves.max() * LEFT_OF_BIAS / rows_per_effect**2 > MOST_BIAS:
        raise ValueError(
            f"With {rows_per_effect:.1f} informative rows for each fixed effect, a logit's bias "
            "is too large to correct, and its interval would mislead. Absorb coarser effects, or "
            "leave out family= for a linear probability model."
        )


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
        covariance = fit.covariance
        if covariance.kind != "HC3":  # With many controls, HC2 is too small for a Poisson model.
            covariance = covariance.for_many_controls(controls)
        return estimate_of(fit.design, model.regress_on_many(controls, covariance, targets))

    rows, spare = model.informative_rows, len(targets) - 1
    everything = all_controls(model.sample, candidates, targets, rows, spare)
    return floor(fit.published, everything, candidates, refit)


def _check_ladder(fit: GLMEffects, problem: LassoProblem, linear_predictor: Column) -> Check:
    """The ladder is on the weighted regression that is one Newton step on from the first fit."""
    design, model, reweighted = fit.design, fit.model, problem.sample
    standardised = model.residual(linear_predictor) / model.sd(linear_predictor)
    working_response = (
        reweighted.sqrt_weights * model.without_offset(linear_predictor) + standardised
    )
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
