"""A model and its data as numbered columns, ready for any estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset, PerRow
from hdmpy.data.dependence import Dependence
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping
from hdmpy.data.model import Model
from hdmpy.data.prediction import Predictor, Probability, remember
from hdmpy.data.separated import Separated
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, label
from hdmpy.linalg.row_order import RowOrder
from hdmpy.linalg.sample import Sample
from hdmpy.messages import listing
from hdmpy.rows.column import Column


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """Columns are numbered by role, in the order of the attributes below.

    The candidates come first, so a candidate's number is also its place in the candidate matrix.
    The kept terms and the intercept, which the sample names, stand just before the outcome.

    Attributes
    ----------
    controls, instruments : the penalised ones.
    included : the candidates that every final regression contains.
    lower_order : the terms that are kept because a target is their product.
    parents : for a column of a product target or instrument, those of its lower-order terms.
    lost : the rows that each column's gaps cost.
    certainties : the directions that separate the rows which were set aside.
    """

    model: Model
    roles: Roles
    dataset: Dataset
    columns: Columns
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
    lost: dict[str, int]
    notes: list[str]
    certainties: tuple[Array, ...] = ()

    def __enter__(self) -> "Design":
        return self

    def __exit__(self, *exception: object) -> None:
        self.dataset.release()

    @property
    def names(self) -> list[str]:
        """Those of all columns but the outcome."""
        return self.columns.names

    def label(self, ids: Index) -> list[str]:
        return [self.names[column] for column in ids.tolist()]

    @cached_property
    def observed(self) -> Column:
        """The outcome as an unweighted vector."""
        return self.sample.unweighted.dense(self.outcome)[:, 0]

    def per_row(self, matrix: Column) -> PerRow:
        """Some columns on the sample's rows, for a result to show."""
        return self.dataset.per_row(self.sample.rows, matrix)

    def set_aside(self, separated: Separated) -> "Design":
        """The design without the rows that a logit predicts perfectly, which are counted."""
        if not separated:
            return self
        sample = self.sample.where(~separated.is_separated).normalised()
        terms = listing([label(term) for term in self._terms_of(np.array(separated.culprits))])
        reason = f"set aside as perfectly predicted by {terms}"
        return replace(
            self,
            sample=replace(sample, order=RowOrder(sample.rows, sample.source, sample.sqrt_weights)),
            dependence=self.dependence.on(sample.rows),
            lost=self.lost | {reason: self.lost.get(reason, 0) + separated.count},
            certainties=(*self.certainties, *separated.directions),
        )

    def _terms_of(self, ids: Index) -> list[Term]:
        owners = self.columns.starts.searchsorted(ids, side="right") - 1
        return [self.columns.terms[k] for k in sorted(set(owners.tolist()))]

    def predictor(self, ids: Index, coef: Array, effects: Sequence[Array]) -> Predictor:
        terms = self._terms_of(ids)
        absorbed = zip(self.roles.effects, self.groupings, effects, strict=True)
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

    def probability(self, log_odds: Predictor) -> Probability:
        """A logit's predictions, which are certain for rows like those that were set aside."""
        certainties = [self.predictor(c.nonzero()[0], c[c != 0], []) for c in self.certainties]
        return Probability(log_odds, certainties)
