"""The logistic Lasso with the plug-in penalty."""

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Array, Index, union
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import independent
from hdmpy.solvers.logistic import solve_logit

SIGMA = 0.5  # No binary outcome has a larger standard deviation.


def select_logit(rule: PlugIn, work: Workspace, outcome: Array, allowed: Array) -> Selection:
    """Minimise the deviance + λ Σ ψⱼ|bⱼ|, with σ = ½ in λ (Belloni, Chernozhukov and Wei, 2016).

    Dependent errors can exceed that bound, so their loadings are iterated and never fall below it.
    """
    root, matrix = work.sample.root, work.matrix
    bound = SIGMA * root[:, None]
    noise = np.sqrt(independent(len(root)).variances(matrix, bound)[:, 0])
    floor, residual = noise, bound[:, 0]
    fit = _Fit(work, outcome)
    history: list[Index] = []
    dependent = work.sample.errors.dependent
    while True:
        if dependent:
            residual = root * (outcome - scipy.special.expit(fit.index))
            noise = np.maximum(floor, rule.noise(work, residual[:, None])[:, 0])
        level = rule.level(work, residual, noise, allowed)
        fit.solve(np.where(allowed, level * noise / (2 * np.sqrt(len(root))), np.inf))
        chosen = fit.coef.nonzero()[0]
        converged = not dependent or (bool(history) and np.array_equal(history[-1], chosen))
        history.append(chosen)
        if converged or len(history) == rule.penalty.max_iter:
            break
    return Selection(
        chosen,
        work.slopes(chosen, fit.coef[chosen]),
        int(allowed.sum()),
        float(level * SIGMA),
        SIGMA,
        noise * matrix.norms / (SIGMA * np.sqrt(len(root))),
        len(history),
        converged,
        index=fit.index,
    )


def free_columns(span: Span) -> Array:
    """Unweighted dense columns that span the same space."""
    return (span.columns.toarray() if span.absorber else span.basis) / span.root[:, None]


class _Fit:
    """A logistic Lasso on a working set that grows until no candidate violates optimality."""

    def __init__(self, work: Workspace, outcome: Array) -> None:
        self._work, self._outcome = work, outcome
        self._free = free_columns(work.matrix.span)
        self._free_coef = np.zeros(self._free.shape[1])
        self.coef = np.zeros(work.size)
        self._solve_on(NOTHING, self.coef)

    def _solve_on(self, working: Index, thresholds: Array) -> None:
        root, free = self._work.sample.root, len(self._free_coef)
        columns = np.hstack([self._free, self._work.matrix.columns(working) / root[:, None]])
        start = np.concatenate([self._free_coef, self.coef[working]])
        limits = np.concatenate([np.zeros(free), thresholds[working]])
        coef = solve_logit(columns, self._outcome, root**2, limits, start)
        self._free_coef, self.coef[working], self.index = coef[:free], coef[free:], columns @ coef

    def solve(self, thresholds: Array) -> None:
        working, solved = self.coef.nonzero()[0], False
        while True:
            residual = self._work.sample.root * (self._outcome - scipy.special.expit(self.index))
            excess = np.abs(self._work.matrix.inner(residual[:, None])[:, 0]) - thresholds
            excess[working] = 0
            worst = (-excess).argsort(kind="stable")[: max(8, len(working))]
            entering = worst[excess[worst] > 1e-10]
            if solved and not len(entering):
                return
            working, solved = union(working, entering), True
            self._solve_on(working, thresholds)
