"""The model matrix, as numbered columns that are built when they are asked for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, product
from math import prod

import numpy as np
from scipy import sparse

from hdmpy.arrays import NOTHING, Array, Index, Sparse
from hdmpy.data.encodings import Gap, Levels, Numbers
from hdmpy.data.factors import Factors, check_finite, matrix_labels
from hdmpy.data.pieces import Grid, Products, Stored
from hdmpy.formula.coding import Coding
from hdmpy.formula.terms import Term
from hdmpy.limits import check_memory, check_width
from hdmpy.rows.column import Where, length

INTERCEPT = "Intercept"
# A term is stored sparsely if it is this wide and this empty, and all such terms are this large.
SPARSE_WIDTH, SPARSE_DENSITY, SPARSE_CELLS = 16, 0.1, 2**20

Piece = Grid | Products | Stored


@dataclass(frozen=True, eq=False)
class Stretch:
    """Plain columns or a dense matrix, which `grid` reads in bulk; or else one other term."""

    terms: list[Term]
    grid: Grid | None
    labels: list[str]


@dataclass(frozen=True, eq=False)
class Census:
    """The number of all the rows, and by label how many of them a sparse column is not zero on."""

    nobs: int
    nonzeros: Mapping[str, int]


class Columns:
    """The columns of some terms, which come in groups by role.

    The sample is fixed half-way: construction finds the gaps in columns that are read in bulk,
    and `evaluate` runs the terms on the rows that remain.

    Parameters
    ----------
    is_checked : whether the rows in use are known to hold no value that is not finite.

    Attributes
    ----------
    other_terms : the terms that are not read in bulk.
    suspects : for bulk columns with values that are not finite: by label, the variable, the place
        in it if it is a matrix, and the values.
    codings : for unpenalised terms, which categorical factors leave out a base level.
    names : each column's label.
    starts : each term's first column, and after them the number of columns.
    """

    is_sparse: Array
    _owners: Index  # The piece that holds each column.

    def __init__(
        self, groups: list[list[Term]], factors: Factors, is_checked: bool = False
    ) -> None:
        self._factors = factors
        self._cuts = [(list(terms), list(self._cut(terms))) for terms in groups]
        stretches = [stretch for _, cut in self._cuts for stretch in cut]
        self.other_terms = [stretch.terms[0] for stretch in stretches if stretch.grid is None]
        check_memory(sum(len(stretch.labels) for stretch in stretches), factors.table.nobs)
        self.suspects: dict[str, tuple[str, int | None, Array]] = {}
        for stretch in stretches:
            if (grid := stretch.grid) and not is_checked:
                for k in np.flatnonzero(~np.isfinite(grid.sums)).tolist():
                    label, is_matrix = stretch.labels[k], len(stretch.terms) == 1
                    variable, place = (stretch.terms[0][0], k) if is_matrix else (label, None)
                    self.suspects[label] = (variable, place, grid.column(k))

    def bulk_labels(self) -> list[str]:
        """Those of the columns that are read in bulk, in order."""
        return [label for _, cut in self._cuts for stretch in cut for label in stretch.labels]

    def _cut(self, terms: list[Term]) -> Iterator[Stretch]:
        table = self._factors.table
        labelled = {name for name, _ in self._factors.memory.levels} | {INTERCEPT}

        def is_plain(term: Term) -> bool:
            is_name = len(term) == 1 and type(term[0]) is str
            return is_name and term[0] in table.plain and term[0] not in labelled

        for plain, group in groupby(terms, is_plain):
            run = list(group)
            if plain and len(run) > 3:
                names = [term[0] for term in run]
                yield Stretch(run, table.grid(names), names)
                continue
            for term in run:
                matrix = table.matrices.get(term[0]) if len(term) == 1 else None
                if matrix is None or sparse.issparse(matrix) or not matrix.shape[1]:
                    yield Stretch([term], None, [])
                else:
                    grid = Grid(matrix, np.arange(matrix.shape[1]))
                    yield Stretch([term], grid, matrix_labels(term[0], matrix))

    def evaluate(
        self,
        groups: list[list[Term]],
        codings: Mapping[Term, list[Coding]],
        pruned: Collection[Term] = (),
        census: Census | None = None,
    ) -> None:
        """Number the columns of the final terms. `pruned` terms lose their empty cells.

        If the factors hold only a part of the data, a census must say what the whole is like.
        """
        self._census = census
        self.terms = [term for terms in groups for term in terms]
        self.codings = codings
        self.names: list[str] = []
        self.empty: list[str] = []
        self._pieces: list[Piece] = []
        self._firsts = [0]
        self._gaps: dict[int, set[str]] = {}  # By column, the labels of the gaps filled in it.
        widths = []
        for terms, (before, cut) in zip(groups, self._cuts, strict=True):
            for stretch in cut if terms == before else self._cut(terms):
                first, term = len(self.names), stretch.terms[0]
                if stretch.grid:
                    self._add_bulk(stretch.labels, stretch.grid)
                else:
                    for coding in codings.get(term) or [self._all_levels(term)]:
                        self._add_product(coding, term in pruned)
                is_run = len(stretch.terms) > 1
                widths += [1] * len(stretch.terms) if is_run else [len(self.names) - first]
        self.starts = np.cumsum([0, *widths])
        self._choose_storage()

    def append_outcome(self, values: Array) -> None:
        """Add a further column, which belongs to no term and has no name."""
        self._pieces.append(Products([[values]]))
        self._firsts.append(self._firsts[-1] + 1)
        self.is_sparse = np.append(self.is_sparse, False)
        self._owners = np.append(self._owners, len(self._pieces) - 1)

    def _all_levels(self, term: Term) -> Coding:
        """A penalised categorical offers every level, unless the user chose a contrast."""
        return {factor: self._factors.has_contrast(factor) for factor in term}

    def _add(self, labels: list[str], piece: Piece) -> None:
        last = self._pieces[-1] if self._pieces else None
        self.names += labels
        if isinstance(piece, Products) and isinstance(last, Products):
            last.columns += piece.columns
            self._firsts[-1] = len(self.names)
        else:
            self._pieces.append(piece)
            self._firsts.append(len(self.names))

    def _add_bulk(self, labels: list[str], grid: Grid) -> None:
        factors = self._factors
        grid.rows = factors.rows
        for k, label in enumerate(labels if self.suspects or factors.memory.means else []):
            if label in self.suspects:
                variable, _, values = self.suspects[label]
                values = values if factors.rows is None else values[factors.rows]
                check_finite(label, values[~np.isnan(values)])
                grid.fills[k] = 0.0
                if variable in factors.memory.filled:
                    grid.fills[k] = factors.mean(label, values)
            if label in factors.memory.means:
                self._gaps[len(self.names) + k] = {label}
        self._add(labels, grid)

    def _add_product(self, coding: Coding, prune: bool) -> None:
        factors = self._factors
        if not coding:
            self._add([INTERCEPT], Products([[np.ones(factors.nobs)]]))
            return
        parts: list[Numbers] = []
        for factor, reduced in coding.items():
            value = factors[factor]
            parts.append(value.encode(reduced) if isinstance(value, Levels) else value)
        width = prod(len(part.labels) for part in parts)
        is_dense = all(isinstance(part.values, list) for part in parts)
        check_width(width, factors.nobs)
        if is_dense:
            check_memory(width, factors.nobs)

        # The first factor changes fastest, as in formulaic.
        labels = [":".join(names[::-1]) for names in product(*(p.labels for p in parts[::-1]))]
        labels = [f"`{INTERCEPT}`"] if labels == [INTERCEPT] else labels
        if factors.memory.filled and not prune:
            gaps = [factors.filled_in(f, p.labels) for f, p in zip(coding, parts, strict=True)]
            for k, sets in enumerate(product(*gaps[::-1]), start=len(self.names)):
                self._gaps[k] = set().union(*sets)
        if is_dense:
            self._add(labels, Products(list(product(*(part.values for part in parts[::-1])))))
            return
        matrices = [
            np.column_stack(p.values) if isinstance(p.values, list) else p.values for p in parts
        ]
        stored = Stored(matrices)
        if prune:
            is_used = self._nonzeros(stored, labels) > 0
            stored.keep(is_used)
            self.empty += [label for label, used in zip(labels, is_used, strict=True) if not used]
            labels = [label for label, used in zip(labels, is_used, strict=True) if used]
        self._add(labels, stored)

    def _nonzeros(self, piece: Stored, labels: list[str]) -> Array:
        if self._census is None:
            return piece.nonzeros
        return np.array([self._census.nonzeros[label] for label in labels])

    def _stored(self) -> Iterator[tuple[Stored, list[str]]]:
        for piece, (first, last) in zip(self._pieces, pairwise(self._firsts), strict=True):
            if isinstance(piece, Stored):
                yield piece, self.names[first:last]

    def nonzeros(self) -> Counter[str]:
        """These rows' share of a census."""
        counts: Counter[str] = Counter()
        for piece, labels in self._stored():
            counts.update(dict(zip(labels, piece.nonzeros.tolist(), strict=True)))
        return counts

    def _choose_storage(self) -> None:
        nobs, widths = (self._census or self._factors).nobs, np.diff(self._firsts)
        wide_cells = sum(
            nobs * len(labels)
            for piece, labels in self._stored()
            if len(labels) >= SPARSE_WIDTH
            and self._nonzeros(piece, labels).sum() <= SPARSE_DENSITY * nobs * len(labels)
        )
        # Once some dummies are sparse, narrow ones go the same way at less cost.
        stored = [
            isinstance(piece, Stored) and wide_cells >= SPARSE_CELLS for piece in self._pieces
        ]
        self.is_sparse = np.repeat(np.array(stored, dtype=bool), widths)
        self._owners = np.repeat(np.arange(len(widths)), widths)
        check_memory(int((~self.is_sparse).sum()), self._factors.nobs)

    @cached_property
    def _places(self) -> dict[Term, int]:
        return {term: k for k, term in enumerate(self.terms)}

    def ids(self, terms: Iterable[Term]) -> Index:
        """The columns of some terms."""
        places = [self._places[term] for term in terms]
        return np.concatenate([NOTHING, *(np.arange(*self.starts[k : k + 2]) for k in places)])

    def indicators(self) -> dict[int, Index]:
        """For each column whose gaps were filled, the columns that mark those gaps."""
        terms = self.terms if self._gaps else []
        marks = {term[0].source: term for term in terms if term and isinstance(term[0], Gap)}
        return {
            column: self.ids(marks[label] for label in labels if label in marks)
            for column, labels in self._gaps.items()
            if not labels.isdisjoint(marks)
        }

    def inner(self, weights: Array) -> Array:
        """Weighted sums of the columns, or of the vectors whose products they are."""
        sums = [piece.inner(weights) for piece in self._pieces]
        return np.hstack([np.empty((len(weights), 0)), *sums])

    def _runs(self, ids: Index) -> Iterator[tuple[slice, Piece, Index]]:
        """Stretches of these columns that lie in one piece, and their places in it."""
        if not len(ids):
            return
        owners = self._owners[ids]
        changes = (owners[1:] != owners[:-1]).nonzero()[0] + 1
        for start, stop in pairwise([0, *changes.tolist(), len(ids)]):
            owner = owners[start]
            yield slice(start, stop), self._pieces[owner], ids[start:stop] - self._firsts[owner]

    def dense(self, ids: Index, where: Where) -> Array:
        runs = list(self._runs(ids))
        if len(runs) == 1 and isinstance(grid := runs[0][1], Grid):
            view = grid.view(runs[0][2], where)
            if view is not None:
                return view
        check_memory(len(ids), length(where))
        out = np.empty((length(where), len(ids)), order="F")
        for here, piece, chosen in runs:
            piece.write(out[:, here], chosen, where)
        return out

    def sparse(self, ids: Index, where: Where) -> Sparse:
        parts = [sparse.csc_array((length(where), 0))]
        for here, piece, chosen in self._runs(ids):
            if isinstance(piece, Stored):
                parts.append(piece.take(chosen, where))
            else:
                parts.append(sparse.csc_array(self.dense(ids[here], where)))
        return sparse.hstack(parts, format="csc")
