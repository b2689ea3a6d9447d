"""Rows that some columns predict perfectly, so that a likelihood has no maximum."""

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array
from hdmpy.linalg.cholesky import invert_lower
from hdmpy.rows.column import Column
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import extremes

NULL = 1e-12  # A direction is zero on some rows if they hold less than this share of its squares.
DIGITS = 11  # Rows that agree to this many places, as a category's do, make one constraint.


def separating_direction(rows: Rows, columns: Column, signs: Column) -> Column | None:
    """The blend z of independent columns that is nonzero on most rows, if there is any.

    It must be zero where `signs` is, and elsewhere zero or of that sign. Nonzero values are at
    least one in size. See Correia, Guimarães and Zylkin (2019), Verifying the existence of ML
    estimates for GLMs.
    """
    from scipy.optimize import linprog

    # The blends that are zero on all rows without a sign.
    of_signed, of_unsigned = rows.sum(_grams, columns, signs)
    whitener = invert_lower(np.linalg.cholesky(of_signed + of_unsigned))
    shares, directions = np.linalg.eigh(whitener @ of_unsigned @ whitener.T)
    if not (shares < NULL).any():
        return None
    blends = columns @ (whitener.T @ directions[:, shares < NULL])
    blends = blends / extremes(rows, abs(blends))[1]
    signed = _distinct(np.vstack(rows.sum(_signed_rows, blends, signs)))
    count, width = signed.shape

    # Maximise Σ tᵢ subject to 0 ≤ tᵢ ≤ min(1, signᵢ zᵢ).
    solution = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_ub=sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    )
    if not solution.success or solution.fun > -0.5:
        return None
    return blends @ solution.x[:width]


def _grams(columns: Array, signs: Array) -> tuple[Array, Array]:
    signed, unsigned = columns[signs != 0], columns[signs == 0]
    return signed.T @ signed, unsigned.T @ unsigned


def _signed_rows(blends: Array, signs: Array) -> list[Array]:
    return [_distinct((signs[:, None] * blends)[signs != 0])]


def _distinct(values: Array) -> Array:
    return values[np.unique(values.round(DIGITS), axis=0, return_index=True)[1]]
