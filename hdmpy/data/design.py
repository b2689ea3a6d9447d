"""A model and its data as arrays, ready for any estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import NOTHING, Array, Index
from hdmpy.data.columns import Columns
from hdmpy.data.dependence import Dependence, dependence
from hdmpy.data.factors import Factors
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping, fixed_effect, grouping
from hdmpy.data.lags import Timing
from hdmpy.data.mask import fix_sample
from hdmpy.data.memory import Memory
from hdmpy.data.model import Model
from hdmpy.data.overlaps import check_overlaps
from hdmpy.data.prediction import Predictor, Probability, remember
from hdmpy.data.products import code_terms, product_slack
from hdmpy.data.table import Table
from hdmpy.data.text import holdings
from hdmpy.formula.roles import Roles, assign
from hdmpy.formula.syntax import Parts, from_hdm, parse
from hdmpy.formula.terms import Term, key, label
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.logit import Separated
from hdmpy.learners.folds import canonical_order
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.sample import Sample
from hdmpy.messages import listing


@dataclass(frozen=True, eq=False)
class Design:
    """Columns are numbered by role, in the order of the attributes below.

    The candidates come first, so a candidate's number is also its place in the candidate matrix.

    Attributes
    ----------
    rows : the data's rows that are in the sample, if not all.
    outcome : on the sample's rows, unweighted.
    included : the candidates that every final regression contains.
    lower_order : the terms that are kept because a target is their product.
    parents : for a column of a product target or instrument, those of its lower-order terms.
    lost : the rows that each column's gaps cost.
    certainties : the directions that separate the rows which were set aside.
    """

    model: Model
    roles: Roles
    factors: Factors
    columns: Columns
    sample: Sample
    rows: Index | None
    outcome: Array
    controls: Index
    instruments: Index
    treatments: Index
    endogenous: Index
    kept_instruments: Index
    included: Index
    lower_order: list[Term]
    parents: dict[int, Index]
    groupings: list[Grouping]
    dependence: Dependence
    fingerprint: Fingerprint
    lost: dict[str, int]
    notes: list[str]
    certainties: tuple[Array, ...] = ()

    @property
    def names(self) -> list[str]:
        return self.columns.names

    def label(self, ids: Index) -> list[str]:
        return [self.names[column] for column in ids.tolist()]

    @cached_property
    def response(self) -> Array:
        """The outcome, weighted as the sample's columns are."""
        return self.outcome * self.sample.root

    def unweighted(self, ids: Index) -> Array:
        """Some columns on the sample's rows, as the data has them."""
        return self.columns.dense(ids, self.sample.rows)

    @property
    def index(self) -> pd.Index:
        index = self.factors.table.index
        return index if self.rows is None else index[self.rows]

    @cached_property
    def order(self) -> Index:
        return canonical_order(self.sample, self.outcome, np.arange(len(self.names)))

    def set_aside(self, separated: Separated) -> "Design":
        """The design without the rows that a logit predicts perfectly, which are counted."""
        if not separated:
            return self
        rows = np.flatnonzero(~separated.rows)
        terms = listing([label(term) for term in self._terms_of(np.array(separated.culprits))])
        reason = f"set aside as perfectly predicted by {terms}"
        return replace(
            self,
            sample=self.sample.take(rows).normalised(),
            rows=rows if self.rows is None else self.rows[rows],
            outcome=self.outcome[rows],
            dependence=self.dependence.take(rows),
            lost=self.lost | {reason: self.lost.get(reason, 0) + int(separated.rows.sum())},
            certainties=(*self.certainties, *separated.directions),
        )

    def _terms_of(self, ids: Index) -> list[Term]:
        owners = self.columns.starts.searchsorted(ids, side="right") - 1
        return [self.columns.terms[k] for k in sorted(set(owners.tolist()))]

    def workspace(self, count: int) -> Workspace:
        """The first `count` columns as candidates."""
        return Workspace(self.sample, self.sample.candidates(count), lambda: self.order)

    def covariance(self, least_squares: bool = True) -> Covariance:
        model, sample = self.model, self.sample
        kind = "HAC" if model.is_serial else model.cov_type
        if not model.small_sample:
            kind = "HC0" if kind in (None, "cluster") else kind
        elif sample.errors.clusters and kind in (None, "cluster", "HC1"):
            kind = "CR1"
        elif kind is None:
            kind = "HC3" if least_squares and not sample.effects else "HC1"
        adapts = model.cov_type is None and model.small_sample
        return Covariance.of(sample, str(kind), model.small_sample, adapts)

    def predictor(self, ids: Index, coef: Array, effects: Sequence[Array]) -> Predictor:
        terms = self._terms_of(ids)
        absorbed = zip(self.roles.effects, self.groupings, effects, strict=True)
        return Predictor(
            terms=terms,
            codings=self.columns.codings,
            memory=remember(self.factors, [*terms, *(e.slopes for e in self.roles.effects)]),
            labels=self.label(ids),
            coef=coef,
            effects=list(absorbed),
        )

    def probability(self, log_odds: Predictor) -> Probability:
        """A logit's predictions, which are certain for rows like those that were set aside."""
        certainties = [self.predictor(c.nonzero()[0], c[c != 0], []) for c in self.certainties]
        return Probability(log_odds, certainties)


