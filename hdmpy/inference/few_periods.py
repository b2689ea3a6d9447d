"""Driscoll and Kraay's errors when the periods are few.

The periods' scores add up to zero, and a few lags miss part of their persistence. Both pull the
kernel sum down. Its mean and variance under an AR(1) give a factor and degrees of freedom.
"""

import numpy as np
from scipy.linalg import toeplitz

from hdmpy.arrays import Array
from hdmpy.linalg.score_variance import Errors

FEW_DEGREES = 50  # With more than this, the large-sample errors stand.
MOST_PERIODS = 500
MOST_PERSISTENCE = 0.9


def correction(errors: Errors, persistence: float = 0.0) -> tuple[float, float]:
    """What the variance is multiplied by, and Satterthwaite's degrees of freedom."""
    count = errors.periods
    kernel = np.eye(count) + errors.parts[-1].kernel.toarray()
    scores = toeplitz(persistence ** np.arange(count))
    centred = scores - scores.mean(axis=0) - scores.mean(axis=1)[:, None] + scores.mean()
    form = kernel @ centred
    mean = form.trace()
    if mean < 1e-9 * count:
        raise ValueError(f"The lags span all {count} periods. Choose a smaller bandwidth=.")
    return float(scores.sum() / mean), float(mean**2 / (form * form.T).sum())


def persistence(errors: Errors, scores: Array) -> float:
    """The autocorrelation of the periods' summed scores, erring on the high side.

    Few periods bias it down by about (1 + 3ρ)/T. One standard error allows for its noise.
    """
    sums = errors.parts[0].summer(scores) @ np.ones(len(scores))
    if not (errors.parts[-1].kernel.nnz and sums.any()):  # Without lags, the user assumes none.
        return 0.0
    found = sums[1:] @ sums[:-1] / (sums @ sums)
    allowance = (1 + 3 * found) / len(sums) + np.sqrt((1 - found**2) / len(sums))
    return float(np.clip(found + allowance, 0, MOST_PERSISTENCE))
