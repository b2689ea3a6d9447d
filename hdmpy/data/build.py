"""From a model and the user's data to a design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hdmpy.arrays import NOTHING, Index
from hdmpy.data.columns import Columns
from hdmpy.data.dependence import dependence
from hdmpy.data.design import Design
from hdmpy.data.factors import Factors
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping, fixed_effect, grouping, slope_variables
from hdmpy.data.lags import Timing
from hdmpy.data.mask import fix_sample
from hdmpy.data.memory import Memory
from hdmpy.data.model import Model
from hdmpy.data.overlaps import check_overlaps
from hdmpy.data.products import code_terms, product_slack
from hdmpy.data.table import Table
from hdmpy.data.text import holdings
from hdmpy.formula.roles import Roles, assign
from hdmpy.formula.syntax import Parts, from_hdm, parse
from hdmpy.formula.terms import Term, key, label
from hdmpy.linalg.row_order import RowOrder
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES
from hdmpy.rows.local import LocalRows


def build(model: Model, data: Any, caller: Mapping[str, Any] | None) -> Design:
    """Read the data once, and refuse what would give a misleading number."""
    # The terms and their roles.
    parts = parse(model.formula)
    _check_bracket(model, parts)
    factors = Factors(Table(data), Memory(), caller or {})
    keywords = {"weights": model.weights, "time": model.time, "panel": model.panel, **model.extra}
    roles = assign(
        parts, factors, model.treatment, model.keep, model.include, model.cluster, keywords
    )
    is_grouped = bool(roles.effects or roles.clusters)
    factors.memory.timing = Timing(
        roles.columns.get("time"), roles.columns.get("panel"), is_grouped
    )

    # The rows.
    columns = Columns(roles.regressors, factors)
    notes = check_overlaps(roles, factors, columns.other_terms)
    mask = fix_sample(roles, factors, columns, fill=model.missing == "indicator")
    model.check_time_is_used(factors.evaluator.uses_time)
    outcome = factors.vector(roles.outcome, "outcome")
    if outcome.min() == outcome.max():
        raise ValueError(f"The outcome {roles.outcome!r} is constant on the rows used.")
    rows = LocalRows(factors.nobs, width=sum(map(len, roles.regressors)))
    telling = [outcome]  # The vectors that tell the rows apart, for the fingerprint.

    sqrt_weights = ONES
    if "weights" in roles.columns:
        factors.weights = factors.vector(roles.columns["weights"], "weight")
        telling.append(np.sqrt(factors.weights / factors.weights.mean()))
        sqrt_weights = rows.attach(telling[-1])
    groupings, effects = [], []
    for absorbed in roles.effects:
        levels, codes = grouping(factors, absorbed.term)
        _check_levels(parts, levels, len(codes))
        groupings.append(levels)
        effects.append(fixed_effect(absorbed, factors, rows, codes))
        telling += [codes, *slope_variables(absorbed, factors)]

    # The columns.
    coded = code_terms(roles, factors, rows, effects)
    roles, groups = coded.roles, coded.roles.regressors
    groups[0] += mask.indicators
    columns.evaluate(groups, coded.codings, pruned={*groups[2], *groups[3]})
    rows = LocalRows(factors.nobs, width=int((~columns.is_sparse).sum()) + 1)
    errors = dependence(model, roles, factors, rows)
    _check_variation(roles, columns, factors)
    bounds = columns.starts[np.cumsum([0, *map(len, groups)])]
    controls, instruments, treatments, endogenous, kept_instruments, kept, intercept = map(
        np.arange, bounds[:-1], bounds[1:]
    )

    # A target and two candidates tell apart the rows that share an outcome.
    telling += list(columns.whole(np.concatenate([treatments[:1], endogenous[:1], controls[:2]])).T)
    levels_used = [levels.index for levels in groupings + errors.clusterings]
    fingerprint = Fingerprint.of(columns, [*telling, *errors.codes], levels_used)

    outcome_id = columns.append_outcome(outcome)
    sample = Sample(
        rows=rows,
        source=columns,
        score_variance=errors.score_variance,
        order=RowOrder(rows, columns, sqrt_weights),
        sqrt_weights=sqrt_weights,
        effects=effects,
        intercept=intercept,
        kept=kept,
        indicators=columns.indicators(),
        slack=product_slack(groups[2] + groups[3], factors),
    )
    return Design(
        model=replace(model, context=factors.memory.context),
        roles=roles,
        factors=factors,
        columns=columns,
        sample=sample,
        controls=controls,
        instruments=instruments,
        treatments=treatments,
        endogenous=endogenous,
        kept_instruments=kept_instruments,
        outcome=outcome_id,
        included=sample.with_indicators(_included(roles, columns, groups[0] + groups[1])),
        lower_order=coded.lower_order,
        parents={
            column: columns.ids(parents)
            for term, parents in coded.parents.items()
            for column in columns.ids([term]).tolist()
        },
        groupings=groupings,
        dependence=errors,
        fingerprint=fingerprint,
        lost=mask.lost,
        notes=notes + mask.notes,
    )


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


def _check_levels(parts: Parts, levels: Grouping, nobs: int) -> None:
    values = levels.index
    continuous = values.dtype.kind == "f" and (values != np.round(values)).any()
    if len(values) == nobs or (continuous and len(values) > nobs / 2):
        raise ValueError(
            f"The fixed effect {label(levels.term)!r} has {len(values):,} levels for "
            f"{nobs:,} rows, so it absorbs everything. {from_hdm(parts)}"
        )


def _check_variation(roles: Roles, columns: Columns, factors: Factors) -> None:
    """Refuse a target or kept term that is constant, which is usually a mistaken comparison."""
    has_constant = roles.intercept or any(effect.has_intercept for effect in roles.effects)
    for term in [term for term in roles.unpenalised_terms if term]:
        ids = columns.ids([term])
        if len(ids) > 1 and (len(term) == 1 or not any(map(factors.is_zero, term))):
            continue
        values = columns.whole(ids[:1])
        if len(ids) and (values.min() < values.max() or (values.any() and not has_constant)):
            continue
        # A list of controls from another program often brings its own column of ones.
        is_ones = label(term) in factors.table.plain and (values == 1).all()
        if is_ones and term in roles.kept and len(roles.kept) > 1:
            continue
        names = {name for factor in term for name in factors.variables(factor)}
        labelled = sorted(names.intersection(factors.table.position) - factors.table.plain)
        shown = [holdings(name, factors.series(name)) for name in labelled]
        raise ValueError(" ".join([f"{label(term)!r} is constant on the rows used.", *shown]))
