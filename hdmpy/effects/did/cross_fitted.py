"""A comparison's two models, with each row's predictions from the other folds."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Index, union
from hdmpy.data.rollout import Rollout
from hdmpy.effects.aipw.arms import LEAST_ARM
from hdmpy.effects.aipw.nuisances import unseen
from hdmpy.effects.did.groups import TwoGroups, Wave
from hdmpy.effects.did.models import Models, predicted
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.selection import outcome_lassos, propensity_lasso
from hdmpy.effects.learned import Report, control_ids
from hdmpy.inference.glm import Separation
from hdmpy.learners.cross_fitting import Predicted, Rowwise, held_out
from hdmpy.learners.folds import Folds
from hdmpy.learners.outside import Features, Learners, shuffled
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, choose, stack
from hdmpy.rows.groups import Groups


class CrossFitter:
    """The folds, which are the same in every cell and hold units and clusters whole.

    Attributes
    ----------
    report : how well any outside learners predict.
    """

    def __init__(self, rollout: Rollout, options: DiDOptions) -> None:
        self.design, self.options, sample = rollout.design, options, rollout.design.sample
        if rollout.clusters:
            whole = ScoreVariance.clustered(sample.rows, [rollout.clusters])
            sample = replace(sample, score_variance=whole)
        self._splits = options.cross_fitting.splits(sample, strata=rollout.cohorts.codes)
        self.report = Report(options.learners) if options.learners else None

    def models(self, groups: TwoGroups, whole: Models) -> Models:
        """The splits' mean predictions. A model with too few rows to split stays as it is."""
        if not all(self._can_split(wave.untreated) for wave in groups.waves):
            return whole
        has_propensity = all(self._can_split(wave.treated) for wave in groups.waves)
        sample, learners = groups.sample, self.options.learners
        splits = [_among(folds, sample) for folds in self._splits]
        if learners:
            outside = _Outside(groups, whole, learners.fresh(), has_propensity)
            features = Features.of(
                sample, control_ids(self.design), shuffled(sample, learners.seed)
            )
            first, *others = (held_out(outside, features, own).predictions for own in splits)
        else:
            lassos = _Lassos(self, groups, whole, has_propensity)
            first, *others = (held_out(lassos, Rowwise(sample), own).predictions for own in splits)
        mean, count = sample.rows.store(sum(others, first) / len(splits)), groups.waves[0].count
        fits = [mean[:, k * count : (k + 1) * count] for k in range(len(groups.waves))]
        models = Models(fits=fits, propensity=mean[:, -1], controls=whole.controls)
        self._add_errors(groups, models, has_propensity)
        return models

    def _can_split(self, sample: Sample) -> bool:
        sizes = (sample.rows.sum(np.bincount, own.labels, None, own.count) for own in self._splits)
        return sample.nobs - max(map(max, sizes)) >= LEAST_ARM

    def _add_errors(self, groups: TwoGroups, models: Models, has_propensity: bool) -> None:
        if self.report is None:
            return
        outcome = str(self.design.roles.outcome)
        for wave, fit in zip(groups.waves, models.fits, strict=True):
            for k in range(wave.count):
                self.report.add(outcome, "outcome", wave.untreated, wave.values[:, k], fit[:, k])
        if has_propensity:
            vectors = groups.is_treated, models.propensity
            self.report.add("cohort", "propensity", groups.sample, *vectors)


def _among(folds: Folds, sample: Sample) -> Folds:
    """Those that have any of a sample's rows."""
    present = Groups(folds.labels, np.ones(folds.count, dtype=np.intp)).on(sample.rows)
    return Folds(sample.rows, present.codes, present.count)


@dataclass(frozen=True, eq=False)
class _Lassos:
    """The `Learner` of post-Lasso fits. The `whole` sample's supply what a fold cannot know."""

    fitter: CrossFitter
    groups: TwoGroups
    whole: Models
    has_propensity: bool

    def fit(self, training: Rowwise) -> Predicted:
        pairs = zip(self.groups.waves, self.whole.fits, strict=True)
        fits = [self._outcomes(training.sample, wave, of_whole) for wave, of_whole in pairs]
        return Predicted(stack(*fits, self._propensity(training.sample)))

    def _outcomes(self, training: Sample, wave: Wave, of_whole: Column) -> Column:
        design, sample = self.fitter.design, self.groups.sample
        untreated = training.where(wave.is_untreated > 0)
        chosen = outcome_lassos(design, self.fitter.options, wave, untreated)
        values = wave.variables(untreated)

        def refit(k: int, ids: Index) -> Column:
            controls = sample.with_indicators(union(ids, design.included))
            return predicted(sample, untreated.controlling(controls), values[k])

        fits = stack(*(refit(k, ids) for k, ids in enumerate(chosen)))
        return choose(unseen(sample, untreated)[:, None], of_whole, fits)

    def _propensity(self, training: Sample) -> Column:
        design, of_whole = self.fitter.design, self.whole.propensity
        if not self.has_propensity:
            return of_whole
        problem = LassoProblem.of(training, len(design.controls), is_for_glm=True)
        try:
            found = propensity_lasso(design, self.fitter.options, self.groups).fit(problem)
        except Separation:
            return of_whole
        return found.or_else(self.groups.sample, of_whole)


@dataclass(frozen=True, eq=False)
class _Outside:
    """The same for scikit-learn's estimators."""

    groups: TwoGroups
    whole: Models
    learners: Learners
    has_propensity: bool

    def fit(self, training: Features) -> Predicted:
        predict, propensity = self.learners.predict, self.whole.propensity
        fits = [
            predict("outcome", training.where(wave.is_untreated > 0), wave.values[:, k])
            for wave in self.groups.waves
            for k in range(wave.count)
        ]
        if self.has_propensity:
            propensity = predict("propensity", training, self.groups.is_treated)
        return Predicted(stack(*fits, propensity))
