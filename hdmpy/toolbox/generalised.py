"""The Lasso of a logit or a Poisson model: at one λ, on a path, or cross-validated."""

from collections.abc import Callable

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.effects.binary import explained, for_glm
from hdmpy.learners.folds import Folds
from hdmpy.learners.glm_path import PenalisedGLM, fold_deviances
from hdmpy.learners.problem import Selection
from hdmpy.learners.validation import ErrorCurve
from hdmpy.toolbox.cross_validated import CrossValidated, Grid
from hdmpy.toolbox.refit import PenalisedFit, glm_fit
from hdmpy.toolbox.shape import Shape


def prepare(shape: Shape, design: Design) -> tuple[Design, PenalisedGLM]:
    """The design without its separated rows, and the objective on it."""
    assert shape.family
    design, model = for_glm(design, shape.family)
    return design, PenalisedGLM(model, shape.objective(design).weights)


def solve_at(shape: Shape, design: Design, penalised: PenalisedGLM, level: float) -> PenalisedFit:
    (solution,) = penalised.solutions(np.array([level]))
    chosen = solution.slopes.nonzero()[0]
    selection = Selection(
        chosen=chosen,
        coefficients=solution.slopes[chosen],
        candidates=len(design.controls),
        lambda_=float(level),
        sigma=np.nan,
        loadings=penalised.loadings,
    )
    with explained(design, "the outcome"):
        return glm_fit(design, penalised.model, selection, solution.linear_predictor, shape.post)


def cross_validate(
    design: Design,
    shape: Shape,
    levels_of: Callable[[PenalisedGLM], Array],
    folds_of: Callable[[Design], Folds],
) -> CrossValidated:
    """Only the levels that every fold's path reaches are compared."""
    design, penalised = prepare(shape, design)
    levels, folds = levels_of(penalised), folds_of(design)
    errors = fold_deviances(penalised, levels, folds)
    is_reached = ~np.isnan(errors).any(axis=0)
    grid = Grid(shape, levels[is_reached], ErrorCurve.of(errors[:, is_reached]))
    fit = solve_at(shape, design, penalised, grid.levels[grid.curve.best])
    return CrossValidated(grids=[grid], best=grid, fit=fit, folds=folds, ols_error=np.nan)
