"""Penalised regression with λ chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context

from hdmpy.data.design import Design, build
from hdmpy.data.grouping import grouping
from hdmpy.data.model import Model
from hdmpy.data.periods import periods
from hdmpy.estimators.penalised import ByTerm, Shape, levels_of, solved_at
from hdmpy.estimators.plan import pick
from hdmpy.formula.roles import Fragment
from hdmpy.learners.folds import Folds, Rolling, random_folds, rolling_folds
from hdmpy.learners.objective import Objective, Penalised
from hdmpy.learners.validation import choose, fold_errors
from hdmpy.messages import check_count, check_flags
from hdmpy.results.lasso import CVResult


def cvlasso(
    formula: str,
    data: Any,
    *,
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
    sqrt, adaptive, adaptive_power, penalty_weights
        As in `lasso`.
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
    arguments = dict(locals())
    check_flags(ols=ols)
    check_count("seed", seed, 0)
    shapes = [
        pick(Shape, arguments, l1_ratio=ratio) for ratio in np.ravel(l1_ratio).tolist() or [None]
    ]
    column = folds.time if isinstance(folds, Rolling) else folds if isinstance(folds, str) else None
    extra = {"folds": None if folds == "loo" else column}
    if isinstance(folds, Rolling) and time is None:
        arguments["time"] = folds.time
    design = build(pick(Model, arguments, extra=extra), data, capture_context(1))
    splits, scheme = _folds(design, folds, seed)

    work, first = shapes[0].prepare(design)
    models = [
        Penalised(first.problem, replace(first.objective, l1_ratio=s.l1_ratio)) for s in shapes
    ]
    grids = [
        (m.objective, levels_of(m, lam, n_lambdas, lambda_min_ratio, wide=True)) for m in models
    ]
    unpenalised = [(Objective(first.objective.weights, l1_ratio=0), np.zeros(1))] * ols
    errors = fold_errors(work, design.response, first.problem, grids + unpenalised, splits)
    if first.problem.total and not errors[0].any():
        raise ValueError(
            "Every held-out row is alone in a fixed effect, so no error can be measured."
        )

    curves = [choose(found) for found in errors[: len(grids)]]
    best = int(np.argmin([mean[least] for mean, _, least, _ in curves]))
    (mean, spread, least, sparser), levels = curves[best], grids[best][1]
    ols_error = float(errors[-1].mean()) if ols else np.nan
    text = f"{scheme}; error {mean[least]:.5g} (se {spread[least]:.3g})"
    text += f"; lambda_1se = {levels[sparser]:.5g}"
    text += f"; OLS error {ols_error:.5g}" * ols
    text += "; lambda is the grid's smallest, so a lower one may do better" * (
        least == len(levels) - 1 > 0
    )
    fit = solved_at(
        shapes[best],
        design,
        models[best],
        levels[least],
        reason="cross-validated",
        findings=(("Cross-validation", text),),
    )
    table = {
        "l1_ratio": np.repeat(
            [float(s.l1_ratio) for s in shapes], [len(grid) for _, grid in grids]
        ),
        "lambda": np.concatenate([grid for _, grid in grids]),
        "mse": np.concatenate([curve[0] for curve in curves]),
        "se": np.concatenate([curve[1] for curve in curves]),
    }
    return CVResult(
        **{field.name: getattr(fit, field.name) for field in fields(fit)},
        lambda_min=float(levels[least]),
        lambda_1se=float(levels[sparser]),
        l1_ratio=shapes[best].l1_ratio,
        ols_error=ols_error,
        _errors_table=table,
        _folds=splits.labels,
    )


def _folds(design: Design, folds: int | str | Rolling, seed: int) -> tuple[Folds, str]:
    errors, column = design.sample.errors, design.roles.columns.get("folds", "")
    unit = "cluster" if errors.clusters else "row"
    if isinstance(folds, Rolling):
        times = design.factors.series(column)
        period = periods(column, times)
        if folds.origin is None:
            origin = int(np.median(pd.unique(period)))
        else:
            origin = int(period[(times <= folds.origin).to_numpy()].max(initial=-1))
        splits = rolling_folds(period, origin, folds)
        return splits, f"{len(splits)} rolling windows, {folds.horizon} ahead"
    if folds == "loo":
        return Folds(
            errors.clusters[0] if errors.clusters else np.arange(len(design.outcome))
        ), f"leave one {unit} out"
    if isinstance(folds, str):
        splits = Folds(grouping(design.factors, (column,))[1])
        if len(splits) < 2:
            raise ValueError(f"The column of folds {folds!r} needs at least two values.")
        return splits, f"{len(splits)} folds from {folds}"
    check_count("folds", folds, 2)
    return random_folds(
        errors, design.order, folds, np.random.default_rng(seed)
    ), f"{folds} folds of {unit}s"
