"""A penalised regression with λ and α chosen by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.data.timeline import Timeline
from hdmpy.learners.folds import Folds, Rolling, given_folds, random_folds, rolling_folds
from hdmpy.learners.objective import Objective, Penalised
from hdmpy.learners.responses import Responses
from hdmpy.learners.validation import ErrorCurve, fold_errors
from hdmpy.messages import check_count
from hdmpy.rows.column import ROW_NUMBERS
from hdmpy.toolbox.at_level import solve_at
from hdmpy.toolbox.refit import PenalisedFit
from hdmpy.toolbox.shape import Shape


@dataclass(frozen=True, eq=False)
class Grid:
    """One shape of the penalty, its levels, and their errors."""

    shape: Shape
    levels: Array
    curve: ErrorCurve


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidated:
    """Every grid, the best one, and the fit at its best level. `ols_error` may be NaN."""

    grids: list[Grid]
    best: Grid
    fit: PenalisedFit
    folds: Folds
    ols_error: float


def cross_validate(
    design: Design,
    shapes: Sequence[Shape],
    levels_of: Callable[[Penalised], Array],
    folds: Folds,
    with_ols: bool,
) -> CrossValidated:
    """The shapes differ only in their `l1_ratio`."""
    problem, first = shapes[0].prepare(design, is_path=True)
    models = [
        Penalised(first.problem, replace(first.objective, l1_ratio=shape.l1_ratio))
        for shape in shapes
    ]
    tried = [(model.objective, levels_of(model)) for model in models]
    if with_ols:
        tried.append((Objective(first.objective.weights, l1_ratio=0), np.zeros(1)))
    errors = fold_errors(problem, Responses.plain(design.outcome), first.problem, tried, folds)
    if first.problem.total and not errors[0].any():
        raise ValueError(
            "Every held-out row is alone in a fixed effect, so no error can be measured."
        )

    grids = [Grid(shape, tried[k][1], ErrorCurve.of(errors[k])) for k, shape in enumerate(shapes)]
    place = int(np.argmin([grid.curve.mean[grid.curve.best] for grid in grids]))
    best = grids[place]
    return CrossValidated(
        grids=grids,
        best=best,
        fit=solve_at(best.shape, design, models[place], best.levels[best.curve.best]),
        folds=folds,
        ols_error=float(errors[-1].mean()) if with_ols else np.nan,
    )


def folds_for(design: Design, folds: int | str | Rolling, seed: int) -> Folds:
    """The folds that the keyword asks for."""
    sample, column = design.sample, design.roles.columns.get("folds", "")
    if isinstance(folds, Rolling):
        timeline = Timeline.of(design.dataset, sample.rows, column)
        if folds.origin is None:
            origin = int(np.median(np.flatnonzero(timeline.sizes)))
        else:
            origin = timeline.period_at(folds.origin)
        return rolling_folds(sample.rows, timeline.period, timeline.sizes, origin, folds)
    if folds == "loo" and (clusters := sample.score_variance.clusters):
        return Folds(sample.rows, clusters[0].codes, clusters[0].count)
    if folds == "loo":
        return Folds(sample.rows, ROW_NUMBERS, sample.nobs)
    if isinstance(folds, str):
        return given_folds(sample, folds)
    check_count("folds", folds, 2)
    return random_folds(sample, folds, repeats=1, seed=seed)[0]
