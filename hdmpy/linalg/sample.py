"""The estimation sample: numbered columns on chosen rows, with weights and fixed effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from hdmpy.arrays import NOTHING, Array, Index, Sparse, blocks, squares, union, without
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.candidates import Candidates
from hdmpy.linalg.dense import DenseCandidates
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import Errors
from hdmpy.linalg.sparse import SparseCandidates


class Source(Protocol):
    """Raw columns, built on request. Rows of None means all rows."""

    is_sparse: Array

    def dense(self, ids: Index, rows: Index | None) -> Array: ...
    def sparse(self, ids: Index, rows: Index | None) -> Sparse: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """Everything that leaves here is multiplied by `root`, so higher layers see no weights.

    Attributes
    ----------
    root : square roots of the weights.
    intercept : the constant's column, or none.
    kept : the other columns that are in every regression.
    indicators : for each column whose gaps were filled, the columns that mark those gaps.
    slack : as in `Span`.
    """

    source: Source
    root: Array
    errors: Errors
    effects: Sequence[FixedEffect] = ()
    intercept: Index = field(default_factory=NOTHING.copy)
    kept: Index = field(default_factory=NOTHING.copy)
    indicators: Mapping[int, Index] = field(default_factory=dict)
    slack: float = 1.0
    rows: Index | None = None

    @property
    def nobs(self) -> int:
        return len(self.root)

    @property
    def has_constant(self) -> bool:
        return bool(len(self.intercept)) or any(effect.has_intercept for effect in self.effects)

    def with_indicators(self, ids: Index) -> Index:
        """Some columns and their gaps' indicators, beside which the fill does not matter."""
        return union(ids, *(self.indicators[k] for k in ids.tolist() if k in self.indicators))

    @cached_property
    def weighted(self) -> bool:
        return bool((self.root != 1).any())

    def dense(self, ids: Index) -> Array:
        values = self.source.dense(ids, self.rows)
        if self.weighted:
            values *= self.root[:, None]
        return values

    def sparse(self, ids: Index) -> Sparse:
        values = self.source.sparse(ids, self.rows)
        values.data *= self.root[values.indices]
        return values

    def combine(self, ids: Index, coefficients: Array) -> Array:
        """The raw columns times a vector or matrix of coefficients."""
        combined = np.zeros((self.nobs, *coefficients.shape[1:]))
        stored = self.source.is_sparse[ids]
        if stored.any():
            combined += self.sparse(ids[stored]) @ coefficients[stored]
        ids, coefficients = ids[~stored], coefficients[~stored]
        for part in blocks(len(ids), self.nobs, 2**21, least=16):
            combined += self.dense(ids[part]) @ coefficients[part]
        return combined

    def keeping(self, ids: Index) -> "Sample":
        """The sample with these columns in every regression too."""
        return replace(self, kept=np.concatenate([self.kept, ids])) if len(ids) else self

    def normalised(self) -> "Sample":
        """The sample with weights that average one."""
        return replace(self, root=self.root / np.sqrt(np.mean(self.root**2)))

    def take(self, rows: Index) -> "Sample":
        """The sample on some of its rows."""
        return replace(
            self,
            root=self.root[rows],
            errors=self.errors.take(rows),
            effects=[effect.take(rows) for effect in self.effects],
            rows=rows if self.rows is None else self.rows[rows],
        )

    @cached_property
    def absorbed(self) -> Span:
        """The span of the fixed effects and the intercept."""
        if self.effects or not len(self.intercept):
            absorber = Absorber(self.effects, self.root) if self.effects else None
            return self.widen(Span.of(self.root, absorber, slack=self.slack), self.intercept)
        size = np.sqrt([self.root @ self.root])
        basis = self.root[:, None] / size
        return Span(self.root, None, self.intercept, basis, 1 / size[:, None], size, self.slack)

    @cached_property
    def span(self) -> Span:
        """The span of all that is in every regression."""
        return self.widen(self.absorbed, self.kept)

    def widen(self, span: Span, ids: Index, extra: Sparse = None) -> Span:
        """A span of this sample's columns with more of them, and with unnamed sparse `extra`."""
        ids = without(ids, span.ids)
        if extra is None and not self.source.is_sparse[ids].any():
            return span.extended(self.dense(ids), ids) if len(ids) else span
        ids = np.concatenate([span.ids, ids])
        stored = self.source.is_sparse[ids] | np.isin(ids, self.intercept)
        values, numbers = self.sparse(ids[stored]), ids[stored]
        if extra is not None:
            values = sparse.hstack([values, extra], format="csc")
            numbers = np.append(numbers, -1 - np.arange(extra.shape[1]))
        absorber = Absorber(self.effects, self.root, values)
        span = Span.of(self.root, absorber, numbers[absorber.accepted], self.slack)
        # What the absorber refused is mostly exactly dependent. One random blend clears a whole
        # batch; the few others need the dense route's accuracy.
        refused = without(np.arange(len(numbers)), absorber.accepted)
        rng = np.random.default_rng(0)
        for part in blocks(len(refused), self.nobs, 2**24):
            batch = values[:, refused[part]]
            size = np.sqrt(batch.power(2).sum(axis=0))
            blend = batch @ (rng.uniform(1, 2, len(size)) / np.where(size > 0, size, 1))
            if squares(span.residual(blend)) > 1e-22 * squares(blend):
                span = span.extended(batch.toarray(), numbers[refused[part]])
        for ids_in_turn in (np.isin(ids, self.kept) & ~stored, ~np.isin(ids, self.kept) & ~stored):
            span = span.extended(self.dense(ids[ids_in_turn]), ids[ids_in_turn])
        return span

    def candidates(self, count: int) -> Candidates:
        """The first `count` columns, as candidates."""
        return self.matrix(np.arange(count), self.span)

    def matrix(self, ids: Index, span: Span) -> Candidates:
        """Any columns with a span projected out, in the storage that suits them."""
        stored = self.source.is_sparse[ids]
        if not stored.any():
            return DenseCandidates.build(self.dense(ids), span)
        return SparseCandidates(
            self.sparse(ids[stored]),
            stored,
            lambda chosen, wider: DenseCandidates.build(self.dense(ids[chosen]), wider),
            span,
        )
