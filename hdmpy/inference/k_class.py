"""LIML and Fuller's estimator, with classical errors that allow for many instruments.

`controls` is the projection on the exogenous regressors, and `whole` adds the instruments.
"""

import numpy as np

from hdmpy.arrays import Array
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.variables import Variables
from hdmpy.tolerances import ABSORBED

PERFECT = 1e-12  # Errors whose squared correlation is this close to one have no joint density.


def k_class(
    controls: Projection,
    whole: Projection,
    outcome: Variables,
    endogenous: Variables,
    fuller: float,
) -> Variables:
    """The instruments (I − κM)d of LIML or Fuller's (1977) estimator."""
    both = controls.residual(Variables.side_by_side([outcome, endogenous]))
    blends = Projection.of(both.products).extended(both, np.arange(len(both)), ABSORBED)
    kappa = 1.0  # If the fit is exact, every κ gives the same estimate.
    if blends.rank == len(both):
        # 1/κ is the most of any blend of these variables that the instruments leave unexplained.
        unexplained = whole.residual(blends.basis)
        kappa = 1 / np.linalg.eigvalsh(unexplained.cross(unexplained)).max()
    kappa -= fuller / whole.df_resid
    return endogenous - whole.residual(endogenous) * kappa


def bekker(
    controls: Projection, whole: Projection, regressors: Variables, residual: Variables
) -> Array:
    """The classical covariance of LIML or Fuller, allowing for many instruments.

    It is Bekker's (1994), in the form of Hansen, Hausman and Newey (2008).
    """
    regressors = controls.residual(regressors)
    (rss,) = residual.squares()
    if not rss:
        return np.zeros((len(regressors),) * 2)
    share = 1 - whole.residual(residual).squares()[0] / rss
    purged = regressors - residual @ (residual.cross(regressors) / rss)
    unexplained = whole.residual(purged)
    explained, fitted = purged - unexplained, regressors - whole.residual(regressors)
    meat = (1 - share) ** 2 * explained.cross(explained) + share**2 * unexplained.cross(unexplained)
    bread = np.linalg.inv(fitted.cross(fitted) - share * regressors.cross(regressors))
    return rss / (controls.df_resid - len(regressors)) * bread @ meat @ bread


def random_effects_variance(
    controls: Projection, whole: Projection, both: Variables, effect: float
) -> float:
    """The classical variance of LIML for y and one d, or NaN if the instruments show no signal.

    It is the inverse Hessian of Kolesár's (2018) random-effects likelihood.
    """
    nobs, unexplained = whole.rows.count, whole.residual(both)
    explained = controls.residual(both) - unexplained
    instrument_share, free_share = (whole.rank - controls.rank) / nobs, controls.df_resid / nobs
    error_cov = unexplained.cross(unexplained) / whole.df_resid
    if not error_cov.diagonal().prod() * (1 - PERFECT) > error_cov[0, 1] ** 2:
        return np.nan
    explained_cov = explained.cross(explained) / nobs
    roots = np.linalg.eigvals(np.linalg.solve(error_cov, explained_cov)).real
    signal = roots.max() - instrument_share

    a, b = np.array([effect, 1]), np.array([1, -effect])
    systematic = signal * np.outer(a, a) / (a @ np.linalg.solve(error_cov, a))
    omega = ((free_share - instrument_share) * error_cov + explained_cov - systematic) / free_share
    misfit = b @ explained_cov @ b / (b @ omega @ b)
    c = signal * misfit / (free_share * (instrument_share + signal))
    curvature = explained_cov[1, 1] - misfit * omega[1, 1]
    curvature -= c / (1 - c) * misfit / (a @ np.linalg.solve(omega, a))
    if signal <= 0 or curvature <= 0:
        return np.nan
    return float(b @ omega @ b * (signal + instrument_share) / (nobs * signal * curvature))
