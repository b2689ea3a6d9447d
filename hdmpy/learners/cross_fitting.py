"""Learners, and the one loop that predicts each row from the other folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.learners.folds import random_folds
from hdmpy.learners.problem import LassoProblem
from hdmpy.messages import check_count
from hdmpy.progress import progress
from hdmpy.rows.column import Column, derive


class Fit(Protocol):
    """What a learner found."""

    @property
    def predictions(self) -> Column:
        """Rows × outputs, on all rows of the sample, whichever of them it was fitted on."""


OwnFit = TypeVar("OwnFit", bound=Fit, covariant=True)


class Learner(Protocol[OwnFit]):
    """A way to predict some variables from the candidates and the kept terms."""

    def fit(self, training: LassoProblem) -> OwnFit: ...


@dataclass(frozen=True, eq=False)
class HeldOut(Generic[OwnFit]):
    """One split's fits, and each row's predictions from the fit that did not see it."""

    fits: list[OwnFit]
    predictions: Column


@dataclass(frozen=True, kw_only=True)
class CrossFitting:
    """How many folds there are, and how many random splits into them."""

    folds: int = 5
    repeats: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)

    def run(
        self, learner: Learner[OwnFit], problem: LassoProblem, strata: Column | None = None
    ) -> Iterator[HeldOut[OwnFit]]:
        """Cross-fit a learner on each split in turn."""
        splits = random_folds(problem.sample, self.folds, self.repeats, self.seed, strata)
        for folds in progress(splits, "Cross-fitting"):
            fits = [learner.fit(problem.on(folds.train(fold))) for fold in range(folds.count)]
            predictions = derive(_own_fold, folds.labels, *(fit.predictions for fit in fits))
            yield HeldOut(fits, problem.sample.rows.store(predictions))


def _own_fold(labels: Index, *predictions: Array) -> Array:
    held_out = np.empty(predictions[0].shape)
    for fold, values in enumerate(predictions):
        held_out[labels == fold] = values[labels == fold]
    return held_out
