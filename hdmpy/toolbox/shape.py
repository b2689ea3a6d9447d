"""The toolbox's penalty: the objective that its keywords give, and its grid of levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.formula.terms import label
from hdmpy.learners.glm_path import PenalisedGLM
from hdmpy.learners.objective import MOST_PREFETCHED, LeastSquares, Objective, Penalised
from hdmpy.learners.problem import LassoProblem
from hdmpy.learners.responses import Responses
from hdmpy.messages import (
    check_between,
    check_choice,
    check_count,
    check_flags,
    check_used,
    nearest,
)
from hdmpy.solvers.families import Family

type ByTerm = Mapping[str, float] | pd.Series


@dataclass(frozen=True, eq=False, kw_only=True)
class Shape:
    """The keywords that shape the penalty, and the family if the model is not linear."""

    l1_ratio: float = 1.0
    sqrt: bool = False
    adaptive: bool | ByTerm = False
    adaptive_power: float = 1.0
    penalty_weights: ByTerm | None = None
    algorithm: str = "active_set"
    rescale: bool = False
    post: bool = False
    family: Family | None = None

    def __post_init__(self) -> None:
        check_between("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        check_between("adaptive_power", self.adaptive_power, 0, np.inf)
        check_choice("algorithm", self.algorithm, ("active_set", "coordinate_descent"))
        check_flags(sqrt=self.sqrt, rescale=self.rescale, post=self.post)
        if not isinstance(self.adaptive, Mapping | pd.Series):
            check_flags(adaptive=self.adaptive)
        check_used(self.is_adaptive, "adaptive=", adaptive_power=(self.adaptive_power, 1))
        check_used(self.l1_ratio > 0, "l1_ratio above 0", algorithm=(self.algorithm, "active_set"))
        check_used(
            self.family is None,
            'family="gaussian"',
            l1_ratio=(self.l1_ratio, 1),
            sqrt=(self.sqrt, False),
            adaptive=(self.is_adaptive, False),
            algorithm=(self.algorithm, "active_set"),
        )
        if self.sqrt and (self.l1_ratio != 1 or self.algorithm != "active_set"):
            raise ValueError("sqrt=True needs l1_ratio=1 and the default algorithm.")

    @property
    def is_adaptive(self) -> bool:
        return isinstance(self.adaptive, Mapping | pd.Series) or bool(self.adaptive)

    def objective(self, design: Design) -> Objective:
        weights = _by_column(design, "penalty_weights", self.penalty_weights, 1.0)
        if not (weights >= 0).all():
            raise ValueError("penalty_weights must be zero or more.")
        given = self.adaptive if isinstance(self.adaptive, Mapping | pd.Series) else None
        pilot = None if given is None else _by_column(design, "adaptive", given, 0.0)
        if pilot is not None and not np.isfinite(pilot).all():
            raise ValueError("The first estimates in adaptive= must be finite.")
        return Objective(
            weights,
            l1_ratio=self.l1_ratio,
            sqrt=self.sqrt,
            adaptive=self.is_adaptive,
            pilot=pilot,
            power=self.adaptive_power,
            coordinate_descent=self.algorithm == "coordinate_descent",
        )

    def prepare(self, design: Design, is_path: bool = False) -> tuple[LassoProblem, Penalised]:
        """The candidates, and the outcome's objective on them."""
        sample, count, objective = design.sample, len(design.controls), self.objective(design)
        needs_all = (is_path and count <= MOST_PREFETCHED) or not self.l1_ratio
        problem = LassoProblem.of(sample, count, whole_gram=needs_all and not len(objective.free))
        whole = LeastSquares.of(
            problem, Responses.plain(design.outcome), objective.free, sample.nobs
        )
        return problem, Penalised(whole, objective)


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
    model: Penalised | PenalisedGLM,
    lam: Any,
    n_lambdas: int,
    lambda_min_ratio: float | None,
    wide: bool = False,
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