def build(model: Model, data: Any, caller: Mapping[str, Any] | None) -> Design:
    """Read the data once, and refuse what would give a misleading number."""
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
    root = np.ones(factors.nobs)
    if "weights" in roles.columns:
        factors.weights = factors.vector(roles.columns["weights"], "weight")
        root = np.sqrt(factors.weights / factors.weights.mean())
    groupings, effects = [], []
    for absorbed in roles.effects:
        levels, codes = grouping(factors, absorbed.term)
        _check_levels(parts, levels, len(codes))
        groupings.append(levels)
        effects.append(fixed_effect(absorbed, factors, codes))
    errors = dependence(model, roles, factors)

    # The columns.
    coded = code_terms(roles, factors, effects)
    roles, groups = coded.roles, coded.roles.regressors
    groups[0] += mask.indicators
    columns.evaluate(groups, coded.codings, pruned={*groups[2], *groups[3]})
    _check_variation(roles, columns, factors)
    bounds = columns.starts[np.cumsum([0, *map(len, groups)])]
    controls, instruments, treatments, endogenous, kept_instruments, kept, intercept = map(
        np.arange, bounds[:-1], bounds[1:]
    )
    sample = Sample(
        source=columns,
        root=root,
        errors=errors.errors,
        effects=effects,
        intercept=intercept,
        kept=kept,
        indicators=columns.indicators(),
        slack=product_slack(groups[2] + groups[3], factors),
    )
    included = (
        [t for t in groups[0] + groups[1] if key(t) in roles.included] if roles.included else []
    )

    # A target and two candidates tell apart the rows that share an outcome.
    telling = np.concatenate([treatments[:1], endogenous[:1], controls[:2]])
    keys = [outcome, root, *columns.dense(telling, None).T, *errors.codes]
    keys += [values for effect in effects for values in (effect.codes, *effect.slopes)]
    return Design(
        model=replace(model, context=factors.memory.context),
        roles=roles,
        factors=factors,
        columns=columns,
        sample=sample,
        rows=factors.rows,
        outcome=outcome,
        controls=controls,
        instruments=instruments,
        treatments=treatments,
        endogenous=endogenous,
        kept_instruments=kept_instruments,
        included=sample.with_indicators(columns.ids(included)) if included else NOTHING,
        lower_order=coded.lower_order,
        parents={
            column: columns.ids(parents)
            for term, parents in coded.parents.items()
            for column in columns.ids([term]).tolist()
        },
        groupings=groupings,
        dependence=errors,
        fingerprint=Fingerprint.of(
            columns, keys, [levels.index for levels in groupings + errors.clusterings]
        ),
        lost=mask.lost,
        notes=notes + mask.notes,
    )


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
        values = columns.dense(ids[:1], None)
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
