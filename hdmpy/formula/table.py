"""The user's data, read by position and never changed."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import Array
from hdmpy.formula.text import as_numbers
from hdmpy.messages import nearest


class Table:
    """Named vectors, in a DataFrame, and named matrices.

    Attributes
    ----------
    position : each vector's place in `frame`.
    plain : the vectors whose dtype is one of numpy's numbers, which can be read in bulk.
    """

    def __init__(self, data: Any) -> None:
        self.data = data
        self.matrices: dict[str, Any] = {}
        if type(data).__module__.startswith("polars") and hasattr(data, "to_dict"):
            data = {name: _from_polars(column) for name, column in data.to_dict().items()}
        if isinstance(data, Mapping):
            data = self._from_mapping(data)
        if not isinstance(data, pd.DataFrame):
            raise TypeError(
                "data must be a pandas or polars DataFrame, or a mapping such as "
                f'{{"y": y, "X": X}}, not {type(data).__name__}.'
            )
        self.frame, self.index, self.nobs = data, data.index, len(data)
        names = list(map(str, data.columns.tolist()))
        self.position = dict(zip(names, range(len(names)), strict=True))
        self.repeated = (
            set(pd.Index(names)[pd.Index(names).duplicated()])
            if len(self.position) < len(names)
            else set()
        )
        dtypes = data.dtypes.tolist()
        numeric = {
            dtype for dtype in set(dtypes) if isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        }
        self.plain = {name for name, dtype in zip(names, dtypes, strict=True) if dtype in numeric}
        self.plain -= self.repeated
        self._values: dict[str, Array | pd.Series] = {}

    def _from_mapping(self, data: Mapping[Any, Any]) -> pd.DataFrame:
        vectors, lengths, index = {}, {}, None
        for name, value in data.items():
            if isinstance(value, pd.Series | pd.DataFrame):
                if index is not None and len(index) == len(value) and not index.equals(value.index):
                    raise ValueError(
                        f"{name!r} is indexed unlike the other data. Align them first."
                    )
                index = value.index
            elif isinstance(value, np.ma.MaskedArray):
                value = np.ma.filled(value.astype(float), np.nan)
            elif not sparse.issparse(value) and not hasattr(value, "categories"):
                value = np.asarray(value)
            if value.ndim not in (1, 2):
                raise ValueError(f"{name!r} must be a vector or a matrix.")
            lengths[name] = value.shape[0]
            if value.ndim == 1:
                vectors[name] = value.array if isinstance(value, pd.Series) else value
            elif isinstance(value, np.ndarray) and value.shape[1] == 1:
                vectors[name] = value[:, 0]
            else:
                self.matrices[str(name)] = _numeric_matrix(value)
        if len(set(lengths.values())) > 1:
            sizes = {size: name for name, size in lengths.items()}
            found = ", ".join(f"{name!r} has {size:,}" for size, name in sizes.items())
            raise ValueError(f"The data must have one number of rows, but {found}.")
        rows = pd.RangeIndex(max(lengths.values(), default=0)) if index is None else index
        return pd.DataFrame(vectors, index=rows, copy=False)

    @cached_property
    def numbers(self) -> pd.DataFrame | Array:
        """The vectors by position. A small numeric frame is an array, which is quicker to read."""
        small = self.nobs * len(self.position) <= 2**19 and len(self.plain) == self.frame.shape[1]
        return self.frame.to_numpy(dtype=float) if small else self.frame

    @property
    def names(self) -> list[str]:
        return [*self.position, *self.matrices]

    def __contains__(self, name: str) -> bool:
        return name in self.position or name in self.matrices

    def unknown(self, name: str) -> ValueError:
        advice = f"The nearest names are {nearest(name, self.names)}."
        if re.match(r"i\.\w", name):
            advice = f"For Stata's {name} write C({name[2:]})."
        elif name in self.index.names:
            advice = "It is in the index: pass data.reset_index()."
        return ValueError(f"The data has no column {name!r}. {advice}")

    def labels(self, name: str) -> pd.Series:
        """A vector in its own type. Text is trimmed, and blank text is missing."""
        if name in self.matrices:
            raise ValueError(f"{name!r} is a matrix, where a single column is needed.")
        if name not in self.position:
            raise self.unknown(name)
        if name in self.repeated:
            raise ValueError(f"The data has several columns named {name!r}. Rename them.")
        series = self.frame.iloc[:, self.position[name]].reset_index(drop=True)
        if series.dtype.kind not in "OUS" or isinstance(series.dtype, pd.CategoricalDtype):
            return series
        untidy = {
            v: v.strip() or None
            for v in series.unique()
            if isinstance(v, str) and (not v or v != v.strip())
        }
        return series.astype(object).map(lambda v: untidy.get(v, v)) if untidy else series

    def values(self, name: str) -> Array | pd.Series:
        """A vector as floats, with NaN for gaps, or as a Series if it holds no numbers."""
        if name not in self._values:
            if isinstance(self.numbers, np.ndarray) and name in self.plain:
                self._values[name] = self.numbers[:, self.position[name]].copy()
            elif name in self.plain:
                column = self.frame[self.frame.columns[self.position[name]]]
                self._values[name] = column.to_numpy(dtype=float)
            else:
                self._values[name] = as_numbers(self.labels(name))
        return self._values[name]

    def gaps(self, name: str) -> Array:
        values = self.values(name)
        return np.isnan(values) if isinstance(values, np.ndarray) else values.isna().to_numpy()


def _from_polars(column: Any) -> Any:
    if str(column.dtype).startswith("Enum"):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    return (
        pd.Categorical(column.to_list())
        if "Categorical" in str(column.dtype)
        else column.to_numpy()
    )


def _numeric_matrix(matrix: Any) -> Any:
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix, dtype=float)
    dtypes = set(matrix.dtypes) if isinstance(matrix, pd.DataFrame) else {matrix.dtype}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return matrix
    columns = {name: as_numbers(column) for name, column in pd.DataFrame(matrix).items()}
    for name, values in columns.items():
        if isinstance(values, pd.Series):
            raise ValueError(f"A matrix must hold numbers, but its column {name!r} does not.")
    return pd.DataFrame(columns)
