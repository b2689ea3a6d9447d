"""Logistic regression, penalised or not, by Newton steps around the linear Lasso."""

import numpy as np
import scipy

from hdmpy.arrays import Array, reciprocal
from hdmpy.linalg.cholesky import invert_lower
from hdmpy.solvers.gram import Gram
from hdmpy.solvers.lasso import solve_lasso


class Diverged(ValueError):
    """Newton's method found no maximum. It holds the last log odds, and the last step in them."""

    def __init__(self, index: Array, move: Array) -> None:
        super().__init__(
            "The logit did not converge: its terms predict the outcome almost exactly."
        )
        self.index, self.move = index, move


def solve_logit(
    columns: Array, outcome: Array, weights: Array, thresholds: Array, start: Array
) -> Array:
    """Minimise −log-likelihood + Σ thresholdsⱼ |bⱼ| over a few dense columns."""
    sign = 1 - 2 * outcome

    def objective(index: Array, coef: Array) -> float:
        return float(weights @ np.logaddexp(0, sign * index) + thresholds @ np.abs(coef))

    coef, index = start, columns @ start
    loss = objective(index, coef)
    for _ in range(30):
        miss = scipy.special.expit(sign * index)
        scaled = columns * np.sqrt(weights * miss * (1 - miss))[:, None]
        hessian = scaled.T @ scaled
        scale = reciprocal(np.sqrt(hessian.diagonal()))
        unit = hessian * scale * scale[:, None]
        moments = scale * (hessian @ coef - columns.T @ (weights * sign * miss))
        gram = Gram(unit.__getitem__, len(coef), len(columns))
        step = (
            scale * solve_lasso(gram, moments, scale * thresholds, coef * reciprocal(scale)) - coef
        )
        move = columns @ step
        if np.abs(move).max() < 1e-7:
            return coef + step
        length = 1.0
        while (new := objective(index + length * move, coef + length * step)) > loss * (1 + 1e-12):
            length /= 2
        coef, index, loss = coef + length * step, index + length * move, new
        # An unpenalised step that helps some rows and harms none.
        if not thresholds[step != 0].any() and (sign * move).max() < 1e-7 * np.abs(move).max():
            break
    raise Diverged(index, move)


def solve_firth(columns: Array, outcome: Array, weights: Array) -> Array:
    """The log odds at which Σ x(w(y − m) + h(½ − m)) = 0, for leverages h and independent columns.

    That is a logit in which each row also counts h times as half an event, which gives the steps.
    """
    index = np.zeros(len(outcome))
    for _ in range(200):
        mean = scipy.special.expit(index)
        variance = mean * (1 - mean)
        scaled = columns * np.sqrt(weights * variance)[:, None]
        whitened = columns @ invert_lower(np.linalg.cholesky(scaled.T @ scaled)).T
        leverage = weights * variance * np.vecdot(whitened, whitened)
        score = (weights * (outcome - mean) + leverage * (0.5 - mean)) @ whitened
        # The half events add curvature, most of all along the rows that have most leverage.
        move = whitened @ score
        added = (leverage * variance) @ move**2
        size = score @ score
        if size < 1e-12:
            return index
        index = index + move * min(size / (size + added), 5 / np.abs(move).max())
    raise Diverged(index, move)
