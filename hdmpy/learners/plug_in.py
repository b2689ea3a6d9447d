"""The Lasso with the plug-in penalty and iterated loadings."""

from dataclasses import dataclass, field, replace

import numpy as np

from hdmpy.arrays import Array, Index, blocks, reciprocal, squares, union
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.linalg.score_variance import Errors, independent
from hdmpy.solvers.lasso import solve_lasso, solve_sqrt_lasso

EXACT = 1e-7  # A fit is exact if it leaves less than this share of the response's spread.


@dataclass(frozen=True)
class PlugIn:
    """The plug-in rule, for the Lasso or the square-root Lasso."""

    penalty: Penalty
    sqrt: bool = False
    seed: int = 0

    def errors(self, work: Workspace) -> Errors:
        errors = work.sample.errors
        if errors.dependent:
            return errors
        return independent(work.sample.nobs, robust=self.penalty.loadings == "robust")

    def noise(self, work: Workspace, residuals: Array) -> Array:
        """The standard deviation of each unit-length column's score, for each residual."""
        errors = self.errors(work)
        variances = errors.variances(work.matrix, residuals, self.penalty.center)
        if self.penalty.cluster_factor and errors.clusters:
            variances *= errors.units / (errors.units - 1)
        return np.sqrt(variances)

    def level(self, work: Workspace, residual: Array, noise: Array, allowed: Array) -> float:
        """λ/σ̂."""
        penalty, errors, nobs = self.penalty, self.errors(work), work.sample.nobs
        if penalty.quantile != "simulated" or penalty.lambda0 is not None:
            return penalty.level(nobs, int(allowed.sum()), errors.units)
        largest = largest_scores(work, errors, residual, noise * allowed, penalty.draws, self.seed)
        quantile = float(np.quantile(largest, 1 - penalty.risk(errors.units)))
        return 2 * penalty.c * np.sqrt(nobs) * quantile

    def __call__(self, work: Workspace, responses: Array, allowed: Array) -> list[Selection]:
        """Select for each response among its allowed columns.

        With far more candidates than rows the iteration can collapse: an overfitted σ̂ admits
        noise, which lowers σ̂ again. So a selection too large to be sparse is compared with one
        that starts from a single column and the full penalty, and the extended BIC decides.
        """
        responses = work.matrix.span.residual(responses)
        moments, room = work.matrix.inner(responses), work.sample.nobs - work.matrix.span.rank
        selections = self._iterate(work, responses, moments, allowed)

        def ebic(k: int, selection: Selection) -> float:
            chosen, total = selection.chosen, squares(responses[:, k])
            left = max(1 - moments[chosen, k] @ work.refit(chosen, moments[:, k]) / total, EXACT**2)
            price = np.log(room) + 2 * np.log(selection.candidates)
            return room * np.log(left) + len(chosen) * price if 2 * len(chosen) < room else np.inf

        for k, found in enumerate(selections if self.penalty.max_iter > 2 else []):
            if (
                len(found.chosen) * np.log(max(found.candidates, 1)) > room / 2
                and found.candidates > room
            ):
                cautious = replace(self, penalty=replace(self.penalty, first_pass=1, n_initial=1))
                (other,) = cautious._iterate(
                    work, responses[:, [k]], moments[:, [k]], allowed[:, [k]]
                )
                if ebic(k, other) < ebic(k, found):
                    selections[k] = replace(other, restarted=True)
        return selections

    def _iterate(
        self, work: Workspace, responses: Array, moments: Array, allowed: Array
    ) -> list[Selection]:
        """Advance all responses together, so that they share each pass over X."""
        totals = squares(responses)
        room = max(work.sample.nobs - work.matrix.span.rank, 0) // 2
        lassos = [
            _Iteration(self, work, moments[:, k].copy(), totals[k], allowed[:, k])
            for k in range(responses.shape[1])
        ]
        ranks = [lasso.best_correlated(self.penalty.n_initial) for lasso in lassos]
        work.gram.fetch(np.concatenate(ranks))
        for lasso, ranked in zip(lassos, ranks, strict=True):
            lasso.refit(np.sort(ranked[: min(self.penalty.n_initial, room)]))
            lasso.coef = np.zeros(work.size)
            lasso.coef[lasso.fit[0]] = lasso.fit[1]

        while running := [k for k, lasso in enumerate(lassos) if lasso.result is None]:
            residuals = work.residuals(responses[:, running], [lassos[k].fit for k in running])
            noise = self.noise(work, residuals)
            if not lassos[running[0]].passes:
                work.gram.fetch(
                    union(*(lassos[k].likely(noise[:, j]) for j, k in enumerate(running)))
                )
            for column, k in enumerate(running):
                lassos[k].advance(residuals[:, column], noise[:, column])
        return [lasso.result for lasso in lassos if lasso.result]


