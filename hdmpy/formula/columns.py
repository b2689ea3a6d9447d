"""The model matrix, as numbered columns that are built when they are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product
from math import prod

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse
from hdmpy.formula.encodings import Levels, Numbers
from hdmpy.formula.factors import Factors, check_finite, matrix_labels
from hdmpy.formula.limits import check_memory, check_width
from hdmpy.formula.pieces import Grid, Products, Stored
from hdmpy.formula.terms import Term

INTERCEPT = "Intercept"
# A term is stored sparsely if it is this wide and this empty, and all such terms are this large.
SPARSE_WIDTH, SPARSE_DENSITY, SPARSE_CELLS = 16, 0.1, 2**20


class Columns:
    """The columns of some terms, in their order.

    The sample is fixed half-way: construction finds the gaps in columns that are read in bulk,
    and `evaluate` runs the terms on the rows that remain.

    Attributes
    ----------
    reduced : for each term, the categorical factors that leave out a base level.
    other_terms : the terms that are not read in bulk.
    suspects : for bulk columns with values that are not finite: by label, the variable, the place
        in it if it is a matrix, and the values.
    names : each column's label.
    starts : each term's first column, and after them the number of columns.
    """

    def __init__(
        self, terms: Sequence[Term], reduced: Mapping[Term, frozenset[str]], factors: Factors
    ) -> None:
        self.terms, self.reduced, self._factors = terms, reduced, factors
        self._stretches = list(self._cut())
        self.other_terms = [run[0] for run, grid, _ in self._stretches if grid is None]
        self.suspects: dict[str, tuple[str, int | None, Array]] = {}
        for run, grid, names in self._stretches:
            if grid:
                for k in np.flatnonzero(~np.isfinite(grid.sums)).tolist():
                    variable, place = (names[k], None) if len(run) > 1 else (run[0][0], k)
                    self.suspects[names[k]] = (variable, place, grid.column(k))

    def _cut(self) -> Iterator[tuple[list[Term], Grid | None, list[str]]]:
        """Runs of plain columns and dense matrices, with their labels; other terms one by one."""
        table = self._factors.table
        plain = table.plain - {name for name, _ in self._factors.memory.levels} - {INTERCEPT}

        # Runs also break between roles, which usually lie apart in the data.
        reduced = self.reduced
        kinds = [
            len(t) == 1 and t[0] in plain and type(t[0]) is str and 1 + (t in reduced)
            for t in self.terms
        ]
        start = 0
        for bare, group in groupby(kinds):
            run = list(self.terms[start : (start := start + len(list(group)))])
            if bare and len(run) > 3:
                names = [term[0] for term in run]
                positions = np.fromiter(map(table.position.__getitem__, names), np.intp, len(names))
                yield run, Grid(table.numbers, positions), names
                continue
            for term in run:
                matrix = table.matrices.get(term[0]) if len(term) == 1 else None
                if matrix is None or sparse.issparse(matrix) or not matrix.shape[1]:
                    yield [term], None, []
                else:
                    grid = Grid(matrix, np.arange(matrix.shape[1]))
                    yield [term], grid, matrix_labels(term[0], matrix)

    def insert(self, place: int, terms: list[Term]) -> None:
        """Add terms before the one at `place`."""
        self.terms = [*self.terms[:place], *terms, *self.terms[place:]]
        self._stretches = list(self._cut())

    def evaluate(self) -> None:
        factors = self._factors
        self.names: list[str] = []
        self._pieces: list[Grid | Products | Stored] = []
        firsts, widths = [], []
        for run, grid, labels in self._stretches:
            piece: Grid | Products | Stored
            if grid:
                grid.rows, grid.fill, piece = factors.rows, bool(factors.memory.filled), grid
            else:
                labels, piece = self._term(run[0])
            last = self._pieces[-1] if self._pieces else None
            if isinstance(piece, Products) and isinstance(last, Products):
                last.columns += piece.columns
            else:
                self._pieces.append(piece)
                firsts.append(len(self.names))
            self.names += labels
            widths += [1] * len(run) if len(run) > 1 else [len(labels)]
        for label, (_, _, values) in self.suspects.items():
            values = values if factors.rows is None else values[factors.rows]
            check_finite(label, values[~np.isnan(values)])
        self.starts = np.cumsum([0, *widths])
        self._firsts = np.array([*firsts, len(self.names)])

        stored = [
            isinstance(piece, Stored)
            and piece.values.shape[1] >= SPARSE_WIDTH
            and piece.values.nnz <= SPARSE_DENSITY * prod(piece.values.shape)
            for piece in self._pieces
        ]
        self.is_sparse = np.repeat(np.array(stored, dtype=bool), np.diff(self._firsts))
        if self.is_sparse.sum() * factors.nobs < SPARSE_CELLS:
            self.is_sparse[:] = False
        else:  # Narrow dummies then go the same way, at less cost.
            stored = [isinstance(piece, Stored) for piece in self._pieces]
            self.is_sparse = np.repeat(np.array(stored, dtype=bool), np.diff(self._firsts))
        check_memory(int((~self.is_sparse).sum()), factors.nobs)

    def _term(self, term: Term) -> tuple[list[str], Products | Stored]:
        if not term:
            return [INTERCEPT], Products([[np.ones(self._factors.nobs)]])
        parts: list[Numbers] = []
        for factor in term:
            value = self._factors[factor]
            reduced = factor in self.reduced.get(term, ())
            parts.append(value.encode(reduced) if isinstance(value, Levels) else value)
        width, dense = (
            prod(len(p.labels) for p in parts),
            all(isinstance(p.values, list) for p in parts),
        )
        check_width(width, self._factors.nobs)
        check_memory(width * dense, self._factors.nobs)
        # The first factor changes fastest, as in formulaic.
        labels = [":".join(names[::-1]) for names in product(*(p.labels for p in parts[::-1]))]
        labels = [f"`{INTERCEPT}`"] if labels == [INTERCEPT] else labels
        if dense:
            return labels, Products(list(product(*(part.values for part in parts[::-1]))))
        matrices = [
            np.column_stack(p.values) if isinstance(p.values, list) else p.values for p in parts
        ]
        return labels, Stored(matrices)

    @property
    def sums(self) -> list[Array]:
        """Checksums of the columns, piece by piece."""
        return [np.nan_to_num(piece.sums) for piece in self._pieces]

    def _runs(self, ids: Index) -> Iterator[tuple[slice, Grid | Products | Stored, Index]]:
        """Stretches of these columns that lie in one piece, and their places in it."""
        owners = self._firsts.searchsorted(ids, side="right") - 1
        start = 0
        for owner, run in groupby(owners.tolist()):
            here = slice(start, start := start + len(list(run)))
            yield here, self._pieces[owner], ids[here] - self._firsts[owner]

    def dense(self, ids: Index, rows: Index | None) -> Array:
        nobs = self._factors.nobs if rows is None else len(rows)
        check_memory(len(ids), nobs)
        out = np.empty((nobs, len(ids)), order="F")
        for here, piece, chosen in self._runs(ids):
            piece.write(out[:, here], chosen, rows)
        return out

    def sparse(self, ids: Index, rows: Index | None) -> Sparse:
        parts = [sparse.csc_array((self._factors.nobs if rows is None else len(rows), 0))]
        for here, piece, chosen in self._runs(ids):
            parts.append(
                piece.take(chosen, rows)
                if isinstance(piece, Stored)
                else sparse.csc_array(self.dense(ids[here], rows))
            )
        return sparse.hstack(parts, format="csc")
