"""Whole coefficient paths: on a grid, or from knot to knot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context

from hdmpy.arrays import Array, Index, reciprocal, squares
from hdmpy.data.design import Design, build
from hdmpy.data.model import Model
from hdmpy.estimators.penalised import ByTerm, Shape, levels_of, result_at
from hdmpy.estimators.plan import pick
from hdmpy.formula.roles import Fragment
from hdmpy.learners.criteria import criteria
from hdmpy.learners.objective import Penalised
from hdmpy.messages import check_between, check_choice, check_count
from hdmpy.results import describe
from hdmpy.results.lasso import LassoResult
from hdmpy.results.origin import Origin
from hdmpy.results.path import PathResult
from hdmpy.solvers.homotopy import knots, stepwise
from hdmpy.solvers.path import Path, collect

TITLES = {
    "lar": "Least angle regression",
    "lasso": "Exact Lasso path",
    "stagewise": "Forward stagewise regression",
    "stepwise": "Forward stepwise regression",
}


def lasso_path(
    formula: str,
    data: Any,
    *,
    lam: Sequence[float] | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    l1_ratio: float = 1.0,
    sqrt: bool = False,
    adaptive: bool | ByTerm = False,
    adaptive_power: float = 1.0,
    penalty_weights: ByTerm | None = None,
    algorithm: Literal["active_set", "coordinate_descent"] = "active_set",
    ebic_xi: float | None = None,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
) -> PathResult:
    """Minimise RSS + λ[α Σ ψⱼ|bⱼ| + ½(1 − α) Σ sd(xⱼ)² bⱼ²] on a grid of λ.

    Parameters
    ----------
    lam : sequence of float, optional
        The grid, in any order. By default it is log-spaced, down from the λ at which the first
        candidate enters.
    n_lambdas : int
        The default grid's length.
    lambda_min_ratio : float, optional
        Its end as a share of its top: by default 1e-4 if n > p, else 1e-2.
    l1_ratio : float
        α: one is the Lasso and zero is ridge.
    ebic_xi : float, optional
        ξ in EBIC = BIC + 2ξ df ln p. By default 1 − ln n/(2 ln p), clipped to [0, 1].
    sqrt, adaptive, adaptive_power, penalty_weights, algorithm
        As in `lasso`.
    formula, data, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`.

    Returns
    -------
    PathResult

    References
    ----------
    Ahrens, Hansen and Schaffer (2020), lassopack, Stata Journal 20.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> path = hdmpy.lasso_path("earnings ~ prize + age + male + earnings_1", data)
    >>> path.knots()["entered"].iloc[1]
    ['earnings_1']
    >>> "prize" in path.select("bic").selected
    True
    """
    shape = pick(Shape, locals())
    design = build(pick(Model, locals()), data, capture_context(1))
    if ebic_xi is not None:
        check_between("ebic_xi", ebic_xi, 0, 1, closed=True)
    model = shape.prepare(design)[1]
    levels = levels_of(model, lam, n_lambdas, lambda_min_ratio)
    return _path_result(
        f"{shape.name} path", shape, design, model, levels, model.path(levels), ebic_xi
    )


def lars(
    formula: str,
    data: Any,
    *,
    method: Literal["lar", "lasso", "stagewise", "stepwise"] = "lar",
    max_steps: int | None = None,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
) -> PathResult:
    """Least angle regression and its relatives, from the empty model to least squares.

    The coefficients move so that the active columns stay equally correlated with the residual.
    Each row of the result is a knot, at λ = 2 maxⱼ |xⱼ′r|/sd(xⱼ).

    Parameters
    ----------
    method : {"lar", "lasso", "stagewise", "stepwise"}
        "lasso" also drops a coefficient that reaches zero, and so minimises RSS + λ Σ sd(xⱼ)|bⱼ|
        at every λ. "stagewise" never moves a coefficient against its correlation. "stepwise" adds
        the column that lowers the RSS most, and refits by least squares.
    max_steps : int, optional
        Stop after this many steps.
    formula, data, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`.

    Returns
    -------
    PathResult

    References
    ----------
    Efron, Hastie, Johnstone and Tibshirani (2004), Least angle regression, Annals of
    Statistics 32.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> hdmpy.lars("earnings ~ prize + age + earnings_1", data).table["size"].tolist()
    [0, 1, 2, 3]
    """
    check_choice("method", method, TITLES)
    design = build(pick(Model, locals()), data, capture_context(1))
    if max_steps is not None:
        check_count("max_steps", max_steps, 1)
    model = Shape().prepare(design)[1]
    gram, moments = model.problem.gram, model.problem.moments
    if method == "stepwise":
        steps = stepwise(gram, moments)
    else:
        steps = knots(gram, moments, np.ones(len(moments)), variant=method)
    found = list(islice(steps, max_steps and max_steps + 1))
    levels = 2 * np.sqrt(design.sample.nobs) * np.array([step[0] for step in found])
    levels[levels < 1e-10 * levels[0]] = 0
    path = collect(step[1:] for step in found)
    return _path_result(TITLES[method], Shape(), design, model, levels, path, None)


def _path_result(
    title: str,
    shape: Shape,
    design: Design,
    model: Penalised,
    levels: Array,
    path: Path,
    xi: float | None,
) -> PathResult:
    (used, coef), nobs = path, design.sample.nobs
    slopes = coef * reciprocal(model.problem.norms[used])
    rss = model.residual_squares(levels, path)
    degrees = model.degrees(levels, path) + nobs - model.problem.room
    count = len(design.controls) - len(model.objective.free)
    columns = {
        "lambda": levels,
        "size": (coef != 0).sum(axis=1),
        "df": degrees,
        "l1_norm": np.abs(slopes).sum(axis=1),
        "rsquared": np.round(1 - rss / squares(describe.variation(design)), 14) + 0.0,
        **criteria(rss, degrees, nobs, count, xi),
    }
    origin = Origin.of(design, fit=partial(_chosen_fit, shape))
    return PathResult(nobs, title, design.label(used), used, slopes, columns, origin)


def _chosen_fit(
    shape: Shape,
    design: Design,
    level: float,
    chosen: Index,
    slopes: Array,
    post: bool,
    reason: str,
) -> LassoResult:
    shape = replace(shape, post=post)
    return result_at(shape, design, shape.prepare(design)[1], level, chosen, slopes, reason)
