"""The factors of terms, evaluated on the sample."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse
from hdmpy.data.encodings import Gap, Levels, Numbers
from hdmpy.data.evaluation import Evaluator
from hdmpy.data.memory import Memory
from hdmpy.data.table import Table
from hdmpy.data.text import as_numbers, check_categories, check_spellings, tidied
from hdmpy.data.values import as_series, take
from hdmpy.formula.expressions import Categorical, Code
from hdmpy.messages import BadRows, listing


class Factors:
    """Evaluates each factor once, on the rows of the sample.

    Attributes
    ----------
    rows : the rows in the sample, if not all. Set it before asking for any factor.
    weights : those of the sample's rows, for the means that fill gaps.
    swept : the columns that `.` brought in.
    """

    def __init__(self, table: Table, memory: Memory, caller: Mapping[str, Any]) -> None:
        self.table, self.memory = table, memory
        self.evaluator = Evaluator(table, memory, caller)
        self.rows: Index | None = None
        self.weights: Array | None = None
        self.swept: set[str] = set()
        self._cache: dict[tuple[type, str], Numbers | Levels] = {}

    @property
    def nobs(self) -> int:
        return self.table.nobs if self.rows is None else len(self.rows)

    def on(self, rows: Index) -> Factors:
        """The same factors on other rows, for a trial that teaches the transforms nothing."""
        states = self.memory.trial_states("rows", {})
        memory = replace(self.memory, states=states, levels={}, fitted=False)
        trial = Factors(self.table, memory, self.memory.context)
        trial.rows = rows
        return trial

    def again(self, rows: Index, memory: Memory) -> Factors:
        """The same factors on some of the rows, with what the transforms have learned."""
        repeated = Factors(self.table, memory, memory.context)
        repeated.evaluator, repeated.rows = self.evaluator, rows
        return repeated

    def variables(self, factor: str, lagged: bool = True) -> list[str]:
        """The columns that a factor reads; without `lagged`, those that it reads on its own row."""
        if isinstance(factor, Gap):
            return self.variables(factor.variable, lagged)
        if isinstance(factor, Code):
            return self.evaluator.columns(factor, lagged)
        if factor not in self.table:
            raise self.table.unknown(factor)
        return [factor]

    def read_by(self, *terms: Iterable[str]) -> set[str]:
        """The columns that any of some terms' factors read."""
        distinct = dict.fromkeys(factor for term in terms for factor in term)
        return {name for factor in distinct for name in self.variables(factor)}

    def needs(self, factor: str) -> dict[str, Array | None]:
        """What a row must have: columns, and calls such as lag(x) with the rows that they lack."""
        if isinstance(factor, Code):
            return self.evaluator.needs(factor)
        return {} if isinstance(factor, Gap) else dict.fromkeys(self.variables(factor))

    def __getitem__(self, factor: str) -> Numbers | Levels:
        key = (type(factor), factor)  # A column may be named like an expression.
        if key not in self._cache:
            if isinstance(factor, Gap):
                self._cache[key] = self._gap(factor)
            elif isinstance(factor, Code):
                self._cache[key] = self._expression(factor)
            else:
                self._cache[key] = self._column(factor)
        return self._cache[key]

    def read(self, factor: str, is_grouping: bool) -> Numbers | Levels:
        return self.groups(factor) if is_grouping else self[factor]

    def is_categorical(self, factor: str) -> bool:
        if type(factor) is str and (factor in self.table.plain or factor in self.table.matrices):
            return False
        return isinstance(self[factor], Levels)

    def is_zero(self, factor: str) -> bool:
        value = self[factor]
        return isinstance(value, Numbers) and len(value.labels) == 1 and not value.vectors[0].any()

    def has_contrast(self, factor: str) -> bool:
        """Whether the user chose a base level or another contrast for it."""
        value = self[factor] if isinstance(factor, Code) else None
        return isinstance(value, Levels) and value.contrasts is not None

    def filled_in(self, factor: str, labels: list[str]) -> list[set[str]]:
        """For each of a factor's columns, the labels of the gaps that may be filled in it."""
        matrices = self.table.matrices
        if factor in matrices:
            return [{label} for label in labels]
        sources = set()
        for name in self.needs(factor):
            sources.update(matrix_labels(name, matrices[name]) if name in matrices else [name])
        return [sources] * len(labels)

    def categorised(self, factor: str) -> list[str]:
        """The columns that a factor gives straight to C()."""
        return list(self.evaluator.expression(Code(factor)).labels.values())

    def vector(self, factor: str, role: str) -> Array:
        """A factor that must be one column of numbers."""
        value = self[factor]
        if isinstance(value, Levels):
            raise ValueError(
                f"The {role} {factor!r} must be numeric, but holds labels such as "
                f"{value.levels[0]!r}. Convert it, or write I({factor} == {value.levels[-1]!r})."
            )
        if len(value.labels) != 1 or sparse.issparse(value.values):
            raise ValueError(f"The {role} {factor!r} must be a single column.")
        return value.values[0]

    def series(self, factor: str) -> pd.Series:
        """A factor's values as labels, whatever their type."""
        if not isinstance(factor, Code):
            return take(self.table.labels(factor), self.rows)
        return tidied(factor, as_series(factor, self.evaluator.evaluate(factor, self.rows)))

    def groups(self, factor: str) -> Levels:
        if not isinstance(factor, Code):
            return self.levels(factor, self.series(factor), grouping=True)
        value = self.evaluator.evaluate(factor, self.rows)
        found = self.levels(factor, tidied(factor, as_series(factor, value)), grouping=True)
        return (
            replace(found, contrasts=value.contrasts) if isinstance(value, Categorical) else found
        )

    def _gap(self, factor: Gap) -> Numbers:
        if isinstance(factor.variable, Code):
            gaps = self.evaluator.missing(self.evaluator.expression(factor.variable))
        elif factor.column is None:
            gaps = self.table.gaps(factor.variable)
        else:
            none = np.zeros(self.table.nobs, dtype=bool)
            gaps = self.table.matrix_gaps(factor.variable).get(factor.column, none)
        return Numbers([str(factor)], [take(gaps, self.rows).astype(float)])

    def _column(self, name: str) -> Numbers | Levels:
        table = self.table
        if name in table.matrices:
            values = take(table.matrices[name], self.rows)
        elif (name, False) in self.memory.levels:
            return self.levels(name, self.series(name))
        else:
            values = take(table.values(name), self.rows)
        if isinstance(values, pd.Series):
            self._check_labels(name, table.labels(name))
            return self.levels(name, values)
        numbers = _numbers(name, values)
        return self._filled(name, numbers) if name in self.memory.filled else _finite(name, numbers)

    def _expression(self, factor: Code) -> Numbers | Levels:
        """Where gaps are filled, it runs on the rows without any."""
        rows, whole = self.rows, np.ones(self.nobs, dtype=bool)
        is_filled = not self.memory.filled.isdisjoint(self.needs(factor))
        if is_filled:
            whole = ~take(self.evaluator.missing(self.evaluator.expression(factor)), rows)
            rows = np.flatnonzero(whole) if rows is None else rows[whole]
        value = self._read(factor, self.evaluator.evaluate(factor, rows))
        if isinstance(value, Levels):
            return replace(value, codes=_spread(value.codes, whole, -1))
        _finite(factor, value)
        if not is_filled:
            return value
        spread = [_spread(vector, whole, np.nan) for vector in value.vectors]
        return self._filled(factor, Numbers(value.labels, spread))

    def _read(self, factor: Code, value: Any) -> Numbers | Levels:
        """What an expression gave, as numbers or as levels."""
        if not isinstance(value, Categorical) and value.ndim == 1:
            value = as_numbers(tidied(factor, pd.Series(value)))
            if isinstance(value, pd.Series):
                self._check_labels(factor, value)
                value = Categorical(value)
        if not isinstance(value, Categorical):
            return _numbers(factor, value)
        found = self.levels(factor, tidied(factor, as_series(factor, value)), value.levels)
        if (found.codes < 0).any():
            raise BadRows(f"{factor} has no level for ", int((found.codes < 0).sum()), ".")
        return replace(found, contrasts=value.contrasts)

    def _check_labels(self, name: str, series: pd.Series) -> None:
        if (name, False) not in self.memory.levels:
            check_categories(name, series, name in self.swept)

    def mean(self, label: str, values: Array) -> float:
        """What fills a column's gaps: its mean on the fitted rows that have it."""
        if label not in self.memory.means:
            present = ~np.isnan(values)
            check_finite(label, values[present])
            weights = None if self.weights is None else self.weights[present]
            mean = np.average(values[present], weights=weights) if present.any() else 0.0
            self.memory.means[label] = float(mean)
        return self.memory.means[label]

    def _filled(self, name: str, numbers: Numbers) -> Numbers:
        if sparse.issparse(numbers.values):
            matrix = numbers.values.copy()
            for k, label in enumerate(numbers.labels):
                entries = matrix.data[matrix.indptr[k] : matrix.indptr[k + 1]]
                if np.isnan(entries).any():
                    entries[np.isnan(entries)] = self.mean(label, matrix[:, [k]].toarray()[:, 0])
            return _finite(name, Numbers(numbers.labels, matrix))
        vectors = [
            np.where(np.isnan(vector), self.mean(label, vector), vector)
            for label, vector in zip(numbers.labels, numbers.values, strict=True)
        ]
        return _finite(name, Numbers(numbers.labels, vectors))

    def levels(
        self, name: str, series: pd.Series, given: Any = None, grouping: bool = False
    ) -> Levels:
        """Labels as codes. The first ones seen under a name fix its levels."""
        try:
            codes, found = pd.factorize(series, sort=True)
        except TypeError:
            raise ValueError(f"{name} mixes values that have no order, or holds lists.") from None
        if not isinstance(found, pd.DatetimeIndex):  # Those may be as many as the rows.
            found = pd.Index(found.tolist(), tupleize_cols=False)
        known = self.memory.levels.get((name, grouping))
        if known is None and self.memory.fitted:
            raise ValueError(
                f"{name!r} held numbers when the model was fitted, but now holds labels."
            )
        if known is None:
            known = found if given is None else _given_levels(name, given, found)
            self.memory.levels[name, grouping] = known
            check_spellings(name, known)
        if known is found:
            return Levels(name, codes, known)
        place = known.get_indexer(found)
        if (place < 0).any():
            unseen = listing([repr(level) for level in found[place < 0]])
            raise ValueError(f"{name} has levels that the model has not seen: {unseen}.")
        return Levels(name, np.append(place, -1)[codes], known)


