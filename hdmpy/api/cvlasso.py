"""Penalised regression with λ chosen by cross-validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from formulaic.utils.context import capture_context

from hdmpy.api.keywords import family_named
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.formula.roles import Fragment
from hdmpy.learners.folds import Rolling
from hdmpy.messages import check_count, check_flags, check_used
from hdmpy.results.label_penalised import cv_result
from hdmpy.results.lasso import CVResult
from hdmpy.toolbox import generalised
from hdmpy.toolbox.cross_validated import cross_validate, folds_for
from hdmpy.toolbox.shape import ByTerm, Shape, levels_of


def cvlasso(
    formula: str,
    data: Any,
    *,
    family: Literal["gaussian", "logit", "poisson"] = "gaussian",
    exposure: str | None = None,
    folds: int | str | Rolling = 10,
    l1_ratio: float | Sequence[float] = 1.0,
    lam: Sequence[float] | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    sqrt: bool = False,
    adaptive: bool | ByTerm = False,
    adaptive_power: float = 1.0,
    penalty_weights: ByTerm | None = None,
    ols: bool = False,
    post: bool = False,
    keep: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    cov_type: str | None = None,
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> CVResult:
    """Choose λ and α in `elastic_net`'s objective by the mean squared error of prediction.

    Each fold's fit recomputes the scaling, the adaptive weights and the fixed effects from its
    own training rows, and uses λ times their share of the sample.

    Parameters
    ----------
    folds : int, "loo", str or Rolling
        A number of random folds; leave-one-out; the column that holds each row's fold; or
        rolling windows. Given `cluster`, the first two hold out whole clusters.
    l1_ratio : float or sequence of float
        The values of α to try, each on its own grid of λ.
    ols : bool
        Also score least squares on the same folds, as `ols_error`.
    seed : int
        For random folds.
    lam, n_lambdas, lambda_min_ratio
        As in `lasso_path`. For α < 1 the default grid goes on until the ridge term is negligible.
    family, exposure, sqrt, adaptive, adaptive_power, penalty_weights
        As in `lasso`. A logit's or a Poisson model's error is its deviance.
    formula, data, post, keep, cluster, weights, cov_type, time, panel, missing
        As in `rlasso`.

    Returns
    -------
    CVResult
        The fit at `lambda_min`; ``select("1se")`` gives the sparser one.

    References
    ----------
    Ahrens, Hansen and Schaffer (2020), lassopack, Stata Journal 20.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> fit = hdmpy.cvlasso("earnings ~ . - lottery", data, l1_ratio=[0.5, 1])
    >>> fit.lambda_1se >= fit.lambda_min
    True
    """
    check_flags(ols=ols)
    check_used(family == "gaussian", 'family="gaussian"', ols=(ols, False))
    check_count("seed", seed, 0)
    ratios = np.ravel(l1_ratio).tolist()
    if not ratios:
        raise ValueError("l1_ratio must hold at least one number from 0 to 1.")
    shapes = [
        Shape(
            l1_ratio=ratio,
            sqrt=sqrt,
            adaptive=adaptive,
            adaptive_power=adaptive_power,
            penalty_weights=penalty_weights,
            post=post,
            family=family_named(family, exposure),
        )
        for ratio in ratios
    ]
    fold_column = None
    if isinstance(folds, Rolling):
        fold_column, time = folds.time, time or folds.time
    elif isinstance(folds, str) and folds != "loo":
        fold_column = folds
    model = Model(
        formula,
        keep=keep,
        cluster=cluster,
        weights=weights,
        cov_type=cov_type,
        time=time,
        panel=panel,
        missing=missing,
        extra={"folds": fold_column, "exposure": exposure},
        needs_memory='folds="loo" fits once for each row or cluster' if folds == "loo" else None,
    )
    with build(model, data, capture_context(1)) as design:
        levels = partial(
            levels_of, lam=lam, n_lambdas=n_lambdas, lambda_min_ratio=lambda_min_ratio, wide=True
        )
        folds_of = partial(folds_for, folds=folds, seed=seed)
        if shapes[0].family:
            found = generalised.cross_validate(design, shapes[0], levels, folds_of)
        else:
            found = cross_validate(design, shapes, levels, folds_of(design), with_ols=ols)
        return cv_result(found, folds)
