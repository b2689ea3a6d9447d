"""What an expression gives, be it a vector, a matrix or C()'s wrapper, handled in one way."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns
from pandas.api.types import is_scalar
from scipy import sparse

from hdmpy.arrays import Index
from hdmpy.data import arithmetic
from hdmpy.formula.expressions import Categorical


def take(values: Any, rows: Index | None) -> Any:
    """Some rows of a vector or matrix, numbered from zero."""
    if rows is None:
        return values
    if isinstance(values, Categorical):
        return replace(values, data=take(values.data, rows))
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.iloc[rows].reset_index(drop=True)
    return values[rows]


def as_series(text: str, values: Any) -> pd.Series:
    """An expression's values as one column of labels."""
    data = values.data if isinstance(values, Categorical) else values
    if data.ndim != 1:
        raise ValueError(f"{text} must be a single column.")
    return pd.Series(data)


def has_rows(values: Any, nobs: int) -> bool:
    is_array = isinstance(values, np.ndarray | pd.Series | pd.DataFrame) or sparse.issparse(values)
    return is_array and values.shape[:1] == (nobs,)


def on_data(values: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(values, Categorical):
        return replace(values, data=change(values.data))
    return change(values)


def retyped(values: Any) -> Any:
    is_vector = isinstance(values, pd.Series) or (
        isinstance(values, np.ndarray) and values.ndim == 1
    )
    if is_vector and values.dtype.kind in "iubf":
        return arithmetic.typed(pd.Series(values))
    return values


def rows_or_gaps(values: Any, rows: Index) -> Any:
    """The given rows of a vector or matrix, with a gap for each -1."""
    if is_scalar(values):
        raise ValueError("it needs a column")
    values = values.toarray() if sparse.issparse(values) else values
    values = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)
    if values.ndim == 1 and values.dtype.kind in "iub":
        values = values.convert_dtypes()  # Gaps must not turn long integers into floats.
    return values.reindex(rows).reset_index(drop=True)


def is_missing(values: Any) -> Any:
    data = values.data if isinstance(values, Categorical) else values
    missing = np.asarray(pd.isna(data))
    return missing.any(axis=1) if missing.ndim == 2 else missing


def unwrapped(values: Any) -> Any:
    """formulaic's and Python's containers as pandas' or numpy's."""
    if isinstance(values, Categorical):
        return replace(values, data=unwrapped(values.data))
    if hasattr(values, "__formulaic_metadata__"):
        values = getattr(as_columns(values), "__wrapped__", values)
    if isinstance(values, dict):
        return pd.DataFrame({k: np.asarray(v) for k, v in values.items() if str(k)[:2] != "__"})
    if isinstance(values, list | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    return values


def in_row_order(values: Any, nobs: int) -> Any:
    """pandas' results by their index, since sorting and indexing move rows without a word."""
    if isinstance(values, Categorical):
        return replace(values, data=in_row_order(values.data, nobs))
    if not isinstance(values, pd.Series | pd.DataFrame) or len(values) != nobs:
        return values
    index = values.index.get_level_values(-1)
    if isinstance(values.index, pd.RangeIndex) and index.equals(pd.RangeIndex(nobs)):
        return values
    if not index.sort_values().equals(pd.RangeIndex(nobs)):
        raise ValueError("its values do not belong to the data's rows")
    return values.set_axis(index).sort_index()
