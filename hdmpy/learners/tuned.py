"""Selection with λ chosen by cross-validation or an information criterion."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Array
from hdmpy.learners.criteria import criteria
from hdmpy.learners.folds import random_folds
from hdmpy.learners.objective import LeastSquares, Objective, Penalised
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.learners.responses import Responses
from hdmpy.learners.validation import ErrorCurve, fold_errors

FOLDS = 10
LEVELS = 100


@dataclass(frozen=True)
class Tuned:
    """A rule that reads λ off the path: "cv" for ten folds, or a criterion's name."""

    by: str
    sqrt: bool = False
    seed: int = 0

    def select(
        self, problem: LassoProblem, responses: Responses, allowed: Array
    ) -> list[Selection]:
        """Select for each response. `allowed` is candidates × responses."""
        return [
            self._select(problem, responses[k : k + 1], allowed[:, k])
            for k in range(len(responses))
        ]

    def _select(self, problem: LassoProblem, response: Responses, allowed: Array) -> Selection:
        sample, count = problem.sample, int(allowed.sum())
        whole = LeastSquares.of(problem, response, NOTHING, sample.nobs)
        objective = Objective(np.where(allowed, 1.0, np.inf), sqrt=self.sqrt)
        model = Penalised(whole, objective)
        levels = model.grid(LEVELS, None)
        used, coef = path = model.path(levels)
        rss, sizes = model.residual_squares(levels, path), model.degrees(levels, path)
        if self.by == "cv":
            fold_count = min(FOLDS, int(sample.score_variance.units))
            (folds,) = random_folds(sample, fold_count, repeats=1, seed=self.seed)
            (errors,) = fold_errors(problem, response, whole, [(objective, levels)], folds)
            best = ErrorCurve.of(errors).best
        else:
            parameters = sizes + sample.nobs - whole.df_resid
            scores = criteria(rss, parameters, sample.nobs, count)[self.by]
            # Criteria fall without bound as a fit saturates, and inference needs rows to spare.
            best = int(np.where(sizes <= whole.df_resid / 3, scores, np.inf).argmin())
        is_chosen = coef[best] != 0
        return Selection(
            chosen=used[is_chosen],
            coefficients=problem.slopes(used[is_chosen], coef[best][is_chosen]),
            candidates=count,
            lambda_=float(levels[best]),
            sigma=float(np.sqrt(rss[best] / sample.nobs)),
            loadings=whole.sd,
        )
