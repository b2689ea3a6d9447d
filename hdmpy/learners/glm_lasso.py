"""The Lasso of a generalised linear model, with the plug-in penalty."""

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, squares, union
from hdmpy.inference.glm import GLM
from hdmpy.learners.plug_in import PlugIn, Residuals
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, Factored, stack
from hdmpy.solvers.reweighting import Likelihood, maximise

VIOLATED = 1e-10  # A score must pass its threshold by this much for its column to enter.


def select_glm(rule: PlugIn, problem: LassoProblem, model: GLM) -> tuple[Selection, Column]:
    """Minimise the deviance + λ Σ ψⱼ|bⱼ| (Belloni, Chernozhukov and Wei, 2016).

    The family's bound on the outcome's standard deviation takes σ's place in λ. Dependent errors
    can exceed that bound, so their loadings are iterated and never fall below it. Returns the
    selection, and the shrunk fit's linear predictor.
    """
    sample, candidates, sigma = problem.sample, problem.candidates, model.family.largest_sd
    root_n, everything = np.sqrt(sample.nobs), np.ones(problem.size, dtype=bool)
    residual = Residuals(
        (sigma * sample.sqrt_weights)[:, None], np.array([sigma**2 * sample.total_weight])
    )
    bound = ScoreVariance.independent(sample.rows).variances(
        candidates, residual.values, residual.rss
    )
    score_sd = least_sd = np.sqrt(bound[:, 0])

    fit, is_dependent = _WorkingSet(problem, model), sample.score_variance.is_dependent
    history: list[Index] = []
    converged = False
    while not converged and len(history) < rule.penalty.max_iter:
        if is_dependent:
            values = sample.rows.store(model.residual(fit.linear_predictor)[:, None])
            residual = Residuals(values, sample.rows.sum(squares, values))
            score_sd = np.maximum(least_sd, rule.score_sd(problem, residual)[:, 0])
        level = rule.level(problem, residual, score_sd, everything)
        fit.solve(level * score_sd / (2 * root_n))
        chosen = fit.coef.nonzero()[0]
        converged = not is_dependent or (bool(history) and np.array_equal(history[-1], chosen))
        history.append(chosen)
    selection = Selection(
        chosen=chosen,
        coefficients=problem.slopes(chosen, fit.coef[chosen]),
        candidates=problem.size,
        lambda_=float(level * sigma),
        sigma=sigma,
        loadings=score_sd * candidates.norms / (sigma * root_n),
        n_iter=len(history),
        converged=converged,
    )
    return selection, fit.linear_predictor


class _WorkingSet:
    """The Lasso on a few candidates, to which more are added until none violates optimality."""

    def __init__(self, problem: LassoProblem, model: GLM) -> None:
        self._candidates, self._model = problem.candidates, model
        self._unpenalised = problem.candidates.unpenalised.dense_columns().values
        self._unpenalised_coef = np.zeros(problem.candidates.unpenalised.rank)
        self.coef = np.zeros(problem.size)
        self._solve_on(NOTHING, self.coef)

    def _solve_on(self, working: Index, thresholds: Array) -> None:
        model, free = self._model, len(self._unpenalised_coef)
        columns = stack(self._unpenalised, self._candidates.columns(working))
        likelihood = Likelihood(
            family=model.family,
            rows=model.sample.rows,
            columns=Factored(columns, np.eye(free + len(working))),
            outcome=model.outcome,
            sqrt_weights=model.sample.sqrt_weights,
        )
        start = np.concatenate([self._unpenalised_coef, self.coef[working]])
        coef = maximise(likelihood, np.concatenate([np.zeros(free), thresholds[working]]), start)
        self._unpenalised_coef, self.coef[working] = coef[:free], coef[free:]
        self.linear_predictor = likelihood.linear_predictor(coef)

    def solve(self, thresholds: Array) -> None:
        working, is_solved = self.coef.nonzero()[0], False
        while True:
            residual = self._model.residual(self.linear_predictor)
            excess = np.abs(self._candidates.cross(residual[:, None])[:, 0]) - thresholds
            excess[working] = 0
            worst = (-excess).argsort(kind="stable")[: max(8, len(working))]
            entering = worst[excess[worst] > VIOLATED]
            if is_solved and not len(entering):
                return
            working, is_solved = union(working, entering), True
            self._solve_on(working, thresholds)
