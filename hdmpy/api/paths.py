"""Whole coefficient paths: on a grid, or from knot to knot."""

from collections.abc import Sequence
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import family_named
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.formula.roles import Fragment
from hdmpy.messages import check_between, check_choice, check_count
from hdmpy.report.penalised import PATH_TITLES, shape_name
from hdmpy.results.label_penalised import glm_path_result, path_result
from hdmpy.results.path import PathResult
from hdmpy.toolbox import generalised
from hdmpy.toolbox.paths import PathFit, knot_to_knot
from hdmpy.toolbox.shape import ByTerm, Shape, levels_of


def lasso_path(
    formula: str,
    data: Any,
    *,
    family: Literal["gaussian", "logit", "poisson"] = "gaussian",
    exposure: str | None = None,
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
    family, exposure, sqrt, adaptive, adaptive_power, penalty_weights, algorithm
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
    shape = Shape(
        l1_ratio=l1_ratio,
        sqrt=sqrt,
        adaptive=adaptive,
        adaptive_power=adaptive_power,
        penalty_weights=penalty_weights,
        algorithm=algorithm,
        family=family_named(family, exposure),
    )
    if ebic_xi is not None:
        check_between("ebic_xi", ebic_xi, 0, 1, closed=True)
    model = Model(
        formula,
        keep=keep,
        cluster=cluster,
        weights=weights,
        cov_type=cov_type,
        time=time,
        panel=panel,
        missing=missing,
        extra={"exposure": exposure},
    )
    with build(model, data, capture_context(1)) as design:
        if shape.family:
            rest, of_glm = generalised.prepare(shape, design)
            levels = levels_of(of_glm, lam, n_lambdas, lambda_min_ratio)
            return glm_path_result(rest, shape, of_glm, levels, ebic_xi)
        _, penalised = shape.prepare(design, is_path=True)
        levels = levels_of(penalised, lam, n_lambdas, lambda_min_ratio)
        fit = PathFit(design, shape, penalised, levels, penalised.path(levels))
        return path_result(fit, f"{shape_name(shape)} path", ebic_xi)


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
    check_choice("method", method, PATH_TITLES)
    if max_steps is not None:
        check_count("max_steps", max_steps, 1)
    model = Model(
        formula,
        keep=keep,
        cluster=cluster,
        weights=weights,
        cov_type=cov_type,
        time=time,
        panel=panel,
        missing=missing,
    )
    with build(model, data, capture_context(1)) as design:
        return path_result(knot_to_knot(design, method, max_steps), PATH_TITLES[method])
