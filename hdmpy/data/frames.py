"""Columns of polars, pyarrow and other frames as pandas Series, one at a time."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd


def is_foreign(data: Any) -> bool:
    """Whether this is a frame or a column that narwhals reads, and not one of pandas."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return False
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    return isinstance(wrapped, nw.DataFrame | nw.Series)


class ForeignFrame:
    """A frame whose columns are converted only when they are asked for."""

    def __init__(self, data: Any) -> None:
        self._frame = nw.from_native(data, eager_only=True)
        self.names: list[str] = self._frame.columns
        self.nobs = len(self._frame)

    def numeric(self) -> set[str]:
        """The names of the columns of integers, floats and booleans."""
        return {
            name
            for name, dtype in self._frame.schema.items()
            if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean
        }

    def column(self, name: str) -> pd.Series:
        return _as_pandas(self._frame.get_column(name))


def foreign_column(column: Any) -> pd.Series:
    """A polars or pyarrow column, with its type and its gaps."""
    return _as_pandas(nw.from_native(column, series_only=True))


def _as_pandas(column: nw.Series[Any]) -> pd.Series:
    dtype = column.dtype
    if dtype.is_nested():
        raise ValueError(f"The column {column.name!r} holds {dtype}. Give each number a column.")
    if dtype.is_float():
        return pd.Series(column.to_numpy(), copy=False)
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        return _whole_numbers(column)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        universal = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(universal).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(column.to_numpy())
    if dtype in (nw.Categorical, nw.Enum):
        # A polars Categorical has no order of its own, so its labels are sorted.
        has_order = dtype == nw.Enum or column.implementation.is_pyarrow()
        categories = column.cat.get_categories().drop_nulls().to_list() if has_order else None
        ordered = nw.is_ordered_categorical(column)
        return pd.Series(pd.Categorical(column.to_list(), categories, ordered))
    return pd.Series(column.to_list(), dtype=object)


def _whole_numbers(column: nw.Series[Any]) -> pd.Series:
    """Integers or booleans. With nulls numpy would give floats, which merge long identifiers."""
    if not column.null_count():
        return pd.Series(column.to_numpy(), copy=False)
    nulls = column.is_null().to_numpy()
    if column.dtype == nw.Boolean:
        return pd.Series(pd.arrays.BooleanArray(column.fill_null(False).to_numpy(), nulls))
    return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), nulls))
