"""What the toolbox's functions share: the objective from their keywords, and a fit at one λ."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.data.design import Design
from hdmpy.estimators.single import single_result
from hdmpy.formula.terms import label
from hdmpy.learners.objective import Objective, Penalised, Problem
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.messages import (
    check_between,
    check_choice,
    check_count,
    check_flags,
    check_used,
    nearest,
)
from hdmpy.results.lasso import LassoResult

ByTerm: TypeAlias = Mapping[str, float] | pd.Series


@dataclass(frozen=True, eq=False)
class Shape:
    """The keywords that shape the penalty."""

    l1_ratio: float = 1.0
    sqrt: bool = False
    adaptive: bool | ByTerm = False
    adaptive_power: float = 1.0
    penalty_weights: ByTerm | None = None
    algorithm: str = "active_set"
    rescale: bool = False
    post: bool = False

    def __post_init__(self) -> None:
        check_between("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        check_between("adaptive_power", self.adaptive_power, 0, np.inf)
        check_choice("algorithm", self.algorithm, ("active_set", "coordinate_descent"))
        check_flags(sqrt=self.sqrt, rescale=self.rescale, post=self.post)
        if not isinstance(self.adaptive, Mapping | pd.Series):
            check_flags(adaptive=self.adaptive)
        check_used(self._is_adaptive, "adaptive=", adaptive_power=(self.adaptive_power, 1))
        check_used(self.l1_ratio > 0, "l1_ratio above 0", algorithm=(self.algorithm, "active_set"))
        if self.sqrt and (self.l1_ratio != 1 or self.algorithm != "active_set"):
            raise ValueError("sqrt=True needs l1_ratio=1 and the default algorithm.")

    @property
    def _is_adaptive(self) -> bool:
        return isinstance(self.adaptive, Mapping | pd.Series) or bool(self.adaptive)

    @property
    def name(self) -> str:
        kind = {0: "ridge", 1: "Lasso"}.get(self.l1_ratio, "elastic net")  # type: ignore[call-overload]
        name = (
            "rescaled " * self.rescale
            + "adaptive " * self._is_adaptive
            + "square-root " * self.sqrt
            + kind
        )
        return name[0].upper() + name[1:]

    def objective(self, design: Design) -> Objective:
        weights = _by_column(design, "penalty_weights", self.penalty_weights, 1.0)
        if not (weights >= 0).all():
            raise ValueError("penalty_weights must be zero or more.")
        given = self.adaptive if isinstance(self.adaptive, Mapping | pd.Series) else None
        pilot = None if given is None else _by_column(design, "adaptive", given, 0.0)
        if pilot is not None and not np.isfinite(pilot).all():
            raise ValueError("The first estimates in adaptive= must be finite.")
        by_coordinate = self.algorithm == "coordinate_descent"
        return Objective(
            weights,
            self.l1_ratio,
            self.sqrt,
            self._is_adaptive,
            pilot,
            self.adaptive_power,
            by_coordinate,
        )

    def prepare(self, design: Design) -> tuple[Workspace, Penalised]:
        work, objective = design.workspace(len(design.controls)), self.objective(design)
        problem = Problem.of(work, design.response, objective.free, design.sample.nobs)
        return work, Penalised(problem, objective)


def _by_column(design: Design, keyword: str, given: ByTerm | None, default: float) -> Array:
    """A number for each candidate, from numbers by column or by term."""
    values = np.full(len(design.controls), default)
    if given is None:
        return values
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"{keyword}= takes a dict or Series from names to numbers.")
    starts = design.columns.starts
    places: dict[str, Any] = {
        label(term): slice(starts[k], starts[k + 1]) for k, term in enumerate(design.columns.terms)
    }
    places |= {name: slice(k, k + 1) for k, name in enumerate(design.names)}
    for name, value in given.items():
        if name not in places:
            raise ValueError(
                f"{keyword}= names {name!r}, which is no term. "
                f"The nearest are {nearest(name, places)}."
            )
        values[places[name]] = value
    return values


def levels_of(
    model: Penalised, lam: Any, n_lambdas: int, lambda_min_ratio: float | None, wide: bool = False
) -> Array:
    """The user's levels from the largest down, or the default grid."""
    if lam is None:
        check_count("n_lambdas", n_lambdas, 2)
        if lambda_min_ratio is not None:
            check_between("lambda_min_ratio", lambda_min_ratio, 0, 1)
        return model.grid(n_lambdas, lambda_min_ratio, wide)
    check_used(
        False, "lam=None", n_lambdas=(n_lambdas, 100), lambda_min_ratio=(lambda_min_ratio, None)
    )
    levels = np.unique(np.asarray(lam, dtype=float))[::-1]
    if not (len(levels) and np.isfinite(levels).all() and levels[-1] >= 0):
        raise ValueError(f"lam must hold numbers that are zero or more, not {lam!r}.")
    return levels


def fit_at(shape: Shape, design: Design, level: float) -> LassoResult:
    if np.ndim(level):
        raise ValueError("lam must be one number. For several, use lasso_path.")
    check_between("lam", level, 0, np.finfo(float).max, closed=True)
    return solved_at(shape, design, shape.prepare(design)[1], level)


def solved_at(
    shape: Shape, design: Design, model: Penalised, level: float, **extras: Any
) -> LassoResult:
    used, (coef,) = model.path(np.array([float(level)]))
    slopes = coef * reciprocal(model.problem.norms[used])
    if shape.rescale:
        slopes *= 1 + level * (1 - shape.l1_ratio) / (2 * design.sample.nobs)
    return result_at(shape, design, model, level, used[coef != 0], slopes[coef != 0], **extras)


def result_at(
    shape: Shape,
    design: Design,
    model: Penalised,
    level: float,
    chosen: Index,
    slopes: Array,
    reason: str = "given",
    findings: tuple[tuple[str, str], ...] = (),
) -> LassoResult:
    selection = Selection(
        chosen, slopes, len(design.controls), float(level), np.nan, model.loadings
    )
    penalty = f"lambda = {level:.6g} ({reason})" + f", l1_ratio = {shape.l1_ratio:g}" * bool(
        0 < shape.l1_ratio < 1
    )
    title = shape.name + (", refitted by OLS" if shape.post else " regression")
    jobs = {"at": partial(fit_at, shape)}
    return single_result(
        design, selection, shape.post, title, penalty, jobs, model.objective.free, findings
    )
