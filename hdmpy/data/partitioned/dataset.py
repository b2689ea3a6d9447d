"""A Dask DataFrame as a `Dataset`."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.data.columns import Census, Columns
from hdmpy.data.dataset import LeftOut
from hdmpy.data.factors import Factors
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping, grouping, known_codes
from hdmpy.data.mask import Mask
from hdmpy.data.memory import Memory
from hdmpy.data.model import Model
from hdmpy.data.partitioned.jobs import POSITIONS
from hdmpy.data.partitioned.labels import Labels, too_many
from hdmpy.data.partitioned.learning import Learned, for_tasks, learn
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Partitions
from hdmpy.data.partitioned.row_wise import check_row_wise
from hdmpy.data.partitioned.rows import PartitionedRows, store, store_groups
from hdmpy.data.partitioned.source import PartitionedSource
from hdmpy.data.table import Table
from hdmpy.formula.coding import Coding
from hdmpy.formula.expressions import Code
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, label
from hdmpy.limits import most_levels
from hdmpy.rows.column import Column
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import add


@dataclass(frozen=True, eq=False)
class Lazy:
    """`PerRow` for partitioned rows. A pickle leaves them out."""

    rows: PartitionedRows
    matrix: Column

    def series(self, place: int, name: str | None = None) -> dd.Series:
        return self.rows.series(self.matrix[:, place], name)

    def frame(self, names: Sequence[Any]) -> dd.DataFrame:
        return self.rows.frame(self.matrix, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftOut, ()


class Partitioned:
    """The `Dataset` of a Dask DataFrame."""

    _learned: Learned
    _most_levels: int

    def __init__(self, data: dd.DataFrame, caller: Mapping[str, Any]) -> None:
        self.data, self.given_rows, self.nobs = data, 0, 0
        self.factors = Factors(Table(dd.dispatch.make_meta(data)), Memory(), caller)
        self._partitions: Partitions | None = None
        self._groupings: dict[Term, tuple[Grouping, Groups]] = {}

    def fix_sample(self, model: Model, roles: Roles, columns: Columns) -> tuple[Mask, Columns]:
        terms = [*roles.grouping_terms, tuple(roles.columns.values()), *columns.other_terms]
        names = self.factors.read_by(*terms, roles.named_outcomes) | set(columns.bulk_labels())
        for factor in dict.fromkeys(factor for term in terms for factor in term):
            if isinstance(factor, Code):
                check_row_wise(factor, self.factors)
        self.factors.table.check_distinct(names)
        self._partitions = Partitions(self.data, names)
        self._most_levels = most_levels(sum(map(len, roles.regressors)) + len(roles.outcomes))

        self._learned = learn(
            self._partitions, model, roles, columns, self.factors, self._most_levels
        )
        self.factors = self._learned.factors
        self.given_rows, self.nobs = np.sum(self._learned.report.sizes, axis=0).tolist()
        if "weights" in roles.columns:
            self.factors.vector(roles.columns["weights"], "weight")
        self._check_tables(roles)
        return self._learned.mask, Columns(roles.regressors, self.factors)

    def _check_tables(self, roles: Roles) -> None:
        """The absorber's tables hold each level of each effect, and the pairs that share a row."""
        counts = [self.grouping(effect.term)[1].count for effect in roles.effects]
        slopes = max((1 + len(effect.slopes) for effect in roles.effects), default=1)
        if slopes * sum(counts) > self._most_levels:
            raise too_many("The fixed effects' levels", self._most_levels)
        pairs = sum(min(self.nobs, one * other) for one, other in combinations(counts, 2))
        if slopes * pairs > (most := most_levels(2)):
            raise too_many("The pairs of fixed effects' levels that may share a row", most)

    @property
    def _memory(self) -> Memory:
        return for_tasks(self.factors.memory)

    def rows(self, width: int) -> PartitionedRows:
        return PartitionedRows(self._learned.sampled, self.factors, self._memory, self.nobs, width)

    def sum(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Any:
        names = self.factors.variables(factor)
        total = self._learned.sampled.sum(
            _on_factors, names, self._memory, kernel, factor, *arguments
        )
        return add(None, total)

    def column(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Column:
        sampled, names = self._learned.sampled, self.factors.variables(factor)
        make = partial(
            sampled.map, _on_factors, names, (), self._memory, kernel, factor, *arguments
        )
        return store(sampled.partitions, make, filler=0)[0]

    def positions(self) -> Column:
        return POSITIONS

    def grouping(self, term: Term) -> tuple[Grouping, Groups]:
        if term not in self._groupings:
            self._groupings[term] = self._grouping(term)
        return self._groupings[term]

    def _grouping(self, term: Term) -> tuple[Grouping, Groups]:
        known, names = self.factors.memory.levels, self.factors.read_by(term)
        memory = replace(self._memory, levels={(own, True): known[own, True] for own in term})
        levels, _ = grouping(self.factors, term)
        if len(term) > 1:
            found = self._learned.sampled.sum(
                _on_factors, names, memory, _combinations, term, self._most_levels
            )
            places = np.array(sorted(found.values)).T
            levels = Grouping(term, pd.MultiIndex(levels.index.levels, places, names=term))
        sampled = self._learned.sampled
        make = partial(sampled.map, _on_factors, names, (), memory, _codes, levels)
        return levels, store_groups(sampled.partitions, make, len(levels.index))

    def source(
        self,
        columns: Columns,
        groups: list[list[Term]],
        codings: Mapping[Term, list[Coding]],
        pruned: Collection[Term] = (),
        outcomes: Sequence[str] = (),
    ) -> PartitionedSource:
        terms = [term for terms in groups for term in terms]
        census = Census(self.nobs, Counter())
        if dummies := [term for term in terms if any(map(self.factors.is_categorical, term))]:
            names = self.factors.read_by(*dummies)
            nonzeros = self._learned.sampled.sum(
                _on_factors, names, self._memory, _nonzeros, dummies, dict(codings)
            )
            census = Census(self.nobs, nonzeros)
        columns.evaluate(groups, codings, pruned, census)
        return PartitionedSource(
            is_sparse=np.append(columns.is_sparse, [False] * len(outcomes)).astype(bool),
            terms=terms,
            starts=columns.starts,
            codings=codings,
            pruned=pruned,
            census=census,
            outcomes=outcomes,
        )

    def fingerprint(self, columns: Columns, telling: Index) -> Fingerprint:
        sums = self._learned.report.sums
        assert sums is not None
        return Fingerprint(columns.names, [own.index for own, _ in self._groupings.values()], sums)

    def per_row(self, rows: Rows, matrix: Column) -> Lazy:
        assert isinstance(rows, PartitionedRows)
        return Lazy(rows, matrix)

    def carried_over(self, other: Partitioned, rows: Rows, matrix: Column) -> Column:
        assert isinstance(rows, PartitionedRows)
        return rows.carried_to(self._learned.sampled, matrix)

    def release(self) -> None:
        if self._partitions:
            self._partitions.release()


# The rest runs in tasks.


def _on_factors(part: Part, memory: Memory, kernel: Callable[..., Any], *arguments: Any) -> Any:
    return kernel(part.factors(memory), *arguments)


def _combinations(factors: Factors, term: Term, most: int) -> Labels:
    """Those that occur, as tuples of codes."""
    codes = zip(*(own.tolist() for own in grouping(factors, term)[0].index.codes), strict=True)
    return Labels.of(label(term), pd.Series(list(codes), dtype=object), most)


def _codes(factors: Factors, levels: Grouping) -> Index:
    return known_codes(factors, replace(levels, index=levels.index.copy(deep=True)))


def _nonzeros(
    factors: Factors, terms: list[Term], codings: dict[Term, list[Coding]]
) -> Counter[str]:
    columns = Columns([terms], factors)
    columns.evaluate([terms], codings)
    return columns.nonzeros()
