"""Gaussian multipliers that depend as the errors do, for simulated penalties and p-values."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from hdmpy.arrays import BATCH, Array, Index, Sparse, reciprocal, slices
from hdmpy.learners.folds import ranked_units
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.sample import Sample
from hdmpy.rows.cells import listed
from hdmpy.rows.column import Column, look_up


def largest_scores(
    problem: LassoProblem, residual: Column, score_sd: Array, draws: int, seed: int
) -> Array:
    """Multiplier draws of the largest studentised score. Columns whose sd is zero are left out."""
    scale, largest = reciprocal(score_sd)[:, None], []
    for multipliers, count in _multipliers(problem.sample, draws, seed):
        for some in slices(count, problem.size, BATCH, least=16):
            scores = problem.candidates.cross(residual[:, None] * multipliers[:, some])
            largest.append(np.abs(scale * scores).max(axis=0, initial=0))
    return np.concatenate(largest)


def _multipliers(sample: Sample, draws: int, seed: int) -> Iterator[tuple[Column, int]]:
    """Batches of rows × draws, and the number of draws in each.

    Two clusterings get the sum of one draw each, and autocorrelated errors a moving sum.
    """
    rng, lags = np.random.default_rng(seed), sample.score_variance.lags
    batches = [some.stop - some.start for some in slices(draws, sample.nobs, BATCH, least=16)]
    if lags:
        stamps, cells = listed(sample.rows, lags.stamps, lags.span)
        windows = _windows(stamps, lags.bandwidth + 1)
        for count in batches:
            shocks = rng.standard_normal((windows.shape[1], count))
            yield look_up(windows @ shocks, cells.codes), count
        return

    units = [ranked_units(sample, groups) for groups in sample.score_variance.clusters]
    units = units or [ranked_units(sample, None)]
    for count in batches:
        first, *second = (
            look_up(rng.standard_normal((groups.count, count)), groups.codes) for groups in units
        )
        yield sum(second, first), count


def _windows(stamps: Index, length: int) -> Sparse:
    """Cells × shocks: each cell adds up the shocks of its own period and of the next few."""
    shocks = np.unique(stamps[:, None] + np.arange(length), return_inverse=True)[1]
    starts = np.arange(len(stamps) + 1) * length
    return sparse.csr_array((np.full(shocks.size, length**-0.5), shocks.ravel(), starts))
