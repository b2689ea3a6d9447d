"""The Lasso of a generalised linear model, with the plug-in penalty."""

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, reciprocal, squares, union
from hdmpy.inference.glm import GLM
from hdmpy.learners.plug_in import PlugIn, Residuals
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, Factored, stack
from hdmpy.solvers.likelihood import Point
from hdmpy.solvers.reweighting import maximise

VIOLATED = 1e-10  # A score must pass its threshold by this share for its column to enter.
HUGE = 1e150  # A threshold that no score reaches, and that can still multiply a zero.


def select_glm(rule: PlugIn, problem: LassoProblem, model: GLM) -> tuple[Selection, Column]:
    """Minimise the deviance + λ Σ ψⱼ|bⱼ|. Returns the selection and its linear predictor."""
    if model.family.largest_sd:
        return _within_a_bound(rule, problem, model, model.family.largest_sd)
    return _from_the_scores(rule, problem, model)


def _within_a_bound(
    rule: PlugIn, problem: LassoProblem, model: GLM, sigma: float
) -> tuple[Selection, Column]:
    """A bound on the outcome's standard deviation takes σ's place in λ.

    See Belloni, Chernozhukov and Wei (2016). Dependent errors can exceed that bound, so their
    loadings are iterated and never fall below it.
    """
    sample, candidates = problem.sample, problem.candidates
    root_n, everything = np.sqrt(sample.nobs), np.ones(problem.size, dtype=bool)
    residual = Residuals(
        (sigma * sample.sqrt_weights)[:, None], np.array([sigma**2 * sample.total_weight])
    )
    bound = ScoreVariance.independent(sample.rows).variances(
        candidates, residual.values, residual.rss
    )
    score_sd = least_sd = np.sqrt(bound[:, 0])

    fit, is_dependent = WorkingSet(problem, model), sample.score_variance.is_dependent
    history: list[Index] = []
    converged = False
    while not converged and len(history) < rule.penalty.max_iter:
        if is_dependent:
            residual = _stored(model, model.residual(fit.linear_predictor))
            score_sd = np.maximum(least_sd, rule.score_sd(problem, residual)[:, 0])
        level = rule.level(problem, residual, score_sd, everything)
        fit.solve(level * score_sd / (2 * root_n))
        converged = not is_dependent or (bool(history) and np.array_equal(history[-1], fit.chosen))
        history.append(fit.chosen)
    return fit.selection(level, score_sd, sigma, len(history), converged), fit.linear_predictor


def _from_the_scores(rule: PlugIn, problem: LassoProblem, model: GLM) -> tuple[Selection, Column]:
    """Each loading is the spread of its own score at the last refit, as in R's penppml.

    See Breinlich and others (2021). So neither overdispersion nor the outcome's units matter.
    """
    sample, everything = problem.sample, np.ones(problem.size, dtype=bool)
    fit, history = WorkingSet(problem, model), [NOTHING]
    refitted, converged = fit.linear_predictor, False
    while not converged and len(history) <= rule.penalty.max_iter:
        sd = sample.rows.store(model.sd(refitted))
        reweighted = LassoProblem.of(sample.reweighted(sd), problem.size, is_for_glm=True)
        residual = _stored(model, model.residual(refitted) / sd)
        score_sd = rule.score_sd(reweighted, residual)[:, 0]
        level = rule.level(reweighted, residual, score_sd, everything)

        score_sd *= reweighted.candidates.norms * reciprocal(problem.candidates.norms)
        thresholds = level * score_sd / (2 * np.sqrt(sample.nobs))
        fit.solve(np.where(reweighted.candidates.norms > 0, thresholds, np.inf))
        converged = not len(fit.chosen) or np.array_equal(history[-1], fit.chosen)
        history.append(fit.chosen)
        if not converged:
            refitted, separated = model.starting_at(fit.linear_predictor).fit(fit.chosen)
            refitted = fit.linear_predictor if separated else refitted
    return fit.selection(level, score_sd, 1.0, len(history) - 1, converged), fit.linear_predictor


def _stored(model: GLM, residual: Column) -> Residuals:
    values = model.sample.rows.store(residual[:, None])
    return Residuals(values, model.sample.rows.sum(squares, values))


class WorkingSet:
    """The Lasso on a few candidates, to which more are added until none violates optimality."""

    def __init__(self, problem: LassoProblem, model: GLM) -> None:
        self._problem, self._model = problem, model
        unpenalised = problem.candidates.unpenalised.dense_columns()
        self._unpenalised, self.coef = unpenalised.values, np.zeros(problem.size)
        start = model.first_point(model.likelihood(unpenalised))
        self._unpenalised_coef, self.linear_predictor = start.coef, start.linear_predictor
        self._solve_on(NOTHING, self.coef)

    @property
    def chosen(self) -> Index:
        return self.coef.nonzero()[0]

    def _solve_on(self, working: Index, thresholds: Array) -> None:
        free = len(self._unpenalised_coef)
        columns = stack(self._unpenalised, self._problem.candidates.columns(working))
        found = maximise(
            self._model.likelihood(Factored(columns, np.eye(free + len(working)))),
            np.concatenate([np.zeros(free), thresholds[working]]),
            Point(np.append(self._unpenalised_coef, self.coef[working]), self.linear_predictor),
        )
        self._unpenalised_coef, self.coef[working] = found.coef[:free], found.coef[free:]
        self.linear_predictor = self._model.sample.rows.store(found.linear_predictor)

    def scores(self) -> Array:
        """Each candidate's, in size."""
        residual = self._model.residual(self.linear_predictor)
        return np.abs(self._problem.candidates.cross(residual[:, None])[:, 0])

    def solve(self, thresholds: Array) -> None:
        """Minimise half the deviance + Σ thresholdsⱼ|bⱼ|, for unit-length columns."""
        working, is_solved = self.chosen, False
        while True:
            excess = self.scores() - thresholds * (1 + VIOLATED)
            excess[working] = 0
            worst = (-excess).argsort(kind="stable")[: max(8, len(working))]
            entering = worst[excess[worst] > 0]
            if is_solved and not len(entering):
                return
            working, is_solved = union(working, entering), True
            self._solve_on(working, np.nan_to_num(thresholds, posinf=HUGE))

    def selection(
        self, level: float, score_sd: Array, sigma: float, n_iter: int, converged: bool
    ) -> Selection:
        problem, chosen = self._problem, self.chosen
        return Selection(
            chosen=chosen,
            coefficients=problem.slopes(chosen, self.coef[chosen]),
            candidates=problem.size,
            lambda_=float(level * sigma),
            sigma=sigma,
            loadings=score_sd * problem.candidates.norms / (sigma * np.sqrt(problem.sample.nobs)),
            n_iter=n_iter,
            converged=converged,
        )
