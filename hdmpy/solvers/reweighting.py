"""Generalised linear models, penalised or not, by reweighted least squares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, reciprocal
from hdmpy.linalg.cholesky import gram_solve, invert_lower
from hdmpy.linalg.hat import row_squares, triangular_panels
from hdmpy.rows.column import Column, Factored, derive
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import Largest
from hdmpy.solvers.families import Family
from hdmpy.solvers.gram import Gram
from hdmpy.solvers.lasso import solve_lasso

MOST_NEWTON_STEPS = 30  # They converge quadratically, so more would only follow a separation.
MOST_FIRTH_STEPS = 200  # These converge linearly.
SETTLED = 1e-7  # A step that moves no linear predictor by this much is the last.
NEARLY_SETTLED = 1e-4  # After a move below this, the next is below its square and needs no check.
SETTLED_SCORE = 1e-12  # Firth's steps end once the squared standardised score is this small.
NO_WORSE = 1e-12  # A loss that rises by less than this share has only been rounded.
LONGEST_MOVE = 5.0  # Of a linear predictor, in one of Firth's steps.


class Diverged(ValueError):
    """No maximum was found. It holds the last linear predictor, and the last step in it."""

    def __init__(self, linear_predictor: Column, move: Column) -> None:
        super().__init__(
            "The logit did not converge: its terms predict the outcome almost exactly."
        )
        self.linear_predictor, self.move = linear_predictor, move


@dataclass(frozen=True, eq=False)
class Reweighted:
    """The least-squares problem that approximates a likelihood at some coefficients.

    Attributes
    ----------
    loss : half the deviance.
    score, hessian : X′W(y − μ) and X′WVX, with V the family's variances.
    largest_move : the most that the whole of the step which led here moves a linear predictor.
    worst_move : the most that it moved one away from that row's outcome.
    """

    coef: Array
    loss: float
    score: Array
    hessian: Array
    largest_move: float
    worst_move: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family's likelihood on a few dense columns.

    Attributes
    ----------
    columns : weighted.
    outcome : an unweighted vector.
    """

    family: Family
    rows: Rows
    columns: Factored
    outcome: Column
    sqrt_weights: Column

    def linear_predictor(self, coef: Array) -> Column:
        return (self.columns.columns @ (self.columns.mix @ coef)) / self.sqrt_weights

    def at(self, coef: Array, step: Array) -> Reweighted:
        """Reweight the rows, in one pass."""
        mix = self.columns.mix
        loss, score, hessian, largest_move, worst_move = self.rows.sum(
            _reweighted_sums,
            self.family,
            self.columns.columns,
            self.outcome,
            self.sqrt_weights,
            mix @ coef,
            mix @ step,
        )
        return Reweighted(coef, loss, score @ mix, mix.T @ hessian @ mix, largest_move, worst_move)


def _reweighted_sums(
    family: Family, columns: Array, outcome: Array, sqrt_weights: Array, coef: Array, step: Array
) -> tuple[float, Array, Array, Largest, Largest]:
    linear_predictor, move = columns @ coef / sqrt_weights, columns @ step / sqrt_weights
    loss = sqrt_weights**2 @ family.deviance(outcome, linear_predictor) / 2
    score = (sqrt_weights * family.residual(outcome, linear_predictor)) @ columns
    reweighted = columns * np.sqrt(family.variance(linear_predictor))[:, None]
    largest, worst = np.abs(move).max(), (-family.escape(outcome) * move).max()
    return loss, score, reweighted.T @ reweighted, Largest(largest), Largest(worst)


# Given the reweighted problem: the next one, or else the final coefficients.
Step = Callable[[Reweighted], Reweighted | Array]


def _reweighting_loop(likelihood: Likelihood, start: Array, step: Step, most: int) -> Array:
    point = before = likelihood.at(start, np.zeros(len(start)))
    for _ in range(most):
        found = step(point)
        if not isinstance(found, Reweighted):
            return found
        before, point = point, found
    raise _diverged(likelihood, point.coef, point.coef - before.coef)


def _diverged(likelihood: Likelihood, coef: Array, step: Array) -> Diverged:
    return Diverged(likelihood.linear_predictor(coef), likelihood.linear_predictor(step))


def maximise(likelihood: Likelihood, thresholds: Array, start: Array) -> Array:
    """Minimise half the deviance + Σ thresholdsⱼ |bⱼ|, by Newton steps that are each a Lasso."""

    def objective(point: Reweighted) -> float:
        return float(point.loss + thresholds @ np.abs(point.coef))

    def newton(point: Reweighted) -> Reweighted | Array:
        step = _lasso(point, thresholds, likelihood.rows.count) - point.coef
        if 0 < point.largest_move < NEARLY_SETTLED:
            return point.coef + step
        whole = taken = likelihood.at(point.coef + step, step)
        if whole.largest_move < SETTLED:
            return whole.coef
        length = 1.0
        while objective(taken) > objective(point) * (1 + NO_WORSE):
            length /= 2
            taken = likelihood.at(point.coef + length * step, step)
        # An unpenalised step that helps some rows and harms none can be repeated for ever.
        if not thresholds[step != 0].any() and whole.worst_move < SETTLED * whole.largest_move:
            raise _diverged(likelihood, taken.coef, step)
        return taken

    return _reweighting_loop(likelihood, start, newton, MOST_NEWTON_STEPS)


def _lasso(point: Reweighted, thresholds: Array, nobs: int) -> Array:
    """The linear Lasso of the working response, on columns scaled to unit length."""
    scale = reciprocal(np.sqrt(point.hessian.diagonal()))
    unit = point.hessian * scale * scale[:, None]
    xty = scale * (point.hessian @ point.coef + point.score)
    if not thresholds.any():
        return scale * gram_solve(unit, xty)
    return scale * solve_lasso(
        Gram.whole(unit, nobs), xty, scale * thresholds, point.coef * reciprocal(scale)
    )


def maximise_with_firth(likelihood: Likelihood) -> Array:
    """Solve Firth's (1993) score equations, on independent columns.

    For a logit they are Σ x(w(y − m) + h(½ − m)) = 0 with leverages h, as if each row also counted
    h times as half an event.
    """
    family, rows, columns = likelihood.family, likelihood.rows, likelihood.columns

    def corrected(point: Reweighted) -> Reweighted | Array:
        whitener = invert_lower(np.linalg.cholesky(point.hessian))
        linear_predictor = likelihood.linear_predictor(point.coef)
        variance = derive(family.variance, linear_predictor)
        panels = triangular_panels(columns.mix @ whitener.T)
        leverage = rows.store(variance * derive(row_squares, columns.columns, panels))
        half_events = leverage * derive(family.skewness, linear_predictor) / 2
        correction = rows.sum(np.matmul, half_events / likelihood.sqrt_weights, columns.columns)
        score = whitener @ (point.score + correction @ columns.mix)
        size = score @ score
        if size < SETTLED_SCORE:
            return point.coef

        # The half events add curvature, most of all along the rows that have most leverage.
        step = score @ whitener
        added, largest = rows.sum(
            _curvature, leverage * variance, likelihood.linear_predictor(step)
        )
        step *= min(size / (size + added), LONGEST_MOVE / largest)
        return likelihood.at(point.coef + step, step)

    start = np.zeros(columns.mix.shape[1])
    return _reweighting_loop(likelihood, start, corrected, MOST_FIRTH_STEPS)


def _curvature(weights: Array, move: Array) -> tuple[float, Largest]:
    return weights @ move**2, Largest(np.abs(move).max())
