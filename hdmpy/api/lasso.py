"""The Lasso, ridge and the elastic net at a given λ."""

from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import family_named
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.formula.roles import Fragment
from hdmpy.results.label_penalised import result_at
from hdmpy.results.lasso import LassoResult
from hdmpy.toolbox.shape import ByTerm, Shape


def lasso(
    formula: str,
    data: Any,
    *,
    lam: float,
    family: Literal["gaussian", "logit", "poisson"] = "gaussian",
    exposure: str | None = None,
    sqrt: bool = False,
    adaptive: bool | ByTerm = False,
    adaptive_power: float = 1.0,
    penalty_weights: ByTerm | None = None,
    algorithm: Literal["active_set", "coordinate_descent"] = "active_set",
    post: bool = False,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
) -> LassoResult:
    """The Lasso at a given λ: minimises RSS + λ Σ ψⱼ|bⱼ|, with ψⱼ = sd(xⱼ).

    Parameters
    ----------
    lam : float
        λ, on Stata's scale: 2n times scikit-learn's alpha or glmnet's lambda.
    family : {"gaussian", "logit", "poisson"}
        The last two put their deviance in place of RSS. They take only the plain Lasso.
    exposure : str, optional
        For "poisson", the column of time or population at risk, in levels.
    sqrt : bool
        Minimise √(RSS/n) + (λ/n) Σ ψⱼ|bⱼ| instead.
    adaptive : bool, dict or Series
        Use ψⱼ = 1/|b̃ⱼ|. With True, b̃ is OLS, or one-regressor slopes when p ≥ n. Otherwise give
        b̃ by name, such as another fit's `params`; terms without a value are left out.
    adaptive_power : float
        θ in ψⱼ = sd(xⱼ)/|b̃ⱼ sd(xⱼ)|^θ.
    penalty_weights : dict or Series, optional
        Multipliers of the penalty, by term or column. Zero frees a term; infinity excludes it.
    algorithm : {"active_set", "coordinate_descent"}
        The exact solver, or the slower soft-thresholding that courses teach.
    formula, data, post, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`. Standard errors belong to the refit alone.

    Returns
    -------
    LassoResult
        With the OLS refit in `post_params`.

    References
    ----------
    Tibshirani (1996), Regression shrinkage and selection via the lasso, Journal of the Royal
    Statistical Society B 58. Zou (2006), The adaptive lasso and its oracle properties, Journal of
    the American Statistical Association 101.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> hdmpy.lasso("earnings ~ age + male + earnings_1", data, lam=10_000).selected
    ['earnings_1']
    """
    shape = Shape(
        sqrt=sqrt,
        adaptive=adaptive,
        adaptive_power=adaptive_power,
        penalty_weights=penalty_weights,
        algorithm=algorithm,
        post=post,
        family=family_named(family, exposure),
    )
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
    model.check_errors_are_used(post, in_selection=False)
    with build(model, data, capture_context(1)) as design:
        return result_at(shape, design, lam)


def ridge(
    formula: str,
    data: Any,
    *,
    lam: float,
    penalty_weights: ByTerm | None = None,
    post: bool = False,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
) -> LassoResult:
    """Ridge regression at a given λ: minimises RSS + ½ λ Σ sd(xⱼ)² bⱼ².

    Parameters
    ----------
    lam, penalty_weights
        As in `lasso`.
    formula, data, post, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`.

    Returns
    -------
    LassoResult

    References
    ----------
    Hoerl and Kennard (1970), Ridge regression, Technometrics 12.

    Examples
    --------
    With one regressor, λ = 2n halves the OLS slope.

    >>> import hdmpy
    >>> fit = hdmpy.ridge("earnings ~ age", hdmpy.datasets.make_lottery(1000), lam=2000)
    >>> print(round(fit.params["age"] / fit.post_params["age"], 6))
    0.5
    """
    shape = Shape(l1_ratio=0, penalty_weights=penalty_weights, post=post)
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
    model.check_errors_are_used(post, in_selection=False)
    with build(model, data, capture_context(1)) as design:
        return result_at(shape, design, lam)


def elastic_net(
    formula: str,
    data: Any,
    *,
    lam: float,
    l1_ratio: float = 0.5,
    rescale: bool = False,
    adaptive: bool | ByTerm = False,
    adaptive_power: float = 1.0,
    penalty_weights: ByTerm | None = None,
    post: bool = False,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
) -> LassoResult:
    """The elastic net: minimises RSS + λ[α Σ ψⱼ|bⱼ| + ½(1 − α) Σ sd(xⱼ)² bⱼ²].

    Parameters
    ----------
    l1_ratio : float
        α: one is the Lasso and zero is ridge.
    rescale : bool
        Undo the double shrinkage as Zou and Hastie do, multiplying slopes by 1 + λ(1 − α)/2n.
    lam, adaptive, adaptive_power, penalty_weights
        As in `lasso`.
    formula, data, post, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`.

    Returns
    -------
    LassoResult

    References
    ----------
    Zou and Hastie (2005), Regularization and variable selection via the elastic net, Journal of
    the Royal Statistical Society B 67.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> hdmpy.elastic_net("earnings ~ male + earnings_1 + earnings_2", data, lam=15_000).selected
    ['earnings_1', 'earnings_2']
    """
    shape = Shape(
        l1_ratio=l1_ratio,
        rescale=rescale,
        adaptive=adaptive,
        adaptive_power=adaptive_power,
        penalty_weights=penalty_weights,
        post=post,
    )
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
    model.check_errors_are_used(post, in_selection=False)
    with build(model, data, capture_context(1)) as design:
        return result_at(shape, design, lam)
