"""Student's law, which is the normal one if its degrees of freedom are infinite."""

from typing import Any

import numpy as np
import scipy

from hdmpy.arrays import Array


def tail(df: Any, size: Any) -> Array:
    """The chance of a value above `size`."""
    return np.where(np.isinf(df), scipy.special.ndtr(-size), scipy.special.stdtr(df, -size))


def critical(df: Any, chance: Any) -> Array:
    """The value that is exceeded with this chance."""
    return -np.where(np.isinf(df), scipy.special.ndtri(chance), scipy.special.stdtrit(df, chance))
