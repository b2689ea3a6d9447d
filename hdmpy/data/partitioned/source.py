"""The model matrix of partitioned data, which each task builds for the columns that it reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, Sparse
from hdmpy.data.columns import Census, Columns
from hdmpy.data.factors import Factors
from hdmpy.formula.coding import Coding
from hdmpy.formula.terms import Term
from hdmpy.rows.column import Where


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSource:
    """What numbers the columns alike in every partition. It is a `Source` once it is `on` one.

    Attributes
    ----------
    starts : as in `Columns`. Any outcomes come after the last term's columns.
    """

    is_sparse: Array
    terms: list[Term]
    starts: Index
    codings: Mapping[Term, list[Coding]]
    pruned: Collection[Term]
    census: Census | None
    outcomes: Sequence[str]
    _columns: Columns | None = None
    _own_ids: Index | None = None

    def _owners(self, ids: Index) -> Index:
        """The places of the terms that hold these columns."""
        return np.unique(self.starts.searchsorted(ids[ids < self.starts[-1]], side="right") - 1)

    def factors_of(self, ids: Index) -> set[str]:
        factors = {factor for k in self._owners(ids) for factor in self.terms[k]}
        return factors | set(self._outcomes_among(ids).values())

    def _outcomes_among(self, ids: Index) -> dict[int, str]:
        return {k: own for k, own in enumerate(self.outcomes, self.starts[-1]) if k in ids}

    def on(self, factors: Factors, ids: Index) -> PartitionedSource:
        """The source of these columns, and of no others, on one part."""
        owners = self._owners(ids)
        groups = [[self.terms[k] for k in owners]]
        columns = Columns(groups, factors, is_checked=not factors.memory.filled)
        columns.evaluate(groups, self.codings, self.pruned, self.census)
        built = np.concatenate([NOTHING, *(np.arange(*self.starts[k : k + 2]) for k in owners)])
        for column, outcome in self._outcomes_among(ids).items():
            columns.append_outcome(factors.vector(outcome, "outcome"))
            built = np.append(built, column)
        assert len(built) == len(columns.is_sparse)
        own_ids = np.full(len(self.is_sparse), len(built))  # Reading any other is then an error.
        own_ids[built] = np.arange(len(built))
        return replace(self, _columns=columns, _own_ids=own_ids)

    def dense(self, ids: Index, where: Where) -> Array:
        assert self._columns and self._own_ids is not None
        return self._columns.dense(self._own_ids[ids], where)

    def sparse(self, ids: Index, where: Where) -> Sparse:
        assert self._columns and self._own_ids is not None
        return self._columns.sparse(self._own_ids[ids], where)
