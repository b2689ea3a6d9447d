"""The Lassos behind a doubly robust score, which are fitted on some rows and read on all."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.data.separated import Separated
from hdmpy.inference.glm import GLM, Separation
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES, Column, choose, derive
from hdmpy.rows.sums import extremes
from hdmpy.solvers.families import LOGIT
from hdmpy.tolerances import UNSEPARATED

UNSEEN = 1e-6  # A row that differs from its fit by this share of the most has an unseen level.


@dataclass(frozen=True, eq=False)
class Probability:
    """A logistic Lasso, its probabilities on all rows, and the separations behind certain ones."""

    selection: Selection
    values: Column
    separations: list[Separated]

    def or_else(self, sample: Sample, of_whole: Column) -> Column:
        """Its values, but those of a fit on the whole sample wherever it claims to be certain."""
        values = self.values
        for separated in self.separations:
            for side in _sides(sample, separated):
                values = choose(abs(side) > UNSEPARATED, of_whole, values)
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticLasso:
    """The Lasso of a binary vector, refitted with the `included` controls if `post`.

    Attributes
    ----------
    sample : all the rows, on which it predicts.
    may_be_certain : whether a refit that separates some rows stands, and not the shrunk fit.
    """

    sample: Sample
    outcome: Column
    rule: PlugIn
    included: Index
    post: bool = True
    may_be_certain: bool = True

    def fit(self, problem: LassoProblem) -> Probability:
        """The kept terms' separation comes first, and the selected ones' is of the rows left."""
        model, separations = GLM(LOGIT, problem.sample, self.outcome), []
        if len(problem.sample.kept) and (separated := model.fit(NOTHING)[1]):
            if separated.count == problem.sample.nobs:
                raise Separation(separated)
            separations.append(separated)
            problem = problem.where(~separated.is_separated)
            model = model.on(problem.sample)

        selection, log_odds = select_glm(self.rule, problem, model)
        sample = problem.sample
        controls = sample.with_indicators(union(selection.chosen, self.included))
        if self.post:
            refitted, separated = model.fit(controls)
            if not separated:
                log_odds = refitted
            elif self.may_be_certain:
                separations.append(separated)
                if separated.count < sample.nobs:
                    sample, log_odds = sample.where(~separated.is_separated), refitted

        values = probabilities(sample, controls, log_odds)
        for separated in reversed(separations):
            for side in reversed(_sides(self.sample, separated)):
                values = choose(abs(side) > UNSEPARATED, side > 0, values)
        return Probability(selection, values, separations)


def _sides(sample: Sample, separated: Separated) -> list[Column]:
    return [own.on(sample) for own in separated.directions]


def unseen(sample: Sample, training: Sample) -> Column:
    """The rows whose kept terms a fit on some others cannot predict, such as a level those lack."""
    known = training.unpenalised
    absent, blend = without(sample.unpenalised.ids, known.ids), np.zeros(sample.width)
    if not len(absent):
        return ONES < 0
    blend[absent] = np.random.default_rng(0).uniform(1, 2, len(absent))
    blend[known.ids] -= known.slopes(training.weighted.combine(blend))
    gap = abs(sample.unweighted.combine(blend))
    return gap > UNSEEN * extremes(sample.rows, gap)[1]


def probabilities(sample: Sample, controls: Index, log_odds: Column) -> Column:
    """A logit that was fitted on a sample, as probabilities on any rows."""
    regressors, coefficients = sample.controlling(controls), np.zeros(sample.width)
    coefficients[regressors.ids] = regressors.slopes(sample.sqrt_weights * log_odds)
    return derive(LOGIT.mean, sample.unweighted.combine(coefficients))
