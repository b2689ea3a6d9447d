"""A comparison's two models, with each row's predictions from the other folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.data.rollout import Rollout
from hdmpy.effects.aipw.arms import LEAST_ARM
from hdmpy.effects.did.cells import Cell, Comparison
from hdmpy.effects.did.groups import TwoGroups, each_comparison
from hdmpy.effects.did.models import Models, out_of_sample
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.selection import Chosen, Controls, select
from hdmpy.effects.learned import Report, control_ids
from hdmpy.learners.cross_fitting import Predicted, from_own_folds, held_out
from hdmpy.learners.folds import Folds
from hdmpy.learners.outside import Features, Learners, shuffled
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, stack
from hdmpy.rows.groups import Groups


class CrossFitter:
    """The folds, which are the same in every cell and hold units and clusters whole.

    Attributes
    ----------
    report : how well any outside learners predict.
    """

    def __init__(self, rollout: Rollout, options: DiDOptions, plan: list[Comparison]) -> None:
        self._design, self._options, sample = rollout.design, options, rollout.design.sample
        if rollout.clusters:
            whole = ScoreVariance.clustered(sample.rows, [rollout.clusters])
            sample = replace(sample, score_variance=whole)
        self._splits = options.cross_fitting.splits(sample, strata=rollout.cohorts.codes)
        self.report = Report(options.learners) if options.learners else None

        # As on all rows, the cells pool what their Lassos select. Each fold has its own pool.
        chosen: list[list[dict[Cell, Chosen]]] = [
            [{} for _ in range(own.count)] for own in self._splits
        ]
        has_lassos = len(self._design.controls) and not options.learners
        for groups in each_comparison(rollout, plan if has_lassos else [], "Lassos by fold"):
            for folds, by_fold in zip(self._splits, chosen, strict=True):
                for training, own in zip(self._trainings(groups, folds), by_fold, strict=False):
                    own |= select(self._design, options, training)
        self._controls = [[Controls.pooled(self._design, own) for own in split] for split in chosen]

    def _trainings(self, groups: TwoGroups, folds: Folds) -> Iterator[TwoGroups]:
        """The rows without each fold in turn, unless the untreated are too few to split."""
        if self._can_split(wave.untreated for wave in groups.waves):
            own = replace(folds, rows=groups.sample.rows)
            yield from (groups.on(own.train(fold)) for fold in range(own.count))

    def models(self, groups: TwoGroups, whole: Models) -> Models:
        """The splits' mean predictions. A model with too few rows to split stays as it is."""
        if not self._can_split(wave.untreated for wave in groups.waves):
            return whole
        has_propensity = self._can_split(wave.treated for wave in groups.waves)
        by_split = self._by_learners if self._options.learners else self._by_lassos
        first, *others = by_split(groups, whole, has_propensity)
        mean = groups.sample.rows.store(sum(others, first) / len(self._splits))
        count = groups.waves[0].count
        fits = [mean[:, k * count : (k + 1) * count] for k in range(len(groups.waves))]
        models = replace(whole, fits=fits, propensity=mean[:, -1], regressions=None, logit=None)
        self._add_errors(groups, models, has_propensity)
        return models

    def _by_lassos(
        self, groups: TwoGroups, whole: Models, has_propensity: bool
    ) -> Iterator[Column]:
        for folds, by_fold in zip(self._splits, self._controls, strict=True):
            fits = [
                out_of_sample(groups, training, controls, whole, has_propensity)
                for training, controls in zip(self._trainings(groups, folds), by_fold, strict=True)
            ]
            yield from_own_folds(fits, replace(folds, rows=groups.sample.rows))

    def _by_learners(
        self, groups: TwoGroups, whole: Models, has_propensity: bool
    ) -> Iterator[Column]:
        sample, learners = groups.sample, self._options.learners
        assert learners
        outside = _Outside(groups, whole, learners.fresh(), has_propensity)
        features = Features.of(sample, control_ids(self._design), shuffled(sample, learners.seed))
        for folds in self._splits:
            yield held_out(outside, features, _among(folds, sample)).predictions

    def _can_split(self, samples: Iterable[Sample]) -> bool:
        """Whether every fold leaves each of them enough rows to fit on."""
        return all(
            sample.nobs - sample.rows.sum(np.bincount, own.labels, None, own.count).max()
            >= LEAST_ARM
            for sample in samples
            for own in self._splits
        )

    def _add_errors(self, groups: TwoGroups, models: Models, has_propensity: bool) -> None:
        if self.report is None:
            return
        outcome = str(self._design.roles.outcome)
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
class _Outside:
    """The `Learner` of scikit-learn's estimators."""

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