def largest_scores(
    work: Workspace, errors: Errors, residual: Array, noise: Array, draws: int, seed: int
) -> Array:
    """Multiplier draws of the largest studentised score. Columns without noise are left out."""
    residual = errors.pooled(residual)
    scale = reciprocal(noise)[:, None]
    largest = []
    for multipliers in errors.multipliers(work.order(), draws, seed):
        for some in blocks(multipliers.shape[1], work.size, 2**22, least=16):
            scores = work.matrix.inner(residual[:, None] * multipliers[:, some])
            largest.append(np.abs(scale * scores).max(axis=0, initial=0))
    return np.concatenate(largest)


@dataclass
class _Iteration:
    """One response's passes. `fit` gives the residuals behind the next pass's penalty."""

    rule: PlugIn
    work: Workspace
    moments: Array
    total: float
    allowed: Array
    fit: tuple[Index, Array] = field(init=False)
    coef: Array | None = None
    passes: list[Selection] = field(default_factory=list)
    result: Selection | None = None

    def best_correlated(self, count: int) -> Index:
        strength = np.abs(self.moments) * self.allowed
        cutoff = np.partition(strength, -count)[-count] if 0 < count < len(strength) else 0
        best = (strength >= cutoff).nonzero()[0]
        best = best[(-strength[best]).argsort(kind="stable")[:count]]
        return best[strength[best] > 0]

    def likely(self, noise: Array) -> Index:
        """The columns that the first pass will probably need, so that one fetch serves all."""
        penalty, nobs = self.rule.penalty, self.work.sample.nobs
        level = penalty.first_pass * penalty.level(nobs, len(noise), self.work.sample.errors.units)
        excess = np.abs(self.moments - self.work.gram.times(*self.fit)) * self.allowed
        excess -= 0.85 * level / (2 * np.sqrt(nobs)) * noise
        near = (excess > 0).nonzero()[0]
        return near[(-excess[near]).argsort()[:96]]

    def refit(self, chosen: Index) -> None:
        self.fit = chosen, self.work.refit(chosen, self.moments)

    def advance(self, residual: Array, noise: Array) -> None:
        rule, penalty, work = self.rule, self.rule.penalty, self.work
        root_n, left = np.sqrt(len(residual)), np.sqrt(residual @ residual)
        sigma, count = left / root_n, int(self.allowed.sum())
        if left <= EXACT * np.sqrt(self.total):  # No noise is left to guard against.
            needed = np.abs(self.fit[1]) > 10 * EXACT * np.sqrt(self.total)
            chosen = self.fit[0][needed]
            slopes = work.slopes(chosen, self.fit[1][needed])
            loadings = work.matrix.norms / root_n
            self.result = Selection(chosen, slopes, count, 0.0, 0.0, loadings, len(self.passes))
            return

        one_fit = rule.sqrt and rule.errors(work).kind == "homoskedastic"
        full = rule.level(work, residual, noise, self.allowed)
        level = full if self.passes or one_fit else full * penalty.first_pass
        shape = np.maximum(noise / sigma, 1) if rule.sqrt else noise / sigma
        thresholds = np.where(self.allowed, level * shape / (2 * root_n), np.inf)
        if rule.sqrt:
            coef = solve_sqrt_lasso(work.gram, self.moments, self.total, thresholds / root_n)
        else:
            coef = solve_lasso(work.gram, self.moments, sigma * thresholds, self.coef)
        chosen = (np.abs(coef) > penalty.zero * np.sqrt(self.total)).nonzero()[0]
        level = level if len(chosen) else max(level, full)
        self.coef = coef
        self.passes.append(
            Selection(
                chosen,
                work.slopes(chosen, coef[chosen]),
                count,
                float(level / 2 if rule.sqrt else level * sigma),
                float(sigma),
                shape * work.matrix.norms / root_n,
                len(self.passes) + 1,
            )
        )
        self.result = self.passes[-1] if one_fit else self._ending()
        if self.result is None and penalty.residuals == "post":
            self.refit(chosen)
        elif self.result is None:
            self.fit = chosen, coef[chosen]
        elif penalty.residuals == "post" and np.array_equal(self.result.chosen, self.fit[0]):
            self.result = replace(self.result, refitted=work.slopes(*self.fit))

    def _ending(self) -> Selection | None:
        """The final selection, once it is known."""
        penalty, last, done = self.rule.penalty, self.passes[-1], len(self.passes)
        if not len(last.chosen):
            return last
        if penalty.residuals == "lasso":
            if done > 1 and abs(last.sigma / self.passes[-2].sigma - 1) < 1e-10:
                return last
        else:
            for before in range(done - 1, 0, -1):
                if np.array_equal(self.passes[before - 1].chosen, last.chosen):
                    # From here the passes repeat, so the last allowed one is already known.
                    period = done - before
                    final = self.passes[before + (penalty.max_iter - before - 1) % period]
                    if period == 1:
                        return final
                    return replace(final, n_iter=penalty.max_iter, converged=False)
        return replace(last, converged=False) if done == penalty.max_iter else None
