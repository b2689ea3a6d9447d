"""A fitted equation applied to new data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Protocol

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.columns import Columns
from hdmpy.data.encodings import Levels
from hdmpy.data.factors import Factors
from hdmpy.data.grouping import Grouping, known_codes
from hdmpy.data.mask import complete, find_gaps
from hdmpy.data.memory import Memory
from hdmpy.data.table import Table
from hdmpy.formula.absorbed import Absorbed
from hdmpy.formula.coding import Coding
from hdmpy.formula.expressions import Code
from hdmpy.formula.terms import Term
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.source import Reader
from hdmpy.messages import listing
from hdmpy.rows.groups import Groups
from hdmpy.rows.local import LocalRows
from hdmpy.tolerances import UNSEPARATED

TRIAL_ROWS = 40  # On these, a factor is evaluated again to see whether it depends on the others.
SAME = 1e-9  # Values that differ by less than this share are the same.


class Prediction(Protocol):
    """One prediction for each row of some data in memory."""

    @property
    def predictors(self) -> list[Predictor]:
        """The linear ones that it is made from."""

    def __call__(self, data: Any) -> pd.Series: ...


@dataclass(frozen=True, eq=False)
class Predictor:
    """Coefficients by label, with the terms and transforms that make their columns."""

    terms: list[Term]
    codings: Mapping[Term, list[Coding]]
    memory: Memory
    labels: list[str]
    coef: Array
    effects: Sequence[tuple[Absorbed, Grouping, Array]]

    @property
    def predictors(self) -> list[Predictor]:
        return [self]

    def __call__(self, data: Any) -> pd.Series:
        return pd.Series(*self.values(data))

    def values(self, data: Any) -> tuple[Array, pd.Index]:
        """The predictions, which are a matrix if the coefficients are, and the data's index."""
        table = Table(data, self.memory.is_numeric)
        factors = Factors(table, self.memory, self.memory.context)
        columns = Columns([self.terms], factors)
        absorbed = [effect.term + effect.slopes for effect, _, _ in self.effects]
        gaps = find_gaps(factors, [*columns.other_terms, *absorbed], columns)
        unused = columns.suspects.keys() - self.labels
        unused -= find_gaps(factors, columns.other_terms).keys()
        needed = [
            gap
            for name, gap in gaps.items()
            if gap.variable not in self.memory.filled and name not in unused
        ]
        present = complete(needed, table.nobs)
        predicted = np.full((table.nobs, *self.coef.shape[1:]), np.nan)
        if present.any():
            factors.rows = None if present.all() else np.flatnonzero(present)
            predicted[present] = self._on(factors, columns)
        return predicted, table.index

    def _on(self, factors: Factors, columns: Columns) -> Array:
        for factor, fitted in self.memory.unrepeatable.items():
            if not np.allclose(_digest(_values(factors, factor)), fitted, SAME):
                raise ValueError(
                    f"A row's {factor} depends on the other rows, so it would mean something else "
                    "on new data. Add it to both data sets as a column."
                )
        columns.evaluate([self.terms], self.codings)
        place = {name: k for k, name in enumerate(columns.names)}
        if absent := [name for name in self.labels if name not in place]:
            raise ValueError(f"The new data does not give the columns {listing(absent)}.")
        slopes = np.zeros((len(columns.names), *self.coef.shape[1:]))
        slopes[[place[name] for name in self.labels]] = self.coef
        rows = LocalRows(factors.nobs, len(self.labels))
        predicted = Reader(columns).combine(slopes)
        for effect, levels, coefficients in self.effects:
            groups = Groups.of(rows, known_codes(factors, levels))
            variables = (
                rows.attach(factors.vector(own, "slope variable")) for own in effect.slopes
            )
            absorbed = FixedEffect(groups, tuple(variables), effect.has_intercept)
            predicted += absorbed.fitted(coefficients)
        return rows.collect(predicted)


@dataclass(frozen=True, eq=False)
class Mean:
    """A GLM's mean, times any exposure. The first certainty that is not zero overrides it."""

    inverse_link: Callable[[Array], Array]
    linear: Predictor
    certainties: list[Predictor]
    exposure: Predictor | None

    @property
    def predictors(self) -> list[Predictor]:
        return [self.linear, *self.certainties, *filter(None, [self.exposure])]

    def __call__(self, data: Any) -> pd.Series:
        linear_predictor, index = self.linear.values(data)
        mean = self.inverse_link(linear_predictor)
        for certainty in reversed(self.certainties):
            side, _ = certainty.values(data)
            mean = np.where(np.abs(side) < UNSEPARATED, mean, np.heaviside(side, 0))
        if self.exposure:
            exposure, _ = self.exposure.values(data)
            if (exposure < 0).any():
                raise ValueError(
                    f"The exposure {self.exposure.labels[0]!r} is negative in some rows."
                )
            mean = mean * exposure
        return pd.Series(mean, index)


class Unpredictable:
    """The `Prediction` of a fit whose learners were not kept."""

    @property
    def predictors(self) -> list[Predictor]:
        return self([])

    def __call__(self, data: Any) -> NoReturn:
        raise ValueError(
            "A fit with learner= keeps only its out-of-fold predictions, so it cannot predict new "
            "rows. Fit the learner itself for that."
        )


def remember(factors: Factors, terms: Iterable[Term]) -> Memory:
    """What prediction needs to repeat these terms.

    A rank or a group mean cannot be repeated. It shows by changing when rows are left out.
    """
    memory = replace(factors.memory, fitted=True, unrepeatable={}, numbering=None, ask=None)
    some = np.arange(0, min(factors.nobs, 2 * TRIAL_ROWS), 2)
    trial = factors.again(some if factors.rows is None else factors.rows[some], memory)
    for factor in {f for term in terms for f in term if isinstance(f, Code)}:
        if factors.evaluator.is_elementwise(factor):
            continue
        values = _values(factors, factor)
        try:
            found = _values(trial, factor)
        except ValueError:
            found = np.empty(0)
        tolerance = SAME * np.abs(values).max(initial=0)
        if found.shape != values[some].shape or (np.abs(found - values[some]) > tolerance).any():
            memory.unrepeatable[factor] = _digest(values)
    return memory


def _values(factors: Factors, factor: str) -> Array:
    """A factor as rows × columns, with codes for levels."""
    value = factors[factor]
    if isinstance(value, Levels):
        return value.codes[:, None]
    return np.array(value.vectors).T


def _digest(values: Array) -> Array:
    return np.array([len(values), np.abs(values).sum(), np.square(values).sum()])
