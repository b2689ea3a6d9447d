"""A penalised regression at one λ."""

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.data.design import Design
from hdmpy.learners.objective import Penalised
from hdmpy.learners.problem import Selection
from hdmpy.toolbox.refit import PenalisedFit, linear_fit
from hdmpy.toolbox.shape import Shape


def solve_at(shape: Shape, design: Design, model: Penalised, level: float) -> PenalisedFit:
    used, (coef,) = model.path(np.array([float(level)]))
    slopes = coef * reciprocal(model.problem.norms[used])
    if shape.rescale:
        slopes *= 1 + level * (1 - shape.l1_ratio) / (2 * design.sample.nobs)
    return with_slopes(shape, design, model, level, used[coef != 0], slopes[coef != 0])


def with_slopes(
    shape: Shape, design: Design, model: Penalised, level: float, chosen: Index, slopes: Array
) -> PenalisedFit:
    """The fit whose slopes, in the data's units, are already known."""
    selection = Selection(
        chosen=chosen,
        coefficients=slopes,
        candidates=len(design.controls),
        lambda_=float(level),
        sigma=np.nan,
        loadings=model.loadings,
    )
    return linear_fit(design, selection, shape.post, model.objective.free)
