"""Least squares on fixed effects and other sparse columns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from hdmpy.arrays import NOTHING, Array, Index, Sparse, blocks, reciprocal, squares
from hdmpy.linalg.cholesky import independent_cholesky, invert_lower
from hdmpy.linalg.fixed_effects import FixedEffect

MOST_DIRECT = 3000  # Levels beyond the largest factor for which a dense factorisation pays.
MOST_COLUMNS = 12_000


class Absorber:
    """The normal equations of fixed effects and sparse columns, ready to solve.

    The factor with most levels (the major one) is eliminated level by level. What remains, the
    minor columns, is a small system: factorised if it can be, else left to conjugate gradients.

    Attributes
    ----------
    matrix : the major dummies, then the independent minor columns.
    accepted : which of the given columns are in `matrix`, where they come last. The rest are
        dependent, or too close to it for normal equations.
    """

    def __init__(self, effects: Sequence[FixedEffect], root: Array, columns: Sparse = None) -> None:
        empty = sparse.csr_array((len(root), 0))
        self.effects = effects
        bases = [effect.basis(root) for effect in effects]
        self._recipes = [recipe for _, recipe in bases]
        self._order = sorted(range(len(effects)), key=lambda k: -bases[k][0].shape[1])
        self._major, *others = [bases[k][0] for k in self._order] or [empty]
        levels = sum(other.shape[1] for other in others)
        self.direct = levels <= MOST_DIRECT
        extra = columns if self.direct and columns is not None else empty
        if extra.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"A regression on {extra.shape[1]:,} dummies is past the limit of "
                f"{MOST_COLUMNS:,}. Absorb them as fixed effects, after |."
            )
        minor = sparse.hstack([*others, extra], format="csr")

        self._share = 1 / np.bincount(self._major.indices, self._major.data**2)
        cross = self._major.T @ minor
        means = sparse.diags_array(self._share) @ cross
        gram = minor.T @ minor
        scale = np.sqrt(reciprocal(gram.diagonal()))
        unit = sparse.diags_array(scale)
        schur = unit @ (gram - cross.T @ means) @ unit
        if self.direct:
            used, factor = independent_cholesky(schur.toarray(), 1e-8)
            self._whitener = invert_lower(factor) * scale[used]
            self.accepted = used[used >= levels] - levels
        else:
            used = np.flatnonzero(schur.diagonal() > 1e-10)
            self._schur, self._scale = schur.tocsr()[used][:, used], scale[used]
            self.accepted = NOTHING
        self._used = used
        self._minor, self._means = minor[:, used], means.tocsr()[:, used]
        self.matrix = sparse.hstack([self._major, self._minor], format="csr")
        self.rank = self.matrix.shape[1] if self.direct else _rank_bound(effects, self._recipes)

    def solve(self, moments: Array, values: Array | None = None) -> Array:
        """The coefficients of V on `matrix`, given matrix′V. V itself sets the precision."""
        major, minor = moments[: len(self._share)], moments[len(self._share) :]
        left = minor - self._means.T @ major
        if self.direct:
            slopes = self._whitener.T @ (self._whitener @ left)
        else:
            size = squares(self._scale[:, None] * minor) + self._share @ major**2
            size = np.sqrt(size if values is None else size + squares(values))
            slopes = np.column_stack(list(map(self._iterate, left.T, size)))
        return np.vstack([self._share[:, None] * major - self._means @ slopes, slopes])

    def _iterate(self, moments: Array, size: float) -> Array:
        from scipy.sparse.linalg import cg

        jacobi = sparse.diags_array(1 / self._schur.diagonal())
        slopes, failed = cg(self._schur, self._scale * moments, rtol=0, atol=1e-13 * size, M=jacobi)
        if failed:
            raise ValueError(
                "The fixed effects are too weakly connected to absorb. Absorb fewer of them."
            )
        return self._scale * slopes

    def levels(self, coefficients: Array) -> list[Array]:
        """Each factor's coefficients, in the order given, from those on `matrix`."""
        sizes = [self._recipes[k].shape[1] for k in self._order]
        place = np.concatenate([np.arange(len(self._share)), len(self._share) + self._used])
        place = place[place < sum(sizes)]
        values = np.zeros((sum(sizes), *coefficients.shape[1:]))
        values[place] = coefficients[: len(place)]
        parts = dict(zip(self._order, np.split(values, np.cumsum(sizes)[:-1]), strict=False))
        return [
            (self._recipes[k] @ parts[k]).reshape(*effect.shape, *coefficients.shape[1:])
            for k, effect in enumerate(self.effects)
        ]

    @cached_property
    def _inverse(self) -> Array:
        return self._whitener.T @ self._whitener

    @cached_property
    def leverage(self) -> Array:
        """The hat matrix's diagonal; unless `direct`, minor factors add only their average."""
        nobs, groups = self._major.shape
        within = self._major.power(2) @ self._share
        if not self.direct:
            return within + (1 - within) * (self.rank - groups) / (nobs - groups)
        if self.major and self.major.slopes:
            for rows in blocks(nobs, len(self._whitener), 2**21):
                within[rows] += squares(self.orthonormal(rows, False).T)
            return within
        # With one major column in each row, the same sum needs only the entries that are there.
        leverage = within + _row_forms(self._minor, self._inverse)
        if groups and self._minor.nnz:
            leverage += self._major.power(2) @ _row_forms(self._means, self._inverse)
            entries = self._minor.tocoo()
            group = self._major.indices[entries.row]
            weight = 2 * entries.data * self._major.data[entries.row]
            for part in blocks(groups, len(self._inverse), 2**23):
                pull = self._means[part] @ self._inverse
                here = (group >= part.start) & (group < part.stop)
                terms = weight[here] * pull[group[here] - part.start, entries.col[here]]
                leverage -= np.bincount(entries.row[here], terms, nobs)
        return leverage

    @property
    def major(self) -> FixedEffect | None:
        return self.effects[self._order[0]] if self.effects else None

    @property
    def major_rank(self) -> int:
        return self._major.shape[1]

    def orthonormal(self, rows: Index | slice, with_major: bool) -> Array:
        """Some rows of an orthonormal basis of `matrix`, or of what it adds to the major factor."""
        major = self._major[rows]
        minor = (self._minor[rows] - major @ self._means) @ self._whitener.T
        return np.hstack([major.toarray() * np.sqrt(self._share), minor]) if with_major else minor

    def hat(self, rows: Index) -> list[tuple[Array, Array]]:
        """Pairs (R, A) whose R A R′ add up to the hat matrix on these rows."""
        major = self._major[rows]
        minor = self._minor[rows] - major @ self._means
        groups, touched = np.unique(major.indices), np.unique(minor.indices)
        return [
            (major[:, groups].toarray(), np.diag(self._share[groups])),
            (minor[:, touched].toarray(), self._inverse[np.ix_(touched, touched)]),
        ]


