"""Cholesky factors of Gram matrices whose columns may be dependent.

numpy and scipy each bring their own threads, and switching between the two can stall for
milliseconds. So scipy is called only for work that it does on one thread.
"""

import numpy as np
from scipy.linalg import blas, lapack

from hdmpy.arrays import NOTHING, Array, Index

SMALL = 32  # LAPACK uses one thread up to this size.
DEPENDENT = 1e-11  # In a refit, a unit column that adds less than this to its squares is left out.


def independent_cholesky(gram: Array, tolerance: float) -> tuple[Index, Array]:
    """The columns that earlier ones do not explain, and the lower factor of their Gram matrix.

    A column is left out when its squared pivot is at most `tolerance`. LAPACK's pivoted routine
    would reorder the columns; halving keeps their order, so that the first duplicate wins.
    """
    size = len(gram)
    factor = _cholesky(gram)
    if factor is not None and (not size or factor.diagonal().min() ** 2 > tolerance):
        return np.arange(size), factor
    if size <= 1 or gram.diagonal().max() <= tolerance:
        return NOTHING, np.empty((0, 0))
    half = size // 2
    first, top = independent_cholesky(gram[:half, :half], tolerance)
    link = invert_lower(top) @ gram[first, half:]
    second, bottom = independent_cholesky(gram[half:, half:] - link.T @ link, tolerance)
    split = len(first)
    factor = np.zeros((split + len(second),) * 2)
    factor[:split, :split] = top
    factor[split:, :split] = link[:, second].T
    factor[split:, split:] = bottom
    return np.concatenate([first, half + second]), factor


def _cholesky(gram: Array) -> Array | None:
    if 0 < len(gram) <= SMALL:
        upper, failed = lapack.dpotrf(gram)
        return None if failed else upper.T
    try:
        return np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return None


def invert_lower(factor: Array) -> Array:
    if len(factor) <= SMALL:
        return lapack.dtrtri(factor, lower=True)[0] if len(factor) else factor
    half, inverse = len(factor) // 2, np.zeros(factor.shape)
    inverse[:half, :half] = invert_lower(factor[:half, :half])
    inverse[half:, half:] = invert_lower(factor[half:, half:])
    inverse[half:, :half] = -inverse[half:, half:] @ factor[half:, :half] @ inverse[:half, :half]
    return inverse


def cholesky_solve(factor: Array, right: Array) -> Array:
    """Solve L L′ b = right for a vector."""
    if not len(factor):
        return np.zeros(0)
    return blas.dtrsv(factor.T, blas.dtrsv(factor.T, right, trans=1))


def gram_solve(gram: Array, right: Array) -> Array:
    """Least squares from a unit-diagonal Gram matrix; dependent columns get zero."""
    independent, factor = independent_cholesky(gram, DEPENDENT)
    if len(independent) == len(right):
        return cholesky_solve(factor, right)
    solution = np.zeros(right.shape)
    solution[independent] = cholesky_solve(factor, right[independent])
    return solution