def _given_levels(name: str, given: Any, found: pd.Index) -> pd.Index:
    if not pd.api.types.is_list_like(given):
        raise ValueError(f"In {name}, levels= takes a list.")
    return pd.Index([level for level in dict.fromkeys(given) if level in found])


def _numbers(name: str, values: Array | pd.DataFrame | Sparse) -> Numbers:
    if sparse.issparse(values):
        return Numbers(matrix_labels(name, values), sparse.csc_array(values))
    labels = [str(name)] if values.ndim == 1 else matrix_labels(name, values)
    try:
        floats = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} gives several columns, so they must hold numbers.") from None
    return Numbers(labels, list(floats.reshape(len(floats), len(labels)).T))


def _finite(name: str, numbers: Numbers) -> Numbers:
    for values in [numbers.values.data] if sparse.issparse(numbers.values) else numbers.values:
        check_finite(name, values)
    return numbers


def matrix_labels(name: str, matrix: Any) -> list[str]:
    return [f"{name}[{column}]" for column in getattr(matrix, "columns", range(matrix.shape[1]))]


def check_finite(name: str, values: Array) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        raise BadRows(
            f"{name} is infinite or undefined in ",
            int((~finite).sum()),
            ", as the log of zero or of a negative number is. Recode or drop those rows.",
        )


def _spread(values: Array, present: Array, filler: float) -> Array:
    if present.all():
        return values
    spread = np.full(len(present), filler, dtype=values.dtype)
    spread[present] = values
    return spread
