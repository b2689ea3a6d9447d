"""Penalised least squares at given levels: RSS + λ[α Σ ψⱼ|bⱼ| + ½(1 − α) Σ sd(xⱼ)² bⱼ²]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.learners.problem import LassoProblem
from hdmpy.learners.responses import Responses
from hdmpy.solvers.coordinate import coordinate_descent
from hdmpy.solvers.gram import Gram
from hdmpy.solvers.lasso import solve_lasso, solve_sqrt_lasso
from hdmpy.solvers.path import Path, lasso_path, warm_path

NO_EIGENVALUE = 1e-13  # One below this share of the largest is rounding.
NO_PILOT = 1e-12  # A first estimate below this share of the largest is zero.
LEAST_VARIANCE = 1e-14  # As a share of a column's mean square, so that a constant has a loading.
MOST_PREFETCHED = 5000  # Columns up to which a path starts from the whole Gram matrix.
LEAST_L1_RATIO = 1e-3  # A grid starts as if α were at least this, as in Stata and glmnet.
GRID_ENDS = {True: 1e-4, False: 1e-2}  # As shares of its top, by whether rows outnumber columns.
NEGLIGIBLE_RIDGE = 0.02  # A ridge level that changes nothing; with many columns, n times this.
FEW_LEVELS = 5  # Up to this many, solving at each beats tracing the path.


@dataclass(frozen=True, eq=False, kw_only=True)
class LeastSquares:
    """One response on unit-length columns, as inner products.

    Attributes
    ----------
    total : y′y.
    norms, sd : each column's length and standard deviation, in the data's units.
    total_weight : the sum of the weights, which average one on the whole sample.
    share : `total_weight` as a share of the whole sample's; λ is scaled by it.
    df_resid : rows less unpenalised columns.
    columns : returns some of the columns. It is called only if they outnumber the rows.
    """

    gram: Gram
    xty: Array
    total: float
    norms: Array
    sd: Array
    total_weight: float
    share: float
    df_resid: int
    columns: Callable[[Index], Array]

    @classmethod
    def of(cls, problem: LassoProblem, response: Responses, free: Index, nobs: int) -> LeastSquares:
        """`free` candidates go unpenalised, without changing the others' standard deviations."""
        sample, total_weight = problem.sample, problem.sample.total_weight
        sd = problem.candidates.norms / np.sqrt(total_weight)
        if not sample.has_constant:
            mean = problem.candidates.cross(sample.sqrt_weights[:, None])[:, 0]
            sd = sd * np.sqrt(np.maximum(1 - mean**2 / total_weight, LEAST_VARIANCE))
        problem = problem.keeping(free)
        candidates = problem.candidates
        purged = candidates.unpenalised.residual(response.on(problem.sample))
        return cls(
            gram=problem.gram,
            xty=candidates.xty(purged)[:, 0],
            total=float(purged.squares()[0]),
            norms=candidates.norms,
            sd=sd,
            total_weight=total_weight,
            share=total_weight / nobs,
            df_resid=problem.df_resid,
            columns=lambda chosen: sample.rows.collect(candidates.columns(chosen)),
        )

    def spectrum(self, ridge: Array) -> tuple[Index, Array, Array]:
        """Columns, values v and vectors V such that (X′X + λ diag ridge)⁻¹X′y = V V′X′y/(v + λ)."""
        live = np.flatnonzero((self.norms > 0) & (ridge < np.inf))
        scale = ridge[live] ** -0.5
        if len(live) <= self.gram.nobs:
            values, vectors = np.linalg.eigh(self.gram.block(live) * scale * scale[:, None])
        else:  # The rows' Gram matrix is the smaller one.
            columns = self.columns(live) * scale
            values, vectors = np.linalg.eigh(columns @ columns.T)
            vectors = columns.T @ vectors * np.sqrt(reciprocal(np.abs(values)))
        real = values > NO_EIGENVALUE * values.max(initial=0)
        return live, values[real], scale[:, None] * vectors[:, real]

    def pilot(self, allowed: Array) -> Array:
        """The adaptive Lasso's first estimate: OLS if it is feasible, else one column at a time.

        Among dependent columns OLS is the shortest solution, which no relabelling changes.
        """
        if (allowed & (self.norms > 0)).sum() >= self.df_resid:
            return self.xty * reciprocal(self.norms)
        live, values, vectors = self.spectrum(np.where(allowed, 1, np.inf))
        coef = np.zeros(len(self.xty))
        coef[live] = vectors @ (self.xty[live] @ vectors / values)
        return coef * reciprocal(self.norms)


@dataclass(frozen=True, eq=False)
class Objective:
    """The penalty's shape.

    Attributes
    ----------
    weights : multipliers of each column's penalty; zero frees it and infinity excludes it.
    pilot : the user's first estimates for the adaptive Lasso.
    """

    weights: Array
    l1_ratio: float = 1.0
    sqrt: bool = False
    adaptive: bool = False
    pilot: Array | None = None
    power: float = 1.0
    coordinate_descent: bool = False

    @property
    def free(self) -> Index:
        return np.flatnonzero(self.weights == 0)


