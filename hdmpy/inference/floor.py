"""The floor under coverage: a check against the regression on all candidates.

docs/safeguards.md has the rule and its proof.
"""

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, blocks, dots, squares
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import is_nested

FILL = 0.45  # Candidates fit if they take at most this share of the rows that are left.
THRESHOLD = 0.75  # Standard errors. Up to FILL, it keeps coverage near 0.90 in the normal limit.
MOST_CONTROLS = 10_000


def surely_fit(sample: Sample, candidates: Index) -> bool:
    """Whether the candidates fit in the rows even if they are all independent."""
    return len(candidates) <= FILL * (sample.nobs - sample.span.rank)


def all_controls(
    sample: Sample, candidates: Index, focus: Index, rows: int | None = None, spare: int = 0
) -> Span | None:
    """The span with all the candidates, if they fit.

    `focus` holds the targets, or their instruments: if one varies only between clusters, the
    candidates must fit in the clusters too. `rows` counts those of a binary variable's rarer value,
    where that matters. `spare` counts further columns that need room, such as instruments.
    """
    room = (sample.nobs if rows is None else rows) - sample.span.rank
    # Dependent columns take no room, but a set that is twice too large is not worth ranking.
    if len(candidates) > min(2 * FILL * room, MOST_CONTROLS):
        return None
    span = sample.widen(sample.span, candidates)
    if span.rank - sample.span.rank + spare > FILL * room:
        return None
    for groups in sample.errors.clusters:
        columns = sample.source.dense(focus, sample.rows).T
        if any(is_nested(groups, column) for column in columns):
            before = _clusters_used(sample.span, groups)
            if _clusters_used(span, groups) - before > FILL * (groups.max() + 1 - before):
                return None
    return span


def _clusters_used(span: Span, groups: Index) -> float:
    """The degrees of freedom that a span takes from the clusters' means."""
    unit = span.root / np.sqrt(np.bincount(groups, span.root**2))[groups]
    means = sparse.csr_array((unit, groups, np.arange(len(groups) + 1)))
    used = squares(means.T @ span.basis).sum()
    if span.absorber:
        moments = sparse.csc_array(span.absorber.matrix.T @ means)
        for part in blocks(moments.shape[1], moments.shape[0], 2**22):
            some = moments[:, part].toarray()
            used += dots(some, span.absorber.solve(some)).sum()
    return float(used)


def moves(published: Array, cov: Array, other: Array) -> Array:
    """How far each estimate moves, in published standard errors. Exact fits do not move."""
    gap, errors = np.abs(other - published), np.sqrt(cov.diagonal().clip(0))
    is_real = (gap > 1e-9 * np.abs(published)) & (gap > 0) & (errors > 1e-12 * np.abs(published))
    return np.divide(gap, errors, out=np.zeros(len(gap)), where=is_real & (errors > 0))
