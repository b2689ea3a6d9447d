"""The models of the outcome, of take-up and of assignment, as one learner."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.data.separated import Separated
from hdmpy.effects.aipw.arms import Arms
from hdmpy.inference.glm import GLM, Separation
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.linear import slopes
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.learners.responses import Responses
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES, Column, choose, derive, stack
from hdmpy.rows.sums import extremes
from hdmpy.solvers.families import LOGIT
from hdmpy.tolerances import UNSEPARATED

UNSEEN = 1e-6  # A row that differs from its fit by this share of the most has an unseen level.


@dataclass(frozen=True, eq=False)
class Predictions:
    """Unweighted vectors on all rows, one of each kind for each arm.

    Attributes
    ----------
    take_up : of the treatment. There is none without an instrument.
    modelled : the propensities that have a model. Of two arms, only the second does.
    """

    outcome: list[Column]
    take_up: list[Column]
    modelled: list[Column]

    @classmethod
    def of(cls, matrix: Column, arms: Arms) -> "Predictions":
        count, first = arms.count, arms.count * (1 + arms.is_local)
        columns = [matrix[:, k] for k in range(first + len(modelled_arms(arms)))]
        return cls(columns[:count], columns[count:first], columns[first:])

    @property
    def matrix(self) -> Column:
        return stack(*self.outcome, *self.take_up, *self.modelled)

    @property
    def propensities(self) -> Column:
        """Rows × arms."""
        if len(self.modelled) == 1:
            return stack(1 - self.modelled[0], self.modelled[0])
        return stack(*self.modelled)


def modelled_arms(arms: Arms) -> range:
    """Each of several arms has a logit against the rest."""
    return range(1, 2) if arms.count == 2 else range(arms.count)


@dataclass(frozen=True, eq=False, kw_only=True)
class Models:
    """What a learner found.

    Attributes
    ----------
    coefficients, controls : for each arm, the outcome's coefficients on all of the design's
        columns, and the controls of that regression.
    """

    lassos: dict[str, Selection]
    coefficients: list[Array]
    controls: list[Index]
    predicted: Predictions

    @property
    def predictions(self) -> Column:
        return self.predicted.matrix


@dataclass(frozen=True, eq=False)
class _Probability:
    """A logistic Lasso, its probabilities on all rows, and the separations behind certain ones."""

    selection: Selection
    values: Column
    separations: list[Separated]


@dataclass(frozen=True, eq=False)
class ArmLearner:
    """Lassos of the outcome and of take-up in each arm, and one of assignment.

    Attributes
    ----------
    included : the controls that every refit contains.
    whole : for a fold, the predictions from all rows. They supply what the fold cannot know, such
        as the propensity in a rare category whose only treated row is held out.
    """

    arms: Arms
    included: Index
    whole: Predictions | None = None

    def fit(self, training: LassoProblem) -> Models:
        arms, lassos = self.arms, {}
        coefficients, controls, outcomes, take_ups = [], [], [], []
        for arm in range(arms.count):
            problem, within = self._within(training, arm), f"({arms.name(arm)})"
            selection, own = self._outcome(problem)
            lassos[f"{arms.design.roles.outcome} {within}"] = selection
            coefficients.append(own)
            controls.append(arms.sample.with_indicators(union(selection.chosen, self.included)))
            outcomes.append(arms.sample.unweighted.combine(own))

            if arms.is_local:
                least, most = extremes(problem.sample.rows, arms.treated())
                take_ups.append(ONES * least)
                if least < most:
                    found = self._probability(problem, arm, "treatment")
                    lassos[f"{arms.treatment_name} {within}"] = found.selection
                    take_ups[arm] = found.values

            if self.whole and len(arms.sample.kept):
                is_unseen = self._unseen(problem.sample)
                outcomes[arm] = choose(is_unseen, self.whole.outcome[arm], outcomes[arm])
                if arms.is_local:
                    take_ups[arm] = choose(is_unseen, self.whole.take_up[arm], take_ups[arm])

        propensities = []
        for k, arm in enumerate(modelled_arms(arms)):
            of_whole = self.whole.modelled[k] if self.whole else None
            lassos[arms.model_name(arm)], propensity = self._propensity(training, arm, of_whole)
            propensities.append(propensity)
        predicted = Predictions(outcomes, take_ups, propensities)
        return Models(
            lassos=lassos, coefficients=coefficients, controls=controls, predicted=predicted
        )

    def _within(self, training: LassoProblem, arm: int) -> LassoProblem:
        sample = self.arms.within(training.sample, arm)
        self.arms.check_training(arm, sample.nobs)
        return LassoProblem.of(sample, training.size)

    def _outcome(self, problem: LassoProblem) -> tuple[Selection, Array]:
        design, options = self.arms.design, self.arms.options.lassos
        response, allowed = Responses.plain(design.outcome), np.ones((problem.size, 1), dtype=bool)
        selections = options.plug_in(design).select(problem, response, allowed)
        found = slopes(problem.sample, response, selections, options.post, self.included)
        return selections[0], found[:, 0]

    def _propensity(
        self, training: LassoProblem, arm: int, of_whole: Column | None
    ) -> tuple[Selection, Column]:
        found = self._probability(training, arm, "propensity")
        propensity = found.values
        for separated in found.separations:
            if of_whole is None:
                raise Separation(separated)
            for side in self._sides(separated):
                propensity = choose(abs(side) > UNSEPARATED, of_whole, propensity)
        return found.selection, propensity

    def _probability(self, problem: LassoProblem, arm: int, step: str) -> _Probability:
        """That of being in an arm, or of take-up."""
        outcome = self.arms.inside(arm) if step == "propensity" else self.arms.treated()
        key = step, arm, self.included.tobytes()
        return problem.sample.once(key, lambda: self._logistic_lasso(problem, outcome, step))

    def _logistic_lasso(self, problem: LassoProblem, outcome: Column, step: str) -> _Probability:
        """The kept terms' separation comes first, and the selected ones' is of the rows left."""
        design, options = self.arms.design, self.arms.options.lassos
        model, separations = GLM(LOGIT, problem.sample, outcome), []
        if len(problem.sample.kept) and (separated := model.fit(NOTHING)[1]):
            if separated.count == problem.sample.nobs:
                raise Separation(separated)
            separations.append(separated)
            problem = problem.where(~separated.is_separated)
            model = model.on(problem.sample)

        selection, log_odds = select_glm(options.plug_in(design, step), problem, model)
        sample = problem.sample
        controls = sample.with_indicators(union(selection.chosen, self.included))
        if options.post:
            refitted, separated = model.fit(controls)
            if not separated:
                log_odds = refitted
            elif step == "propensity":  # Take-up keeps its shrunk fit: that does it no harm.
                separations.append(separated)
                if separated.count < sample.nobs:
                    sample, log_odds = sample.where(~separated.is_separated), refitted

        values = probabilities(sample, controls, log_odds)
        for separated in reversed(separations):
            for side in reversed(self._sides(separated)):
                values = choose(abs(side) > UNSEPARATED, side > 0, values)
        return _Probability(selection, values, separations)

    def _sides(self, separated: Separated) -> list[Column]:
        return [own.on(self.arms.sample) for own in separated.directions]

    def _unseen(self, training: Sample) -> Column:
        """The rows whose kept terms a fit on these cannot predict, such as a level they lack."""
        sample, known = self.arms.sample, training.unpenalised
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
