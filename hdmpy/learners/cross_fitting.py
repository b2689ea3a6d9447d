"""Learners, and the one loop that predicts each row from the other folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.learners.folds import Folds, given_folds, random_folds
from hdmpy.linalg.sample import Sample
from hdmpy.messages import check_count
from hdmpy.progress import progress
from hdmpy.rows.column import Column, derive
from hdmpy.rows.interface import Rows


class Fit(Protocol):
    """What a learner found."""

    @property
    def predictions(self) -> Column:
        """Rows × outputs, on all rows of the sample, whichever of them it was fitted on."""


@dataclass(frozen=True, eq=False)
class Predicted:
    """A `Fit` that is no more than its predictions."""

    predictions: Column


class Training(Protocol):
    """The controls on some rows: a `LassoProblem`, or `Features` for an outside learner."""

    @property
    def sample(self) -> Sample: ...

    def on(self, rows: Rows) -> Self: ...


@dataclass(frozen=True, eq=False)
class Rowwise:
    """`Training` for a learner that measures its candidates itself."""

    sample: Sample

    def on(self, rows: Rows) -> Rowwise:
        return Rowwise(self.sample.on(rows))


class Learner[OwnTraining: Training, OwnFit: Fit](Protocol):
    """A way to predict some variables from the candidates and the kept terms."""

    def fit(self, training: OwnTraining) -> OwnFit: ...


@dataclass(frozen=True, eq=False)
class HeldOut[OwnFit: Fit]:
    """One split's fits, and each row's predictions from the fit that did not see it."""

    fits: list[OwnFit]
    predictions: Column


@dataclass(frozen=True, kw_only=True)
class CrossFitting:
    """The number of folds and of random splits into them, or else the column that holds them."""

    folds: int | str = 5
    repeats: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.column is None:
            check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)
        if self.column and self.repeats not in (1, CrossFitting.repeats):
            raise ValueError("A column of folds is one split, so repeats= has no effect.")

    @property
    def column(self) -> str | None:
        return self.folds if isinstance(self.folds, str) else None

    def splits(self, sample: Sample, strata: Column | None) -> list[Folds]:
        if not isinstance(self.folds, str):
            return random_folds(sample, self.folds, self.repeats, self.seed, strata)
        folds, clusters = given_folds(sample, self.folds), sample.score_variance.clusters
        if clusters and not any(own.is_constant(sample.rows, folds.labels) for own in clusters):
            raise ValueError(f"The folds in {self.folds!r} split clusters. Give each one fold.")
        return [folds]

    def run[OwnTraining: Training, OwnFit: Fit](
        self,
        learner: Learner[OwnTraining, OwnFit],
        problem: OwnTraining,
        strata: Column | None = None,
    ) -> Iterator[HeldOut[OwnFit]]:
        """Cross-fit a learner on each split in turn."""
        for folds in progress(self.splits(problem.sample, strata), "Cross-fitting"):
            yield held_out(learner, problem, folds)


def held_out[OwnTraining: Training, OwnFit: Fit](
    learner: Learner[OwnTraining, OwnFit], problem: OwnTraining, folds: Folds
) -> HeldOut[OwnFit]:
    """Cross-fit a learner on one split."""
    fits = [learner.fit(problem.on(folds.train(fold))) for fold in range(folds.count)]
    return HeldOut(fits, from_own_folds(fits, folds))


def from_own_folds(fits: Sequence[Fit], folds: Folds) -> Column:
    """Each row's predictions from the fit that left out its fold."""
    return folds.rows.store(derive(_own_fold, folds.labels, *(fit.predictions for fit in fits)))


def _own_fold(labels: Index, *predictions: Array) -> Array:
    own = np.empty(predictions[0].shape)
    for fold, values in enumerate(predictions):
        own[labels == fold] = values[labels == fold]
    return own
