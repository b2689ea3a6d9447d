"""The ladder: a check for confounders that are too weak to select, where not all candidates fit.

The procedure is this package's own.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy

from hdmpy.arrays import Array, Index, reciprocal, union
from hdmpy.effects.safeguards.check import Basis, Check, Refit, Replacement
from hdmpy.effects.safeguards.floor import SAME
from hdmpy.effects.safeguards.hidden import novelties
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.glm import Separation
from hdmpy.inference.regression import Collinear, Saturated
from hdmpy.learners.plug_in import PlugIn, Residuals
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.hat import Hat
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import Column, derive, stack
from hdmpy.solvers.lasso import solve_lasso
from hdmpy.tolerances import COLLINEAR

SHARES = (0.7, 0.5, 0.25, 0.125)  # Of the plug-in penalty.
MOST_CONTROLS = 1000  # More would cost more than the fit itself.
LEVELS = (0.055, 0.005)  # Of the tests of the weighted move and of the whole move.
MATERIAL = 0.5  # The estimate must also move by this many of its standard errors.
LEAST_SPARE = 1e-6  # One less a leverage counts as at least this.


@dataclass(frozen=True, eq=False)
class Top:
    """The most controls that were tried, and the test statistic of the estimate's move.

    There is none if even the first enlargement was too large to fit.
    """

    controls: Index
    projection: Projection
    move: float | None = None
    has_moved: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Ladder:
    """Lower the penalty on the instruments' Lassos, and see whether a linear estimate moves.

    Attributes
    ----------
    names, allowed : each candidate's label, and whether it is a control.
    instruments : one for each target. Exogenous targets are their own.
    most : the largest number of controls that is tried.
    """

    rule: PlugIn
    problem: LassoProblem
    names: Sequence[str]
    allowed: Array
    outcome: Variables
    targets: Variables
    instruments: Variables
    covariance: Covariance
    most: int = MOST_CONTROLS

    def check(self, controls: Index, selected: Projection, refit: Refit) -> Check:
        """Climb from the selected controls, whose projection is given, and refit at the top."""
        found = self.climb(controls, selected)
        if found.move is None:
            return Check(basis=Basis.UNCHECKED, controls=found.controls)
        estimate, replacement = None, None
        if found.has_moved:
            estimate = refit(found.projection, True)
            replacement = Replacement(estimate, found.controls)
        else:
            with suppress(Collinear, Saturated, Separation):  # It would only be shown.
                estimate = refit(found.projection, False)
        return Check(
            basis=Basis.LADDER,
            controls=found.controls,
            estimate=estimate,
            move=found.move,
            replacement=replacement,
        )

    def climb(self, controls: Index, selected: Projection) -> Top:
        variables = Variables.side_by_side([self.outcome, self.targets, self.instruments])
        steps = [_Step(controls, selected, variables, self.covariance, share=1)]
        is_checked = False
        for share, wider in self._control_sets(steps[0]):
            is_checked, last = True, steps[-1]
            if len(wider) == len(last.controls):
                continue
            projection = self.problem.sample.widen(last.projection, wider)
            step = _Step(wider, projection, last.residuals, self.covariance, share)
            if (step.residuals.squares() <= COLLINEAR**2 * last.residuals.squares())[1:].any():
                break
            steps.append(step)

        top = steps[-1]
        if not is_checked:
            return Top(top.controls, top.projection)

        moves = self._moves(steps)
        bounds = -scipy.special.ndtri(np.array(LEVELS) / (2 * len(self.targets)))
        has_moved = bool((moves > bounds[:, None]).any())
        return Top(top.controls, top.projection, float(moves.max()), has_moved)

    def _control_sets(self, start: _Step) -> Iterator[tuple[float, Index]]:
        """Growing sets: all that the instruments' Lassos select at each share of the penalty."""
        rule, problem, controls = self.rule, self.problem, start.controls
        most = max(min(self.most, problem.df_resid // 2), len(controls))
        residuals = start.residuals[-len(self.instruments) :]
        lassos = _Lassos(rule, problem, self.allowed, self.instruments, residuals)

        hidden, hidden_lassos = novelties(problem, self.names, self.allowed), None
        if hidden:  # First, double selection once more, on what powers and products add.
            everything = np.ones(hidden.problem.size, dtype=bool)
            both = Variables.side_by_side([start.residuals[0], residuals])
            found = _Lassos(rule, hidden.problem, everything, both, both, lassos.level).at(1, most)
            wider = problem.sample.with_indicators(union(controls, hidden.columns(found)))
            if len(controls) < len(wider) <= most:
                controls = wider
                yield 1, controls
            hidden_lassos = _Lassos(
                rule, hidden.problem, everything, residuals, residuals, lassos.level
            )

        for share in SHARES:
            controls = union(controls, lassos.at(share, most))
            if hidden and hidden_lassos:
                controls = union(controls, hidden.columns(hidden_lassos.at(share, most)))
            controls = problem.sample.with_indicators(controls)
            if len(controls) > most:
                return
            yield share, controls

    def _moves(self, steps: list[_Step]) -> Array:
        """2 × targets: the weighted move and the whole move, each over its standard error."""
        first, last, count = steps[0], steps[-1], len(self.targets)
        if last is first:
            return np.zeros((2, count))
        drift, drift_scores = np.zeros(count), 0 * first.weights.values
        for before, step in pairwise(steps):
            # Early steps add the likeliest confounders and the least noise, so they count most.
            drift += step.share**2 * (step.estimate - before.estimate)
            drift_scores += ((step.weights - before.weights) * step.share**2).values * step.errors
        whole_scores = (last.weights - first.weights).values * last.errors
        scores = stack(drift_scores, whole_scores, first.weights.values * first.errors)

        score_variance = self.problem.sample.score_variance.robust
        variances = score_variance.covariance(scores, 3 * count, definite=True).diagonal()
        *of_moves, error = np.sqrt(variances.clip(0)).reshape(3, count)
        moves = np.abs([drift, last.estimate - first.estimate]) * reciprocal(np.array(of_moves))
        farthest = np.max([np.abs(step.estimate - first.estimate) for step in steps], axis=0)
        return moves * ((farthest > MATERIAL * error) & (error > SAME * np.abs(first.estimate)))


class _Lassos:
    """Some responses' Lassos, with loadings that stay fixed as the penalty falls."""

    def __init__(
        self,
        rule: PlugIn,
        problem: LassoProblem,
        allowed: Array,
        responses: Variables,
        residuals: Variables,
        level: float | None = None,
    ) -> None:
        errors, candidates = Residuals.of(residuals), problem.candidates
        score_sd = rule.score_sd(problem, errors)
        self.level = level or rule.level(problem, errors, score_sd[:, 0], allowed)
        thresholds = score_sd.T * self.level / (2 * np.sqrt(problem.sample.nobs))
        self._gram, self._thresholds = problem.gram, np.where(allowed, thresholds, np.inf)
        self._xty = candidates.xty(candidates.unpenalised.residual(responses)).T
        self._coefs = np.zeros(self._xty.shape)

    def at(self, share: float, most: int) -> Index:
        """What any of them selects at a share of the penalty; it may stop once past `most`."""
        for k, coef in enumerate(self._coefs):
            thresholds = share * self._thresholds[k]
            coef[:] = solve_lasso(self._gram, self._xty[k], thresholds, coef, most=most)
            if self._coefs.any(axis=0).sum() > most:
                break
        return np.flatnonzero(self._coefs.any(axis=0))


class _Step:
    """The estimate with one set of controls.

    Attributes
    ----------
    residuals : what the controls leave of the outcome, the targets and as many instruments.
    """

    def __init__(
        self,
        controls: Index,
        projection: Projection,
        variables: Variables,
        covariance: Covariance,
        share: float,
    ) -> None:
        self.controls, self.projection, self.share = controls, projection, share
        self.residuals = projection.residual(variables)
        self._covariance, count = covariance, len(variables) // 2
        self._outcome, self._targets = self.residuals[0], self.residuals[1 : 1 + count]
        self._instruments = self.residuals[1 + count :]

    @cached_property
    def _basis(self) -> Variables:
        empty = Projection.of(self._instruments.products)
        return empty.extended(self._instruments, np.arange(len(self._instruments)), 0).basis

    @cached_property
    def weights(self) -> Variables:
        """The estimate's weights on the outcome."""
        return self._basis @ np.linalg.pinv(self._targets.cross(self._basis), rcond=0)

    @cached_property
    def estimate(self) -> Array:
        return self._outcome.cross(self.weights)[0]

    @cached_property
    def errors(self) -> Column:
        """Rows × 1: the regression's residuals, corrected for its leverages."""
        covariance, projection = self._covariance, self.projection
        residual = (self._outcome - self._targets @ self.estimate).values
        if covariance.clusters or covariance.absorbed:
            return residual * np.sqrt(covariance.inflation(projection.rank + len(self._targets)))
        leverage = projection.hat.leverage + Hat(projection.rows, self._basis.factored).leverage
        return residual / derive(np.maximum, 1 - leverage, LEAST_SPARE)[:, None]
