"""The toolbox's fits as labelled results."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.data.design import Design
from hdmpy.learners.criteria import criteria
from hdmpy.learners.folds import Rolling
from hdmpy.learners.glm_path import PenalisedGLM
from hdmpy.learners.options import LassoOptions
from hdmpy.messages import check_between
from hdmpy.report import penalised
from hdmpy.report.facts import penalty_text
from hdmpy.results.design_matrix import design_matrix
from hdmpy.results.equation import Equation, rsquared
from hdmpy.results.lasso import CVResult, LassoResult
from hdmpy.results.path import PathResult
from hdmpy.results.refitter import Refitter
from hdmpy.toolbox import generalised
from hdmpy.toolbox.at_level import solve_at, with_slopes
from hdmpy.toolbox.cross_validated import CrossValidated
from hdmpy.toolbox.paths import PathFit
from hdmpy.toolbox.refit import PenalisedFit
from hdmpy.toolbox.rigorous import sup_score
from hdmpy.toolbox.shape import Shape


def _lasso_result(
    fit: PenalisedFit,
    title: str,
    penalty: str,
    jobs: dict[str, Callable[..., Any]],
    more_lines: Sequence[tuple[str, str]] = (),
) -> LassoResult:
    design, selection, reported = fit.design, fit.selection, fit.reported
    if fit.family and reported.linear_predictor:
        equation = Equation.of_glm(design, fit.family, reported.ids, reported.linear_predictor)
    else:
        equation = Equation.of_coefficients(
            design, reported.ids, reported.coef, residual=reported.residual
        )
    sigma = selection.sigma
    if np.isnan(sigma):  # λ was not a plug-in.
        sigma = float(np.sqrt(equation.rss / design.sample.nobs))
    account = penalised.penalised_account(
        fit,
        title=title,
        penalty=penalty,
        sigma=sigma,
        rsquared=equation.rsquared,
        more_lines=more_lines,
    )
    columns = partial(design_matrix, reported.ids, design.certainties)
    return LassoResult(
        _names=design.label(reported.ids),
        _coef=reported.coef,
        _cov=reported.cov,
        _degrees=reported.degrees,
        df_resid=reported.df_resid,
        use_t=fit.covariance.uses_t(fit.is_linear),
        nobs=design.sample.nobs,
        _account=account,
        _equation=equation,
        selected=design.label(selection.chosen),
        lambda_=selection.lambda_,
        sigma=sigma,
        n_iter=selection.n_iter,
        converged=selection.converged,
        _shrunk_names=design.label(fit.shrunk.ids),
        _shrunk=fit.shrunk.coef,
        _refitted=fit.refitted,
        _candidates=design.names[: len(design.controls)],
        _loadings=selection.loadings,
        _refitter=Refitter.of(design, design_matrix=columns, **jobs),
    )


def plug_in_result(fit: PenalisedFit, options: LassoOptions) -> LassoResult:
    title, penalty = penalised.plug_in_title(fit), penalty_text(options, fit.design)
    return _lasso_result(
        fit, title, penalty, {"sup_score": partial(sup_score, options, fit.family)}
    )


def _at_level(
    fit: PenalisedFit, shape: Shape, chosen_by: str, more_lines: Sequence[tuple[str, str]] = ()
) -> LassoResult:
    penalty = penalised.level_text(shape, fit.selection.lambda_, chosen_by)
    jobs: dict[str, Callable[..., Any]] = {"at": partial(result_at, shape)}
    return _lasso_result(fit, penalised.shape_title(shape), penalty, jobs, more_lines)


def result_at(shape: Shape, design: Design, level: float) -> LassoResult:
    """The fit at a given λ."""
    if np.ndim(level):
        raise ValueError("lam must be one number. For several, use lasso_path.")
    check_between("lam", level, 0, np.finfo(float).max, closed=True)
    if shape.family:
        return _at_level(
            generalised.solve_at(shape, *generalised.prepare(shape, design), level), shape, "given"
        )
    _, model = shape.prepare(design)
    return _at_level(solve_at(shape, design, model, level), shape, "given")


def cv_result(found: CrossValidated, folds: int | str | Rolling) -> CVResult:
    best, grids = found.best, found.grids
    line = penalised.cross_validation_line(found, folds)
    fit = _at_level(found.fit, best.shape, "cross-validated", [line])
    return CVResult(
        **{field.name: getattr(fit, field.name) for field in fields(fit)},
        lambda_min=float(best.levels[best.curve.best]),
        lambda_1se=float(best.levels[best.curve.sparser]),
        l1_ratio=best.shape.l1_ratio,
        ols_error=found.ols_error,
        _errors_table={
            "l1_ratio": np.concatenate(
                [np.full(len(grid.levels), float(grid.shape.l1_ratio)) for grid in grids]
            ),
            "lambda": np.concatenate([grid.levels for grid in grids]),
            "deviance" if best.shape.family else "mse": np.concatenate(
                [grid.curve.mean for grid in grids]
            ),
            "se": np.concatenate([grid.curve.se for grid in grids]),
        },
        _folds=found.fit.design.per_row(found.folds.labels[:, None]),
    )


def path_result(fit: PathFit, title: str, ebic_xi: float | None = None) -> PathResult:
    design, model, (used, coef), nobs = fit.design, fit.model, fit.path, fit.design.sample.nobs
    slopes = coef * reciprocal(model.problem.norms[used])
    rss = model.residual_squares(fit.levels, fit.path)
    degrees = model.degrees(fit.levels, fit.path) + nobs - model.problem.df_resid
    penalised_count = len(design.controls) - len(model.objective.free)
    return PathResult(
        nobs=nobs,
        _title=title,
        _names=design.label(used),
        _ids=used,
        _slopes=slopes,
        _columns={
            "lambda": fit.levels,
            "size": (coef != 0).sum(axis=1),
            "df": degrees,
            "l1_norm": np.abs(slopes).sum(axis=1),
            "rsquared": rsquared(design, rss),
            **criteria(rss, degrees, nobs, penalised_count, ebic_xi),
        },
        _refitter=Refitter.of(design, fit=partial(_on_path, fit.shape)),
    )


def glm_path_result(
    design: Design, shape: Shape, penalised: PenalisedGLM, levels: Array, ebic_xi: float | None
) -> PathResult:
    """A logit's criteria take its deviance as it is. A Poisson model's estimate the dispersion."""
    found = [(own.slopes, own.deviance) for own in penalised.path(levels)]
    slopes, deviances = (np.array(own) for own in zip(*found, strict=True))
    used, nobs, family = (
        np.flatnonzero(slopes.any(axis=0)),
        design.sample.nobs,
        penalised.model.family,
    )
    sizes = np.count_nonzero(slopes, axis=1)
    degrees = sizes + design.sample.unpenalised.rank
    as_rss = deviances if family.has_units else nobs * np.exp(deviances / nobs)
    return PathResult(
        nobs=nobs,
        _title=f"Lasso {family.name} path",
        _names=design.label(used),
        _ids=used,
        _slopes=slopes[:, used],
        _columns={
            "lambda": levels[: len(found)],
            "size": sizes,
            "df": degrees,
            "l1_norm": np.abs(slopes).sum(axis=1),
            "deviance": deviances,
            **criteria(as_rss, degrees, nobs, int(np.count_nonzero(penalised.weights)), ebic_xi),
        },
        _refitter=Refitter.of(design, fit=partial(_on_path, shape)),
    )


def _on_path(
    shape: Shape,
    design: Design,
    level: float,
    chosen: Index,
    slopes: Array,
    post: bool,
    chosen_by: str,
) -> LassoResult:
    shape = replace(shape, post=post)
    if shape.family:
        fit = generalised.solve_at(shape, *generalised.prepare(shape, design), level)
        return _at_level(fit, shape, chosen_by)
    _, model = shape.prepare(design)
    return _at_level(with_slopes(shape, design, model, level, chosen, slopes), shape, chosen_by)
