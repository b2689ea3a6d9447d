"""The Lasso with the plug-in penalty and iterated loadings."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from hdmpy.arrays import Array, Index, squares, union
from hdmpy.learners.multipliers import largest_scores
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.learners.responses import Responses
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import ONES, Column
from hdmpy.solvers.lasso import solve_lasso, solve_sqrt_lasso
from hdmpy.tolerances import FRAGILE

EXACT = 1e-7  # A fit is exact if it leaves less than this share of the response's spread.
SETTLED = 1e-10  # With Lasso residuals, the iteration ends once σ̂ changes by less than this share.
LIKELY = 0.85  # A column whose score is this share of its first threshold will probably be needed.
MOST_LIKELY = 96  # Such columns, whose Gram rows are fetched together.


@dataclass(frozen=True, eq=False)
class Residuals:
    """Weighted residuals, rows × responses, and each one's sum of squares."""

    values: Column
    rss: Array

    @classmethod
    def of(cls, variables: Variables) -> Residuals:
        return cls(variables.values, variables.squares())

    def __getitem__(self, k: int) -> Residuals:
        return Residuals(self.values[:, [k]], self.rss[[k]])


@dataclass(frozen=True)
class PlugIn:
    """The plug-in rule, for the Lasso or the square-root Lasso."""

    penalty: Penalty
    sqrt: bool = False
    seed: int = 0

    def score_variance(self, problem: LassoProblem) -> ScoreVariance:
        """That of the loadings: the sample's if its errors are dependent, else the penalty's."""
        own = problem.sample.score_variance
        if own.is_dependent:
            return own
        return ScoreVariance.independent(own.rows, robust=self.penalty.loadings == "robust")

    def score_sd(self, problem: LassoProblem, residuals: Residuals) -> Array:
        """Candidates × residuals: the standard deviation of Σᵢ xᵢⱼeᵢ, for unit-length columns."""
        score_variance = self.score_variance(problem)
        variances = score_variance.variances(
            problem.candidates, residuals.values, residuals.rss, self.penalty.center
        )
        if self.penalty.cluster_factor and score_variance.clusters:
            variances *= score_variance.units / (score_variance.units - 1)
        return np.sqrt(variances)

    def level(
        self, problem: LassoProblem, residual: Residuals, score_sd: Array, allowed: Array
    ) -> float:
        """λ/σ̂, for the first of the residuals."""
        penalty, nobs = self.penalty, problem.sample.nobs
        units = problem.sample.score_variance.units
        if penalty.quantile != "simulated" or penalty.lambda0 is not None:
            return penalty.level(nobs, int(np.count_nonzero(allowed)), units)
        largest = self.null_scores(problem, residual, score_sd * allowed, penalty.draws, self.seed)
        return 2 * penalty.c * np.sqrt(nobs) * float(np.quantile(largest, 1 - penalty.risk(units)))

    def null_scores(
        self, problem: LassoProblem, residual: Residuals, score_sd: Array, draws: int, seed: int
    ) -> Array:
        """Draws of the largest studentised score, if no candidate mattered."""
        errors = residual.values[:, 0]
        if self.score_variance(problem).kind == "homoskedastic":
            errors = ONES * np.sqrt(residual.rss[0] / problem.sample.nobs)
        return largest_scores(problem, errors, score_sd, draws, seed)

    def select(
        self, problem: LassoProblem, responses: Responses, allowed: Array
    ) -> list[Selection]:
        """Select for each response. `allowed` is candidates × responses."""
        if not problem.sample.is_shared or self.penalty.quantile == "simulated":
            return self.select_for(problem, responses.on(problem.sample), allowed)

        # Several outcomes have their treatments' Lassos in common, and their own run beforehand.
        known: dict[bytes, Selection] = problem.sample.once(self, dict)
        keys = [responses.key(k) + allowed[:, k].tobytes() for k in range(len(responses))]
        if len(new := np.flatnonzero([key not in known for key in keys])):
            found = self.select_for(problem, responses[new].on(problem.sample), allowed[:, new])
            known.update(zip([keys[k] for k in new], found, strict=True))
        return [known[key] for key in keys]

    def select_for(
        self, problem: LassoProblem, responses: Variables, allowed: Array
    ) -> list[Selection]:
        """The same for any variables.

        With far more candidates than rows the iteration can collapse: an overfitted σ̂ admits
        noise, which lowers σ̂ again. So a selection too large to be sparse is compared with one
        that starts from a single column and the full penalty, and the extended BIC decides.
        """
        purged = problem.candidates.unpenalised.residual(responses)
        xty, df_resid = problem.candidates.xty(purged), problem.df_resid
        selections = self._iterate(problem, purged, xty, allowed)
        if self.penalty.max_iter <= 2:
            return selections

        def ebic(k: int, selection: Selection) -> float:
            chosen = selection.chosen
            if 2 * len(chosen) >= df_resid:
                return np.inf
            explained = xty[chosen, k] @ problem.refit(chosen, xty[:, k]) / purged.squares()[k]
            price = np.log(df_resid) + 2 * np.log(selection.candidates)
            return df_resid * np.log(max(1 - explained, EXACT**2)) + len(chosen) * price

        for k, found in enumerate(selections):
            is_wide = found.candidates > df_resid
            if is_wide and len(found.chosen) * np.log(max(found.candidates, 1)) > df_resid / 2:
                cautious = replace(self, penalty=replace(self.penalty, first_pass=1, n_initial=1))
                (other,) = cautious._iterate(problem, purged[k], xty[:, [k]], allowed[:, [k]])
                if ebic(k, other) < ebic(k, found):
                    selections[k] = replace(other, restarted=True)
        return selections

    def _iterate(
        self, problem: LassoProblem, responses: Variables, xty: Array, allowed: Array
    ) -> list[Selection]:
        """Advance all responses together, so that they share each pass over the rows."""
        lassos = [
            _Iteration(self, problem, xty[:, k].copy(), total, allowed[:, k])
            for k, total in enumerate(responses.squares())
        ]
        best = [lasso.best_correlated(self.penalty.n_initial) for lasso in lassos]
        problem.gram.fetch(np.concatenate(best))
        for lasso, ranked in zip(lassos, best, strict=True):
            lasso.start(np.sort(ranked[: max(problem.df_resid, 0) // 2]))

        while running := [k for k, lasso in enumerate(lassos) if lasso.result is None]:
            active = [lassos[k] for k in running]
            values = problem.residuals(
                responses[np.array(running)], [lasso.fit for lasso in active]
            )
            rss = np.array([lasso.rss() for lasso in active])
            if np.isnan(rss).any():
                rss = problem.sample.rows.sum(squares, values)
            residuals = Residuals(values, rss)
            score_sd = self.score_sd(problem, residuals)
            if not active[0].passes and not problem.gram.is_whole:
                likely = (lasso.likely(score_sd[:, j]) for j, lasso in enumerate(active))
                problem.gram.fetch(union(*likely))
            for j, lasso in enumerate(active):
                lasso.advance(residuals[j], score_sd[:, j])
        return [lasso.result for lasso in lassos if lasso.result]


@dataclass
class _Iteration:
    """One response's fits.

    Attributes
    ----------
    total : y′y.
    fit : the columns and coefficients whose residuals set the next penalty.
    coef : the last Lasso's coefficients, from which the next one starts.
    """

    rule: PlugIn
    problem: LassoProblem
    xty: Array
    total: float
    allowed: Array
    fit: tuple[Index, Array] = field(init=False)
    coef: Array = field(init=False)
    passes: list[Selection] = field(default_factory=list)
    result: Selection | None = None

    def best_correlated(self, count: int) -> Index:
        strength = np.abs(self.xty) * self.allowed
        cutoff = np.partition(strength, -count)[-count] if 0 < count < len(strength) else 0
        best = (strength >= cutoff).nonzero()[0]
        best = best[(-strength[best]).argsort(kind="stable")[:count]]
        return best[strength[best] > 0]

    def start(self, chosen: Index) -> None:
        self.fit = chosen, self.problem.refit(chosen, self.xty)
        self.coef = np.zeros(self.problem.size)
        self.coef[chosen] = self.fit[1]

    def rss(self) -> float:
        """The fit's residual sum of squares from the Gram matrix, or NaN if too much cancels."""
        chosen, coef = self.fit
        rss = self.total - coef @ self.xty[chosen]
        if self.passes and self.rule.penalty.residuals == "lasso":
            rss += coef @ (self.problem.gram.block(chosen) @ coef - self.xty[chosen])
        return rss if rss > FRAGILE * (self.total + coef @ coef) else np.nan

    def likely(self, score_sd: Array) -> Index:
        """The columns that the first fit will probably need, so that one pass fetches them all."""
        penalty, sample = self.rule.penalty, self.problem.sample
        level = penalty.level(sample.nobs, len(score_sd), sample.score_variance.units)
        thresholds = penalty.first_pass * level / (2 * np.sqrt(sample.nobs)) * score_sd
        scores = np.abs(self.xty - self.problem.gram.times(*self.fit)) * self.allowed
        excess = scores - LIKELY * thresholds
        near = (excess > 0).nonzero()[0]
        return near[(-excess[near]).argsort()[:MOST_LIKELY]]

    def advance(self, residual: Residuals, score_sd: Array) -> None:
        """Fit the Lasso at the penalty that these residuals give, and refit what it selects."""
        penalty = self.rule.penalty
        if residual.rss[0] <= EXACT**2 * self.total:
            self.result = self._exact()
            return
        # The homoskedastic square-root Lasso's penalty does not depend on the residuals.
        is_pivotal = (
            self.rule.sqrt and self.rule.score_variance(self.problem).kind == "homoskedastic"
        )
        share = 1 if self.passes or is_pivotal else penalty.first_pass
        self.passes.append(self._lasso(residual, score_sd, share))
        self.result = self.passes[-1] if is_pivotal else self._ending()

        chosen = self.passes[-1].chosen
        if self.result is None and penalty.residuals == "post":
            self.fit = chosen, self.problem.refit(chosen, self.xty)
        elif self.result is None:
            self.fit = chosen, self.coef[chosen]
        elif penalty.residuals == "post" and np.array_equal(self.result.chosen, self.fit[0]):
            self.result = replace(self.result, refitted=self.problem.slopes(*self.fit))

    def _lasso(self, residual: Residuals, score_sd: Array, share: float) -> Selection:
        """One fit, at a share of the penalty."""
        rule, problem, root_n = self.rule, self.problem, math.sqrt(self.problem.sample.nobs)
        sigma = math.sqrt(residual.rss[0]) / root_n
        full_level = rule.level(problem, residual, score_sd, self.allowed)
        loadings = np.maximum(score_sd / sigma, 1) if rule.sqrt else score_sd / sigma
        thresholds = np.where(self.allowed, share * full_level * loadings / (2 * root_n), np.inf)
        if rule.sqrt:
            self.coef = solve_sqrt_lasso(problem.gram, self.xty, self.total, thresholds / root_n)
        else:
            self.coef = solve_lasso(problem.gram, self.xty, sigma * thresholds, self.coef)
        chosen = self.coef.nonzero()[0]
        if rule.penalty.zero:
            chosen = chosen[np.abs(self.coef[chosen]) > rule.penalty.zero * np.sqrt(self.total)]
        # What selects nothing at a share of the penalty selects nothing at all of it.
        level = full_level * (share if len(chosen) else max(share, 1))
        return Selection(
            chosen=chosen,
            coefficients=problem.slopes(chosen, self.coef[chosen]),
            candidates=int(np.count_nonzero(self.allowed)),
            lambda_=float(level / 2 if rule.sqrt else level * sigma),
            sigma=sigma,
            loadings=loadings * problem.candidates.norms / root_n,
            n_iter=len(self.passes) + 1,
        )

    def _exact(self) -> Selection:
        """The columns of a fit that leaves no noise to guard against."""
        chosen, coef = self.fit
        is_needed = np.abs(coef) > 10 * EXACT * np.sqrt(self.total)
        return Selection(
            chosen=chosen[is_needed],
            coefficients=self.problem.slopes(chosen[is_needed], coef[is_needed]),
            candidates=int(np.count_nonzero(self.allowed)),
            lambda_=0.0,
            sigma=0.0,
            loadings=self.problem.candidates.norms / np.sqrt(self.problem.sample.nobs),
            n_iter=len(self.passes),
        )

    def _ending(self) -> Selection | None:
        """The final selection, once it is known."""
        penalty, last, done = self.rule.penalty, self.passes[-1], len(self.passes)
        if not len(last.chosen):
            return last
        if penalty.residuals == "lasso":
            if done > 1 and abs(last.sigma / self.passes[-2].sigma - 1) < SETTLED:
                return last
        else:
            for before in range(done - 1, 0, -1):
                if self.passes[before - 1].chosen.tolist() == last.chosen.tolist():
                    # From here the passes repeat, so the last allowed one is already known.
                    period = done - before
                    final = self.passes[before + (penalty.max_iter - before - 1) % period]
                    if period == 1:
                        return final
                    return replace(final, n_iter=penalty.max_iter, converged=False)
        return replace(last, converged=False) if done == penalty.max_iter else None
