"""A model and its data as arrays, ready for any estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import NOTHING, Array, Index
from hdmpy.formula.columns import Columns
from hdmpy.formula.factors import Factors
from hdmpy.formula.mask import fix_sample
from hdmpy.formula.memory import Memory
from hdmpy.formula.model import Model
from hdmpy.formula.periods import periods
from hdmpy.formula.prediction import Grouping, Predictor, grouping
from hdmpy.formula.roles import Roles, assign, check_overlaps
from hdmpy.formula.syntax import Parts, from_hdm, parse
from hdmpy.formula.table import Table
from hdmpy.formula.terms import key, label
from hdmpy.inference.covariance import Covariance
from hdmpy.matrix.errors import Errors, autocorrelated, clustered, independent
from hdmpy.matrix.sample import Sample
from hdmpy.messages import counted
from hdmpy.selection.folds import canonical_order
from hdmpy.selection.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Design:
    """Columns are numbered by role, in the order of the attributes below.

    The candidates come first, so a candidate's number is also its place in the candidate matrix.

    Attributes
    ----------
    outcome : on the sample's rows, unweighted.
    included : the candidates that every final regression contains.
    lost : the rows that each column's gaps cost.
    errors_text : the error structure in words.
    """

    model: Model
    roles: Roles
    factors: Factors
    columns: Columns
    sample: Sample
    outcome: Array
    controls: Index
    instruments: Index
    treatments: Index
    endogenous: Index
    kept_instruments: Index
    included: Index
    groupings: list[Grouping]
    lost: dict[str, int]
    errors_text: str
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.columns.names

    def label(self, ids: Index) -> list[str]:
        return [self.names[column] for column in ids.tolist()]

    @cached_property
    def response(self) -> Array:
        """The outcome, weighted as the sample's columns are."""
        return self.outcome * self.sample.root

    @property
    def index(self) -> pd.Index:
        index, rows = self.factors.table.index, self.factors.rows
        return index if rows is None else index[rows]

    @property
    def fingerprint(self) -> Array:
        """Sums that change if the data does."""
        return np.concatenate(
            [[len(self.names), self.response @ self.response], *self.columns.sums]
        )

    @cached_property
    def order(self) -> Index:
        return canonical_order(self.sample, self.outcome, np.arange(len(self.names)))

    def workspace(self, count: int) -> Workspace:
        """The first `count` columns as candidates."""
        return Workspace(self.sample, self.sample.candidates(count), lambda: self.order)

    def covariance(self, least_squares: bool = True) -> Covariance:
        model, sample = self.model, self.sample
        kind = model.cov_type
        if kind is None or kind == "cluster":
            leveraged = least_squares and not sample.effects and not sample.errors.clusters
            kind = "HC0" if not model.small_sample else "HC3" if leveraged else "HC1"
        return Covariance.of(sample, kind, model.small_sample)

    def predictor(self, ids: Index, coef: Array, effects: Sequence[Array]) -> Predictor:
        owners = self.columns.starts.searchsorted(ids, side="right") - 1
        terms = [self.columns.terms[k] for k in sorted(set(owners.tolist()))]
        return Predictor(
            terms,
            self.columns.reduced,
            replace(self.factors.memory, fitted=True),
            self.label(ids),
            coef,
            list(zip(self.groupings, effects, strict=True)),
        )


