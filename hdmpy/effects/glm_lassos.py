"""The Lassos behind a GLM's effect: that of the outcome, and a weighted one of each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, union
from hdmpy.data.design import Design
from hdmpy.effects.interactions import net_of_parents
from hdmpy.inference.glm import GLM, Separation
from hdmpy.learners.cross_fitting import CrossFitting, Predicted, Rowwise
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.linear import slopes
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column
from hdmpy.solvers.families import LOGIT, Family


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
        of_outcome, shrunk = select_glm(
            plug_in_rule(design, options, "outcome", offered), problem, model
        )
        linear_predictor = model.finite(model.starting_at(shrunk).fit(of_outcome.chosen)[0])

        problem = LassoProblem.of(
            sample.reweighted(sample.rows.store(model.sd(linear_predictor))), count
        )
        treatments = net_of_parents(design, problem.sample, targets)
        allowed = np.ones((count, len(targets)), dtype=bool)
        of_treatments = plug_in_rule(design, options, "treatment", count).select(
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


def plug_in_rule(design: Design, options: GLMOptions, step: str, count: int) -> PlugIn:
    """Unless γ is given, the paper's tail probability 0.05/max(n, p ln n)."""
    rule, units = options.lassos.plug_in(design, step), design.sample.score_variance.units
    gamma = rule.penalty.gamma or 0.1 * max(count, 1) / max(units, count * np.log(units))
    return replace(rule, penalty=replace(rule.penalty, gamma=float(gamma)))
