"""Data in memory, which is one part."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index
from hdmpy.data.columns import Columns
from hdmpy.data.factors import Factors
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping, grouping
from hdmpy.data.mask import Mask, choose_rows, mask_of
from hdmpy.data.memory import Memory
from hdmpy.data.model import Model
from hdmpy.data.table import Table
from hdmpy.formula.coding import Coding
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term
from hdmpy.rows.column import BLOCK, ROW_NUMBERS, Column, derive
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows
from hdmpy.rows.local import LocalRows
from hdmpy.rows.sums import add


@dataclass(frozen=True, eq=False)
class Collected:
    """`PerRow` for rows in memory."""

    index: pd.Index
    values: Array

    def series(self, place: int, name: str | None = None) -> pd.Series:
        return pd.Series(self.values[:, place], self.index, name=name, copy=True)

    def frame(self, names: Sequence[Any]) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.index, list(names), copy=True)


class InMemory:
    """The `Dataset` of a pandas, polars or pyarrow frame, or of a mapping."""

    def __init__(self, data: Any, caller: Mapping[str, Any]) -> None:
        self.data, self.factors = data, Factors(Table(data), Memory(), caller)
        self.given_rows = self.nobs = self.factors.table.nobs
        self._groupings: dict[Term, tuple[Grouping, Groups]] = {}
        self._vectors: list[Array] = []  # All that was handed out, for the fingerprint.

    def fix_sample(self, model: Model, roles: Roles, columns: Columns) -> tuple[Mask, Columns]:
        fill = model.missing == "indicator"
        mask = mask_of(choose_rows(roles, self.factors, columns, fill), roles, self.factors, fill)
        self.nobs = self.factors.nobs
        if "weights" in roles.columns:
            self.factors.weights = self.factors.vector(roles.columns["weights"], "weight")
        return mask, columns

    def rows(self, width: int) -> LocalRows:
        return LocalRows(self.nobs, width)

    def sum(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Any:
        return add(None, kernel(self.factors, factor, *arguments))

    def _attached(self, values: Array) -> Column:
        self._vectors.append(values)
        return derive(values.__getitem__, BLOCK)

    def column(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Column:
        return self._attached(kernel(self.factors, factor, *arguments))

    def positions(self) -> Column:
        rows = self.factors.rows
        return self._attached(np.arange(self.nobs) if rows is None else rows)

    def grouping(self, term: Term) -> tuple[Grouping, Groups]:
        if term not in self._groupings:
            levels, codes = grouping(self.factors, term)
            self._vectors.append(codes)
            self._groupings[term] = levels, Groups.of(self.rows(1), codes)
        return self._groupings[term]

    def source(
        self,
        columns: Columns,
        groups: list[list[Term]],
        codings: Mapping[Term, list[Coding]],
        pruned: Collection[Term] = (),
        outcomes: Sequence[str] = (),
    ) -> Columns:
        columns.evaluate(groups, codings, pruned)
        for outcome in outcomes:
            self._vectors.append(self.factors.vector(outcome, "outcome"))
            columns.append_outcome(self._vectors[-1])
        return columns

    def fingerprint(self, columns: Columns, telling: Index) -> Fingerprint:
        keys = [*self._vectors, *columns.dense(telling, slice(0, self.nobs)).T]
        return Fingerprint.of(columns, keys, [own.index for own, _ in self._groupings.values()])

    def per_row(self, rows: Rows, matrix: Column) -> Collected:
        index = self.factors.table.index
        if self.factors.rows is not None:
            index = index[self.factors.rows]
        if rows.count < len(index):
            index = index[rows.collect(ROW_NUMBERS)]
        return Collected(index, rows.collect(matrix))

    def carried_over(self, other: InMemory, rows: Rows, matrix: Column) -> Column:
        values = rows.collect(matrix)
        given = np.zeros((self.given_rows, values.shape[1]))
        given[rows.collect(other.positions())] = values
        return self.rows(1).attach(given if self.factors.rows is None else given[self.factors.rows])

    def release(self) -> None:
        """Nothing is held that outlives the fit."""
