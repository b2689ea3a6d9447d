"""From a model and the user's data to a design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_dask_dataframe

from hdmpy.arrays import NOTHING, Index
from hdmpy.data import moments
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset
from hdmpy.data.dependence import dependence
from hdmpy.data.design import Design
from hdmpy.data.factors import Factors
from hdmpy.data.grouping import Grouping
from hdmpy.data.in_memory import InMemory
from hdmpy.data.lags import Timing
from hdmpy.data.model import Model
from hdmpy.data.overlaps import check_overlaps
from hdmpy.data.products import code_terms, product_slack
from hdmpy.data.variation import check_variation
from hdmpy.formula.absorbed import Absorbed
from hdmpy.formula.roles import Roles, assign, with_dummies
from hdmpy.formula.syntax import Parts, from_hdm, parse
from hdmpy.formula.terms import Term, key, label
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.row_order import RowOrder
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES, Column, derive


def build(model: Model, data: Any, caller: Mapping[str, Any] | None) -> Design:
    """Read the data, and refuse what would give a misleading number.

    Use the design in a ``with`` statement, so that nothing stays held on a cluster.
    """
    parts = parse(model.formula)
    _check_bracket(model, parts)
    check_place(model.needs_memory, data)
    dataset = open_dataset(data, caller)
    try:
        return _design(model, parts, dataset)
    except BaseException:
        dataset.release()
        raise


def check_place(needs_memory: str | None, data: Any) -> None:
    if needs_memory and is_dask_dataframe(data):
        raise ValueError(f"{needs_memory}, so it takes no Dask DataFrame.")


def open_dataset(data: Any, caller: Mapping[str, Any] | None) -> Dataset:
    if not is_dask_dataframe(data):
        return InMemory(data, caller or {})
    from hdmpy.data.partitioned.dataset import Partitioned

    return Partitioned(data, caller or {})


def read_roles(model: Model, parts: Parts, dataset: Dataset) -> Roles:
    """The terms and their roles. No rows are read."""
    factors = dataset.factors
    roles = assign(
        parts,
        factors,
        treatment=model.treatment,
        keep=model.keep,
        include=model.include,
        cluster=model.cluster,
        columns={"weights": model.weights, "time": model.time, "panel": model.panel, **model.extra},
        moderators=model.moderators,
        subgroups=model.subgroups,
    )
    if model.is_staggered:
        _check_staggered(roles)
    if len(roles.outcomes) > 1 and not (roles.treatments or roles.endogenous):
        raise ValueError(
            "Only the estimators of effects take several outcomes. For a sum write I(a + b)."
        )
    if model.outcomes is not None:
        outcomes = [roles.outcomes[k] for k in model.outcomes]
        roles = replace(roles, outcome=(outcomes or roles.outcomes)[0], outcomes=outcomes)
    is_grouped = bool(roles.effects or roles.clusters)
    if roles.effects and not model.absorbs:
        roles = with_dummies(roles)
    factors.memory.timing = Timing(
        roles.columns.get("time"), roles.columns.get("panel"), is_grouped, not model.is_staggered
    )
    return roles


def _design(model: Model, parts: Parts, dataset: Dataset) -> Design:
    factors, roles = dataset.factors, read_roles(model, parts, dataset)

    # The rows.
    columns = Columns(roles.regressors, factors)
    notes = check_overlaps(roles, factors, columns.other_terms)
    mask, columns = dataset.fix_sample(model, roles, columns)
    model.check_time_is_used(dataset.factors.evaluator.uses_time)
    sqrt_weights = ONES
    if weights := roles.columns.get("weights"):
        mean = dataset.sum(moments.sums, weights)[0] / dataset.nobs
        sqrt_weights = dataset.column(moments.sqrt_weights, weights, mean)
    effects = [_fixed_effect(parts, dataset, absorbed) for absorbed in roles.effects]

    # The columns.
    coded = code_terms(roles, dataset, effects)
    roles, groups = coded.roles, coded.roles.regressors
    groups[0] += mask.indicators
    targets = groups[2] + groups[3]
    source = dataset.source(columns, groups, coded.codings, set(targets), roles.outcomes)
    rows = dataset.rows(width=int((~source.is_sparse).sum()))
    errors = dependence(model, roles, dataset, rows)
    bounds = columns.starts[np.cumsum([0, *map(len, groups)])]
    controls, instruments, treatments, endogenous, kept_instruments, kept, intercept = map(
        np.arange, bounds[:-1], bounds[1:], strict=True
    )

    folds = roles.columns.get("folds")
    sample = Sample(
        rows=rows,
        source=source,
        score_variance=errors.score_variance,
        order=RowOrder(
            rows, source, sqrt_weights, outcome=len(columns.names), regressors=len(columns.names)
        ),
        sqrt_weights=sqrt_weights,
        effects=effects,
        intercept=intercept,
        kept=kept,
        indicators=columns.indicators(),
        slack=product_slack(targets, dataset),
        folds=dataset.grouping((folds,))[1] if folds else None,
    )
    two_values = check_variation(roles, columns, dataset, sample)
    telling = np.concatenate([treatments[:1], endogenous[:1], controls[:2]])
    return Design(
        model=replace(model, context=dataset.factors.memory.context),
        roles=roles,
        dataset=dataset,
        columns=columns,
        names=columns.names,
        sample=sample,
        controls=controls,
        instruments=instruments,
        treatments=treatments,
        endogenous=endogenous,
        kept_instruments=kept_instruments,
        outcome=np.array([len(columns.names)]),
        included=sample.with_indicators(_included(roles, columns, groups[0] + groups[1])),
        lower_order=coded.lower_order,
        parents={
            column: columns.ids(parents)
            for term, parents in coded.parents.items()
            for column in columns.ids([term]).tolist()
        },
        groupings=[dataset.grouping(absorbed.term)[0] for absorbed in roles.effects],
        dependence=errors,
        fingerprint=dataset.fingerprint(columns, telling),
        offset=_offset(dataset, roles.columns.get("exposure")),
        alone=mask.alone,
        lost=mask.lost,
        notes=notes + mask.notes,
        two_values=two_values,
    )


def _offset(dataset: Dataset, exposure: str | None) -> Column | None:
    if exposure is None:
        return None
    negative_least, _ = dataset.sum(moments.bounds, exposure, "exposure")
    if negative_least >= 0:
        raise ValueError(
            f"The exposure {exposure!r} must be positive, but is as low as {0 - negative_least:g}. "
            "Give it in levels, not in logs, and drop the rows that were never exposed."
        )
    return derive(np.log, dataset.column(Factors.vector, exposure, "exposure"))


def _fixed_effect(parts: Parts, dataset: Dataset, absorbed: Absorbed) -> FixedEffect:
    levels, groups = dataset.grouping(absorbed.term)
    _check_levels(parts, levels, dataset.nobs)
    slopes = (dataset.column(Factors.vector, own, "slope variable") for own in absorbed.slopes)
    return FixedEffect(groups, tuple(slopes), absorbed.has_intercept)


def _included(roles: Roles, columns: Columns, candidates: list[Term]) -> Index:
    if not roles.included:
        return NOTHING
    return columns.ids(term for term in candidates if key(term) in roles.included)


def _check_bracket(model: Model, parts: Parts) -> None:
    if model.instrumented and not parts.endogenous:
        advice = from_hdm(parts) if parts.effects else "Write y ~ controls + [d ~ instruments]."
        raise ValueError(f"ivlasso needs endogenous variables and instruments. {advice}")
    if parts.endogenous and not model.instrumented:
        raise ValueError("Only ivlasso takes the bracket [endogenous ~ instruments].")


def _check_staggered(roles: Roles) -> None:
    if len(roles.outcomes) > 1:
        raise ValueError("didlasso takes one outcome in each call. For a sum write I(a + b).")
    if roles.effects:
        raise ValueError(
            "didlasso takes nothing after |, since its differences remove the effects of units and "
            'periods. For a trend in each region write keep="C(region)".'
        )
    if not roles.intercept:
        raise ValueError("didlasso needs the intercept.")
    if len(roles.clusters) > 1:
        raise ValueError("didlasso takes one clustering. A unit's rows are in one cluster anyway.")


def _check_levels(parts: Parts, levels: Grouping, nobs: int) -> None:
    values = levels.index
    continuous = values.dtype.kind == "f" and (values != np.round(values)).any()
    if len(values) == nobs or (continuous and len(values) > nobs / 2):
        raise ValueError(
            f"The fixed effect {label(levels.term)!r} has {len(values):,} levels for "
            f"{nobs:,} rows, so it absorbs everything. {from_hdm(parts)}"
        )
