"""The factors of terms, evaluated on the sample."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns
from scipy import sparse

from hdmpy.arrays import Array, Index
from hdmpy.formula.encodings import Gap, Levels, Numbers
from hdmpy.formula.expressions import Categorical, Code, compiled, looks_back, lookup
from hdmpy.formula.memory import Memory
from hdmpy.formula.table import Table
from hdmpy.formula.terms import Term, label
from hdmpy.formula.text import as_numbers, check_categories, check_spellings
from hdmpy.messages import counted, listing


class Factors:
    """Evaluates each factor once, on the rows of the sample.

    Attributes
    ----------
    rows : the rows in the sample, if not all. Set it before asking for any factor.
    swept : the columns that `.` brought in.
    """

    def __init__(self, table: Table, memory: Memory, caller: Mapping[str, Any]) -> None:
        self.table, self.memory, self._caller = table, memory, caller
        self.rows: Index | None = None
        self.swept: set[str] = set()
        self._cache: dict[str, Numbers | Levels] = {}

    @property
    def nobs(self) -> int:
        return self.table.nobs if self.rows is None else len(self.rows)

    def variables(self, factor: str) -> list[str]:
        """The columns that a factor reads. The caller's objects that it needs are remembered."""
        if not isinstance(factor, Code):
            name = factor.variable if isinstance(factor, Gap) else factor
            if name not in self.table:
                raise self.table.unknown(name)
            return [name]
        expression = compiled(factor)
        columns = [name for name in expression.names if name in self.table]
        others = [name for name in expression.names if name not in self.table]
        for name in [*others, *expression.functions.values()]:
            try:
                value = lookup(name, self._caller)
            except NameError:
                if name in others:
                    raise self.table.unknown(name) from None
                raise ValueError(f"{factor} calls {name}, which is not defined.") from None
            if name in others and np.shape(value)[:1] == (self.table.nobs,):
                raise ValueError(
                    f"{factor} reads {name!r} from outside the data. Add it as a column."
                )
            if name in self._caller and value is self._caller[name] and value is not np:
                self.memory.context[name] = value
        return columns

    def reading(self, terms: Iterable[Term], names: set[str]) -> list[str]:
        """The labels of the terms that read any of these columns on their own row."""
        return [
            label(term)
            for term in terms
            if any(names.intersection(self.variables(f)) and not looks_back(f) for f in term)
        ]

    def lag_gaps(self, factor: Code) -> Array:
        """The rows on which a lag has no value."""
        value = self._run(factor, None)
        value = value.data if isinstance(value, Categorical) else value
        return pd.isna(np.asarray(value)).reshape(self.table.nobs, -1).any(axis=1)

    def __getitem__(self, factor: str) -> Numbers | Levels:
        if factor not in self._cache:
            if isinstance(factor, Gap):
                self._cache[factor] = self._gap(factor)
            elif isinstance(factor, Code):
                self._cache[factor] = self._expression(factor)
            else:
                self._cache[factor] = self._column(factor)
        return self._cache[factor]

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
            return self._take(self.table.labels(factor), self.rows)
        value = self._run(factor, self.rows)
        return pd.Series(value.data if isinstance(value, Categorical) else value)

    def groups(self, factor: str) -> Levels:
        return self._levels(factor, self.series(factor), grouping=True)

    def _gap(self, factor: Gap) -> Numbers:
        if factor.column is None:
            gaps = self.table.gaps(factor.variable)
        else:
            matrix = np.asarray(self.table.matrices[factor.variable], dtype=float)
            gaps = np.isnan(matrix[:, factor.column])
        return Numbers([str(factor)], [self._take(gaps, self.rows).astype(float)])

    def _column(self, name: str) -> Numbers | Levels:
        table, fill = self.table, name in self.memory.filled
        if name in table.matrices:
            return self._numbers(name, self._take(table.matrices[name], self.rows), fill)
        if (name, False) in self.memory.levels:
            return self._levels(name, self.series(name))
        values = self._take(table.values(name), self.rows)
        if isinstance(values, np.ndarray):
            return self._numbers(name, values, fill)
        check_categories(name, values, name in self.swept)
        return self._levels(name, values)

    def _expression(self, factor: Code) -> Numbers | Levels:
        """Where gaps are filled, it runs on the rows without any, and is zero on the others."""
        rows, whole = self.rows, np.ones(self.nobs, dtype=bool)
        for name in self.memory.filled.intersection(compiled(factor).names):
            whole &= ~self._take(self.table.gaps(name), rows)
        if not whole.all():
            rows = np.flatnonzero(whole) if rows is None else rows[whole]
        value = self._run(factor, rows)
        if not isinstance(value, Categorical) and np.ndim(value) == 1:
            value = as_numbers(pd.Series(value))
            value = Categorical(value) if isinstance(value, pd.Series) else value
        if isinstance(value, Categorical):
            found = self._levels(factor, pd.Series(value.data), value.levels)
            if (found.codes < 0).any():
                raise ValueError(
                    f"{factor} has no level for {counted((found.codes < 0).sum(), 'row')}."
                )
            return Levels(factor, _spread(found.codes, whole, -1), found.levels, value.contrasts)
        numbers = self._numbers(factor, value)
        if whole.all():
            return numbers
        return Numbers(numbers.labels, [_spread(vector, whole, 0) for vector in numbers.values])

    def _run(self, factor: Code, rows: Index | None) -> Any:
        expression, table, context = compiled(factor), self.table, self.memory.context
        seen = None if expression.looks_back else rows
        scope = {}
        for alias, name in (expression.values | expression.labels).items():
            if name in table.matrices:
                scope[alias] = self._take(table.matrices[name], seen)
            elif name in table:
                values = table.labels(name) if alias in expression.labels else table.values(name)
                scope[alias] = pd.Series(self._take(values, seen), copy=True)
            else:
                scope[alias] = lookup(name, context)
        try:
            value = expression.evaluate(scope, context, self.memory.states.setdefault(factor, {}))
        except Exception as error:
            for alias, name in expression.values.items():
                if name in table.position and scope[alias].dtype.kind in "OUS":
                    check_categories(name, scope[alias], False)
            raise ValueError(f"Cannot evaluate {factor}: {error}") from error
        if hasattr(value, "__formulaic_metadata__"):
            value = getattr(as_columns(value), "__wrapped__", value)
        if isinstance(value, dict):
            value = pd.DataFrame({k: np.asarray(v) for k, v in value.items() if str(k)[:2] != "__"})
        data = value.data if isinstance(value, Categorical) else value
        if np.shape(data)[:1] != (table.nobs if seen is None else len(seen),):
            raise ValueError(f"{factor} must give one value for each row.")
        if isinstance(value, Categorical) and expression.looks_back:
            return Categorical(self._take(data, rows), value.contrasts, value.levels)
        return self._take(value, rows) if expression.looks_back else value

    @staticmethod
    def _take(values: Any, rows: Index | None) -> Any:
        if rows is None:
            return values
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.iloc[rows].reset_index(drop=True)
        return values[rows]

    def _numbers(self, name: str, values: Any, fill: bool = False) -> Numbers:
        if sparse.issparse(values):
            check_finite(name, values.data)
            return Numbers(matrix_labels(name, values), values)
        labels = [str(name)] if np.ndim(values) == 1 else matrix_labels(name, values)
        values = np.asarray(values, dtype=float).reshape(len(values), len(labels))
        values = np.where(np.isnan(values), 0, values) if fill else values
        check_finite(name, values)
        return Numbers(labels, list(values.T))

    def _levels(
        self, name: str, series: pd.Series, given: Any = None, grouping: bool = False
    ) -> Levels:
        codes, found = pd.factorize(series, sort=True)
        found = pd.Index(found.tolist(), tupleize_cols=False)
        known = self.memory.levels.get((name, grouping))
        if known is None and self.memory.fitted:
            raise ValueError(
                f"{name!r} held numbers when the model was fitted, but now holds labels."
            )
        if known is None:
            known = found if given is None else pd.Index([v for v in given if v in found])
            self.memory.levels[name, grouping] = known
            check_spellings(name, known)
        if known is found:
            return Levels(name, codes, known)
        place = known.get_indexer(found)
        if (place < 0).any():
            unseen = listing([repr(level) for level in found[place < 0]])
            raise ValueError(f"{name} has levels that the model has not seen: {unseen}.")
        return Levels(name, np.append(place, -1)[codes], known)


def matrix_labels(name: str, matrix: Any) -> list[str]:
    return [f"{name}[{column}]" for column in getattr(matrix, "columns", range(matrix.shape[1]))]


def check_finite(name: str, values: Array) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        rows = int((~finite).reshape(len(values), -1).any(axis=1).sum())
        raise ValueError(
            f"{name} is infinite or undefined in {counted(rows, 'row')}, as the log of zero or "
            "of a negative number is. Recode or drop those rows."
        )


def _spread(values: Array, present: Array, filler: int) -> Array:
    spread = np.full(len(present), filler, dtype=values.dtype)
    spread[present] = values
    return spread
