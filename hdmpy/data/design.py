"""A model and its data as numbered columns, ready for any estimator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset, PerRow
from hdmpy.data.dependence import Dependence
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping
from hdmpy.data.model import Model
from hdmpy.data.prediction import Mean, Predictor, remember
from hdmpy.data.separated import Separated
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, key, label
from hdmpy.linalg.index import LinearIndex
from hdmpy.linalg.sample import Sample
from hdmpy.messages import listing, nearest
from hdmpy.rows.column import Column


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """Columns are numbered by role, in the order of the attributes below.

    The candidates come first, so a candidate's number is also its place in the candidate matrix.
    The kept terms and the intercept, which the sample names, stand just before the outcome.

    Attributes
    ----------
    names : those of the columns before the outcome.
    controls, instruments : the penalised ones.
    included : the candidates that every final regression contains.
    lower_order : the terms that are kept because a target is their product.
    parents : for a column of a product target or instrument, those of its lower-order terms.
    alone : as in `Mask`.
    lost : the rows that each column's gaps cost.
    two_values : for a target's column that has just two values, the lesser and the greater.
    offset : the log of the exposure, if there is one.
    certainties : the directions that separate the rows which were set aside.
    """

    model: Model
    roles: Roles
    dataset: Dataset
    columns: Columns
    names: list[str]
    sample: Sample
    controls: Index
    instruments: Index
    treatments: Index
    endogenous: Index
    kept_instruments: Index
    outcome: Index
    included: Index
    lower_order: list[Term]
    parents: dict[int, Index]
    groupings: list[Grouping]
    dependence: Dependence
    fingerprint: Fingerprint
    alone: Mapping[str, int]
    lost: dict[str, int]
    notes: list[str]
    two_values: dict[int, tuple[float, float]]
    offset: Column | None = None
    certainties: tuple[LinearIndex, ...] = ()

    def __enter__(self) -> Design:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dataset.release()

    def label(self, ids: Index) -> list[str]:
        return [self.names[column] for column in ids.tolist()]

    @cached_property
    def observed(self) -> Column:
        """The outcome as an unweighted vector."""
        return self.sample.unweighted.dense(self.outcome)[:, 0]

    def per_row(self, matrix: Column) -> PerRow:
        """Some columns on the sample's rows, for a result to show."""
        return self.dataset.per_row(self.sample.rows, matrix)

    def for_outcome(self, outcome: str) -> Design:
        """The design of one of the outcomes that share these rows."""
        if len(self.roles.outcomes) == 1:
            return self
        column, factors = len(self.names) + self.roles.outcomes.index(outcome), self.dataset.factors
        of_others = factors.read_by(self.roles.outcomes) - factors.read_by([outcome])
        return replace(
            self,
            roles=replace(self.roles, outcome=outcome),
            sample=self.sample.ordered_by(column),
            outcome=np.array([column]),
            lost={name: count for name, count in self.lost.items() if name not in of_others},
        )

    def controls_from(self, variables: Sequence[str]) -> Index:
        """The candidate and kept controls that are made from any of some columns or terms."""
        factors, roles, ids = self.dataset.factors, self.roles, []
        controls = union(self.controls, self.sample.kept)
        terms = [
            term
            for term in self.columns.terms
            if key(term) in roles.controls or key(term) in roles.kept
        ]
        for name in variables:
            own = [term for term in terms if name == label(term) or name in factors.read_by(term)]
            named = [k for k in controls.tolist() if self.names[k] == name]
            if not (own or named):
                known = factors.read_by(*terms)
                advice = f"The nearest are {nearest(name, known)}." if known else "There are none."
                raise ValueError(f"{name!r} is not among the controls. {advice}")
            ids += [self.columns.ids(own), np.array(named, dtype=np.intp)]
        return self.sample.with_indicators(union(*ids))

    def without(self, ids: Index) -> Design:
        """The design on the same rows, in which some controls take no part."""
        return replace(self, sample=self.sample.without(ids), included=without(self.included, ids))

    def set_aside(self, separated: Separated) -> Design:
        """The design without the rows that a GLM predicts perfectly, which are counted."""
        if not separated:
            return self
        sample = self.sample.where(~separated.is_separated).normalised()
        order = replace(sample.order, rows=sample.rows, sqrt_weights=sample.sqrt_weights)
        terms = [
            label(term) for term in self._terms_of(np.array(separated.culprits, dtype=np.intp))
        ]
        terms += self.effect_names(separated.guilty_effects)
        reason = f"set aside as perfectly predicted by {listing(terms)}"
        return replace(
            self,
            sample=replace(sample, order=order),
            dependence=self.dependence.on(sample.rows),
            lost=self.lost | {reason: self.lost.get(reason, 0) + separated.count},
            certainties=(*self.certainties, *separated.directions),
        )

    def effect_names(self, places: Iterable[int]) -> list[str]:
        return [str(self.roles.effects[place]) for place in sorted(set(places))]

    def _terms_of(self, ids: Index) -> list[Term]:
        owners = self.columns.starts.searchsorted(ids, side="right") - 1
        return [self.columns.terms[k] for k in sorted(set(owners.tolist()))]

    def predictor(self, ids: Index, coef: Array, effects: Sequence[Array]) -> Predictor:
        terms = self._terms_of(ids)
        absorbed = zip(self.roles.effects, self.groupings, effects, strict=bool(effects))
        return Predictor(
            terms=terms,
            codings=self.columns.codings,
            memory=remember(
                self.dataset.factors, [*terms, *(e.slopes for e in self.roles.effects)]
            ),
            labels=self.label(ids),
            coef=coef,
            effects=list(absorbed),
        )

    def mean(self, inverse_link: Callable[[Array], Array], linear: Predictor) -> Mean:
        """A GLM's predictions, which are certain for rows like those that were set aside."""
        certainties = [
            self.predictor(own.coef.nonzero()[0], own.coef[own.coef != 0], own.effects)
            for own in self.certainties
        ]
        exposure = None
        if name := self.roles.columns.get("exposure"):
            memory = remember(self.dataset.factors, [(name,)])
            exposure = Predictor([(name,)], {}, memory, [name], np.ones(1), ())
        return Mean(inverse_link, linear, certainties, exposure)