@dataclass(frozen=True, eq=False)
class Penalised:
    """An objective on a problem. Coefficients are those of unit-length columns."""

    problem: LeastSquares
    objective: Objective

    @cached_property
    def loadings(self) -> Array:
        """ψ, in the data's units; infinite for a column that cannot enter."""
        problem, objective = self.problem, self.objective
        allowed = (problem.norms > 0) & (objective.weights < np.inf)
        loadings = problem.sd * np.where(allowed, objective.weights, 0)
        if objective.adaptive:
            pilot = problem.pilot(allowed) if objective.pilot is None else objective.pilot
            size = np.abs(pilot) * problem.sd
            allowed &= size > NO_PILOT * size.max(initial=0)
            loadings = loadings * reciprocal(size) ** objective.power
        return np.where(allowed, loadings, np.inf)

    def _per_level(self, weights: Array) -> Array:
        return np.where(self.problem.norms > 0, weights * self.problem.share / 2, np.inf)

    @cached_property
    def thresholds(self) -> Array:
        """The Lasso's thresholds at λα = 1."""
        return self._per_level(self.loadings / np.where(self.problem.norms, self.problem.norms, 1))

    @cached_property
    def ridge(self) -> Array:
        """The Gram matrix's extra diagonal at λ(1 − α) = 1."""
        ratio = np.where(self.problem.norms, self.problem.sd * reciprocal(self.problem.norms), 1)
        return self._per_level(ratio**2 * self.objective.weights)

    @cached_property
    def spectrum(self) -> tuple[Index, Array, Array]:
        return self.problem.spectrum(self.ridge)

    def grid(self, count: int, ratio: float | None, wide: bool = False) -> Array:
        """Log-spaced levels down from the one at which the first column enters, as in Stata.

        That level is in the response's units, but a ridge penalty has none. So ridge starts
        where it shrinks slopes 100 to 1,000 times, and a `wide` grid goes on until the ridge
        term no longer matters.
        """
        problem, alpha, nobs = self.problem, self.objective.l1_ratio, self.problem.gram.nobs
        top = np.abs(problem.xty / self.thresholds).max(initial=0)
        if self.objective.sqrt and top:
            top /= 2 * np.sqrt(problem.total / problem.total_weight)
        top = (top or 1.0) / max(alpha, LEAST_L1_RATIO)
        if alpha == 0:
            top = 2000 * nobs if wide else np.clip(top, 200 * nobs, 2000 * nobs)
        tall = nobs > np.isfinite(self.thresholds).sum()
        if ratio is None and wide and alpha < 1:
            negligible = NEGLIGIBLE_RIDGE * (1 if tall else nobs) / (1 - alpha)
            return np.geomspace(top, min(top * GRID_ENDS[bool(tall)], negligible), count)
        return np.geomspace(top, top * (ratio or GRID_ENDS[bool(tall)]), count)

    def path(self, levels: Array) -> Path:
        """The solutions at descending levels."""
        problem, objective = self.problem, self.objective
        gram, xty, alpha = problem.gram, problem.xty, objective.l1_ratio
        if alpha == 0:
            live, values, vectors = self.spectrum
            return live, (xty[live] @ vectors / (values + levels[:, None])) @ vectors.T
        if len(levels) > FEW_LEVELS and gram.size <= min(gram.nobs, MOST_PREFETCHED):
            gram.fetch(np.arange(gram.size))
        default = not (objective.sqrt or objective.coordinate_descent)
        if default and alpha == 1 and len(levels) > FEW_LEVELS:
            return lasso_path(gram, xty, self.thresholds, levels)

        allowed = self.thresholds < np.inf
        unit, ridge = np.where(allowed, self.thresholds, 0), np.where(allowed, self.ridge, 0)
        solver = coordinate_descent if objective.coordinate_descent else solve_lasso

        def solve(level: float, start: Array | None) -> Array:
            thresholds = np.where(allowed, level * alpha * unit, np.inf)
            if objective.sqrt:
                thresholds *= 2 / np.sqrt(problem.total_weight)
                return solve_sqrt_lasso(gram, xty, problem.total, thresholds, start)
            extra = level * (1 - alpha) * ridge if alpha < 1 and level else None
            return solver(gram, xty, thresholds, start, extra)

        return warm_path(solve, levels)

    def residual_squares(self, levels: Array, path: Path) -> Array:
        problem, (used, coef) = self.problem, path
        if self.objective.l1_ratio == 0:
            _, values, vectors = self.spectrum
            shrunk = problem.xty[used] @ vectors / (values + levels[:, None])
            fitted = shrunk**2 @ values
        else:
            fitted = np.vecdot(coef @ problem.gram.block(used), coef)
        return np.maximum(problem.total - 2 * coef @ problem.xty[used] + fitted, 0)

    def degrees(self, levels: Array, path: Path) -> Array:
        """Effective slopes: the trace of the hat matrix on the selected columns."""
        alpha, (used, coef) = self.objective.l1_ratio, path
        if alpha == 0:
            values = self.spectrum[1]
            return (values / (values + levels[:, None])).sum(axis=1)
        degrees = (coef != 0).sum(axis=1).astype(float)
        for k in np.flatnonzero(levels) if alpha < 1 else ():
            active = used[coef[k] != 0]
            extra = levels[k] * (1 - alpha) * self.ridge[active]
            inverse = np.linalg.inv(self.problem.gram.block(active) + np.diag(extra))
            degrees[k] -= inverse.diagonal() @ extra
        return degrees
