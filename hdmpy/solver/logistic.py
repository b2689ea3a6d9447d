"""Logistic regression, penalised or not, by Newton steps around the linear Lasso."""

import numpy as np
import scipy

from hdmpy.arrays import Array, reciprocal
from hdmpy.solver.gram import Gram
from hdmpy.solver.lasso import solve_lasso


class Separation(ValueError):
    """Some columns predict the outcome perfectly, so the likelihood has no maximum."""

    def __init__(self, move: Array) -> None:
        super().__init__("The outcome is perfectly predicted on some rows (separation).")
        self.move = move  # A change in the log odds that could be repeated for ever.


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
    raise Separation(move)
