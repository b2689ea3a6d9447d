"""Running expressions on the data: which rows they lack, and their values on the others."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index
from hdmpy.data import arithmetic
from hdmpy.data.lags import Calendar
from hdmpy.data.memory import Memory, Unanswered
from hdmpy.data.periods import periods
from hdmpy.data.table import Table
from hdmpy.data.text import check_categories, holdings
from hdmpy.data.values import (
    as_series,
    has_rows,
    in_row_order,
    is_missing,
    on_data,
    retyped,
    rows_or_gaps,
    take,
    unwrapped,
)
from hdmpy.formula.compiler import Expression, Part, Reads, compiled
from hdmpy.formula.expressions import FUNCTIONS, Categorical, Code, lookup


@dataclass(frozen=True, eq=False)
class Whole:
    """A part on all rows: its values, and the rows on which it has none."""

    values: Any
    missing: Array


class Evaluator:
    """Runs expressions on one table. Rows of None means all rows.

    Attributes
    ----------
    uses_time : whether any expression has read other periods.
    wholes : the parts that are known, by their text.
    """

    def __init__(self, table: Table, memory: Memory, caller: Mapping[str, Any]) -> None:
        self.table, self.memory, self._caller = table, memory, caller
        self.uses_time = False
        self._expressions: dict[str, Expression] = {}
        self.wholes: dict[str, Whole] = {}

    def expression(self, factor: Code) -> Expression:
        """A factor's code, with its names checked. The caller's objects are remembered."""
        if factor not in self._expressions:
            helpers = set()
            for inner in compiled(factor).within():
                for name in [n for n in inner.names if n not in self.table]:
                    self._check_constant(factor, name)
                for name in inner.functions.values():
                    function = self._find(name, f"{factor} calls {name}, which is not defined.")
                    if function is not FUNCTIONS.get(name) and hasattr(function, "__code__"):
                        helpers.add((name, function.__code__.co_names))
            self._expressions[factor] = compiled(factor, frozenset(helpers))
        return self._expressions[factor]

    def _find(self, name: str, otherwise: str | None = None) -> Any:
        try:
            value = lookup(name, self._caller)
        except NameError:
            raise (ValueError(otherwise) if otherwise else self.table.unknown(name)) from None
        if name in self._caller and value is self._caller[name] and value is not np:
            self.memory.context[name] = value
        return value

    def _check_constant(self, factor: Code, name: str) -> None:
        value = self._find(name)
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        is_column = isinstance(shape, tuple) and shape[:1] == (self.table.nobs,)
        if is_column and not self.memory.fitted:
            raise ValueError(f"{factor} reads {name!r} from outside the data. Add it as a column.")

    def columns(self, factor: Code, lagged: bool = True) -> list[str]:
        """The columns that a factor reads; without `lagged`, those that it reads on its own row."""
        inside = self.expression(factor).within(lagged)
        return list(dict.fromkeys(n for inner in inside for n in inner.names if n in self.table))

    def is_elementwise(self, factor: Code) -> bool:
        """Whether it is arithmetic and built-in transforms alone, which any rows can repeat."""
        expression = self.expression(factor)
        is_built_in = self.memory.context.keys().isdisjoint(expression.functions.values())
        is_built_in &= set(expression.functions.values()) <= FUNCTIONS.keys()
        return is_built_in and not re.search(r"\[|\.(?!\d|log\(|exp\(|sqrt\()", factor)

    # Gaps

    def needs(self, factor: Code) -> dict[str, Array | None]:
        """What a factor needs on each row: columns, and parts with the rows that those lack."""
        return self._needs(self.expression(factor))

    def _needs(self, expression: Expression) -> dict[str, Array | None]:
        columns = [name for name in expression.names if name in self.table]
        needs: dict[str, Array | None] = dict.fromkeys(columns)
        for part in expression.parts.values():
            needs[part.call.text] = self.whole(part).missing
            if part.reads is Reads.GAPS:
                self._check_handled(expression, part, columns)
        return needs

    def _check_handled(self, expression: Expression, part: Part, columns: list[str]) -> None:
        """Refuse code that means to keep a column's gaps, but also needs its values there."""
        handled = {name for inner in part.call.within() for name in inner.names}
        for name in handled.intersection(columns):
            if (self.table.gaps(name) & ~self.whole(part).missing).any():
                raise ValueError(
                    f"{expression.text} deals with the gaps in {name!r}, but also needs its values "
                    "there. Fill them in the data, with fillna."
                )

    def missing(self, expression: Expression) -> Array:
        """The rows on which an expression lacks an input."""
        missing = np.zeros(self.table.nobs, dtype=bool)
        for name, rows in self._needs(expression).items():
            missing |= self.table.gaps(name) if rows is None else rows
        return missing

    def whole(self, part: Part) -> Whole:
        text = part.call.text
        if text not in self.wholes:
            find = self._gaps_left if part.reads is Reads.GAPS else self._from_other_rows
            self.wholes[text] = find(part)
        return self.wholes[text]

    def _gaps_left(self, part: Part) -> Whole:
        """The gaps that a call does not fill. Its values wait until the sample is fixed."""
        call, missing = part.call, self.missing(part.call)
        undecided = np.zeros(self.table.nobs, dtype=bool)
        for alias, operand in call.operands.items():
            missing |= self.missing(operand)
            if alias in call.conditions:
                undecided |= self.missing(operand)
        if missing.any() or self.memory.ask:
            trial = self.memory.trial_states(
                call.text, self.memory.states.get((Part, call.text), {})
            )
            missing &= undecided | is_missing(self._run(call, None, trial))
        return Whole(None, missing)

    def _from_other_rows(self, part: Part) -> Whole:
        self.uses_time = True
        call, lags = part.call, _Lags(self._calendar, part)
        if part.reads is Reads.ROWS_ABOVE:
            self._calendar.check_row_order(call.text, part.by_group)
        values = self._run(call, None, self.memory.states.setdefault((Part, call.text), {}), lags)
        self._check_length(call.text, values, self.table.nobs)
        return Whole(values, is_missing(values) | lags.missing)

    @cached_property
    def _calendar(self) -> Calendar:
        timing, nobs = self.memory.timing, self.table.nobs
        unit = np.zeros(nobs, dtype=np.intp)
        if timing.time is None:
            return Calendar(timing, unit, np.arange(nobs))
        if timing.panel is not None:
            unit = pd.factorize(self.on_all_rows(timing.panel))[0]
        times = self.on_all_rows(timing.time)
        dated = np.flatnonzero(times.notna().to_numpy() & (unit >= 0))
        times, units, period = times.iloc[dated], unit[dated], np.full(nobs, -1)
        if self.memory.numbering is not None:
            period[dated] = self.memory.periods_of(times)
            return Calendar(timing, unit, period)
        if self.memory.times is not None:  # New rows are counted in the periods of the fit.
            times = pd.concat([times, self.memory.times])
            units = np.minimum(np.arange(len(times)), len(dated))  # Its series alone decides.
        if len(dated):
            has_units = timing.panel is not None or self.memory.fitted
            period[dated] = periods(timing.time, times, units if has_units else None)[: len(dated)]
        if not self.memory.fitted:
            self.memory.times = times.iloc[np.unique(period[dated], return_index=True)[1]]
        return Calendar(timing, unit, period)

    def on_all_rows(self, factor: str) -> pd.Series:
        """A factor's labels, with gaps where it has none."""
        if not isinstance(factor, Code):
            return self.table.labels(factor)
        values = self._wherever_possible(self.expression(factor), None, {})
        self._check_length(factor, values, self.table.nobs)
        return as_series(factor, values)

    # Values

    def evaluate(self, factor: Code, rows: Index | None) -> Any:
        """A factor on rows that have all that it needs."""
        values = self._run(self.expression(factor), rows, self.memory.states)
        self._check_length(factor, values, self.table.nobs if rows is None else len(rows))
        return values

    @staticmethod
    def _check_length(text: str, values: Any, nobs: int) -> None:
        data = values.data if isinstance(values, Categorical) else values
        if not has_rows(data, nobs) or data.ndim > 2:
            raise ValueError(f"{text} must give one value for each row.")

    def _run(
        self, expression: Expression, rows: Index | None, states: dict, lags: _Lags | None = None
    ) -> Any:
        state = states.setdefault(expression.text, {})
        scope = self._inputs(expression, rows, states)
        for alias, operand in expression.operands.items():
            scope[alias] = self._wherever_possible(operand, rows, states, strict=lags is not None)
            if alias in expression.conditions and isinstance(scope[alias], pd.Series):
                scope[alias] = scope[alias].fillna(0).astype(bool)
        for alias, name in expression.functions.items():
            function = lookup(name, self.memory.context)
            scope[alias] = lags.lag if lags and function is FUNCTIONS["lag"] else function
        scope |= {
            "_binary": arithmetic.binary,
            "_unary": arithmetic.unary,
            "_comparable": arithmetic.comparable,
            "_call": partial(arithmetic.call, self.memory.ask, state),
            "_method": arithmetic.Method,
            "_lag_method": lags.method if lags else arithmetic.Method,
        }
        try:
            with np.errstate(all="ignore"):  # Values that are not finite are reported by name.
                values = eval(expression.code, scope)
            return in_row_order(unwrapped(values), self.table.nobs if rows is None else len(rows))
        except Unanswered:
            raise
        except Exception as error:
            message = f"Cannot evaluate {expression.text}: {error}"
            for alias, name in expression.values.items():
                if name in self.table.position and scope[alias].dtype.kind in "OUS":
                    check_categories(name, scope[alias])
                    message += f". {holdings(name, scope[alias])}"
            raise ValueError(message) from error

    def _inputs(self, expression: Expression, rows: Index | None, states: dict) -> dict[str, Any]:
        """The columns, constants and parts that an expression reads, by alias."""
        table, scope = self.table, {}
        for alias, name in (expression.values | expression.labels).items():
            if name in table.matrices:
                matrix = take(table.matrices[name], rows).astype(float)
                is_frame = isinstance(matrix, pd.DataFrame)
                scope[alias] = matrix.reset_index(drop=True) if is_frame else matrix
            elif name not in table:
                scope[alias] = lookup(name, self.memory.context)
            elif alias in expression.labels:
                scope[alias] = take(table.labels(name), rows).copy()
            elif name in table.floats:
                scope[alias] = pd.Series(take(table.values(name), rows), copy=True)
            else:
                scope[alias] = arithmetic.typed(
                    take(table.labels(name), rows), table.is_numeric.get(name)
                )
        for alias, part in expression.parts.items():
            if part.reads is Reads.GAPS:
                values = self._run(part.call, rows, states.setdefault((Part, part.call.text), {}))
            else:
                values = take(self.whole(part).values, rows)
            scope[alias] = on_data(values, retyped)
        return scope

    def _wherever_possible(
        self, expression: Expression, rows: Index | None, states: dict, strict: bool = False
    ) -> Any:
        """An expression's values on the rows that have its inputs, and gaps on the others.

        With `strict`, an undefined value such as log(-1) becomes infinite, and so is not a gap.
        """
        present = ~take(self.missing(expression), rows)
        if not present.all():
            rows = np.flatnonzero(present) if rows is None else rows[present]
        values = self._run(expression, rows, states)
        place = np.where(present, present.cumsum() - 1, -1)

        def spread(data: Any) -> Any:
            if not has_rows(data, int(present.sum())):
                return data
            if strict and getattr(data, "dtype", None) == np.float64:
                data = np.where(np.isnan(data), np.inf, data)
            return retyped(rows_or_gaps(data, place))

        return on_data(values, spread)


class _Lags:
    """lag(), and the methods that mean the same, for one part. They note the gaps they leave."""

    def __init__(self, calendar: Calendar, part: Part) -> None:
        self._calendar, self._part = calendar, part
        self.missing: Array | bool = False

    def lag(self, data: Any, k: int = 1, offset: int | None = None) -> Any:
        before = self._calendar.rows_before(self._part.call.text, k if offset is None else offset)
        lagged = on_data(data, lambda values: retyped(rows_or_gaps(values, before)))
        self.missing = self.missing | is_missing(lagged)
        return lagged

    def method(self, name: str) -> Callable[..., Any]:
        if self._part.reads is not Reads.PERIODS:
            return arithmetic.Method(name)

        def by_calendar(data: Any, periods: int = 1) -> Any:
            before = self.lag(data, periods)
            if name == "shift":
                return before
            change = arithmetic.binary(data, ("sub", before))
            return change if name == "diff" else change / before

        return by_calendar
