"""Operations inside expressions: columns keep their type, yet nothing overflows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_scalar

from hdmpy.data.text import as_numbers

ROUNDING = 1e-12  # Whole numbers that differ from their floats by more have overflowed.
EXACT_FLOATS = 2**53  # Floats hold every whole number up to this one.


def typed(series: pd.Series, is_numeric: bool | None = None) -> pd.Series:
    """A column as expressions see it: numbers in numpy's widest type of their kind."""
    if series.dtype == object and infer_dtype(series) in ("integer", "boolean"):
        series = series.convert_dtypes()
    kind = series.dtype.kind
    if kind in "iub" and not series.hasnans:
        fits = kind != "u" or series.max() < 2**63
        return series.astype(bool if kind == "b" else np.int64 if fits else np.uint64)
    if kind == "m" or (kind in "iu" and series.abs().gt(EXACT_FLOATS).any()):
        return series.copy()
    return pd.Series(as_numbers(series, is_numeric), copy=True)


def _kind(value: Any) -> str:
    """numpy's letter for the values' type."""
    if isinstance(value, pd.Series | np.ndarray | np.generic):
        return value.dtype.kind
    if isinstance(value, list | tuple) and value:
        return "i" if any(_kind(item) in "iub" for item in value) else "O"
    return "O"


def _recast(value: Any, kind: type) -> Any:
    """Whole numbers and booleans in another type; anything else as it is."""
    if _kind(value) not in "iub":
        return value
    if isinstance(value, list | tuple):
        return [_recast(item, kind) for item in value]
    return value.astype(kind)


def exactly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Apply a function, and get the result of unlimited integers.

    Machine integers overflow and floats merge long identifiers, both in silence. So it runs on
    both, and where they disagree it runs again on Python's own integers.
    """
    if not any(_kind(argument) in "iub" for argument in arguments):
        return function(*arguments)

    def run_on(kind: type) -> Any:
        return function(*(_recast(argument, kind) for argument in arguments))

    try:
        result = function(*arguments)
    except TypeError, ValueError, OverflowError:  # As for a negative power of an integer.
        return run_on(float)
    if isinstance(result, list | tuple) or _kind(result) not in "iubf":
        return result
    try:
        rounded = run_on(float)
        floats = np.asarray(rounded, dtype=float)
    except TypeError, ValueError, LookupError:  # It takes integers alone, as an index does.
        return result
    if np.shape(result) != floats.shape:
        return result
    if np.allclose(np.asarray(result, dtype=float), floats, ROUNDING, 0, equal_nan=True):
        return result
    if result.dtype == np.float16 or np.isinf(floats).any():  # The first comes from booleans.
        return rounded
    try:
        return _from_objects(run_on(object))
    except TypeError, AttributeError:
        raise ValueError("it overflows on whole numbers, so give it x.astype(float)") from None


def _from_objects(values: Any) -> Any:
    if is_scalar(values):
        return values
    floats = values.astype(float)
    is_whole = (floats == np.round(floats)).all() and np.abs(floats).max() < 2**63
    return values.astype(np.int64) if is_whole else floats


def _as_number(value: Any) -> Any:
    """Booleans as integers, so that adding them counts."""
    return value.astype(np.int64) if _kind(value) == "b" else value


def _as_truth(value: Any) -> Any:
    """Zeros and ones as booleans, so that & and | work on dummies."""
    return value != 0


def binary(first: Any, *steps: tuple[str, Any]) -> Any:
    """Apply operators from left to right. Each step is an operator's name and its right side."""
    for name, second in steps:
        cast = _as_truth if name in ("and_", "or_") else _as_number
        first = exactly(getattr(operator, name), cast(first), cast(second))
    return first


def unary(name: str, value: Any) -> Any:
    if name == "invert":
        return np.logical_not(_as_truth(value))
    return getattr(operator, name)(_as_number(value))


def comparable(left: Any, right: Any) -> Any:
    """The left side of == or !=, unless it compares labels with a number, which is never true."""
    for column, value in ((left, right), (right, left)):
        if not isinstance(column, pd.Series) or not isinstance(value, Real | str):
            continue
        holds_text = infer_dtype(np.asarray(column.unique(), dtype=object)) == "string"
        if (holds_text and isinstance(value, Real)) or (
            _kind(column) in "iubf" and isinstance(value, str)
        ):
            other = "text" if holds_text else "numbers"
            raise ValueError(f"it compares {value!r} with {other}, which is never equal to it")
    return left


def call(
    ask: Callable[..., None] | None,
    state: dict,
    key: int | None,
    function: Any,
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """Call a function, and keep in `state` what it learns about the columns.

    That is a transform's own state, or a summary such as x.mean(), which prediction reuses. `key`
    numbers the call. It is None inside a lambda or comprehension, where one call runs many times.
    `ask` is as in `Memory`.
    """
    if ask and key is not None:
        ask(state, key, function, arguments, keywords)
    if getattr(function, "__is_stateful_transform__", False):
        own = {} if key is None else state.setdefault(key, {})
        return function(_recast(arguments[0], float), *arguments[1:], _state=own, **keywords)
    if key in state:
        return state[key]
    result = exactly(partial(function, **keywords), *arguments)
    reads_rows = any(isinstance(argument, pd.Series | np.ndarray) for argument in arguments)
    if key is not None and reads_rows and is_scalar(result) and function is not len:
        state[key] = result
    return result


@dataclass(frozen=True)
class Method:
    """A method as a function whose first argument is the object."""

    name: str

    def __call__(self, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(owner, self.name)(*arguments, **keywords)
