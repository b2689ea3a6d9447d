"""Rows that some columns predict perfectly, so that a likelihood has no maximum."""

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array

NULL = 1e-12  # A direction is zero on some rows if they hold less than this share of its squares.


def separating_direction(columns: Array, signs: Array) -> Array | None:
    """The blend z of independent columns that is nonzero on most rows, if there is any.

    It must be zero where `signs` is, and elsewhere zero or of that sign. Nonzero values are at
    least one in size. A logit's signs are 2y − 1; a Poisson model's are −1 for y = 0 and else
    zero. See Correia, Guimarães and Zylkin (2019), Verifying the existence of ML estimates for
    GLMs.
    """
    from scipy.optimize import linprog

    basis, free = np.linalg.qr(columns)[0], signs != 0
    shares, directions = np.linalg.eigh(basis[~free].T @ basis[~free])
    blends = basis @ directions[:, shares < NULL]
    if not blends.size:
        return None
    blends /= np.abs(blends).max(axis=0)
    signed = signs[free, None] * blends[free]
    # Rows that are alike, as a category's are, make one constraint.
    signed = signed[np.unique(signed.round(11), axis=0, return_index=True)[1]]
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
