"""Average effects from outside learners."""

from dataclasses import dataclass

from hdmpy.data.design import Design
from hdmpy.effects.aipw.arms import AIPWOptions, Arms
from hdmpy.effects.aipw.models import Models, Predictions, modelled_arms
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.aipw.scores import AIPWEstimate, Scores
from hdmpy.effects.learned import Report, control_ids, selected_by_lasso
from hdmpy.learners.cross_fitting import Predicted
from hdmpy.learners.outside import Features, Learners, shuffled


def learned_average_effect(design: Design, options: AIPWOptions) -> AverageEffect:
    assert options.learners
    arms, sample = Arms(design, options), design.sample
    selected_by_lasso(design, arms.assignment, arms.assignment)  # Refuses a copy of it.
    features = Features.of(sample, control_ids(design), shuffled(sample, options.learners.seed))
    learner, report, scores = _ArmLearner(arms, options.learners), Report(options.learners), []
    for split in options.cross_fitting.run(learner, features, strata=arms.assigned):
        scores.append(Scores(arms, Predictions.of(split.predictions, arms)))
        _add_errors(report, arms, scores[-1].predicted)
    models = Models(lassos={}, coefficients=[], controls=[], predicted=scores[0].predicted)
    return AverageEffect(
        design=design,
        options=options,
        arms=arms,
        targets=arms.targets,
        covariance=arms.covariance,
        lassos={},
        selected=design.controls,
        published=AIPWEstimate.from_splits(models, scores),
        learned=report.fits(),
    )


@dataclass(frozen=True, eq=False)
class _ArmLearner:
    """The outcome and take-up in each arm, and assignment."""

    arms: Arms
    learners: Learners

    def fit(self, training: Features) -> Predicted:
        arms, predict, outcomes, take_ups = self.arms, self.learners.predict, [], []
        for arm in range(arms.count):
            within = training.where(arms.assigned.equals(arm))
            arms.check_training(arm, int(within.is_training.sum()))
            outcomes.append(predict("outcome", within, arms.design.observed))
            if arms.is_local:
                take_ups.append(predict("treatment", within, arms.treated()))
        modelled = [predict("propensity", training, arms.inside(k)) for k in modelled_arms(arms)]
        return Predicted(Predictions(outcomes, take_ups, modelled).matrix)


def _add_errors(report: Report, arms: Arms, predicted: Predictions) -> None:
    design = arms.design
    for arm, sample in enumerate(arms.samples):
        name = f"{design.roles.outcome} ({arms.name(arm)})"
        report.add(name, "outcome", sample, design.observed, predicted.outcome[arm])
        if arms.is_local:
            name = f"{arms.treatment_name} ({arms.name(arm)})"
            report.add(name, "treatment", sample, arms.treated(), predicted.take_up[arm])
    for arm, propensity in zip(modelled_arms(arms), predicted.modelled, strict=True):
        report.add(arms.model_name(arm), "propensity", arms.sample, arms.inside(arm), propensity)
