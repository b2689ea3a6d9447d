"""Selection with λ chosen by cross-validation or an information criterion."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Array
from hdmpy.learners.criteria import criteria
from hdmpy.learners.folds import random_folds
from hdmpy.learners.objective import Objective, Penalised, Problem
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.learners.validation import choose, fold_errors


@dataclass(frozen=True)
class Tuned:
    """A rule that reads λ off the path: "cv" for ten folds, or a criterion's name."""

    by: str
    sqrt: bool = False
    seed: int = 0

    def __call__(self, work: Workspace, responses: Array, allowed: Array) -> list[Selection]:
        return [self._select(work, *pair) for pair in zip(responses.T, allowed.T, strict=True)]

    def _select(self, work: Workspace, response: Array, allowed: Array) -> Selection:
        sample, count = work.sample, int(allowed.sum())
        problem = Problem.of(work, response, NOTHING, sample.nobs)
        objective = Objective(np.where(allowed, 1.0, np.inf), sqrt=self.sqrt)
        model = Penalised(problem, objective)
        levels = model.grid(100, None)
        used, coef = path = model.path(levels)
        rss, sizes = model.residual_squares(levels, path), model.degrees(levels, path)
        if self.by == "cv":
            rng = np.random.default_rng(self.seed)
            folds = random_folds(
                sample.errors, work.order(), min(10, int(sample.errors.units)), rng
            )
            best = choose(fold_errors(work, response, problem, [(objective, levels)], folds)[0])[2]
        else:
            scores = criteria(rss, sizes + sample.nobs - problem.room, sample.nobs, count)[self.by]
            # Criteria fall without bound as a fit saturates, and inference needs rows to spare.
            best = int(np.where(sizes <= problem.room / 3, scores, np.inf).argmin())
        chosen = used[coef[best] != 0]
        return Selection(
            chosen,
            work.slopes(chosen, coef[best][coef[best] != 0]),
            count,
            float(levels[best]),
            float(np.sqrt(rss[best] / sample.nobs)),
            problem.spread,
        )
