"""Kernels for `Dataset.sum` and `Dataset.column`: what the checks of a design need of a factor."""

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.encodings import Numbers
from hdmpy.data.factors import Factors
from hdmpy.rows.sums import Largest, block_extremes

MOST_SHOWN = 1000  # Of one part's labels, for a message.


def bounds(factors: Factors, factor: str, role: str) -> tuple[Largest, Largest]:
    """The negative of a vector's least value, and its greatest."""
    return block_extremes(factors.vector(factor, role))


def sums(factors: Factors, factor: str) -> Array:
    """The sum and the sum of squares of a factor that is one column of numbers."""
    numbers = factors[factor]
    assert isinstance(numbers, Numbers)
    (values,) = numbers.vectors
    return np.array([values.sum(), values @ values])


def count_nonzero(factors: Factors, factor: str) -> int:
    return int(not factors.is_zero(factor))


def sqrt_weights(factors: Factors, factor: str, mean: float) -> Array:
    return np.sqrt(factors.vector(factor, "weight") / mean)


def labels(factors: Factors, factor: str) -> list[object]:
    return pd.unique(factors.series(factor).dropna())[:MOST_SHOWN].tolist()
