"""A GLM's Lasso at given levels: the deviance + λ Σ ψⱼ|bⱼ|, and its error on held-out rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import NOTHING, Array, reciprocal, squares
from hdmpy.inference.glm import GLM
from hdmpy.learners.folds import Folds
from hdmpy.learners.glm_lasso import WorkingSet
from hdmpy.learners.objective import GRID_ENDS
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.index import LinearIndex
from hdmpy.progress import progress
from hdmpy.rows.column import Column
from hdmpy.solvers.reweighting import Diverged

SATURATED = 1e-3  # A path ends once this share of the first deviance is left, as in glmnet.


@dataclass(frozen=True, eq=False)
class Solution:
    """The candidates' slopes in the data's units, the linear predictor and the deviance."""

    slopes: Array
    linear_predictor: Column
    deviance: float


@dataclass(frozen=True, eq=False)
class PenalisedGLM:
    """A model on its first columns as candidates.

    Attributes
    ----------
    weights : multipliers of each candidate's penalty; zero frees it and infinity excludes it.
    share : these rows' share of the whole sample's weight, by which λ is scaled.
    """

    model: GLM
    weights: Array
    share: float = 1.0

    @cached_property
    def problem(self) -> LassoProblem:
        return LassoProblem.of(self.model.sample, len(self.weights), is_for_glm=True)

    @cached_property
    def loadings(self) -> Array:
        """ψ: standard deviations net of the unpenalised terms; infinite for what cannot enter."""
        norms = self.problem.candidates.norms
        sd = np.where(norms > 0, norms, 1) / np.sqrt(self.model.sample.total_weight)
        return np.where(norms > 0, sd * self.weights, np.inf)

    def _thresholds(self, level: float) -> Array:
        is_allowed = np.isfinite(self.loadings)
        unit = np.where(is_allowed, self.loadings, 0) * reciprocal(self.problem.candidates.norms)
        return np.where(is_allowed, level * self.share * unit / 2, np.inf)

    def grid(self, count: int, ratio: float | None, wide: bool = False) -> Array:
        """Log-spaced levels down from the one at which the first penalised column enters."""
        fit, unit = WorkingSet(self.problem, self.model), self._thresholds(1)
        fit.solve(np.where(unit > 0, np.inf, 0))
        top = (fit.scores() * reciprocal(unit)).max(initial=0) or 1.0
        is_tall = self.model.informative_rows > np.isfinite(unit).sum()
        return np.geomspace(top, top * (ratio or GRID_ENDS[bool(is_tall)]), count)

    def solutions(self, levels: Array) -> Iterator[Solution]:
        """One at each of some descending levels."""
        fit = WorkingSet(self.problem, self.model)
        for level in levels:
            fit.solve(self._thresholds(level))
            slopes = fit.coef * reciprocal(self.problem.candidates.norms)
            yield Solution(slopes, fit.linear_predictor, self.model.deviance(fit.linear_predictor))

    def path(self, levels: Array) -> Iterator[Solution]:
        """The same, until the fit is nearly perfect or has no maximum."""
        solutions = self.solutions(levels)
        first = next(solutions)
        yield first
        with suppress(Diverged):
            for solution in solutions:
                yield solution
                if solution.deviance < SATURATED * first.deviance:
                    return


def fold_deviances(whole: PenalisedGLM, levels: Array, folds: Folds) -> Array:
    """Folds × levels: the held-out rows' mean deviance. It is NaN past the end of a fold's path."""
    sample, errors = whole.model.sample, np.full((folds.count, len(levels)), np.nan)
    for fold in progress(range(folds.count), "Cross-validating"):
        training, test = whole.model.on(sample.on(folds.train(fold))), folds.test(fold)
        training = training.rest(training.fit(NOTHING)[1])
        penalised = PenalisedGLM(
            training, whole.weights, training.sample.total_weight / sample.nobs
        )
        tested = whole.model.on(sample.on(folds.both(fold) if sample.effects else test))
        for k, solution in enumerate(penalised.path(levels)):
            errors[fold, k] = _held_out_deviance(training, tested, solution)
        errors[fold] /= test.sum(squares, sample.sqrt_weights)
    return errors


def _held_out_deviance(training: GLM, tested: GLM, solution: Solution) -> float:
    """That of the tested rows.

    No fit knows a level that it never saw. So with fixed effects, `tested` has the training rows
    too, its effects are fitted anew, and the error is what the held-out rows add to the deviance.
    """
    sample, coef = training.sample, np.zeros(training.sample.width)
    coef[: len(solution.slopes)] = solution.slopes
    left = training.without_offset(solution.linear_predictor) - sample.unweighted.combine(coef)
    coef += LinearIndex.fitted(sample, sample.unpenalised, left[:, None], 1).first.coef
    index = sample.unweighted.combine(coef)
    index = index + tested.offset if tested.offset else index
    if not sample.effects:
        return tested.deviance(index)
    effects_alone = replace(tested.sample, kept=NOTHING, intercept=NOTHING)
    refitted = replace(
        tested, sample=effects_alone, offset=tested.sample.rows.store(index), start=None
    )
    return refitted.deviance(refitted.fit(NOTHING)[0]) - solution.deviance