def _row_forms(rows: Sparse, middle: Array) -> Array:
    """r′ middle r for each sparse row r, at a cost that follows its entries."""
    counts = np.diff(rows.indptr)
    row = np.repeat(np.arange(len(counts)), counts)
    forms, entry = np.zeros(len(counts)), np.arange(rows.nnz)
    for gap in range(counts.max(initial=0)):
        entry = entry[entry + gap < rows.indptr[1:][row[entry]]]
        products = rows.data[entry] * rows.data[entry + gap]
        products *= middle[rows.indices[entry], rows.indices[entry + gap]]
        forms += (2 if gap else 1) * np.bincount(row[entry], products, len(counts))
    return forms


def _rank_bound(effects: Sequence[FixedEffect], recipes: Sequence[Sparse]) -> int:
    """Columns less connected groups: exact for two sets of intercepts, else an upper bound."""
    from scipy.sparse.csgraph import connected_components

    def groups(first: Index, second: Index) -> int:
        size = first.max() + second.max() + 2
        links = (np.ones(len(first)), (first, first.max() + 1 + second))
        return connected_components(sparse.coo_array(links, (size, size)), directed=False)[0]

    factors = [effect.codes for effect in effects if effect.has_intercept]
    shared = [max(groups(a, b) for a in factors[:k]) for k, b in enumerate(factors) if k]
    return sum(recipe.shape[1] for recipe in recipes) - sum(shared)
