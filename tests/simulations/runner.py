"""Seeded draws of a design, and what each says about coverage."""

import os
import warnings
import zlib
from dataclasses import dataclass
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import hdmpy
from tests.simulations.designs import EFFECT


@dataclass(frozen=True)
class Outcome:
    """Coverage without and with the safeguard, and the ratio of their widths."""

    published: float
    default: float
    triggers: float
    mean_width: float
    median_width: float
    estimated: tuple[float, float]
    robust: float


def covers(estimates):
    low, high = estimates.conf_int().to_numpy()[0]
    return np.nan if np.isnan(low) else low <= EFFECT <= high, high - low


def draw(generate, fit, name, number):
    with warnings.catch_warnings(action="ignore", category=hdmpy.HdmWarning):
        result = fit(generate(np.random.default_rng([zlib.crc32(name.encode()), number])))
    robust = EFFECT in result.sup_score_set() if "[" in result.model.formula else np.nan
    return *covers(result.safeguard.published), *covers(result), result.safeguard.triggered, robust


def simulate(pool, generate, fit, name, draws):
    """The name seeds the draws. Coverage is among those that have an interval."""
    found = np.array(pool.map(partial(draw, generate, fit, name), range(draws)), dtype=float)
    old, old_width, new, new_width, triggered, robust = found.T
    return Outcome(
        published=np.nanmean(old),
        default=np.nanmean(new),
        triggers=triggered.mean(),
        mean_width=np.nanmean(new_width) / np.nanmean(old_width),
        median_width=np.nanmedian(new_width) / np.nanmedian(old_width),
        estimated=(np.isfinite(old).mean(), np.isfinite(new).mean()),
        robust=robust.mean(),
    )


def print_row(*cells):
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
