"""Driscoll and Kraay's errors when the periods are few.

The periods' scores add up to zero, and a few lags miss part of their persistence. Both pull the
kernel sum down. Its mean and variance under an AR(1) give a factor and degrees of freedom.
"""

import numpy as np
from scipy.linalg import toeplitz

from hdmpy.linalg.variance_parts import Piece
from hdmpy.rows.column import Column
from hdmpy.tolerances import SINGULAR

FEW_DEGREES = 50  # With more than this, the large-sample errors stand.
MOST_PERSISTENCE = 0.9  # Nearer to one, the periods' scores would show nothing of their variance.


def correction(by_period: Piece, persistence: float = 0.0) -> tuple[float, float]:
    """What the variance is multiplied by, and Satterthwaite's degrees of freedom."""
    count = by_period.kernel.shape[0]
    kernel = np.eye(count) + by_period.kernel.toarray()
    scores = toeplitz(persistence ** np.arange(count))
    centred = scores - scores.mean(axis=0) - scores.mean(axis=1)[:, None] + scores.mean()
    form = kernel @ centred
    mean = form.trace()
    if mean < SINGULAR * count:
        raise ValueError(f"The lags span all {count} periods. Choose a smaller bandwidth=.")
    return float(scores.sum() / mean), float(mean**2 / (form * form.T).sum())


def persistence(by_period: Piece, scores: Column) -> float:
    """The autocorrelation of the periods' summed scores, erring on the high side.

    Few periods bias it down by about (1 + 3ρ)/T. One standard error allows for its noise.
    """
    assert by_period.groups
    sums = by_period.groups.sum(by_period.rows, scores)
    has_lags = by_period.kernel.nnz  # Without any, the user assumes no persistence.
    if not (has_lags and sums.any()):
        return 0.0
    found = sums[1:] @ sums[:-1] / (sums @ sums)
    allowance = (1 + 3 * found) / len(sums) + np.sqrt((1 - found**2) / len(sums))
    return float(np.clip(found + allowance, 0, MOST_PERSISTENCE))