def build(model: Model, data: Any, caller: Mapping[str, Any] | None) -> Design:
    """Read the data once, and refuse what would give a misleading number."""
    parts = parse(model.formula)
    if model.instrumented and not parts.endogenous:
        advice = from_hdm(parts) if parts.effects else "Write y ~ controls + [d ~ instruments]."
        raise ValueError(f"ivlasso needs endogenous variables and instruments. {advice}")
    if parts.endogenous and not model.instrumented:
        raise ValueError("Only ivlasso takes the bracket [endogenous ~ instruments].")
    factors = Factors(Table(data), Memory(), caller or {})
    keywords = {"weights": model.weights, "time": model.time, "panel": model.panel, **model.extra}
    roles = assign(
        parts, factors, model.treatment, model.keep, model.include, model.cluster, keywords
    )

    groups = [list(terms.values()) for terms in roles.regressors]
    columns = Columns([term for terms in groups for term in terms], roles.reduced(), factors)
    notes = check_overlaps(roles, factors, columns.other_terms)
    lost, indicators = fix_sample(model, roles, factors, columns, groups, notes)
    if indicators:
        columns.insert(len(groups[0]), indicators)
        groups[0] += indicators

    outcome = factors.vector(roles.outcome, "outcome")
    if outcome.min() == outcome.max():
        raise ValueError(f"The outcome {roles.outcome!r} is constant on the rows used.")
    columns.evaluate()
    bounds = columns.starts[np.cumsum([0, *map(len, groups)])]
    controls, instruments, treatments, endogenous, kept_instruments, kept, intercept = map(
        np.arange, bounds[:-1], bounds[1:]
    )
    first = len(groups[0]) + len(groups[1])
    for k, term in enumerate(groups[2] + groups[3], start=first):
        if columns.starts[k] == columns.starts[k + 1]:
            raise ValueError(f"{label(term)!r} is constant on the rows used.")
    included = [
        np.arange(columns.starts[k], columns.starts[k + 1])
        for k, term in enumerate(groups[0] + groups[1] if roles.included else [])
        if key(term) in roles.included
    ]

    root = np.ones(factors.nobs)
    if "weights" in roles.columns:
        weights = factors.vector(roles.columns["weights"], "weight")
        root = np.sqrt(weights / weights.mean())
    absorbed = [grouping(factors, term) for term in roles.effects]
    _check_effects(parts, absorbed)
    errors, errors_text = _errors(model, roles, factors)
    sample = Sample(columns, root, errors, [codes for _, codes in absorbed], intercept, kept)
    return Design(
        replace(model, context=factors.memory.context),
        roles,
        factors,
        columns,
        sample,
        outcome,
        controls,
        instruments,
        treatments,
        endogenous,
        kept_instruments,
        np.concatenate([NOTHING, *included]),
        [levels for levels, _ in absorbed],
        lost,
        errors_text,
        notes,
    )


def _check_effects(parts: Parts, absorbed: list[tuple[Grouping, Index]]) -> None:
    for levels, codes in absorbed:
        values = levels.index
        continuous = values.dtype.kind == "f" and (values != np.round(values)).any()
        if len(values) == len(codes) or (continuous and len(values) > len(codes) / 2):
            raise ValueError(
                f"The fixed effect {label(levels.term)!r} has {len(values):,} levels for "
                f"{len(codes):,} rows, so it absorbs everything. {from_hdm(parts)}"
            )


def _errors(model: Model, roles: Roles, factors: Factors) -> tuple[Errors, str]:
    if len(roles.clusters) > 2:
        raise ValueError("cluster= takes one or two columns.")
    if roles.clusters:
        codes = [grouping(factors, term)[1] for term in roles.clusters]
        sizes = [
            f"{label(t)} ({c.max() + 1:,})" for t, c in zip(roles.clusters, codes, strict=True)
        ]
        if min(map(np.max, codes)) == 0:
            raise ValueError(
                f"There is only one cluster in {' and '.join(sizes)}. Inference needs many."
            )
        return clustered(codes), "clustered by " + " and ".join(sizes)
    if model.cov_type != "HAC":
        return independent(factors.nobs, model.cov_type != "nonrobust"), ""

    time, panel = roles.columns.get("time"), roles.columns.get("panel")
    if time is None:
        period = np.arange(factors.nobs) if factors.rows is None else factors.rows
    else:
        period = periods(time, factors.series(time))
    units = (
        np.zeros(factors.nobs, dtype=np.intp) if panel is None else grouping(factors, (panel,))[1]
    )
    length = len(pd.unique(period))
    # The rule of Newey and West (1994).
    bandwidth = int(4 * (length / 100) ** (2 / 9)) if model.bandwidth is None else model.bandwidth
    text = f"HAC, {model.kernel} kernel, {counted(bandwidth, 'lag')} of {time or 'row order'}"
    text += f" within {panel}" if panel else ", summed by period" * (length < factors.nobs)
    return autocorrelated(period, units, bandwidth, model.kernel), text
