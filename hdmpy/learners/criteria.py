"""Information criteria, as Stata's lasso2 defines them."""

import numpy as np

from hdmpy.arrays import Array

CRITERIA = ("aic", "aicc", "bic", "ebic", "gcv")
LEAST_RSS = 1e-14  # As a share of the largest on the path. An exact fit leaves this much rounding.
SATURATED = 1e-12  # The share of the rows that a saturated fit is taken to leave.


def criteria(
    rss: Array, degrees: Array, nobs: int, candidates: int, xi: float | None = None
) -> dict[str, Array]:
    """Each criterion along a path. `degrees` counts unpenalised columns and fixed effects too."""
    fit = nobs * np.log(np.maximum(rss, LEAST_RSS * rss.max() + np.finfo(float).tiny) / nobs)
    log_p = np.log(max(candidates, 1))
    if xi is None:  # The least that keeps the EBIC consistent (Chen and Chen, 2008).
        xi = float(np.clip(1 - np.log(nobs) / (2 * log_p), 0, 1)) if log_p else 0.0
    spare = np.maximum(1 - degrees / nobs, SATURATED)
    return {
        "aic": fit + 2 * degrees,
        "aicc": fit + 2 * degrees / spare,
        "bic": fit + degrees * np.log(nobs),
        "ebic": fit + degrees * (np.log(nobs) + 2 * xi * log_p),
        "gcv": np.where(spare > SATURATED, rss / nobs / spare**2, np.inf),
    }
