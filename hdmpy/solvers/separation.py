"""Rows that some columns predict perfectly, so that a likelihood has no maximum."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from hdmpy.arrays import Array, Index
from hdmpy.linalg.cholesky import invert_lower
from hdmpy.rows.column import Column
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import extremes
from hdmpy.tolerances import UNSEPARATED

NULL = 1e-12  # A direction is zero on some rows if they hold less than this share of its squares.
DIGITS = 11  # Rows that agree to this many places, as a category's do, make one constraint.
MOST_CONSTRAINTS = 2000  # That one pass adds to the programme, so that its size is not the data's.
NEARLY_ONE = 0.999  # The programme's own tolerance leaves margins a little short.


def separating_direction(rows: Rows, columns: Column, signs: Column) -> Column | None:
    """The blend z of independent columns that is nonzero on most rows, if there is any.

    It must be zero where `signs` is, and elsewhere zero or of that sign. Nonzero values are at
    least one in size. See Correia, Guimarães and Zylkin (2019), Verifying the existence of ML
    estimates for GLMs.
    """
    # The blends that are zero on all rows without a sign.
    of_signed, of_unsigned = rows.sum(_grams, columns, signs)
    whitener = invert_lower(np.linalg.cholesky(of_signed + of_unsigned))
    shares, directions = np.linalg.eigh(whitener @ of_unsigned @ whitener.T)
    if not (shares < NULL).any():
        return None
    blends = columns @ (whitener.T @ directions[:, shares < NULL])
    blends = blends / extremes(rows, abs(blends))[1]

    # Each row is a constraint. The programme starts with some, and gains those that it breaks.
    working = rows.sum(_broken, blends, signs, None).rows
    is_complete = len(working) < MOST_CONSTRAINTS
    while (coef := _programme(working)) is not None:
        if is_complete:
            return blends @ coef
        more = np.vstack([working, rows.sum(_broken, blends, signs, coef).rows])
        more = more[_distinct(more)]
        if len(more) == len(working):
            return blends @ coef
        working = more

    # No blend separates any of these rows, but one that is zero on them all may separate others.
    if is_complete or not (free := linalg.null_space(working, np.sqrt(NULL))).size:
        return None
    return separating_direction(rows, blends @ free, signs)


def _programme(signed: Array) -> Array | None:
    """Maximise Σ tᵢ subject to 0 ≤ tᵢ ≤ min(1, signᵢ zᵢ). None if that sum is zero."""
    from scipy.optimize import linprog

    count, width = signed.shape
    solution = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_ub=sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    )
    return solution.x[:width] if solution.success and solution.fun <= -0.5 else None


def _grams(columns: Array, signs: Array) -> tuple[Array, Array]:
    signed, unsigned = columns[signs != 0], columns[signs == 0]
    return signed.T @ signed, unsigned.T @ unsigned


@dataclass(frozen=True, eq=False)
class _Constraints:
    """Distinct signed rows: those with the least margins, if there are too many."""

    rows: Array
    margins: Array

    @classmethod
    def of(cls, rows: Array, margins: Array) -> _Constraints:
        distinct = _distinct(rows)
        least = distinct[margins[distinct].argsort(kind="stable")[:MOST_CONSTRAINTS]]
        return cls(rows[least], margins[least])

    def __add__(self, other: _Constraints) -> _Constraints:
        return self.of(np.vstack([self.rows, other.rows]), np.append(self.margins, other.margins))


def _broken(blends: Array, signs: Array, coef: Array | None) -> _Constraints:
    """The rows on which a blend is neither zero nor at least one in size. Without a blend, all."""
    signed = (signs[:, None] * blends)[signs != 0]
    if coef is None:
        return _Constraints.of(signed, np.zeros(len(signed)))
    margins = signed @ coef
    is_broken = (np.abs(margins) > UNSEPARATED) & (margins < NEARLY_ONE)
    return _Constraints.of(signed[is_broken], margins[is_broken])


def _distinct(rows: Array) -> Index:
    return np.unique(rows.round(DIGITS), axis=0, return_index=True)[1]
