"""Inference on many targets at once (Belloni, Chernozhukov and Kato, 2015)."""

import numpy as np
import scipy

from hdmpy.arrays import BATCH, Array, reciprocal, slices


def _draws(cov: Array, df: float, draws: int, seed: int) -> Array:
    """Draws of the t statistics under the null, draws × targets."""
    scale = np.sqrt(reciprocal(cov.diagonal()))
    values, vectors = np.linalg.eigh(cov * scale * scale[:, None])
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal((draws, len(cov))) @ root * reciprocal(np.hypot.reduce(root))
    if np.isfinite(df):
        normal /= np.sqrt(scipy.special.chdtri(df, rng.uniform(size=(draws, 1))) / df)
    return normal


def null_statistics(cov: Array, df: float, draws: int, seed: int) -> Array:
    """Draws of the absolute t statistics under the null, draws × targets."""
    return np.abs(_draws(cov, df, draws, seed))


def largest_along(contrasts: Array, cov: Array, df: float, draws: int, seed: int) -> Array:
    """Draws of the largest absolute t statistic among some contrasts of the targets."""
    contrasts = np.unique(contrasts, axis=0)
    errors = np.sqrt(np.einsum("ij,ij->i", contrasts @ cov, contrasts))
    unit = contrasts * np.sqrt(cov.diagonal()) / errors[:, None]
    statistics, largest = _draws(cov, df, draws, seed), np.zeros(draws)
    for some in slices(len(unit), draws, BATCH):
        largest = np.maximum(largest, np.abs(unit[some] @ statistics.T).max(axis=0))
    return largest


def romano_wolf(statistics: Array, null: Array) -> Array:
    """Step-down p-values: each statistic against the largest draw among itself and lesser ones."""
    order = np.abs(statistics).argsort()
    largest = np.maximum.accumulate(null[:, order], axis=1)
    shares = (largest >= np.abs(statistics)[order]).mean(axis=0)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(shares[::-1])[::-1]
    return adjusted
