"""The user's data, read by position and never changed."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import Array
from hdmpy.data.frames import ForeignFrame, foreign_column, is_foreign
from hdmpy.data.pieces import Grid
from hdmpy.data.text import as_numbers, tidied
from hdmpy.messages import nearest

SMALL = 2**19  # Up to this many numbers, one copy of a frame costs less than views of its columns.


class Table:
    """Named vectors and named matrices.

    Parameters
    ----------
    is_numeric : for columns of text, whether they hold numbers, if that is already known.

    Attributes
    ----------
    position : each vector's place in the frame.
    plain : the vectors that are stored as numbers, which can be read in bulk.
    """

    def __init__(self, data: Any, is_numeric: Mapping[str, bool] | None = None) -> None:
        self.data, self.is_numeric = data, is_numeric or {}
        self.matrices: dict[str, Any] = {}
        self._frame: pd.DataFrame | ForeignFrame
        if isinstance(data, Mapping):
            data = self._from_mapping(data)
        if isinstance(data, pd.DataFrame):
            self._frame, self.index = data, data.index
            names = list(map(str, data.columns.tolist()))
            dtypes = data.dtypes.tolist()
            numeric = set(filter(_is_plain, set(dtypes)))
            self.plain = {name for name, kind in zip(names, dtypes, strict=True) if kind in numeric}
        elif is_foreign(data) and hasattr(data, "schema"):
            self._frame = ForeignFrame(data)
            self.index = pd.RangeIndex(self._frame.nobs)
            names, self.plain = self._frame.names, self._frame.numeric()
        else:
            raise TypeError(
                "data must be a pandas, polars or pyarrow frame in memory, a Dask DataFrame, or a "
                f'mapping such as {{"y": y, "X": X}}, not {type(data).__name__}.'
            )
        self.nobs = len(self.index)
        self.position = dict(zip(names, range(len(names)), strict=True))
        self._repeated: set[str] = set()
        if len(self.position) < len(names):
            self._repeated = set(pd.Index(names)[pd.Index(names).duplicated()])
        self.plain -= self._repeated
        self._labels: dict[str, pd.Series] = {}
        self._matrix_gaps: dict[str, dict[int, Array]] = {}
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
            else:
                value = _as_array(value)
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
    def _numbers(self) -> Array | None:
        """A small frame that holds nothing but numbers, as one array."""
        frame = self._frame
        if isinstance(frame, ForeignFrame) or len(self.plain) < frame.shape[1]:
            return None
        return frame.to_numpy(dtype=float) if frame.size <= SMALL else None

    @cached_property
    def floats(self) -> set[str]:
        """Those plain vectors that pandas stores as floats, which need no care for their type."""
        if isinstance(self._frame, ForeignFrame):
            return set()
        kinds = [dtype.kind for dtype in self._frame.dtypes]
        return {name for name in self.plain if kinds[self.position[name]] == "f"}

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

    def check_distinct(self, names: Iterable[str]) -> None:
        for name in self._repeated.intersection(names):
            raise ValueError(f"The data has several columns named {name!r}. Rename them.")

    def grid(self, names: list[str]) -> Grid:
        """Plain columns, to be read in bulk."""
        if isinstance(self._frame, ForeignFrame):
            return Grid([np.asarray(self.values(name)) for name in names], np.arange(len(names)))
        positions = np.fromiter(map(self.position.__getitem__, names), np.intp, len(names))
        return Grid(self._frame if self._numbers is None else self._numbers, positions)

    def _stored(self, name: str) -> pd.Series:
        """A vector as the frame holds it, numbered from zero."""
        if name in self.matrices:
            raise ValueError(f"{name!r} is a matrix, where a single column is needed.")
        if name not in self.position:
            raise self.unknown(name)
        self.check_distinct([name])
        if isinstance(self._frame, ForeignFrame):
            return self._frame.column(name)
        series = self._frame[self._frame.columns[self.position[name]]]
        if isinstance(series.dtype, pd.ArrowDtype):
            return foreign_column(series.array.__arrow_array__())
        return pd.Series(series.array, copy=False)

    def labels(self, name: str) -> pd.Series:
        """A vector in its own type, with each value spelled in one way."""
        if name not in self._labels:
            self._labels[name] = tidied(name, self._stored(name))
        return self._labels[name]

    def values(self, name: str) -> Array | pd.Series:
        """A vector as floats, with NaN for gaps, or as a Series if it holds no numbers."""
        if name not in self._values:
            if name in self.plain and self._numbers is not None:
                self._values[name] = self._numbers[:, self.position[name]].copy()
            else:
                self._values[name] = as_numbers(self.labels(name), self.is_numeric.get(name))
        return self._values[name]

    def gaps(self, name: str) -> Array:
        """The rows on which a vector, or any column of a matrix, is missing."""
        if name in self.matrices:
            missing = np.zeros(self.nobs, dtype=bool)
            for rows in self.matrix_gaps(name).values():
                missing |= rows
            return missing
        values = self.values(name)
        return np.isnan(values) if isinstance(values, np.ndarray) else values.isna().to_numpy()

    def matrix_gaps(self, name: str) -> dict[int, Array]:
        """For each column of a matrix that has gaps, the rows that lack it."""
        if name not in self._matrix_gaps:
            matrix = self.matrices[name]
            values = matrix if sparse.issparse(matrix) else np.asarray(matrix, dtype=float)
            with np.errstate(invalid="ignore"):
                suspects = np.flatnonzero(np.isnan(values.sum(axis=0)))
            columns: Any = values[:, suspects]
            missing = np.isnan(columns.toarray() if sparse.issparse(columns) else columns)
            self._matrix_gaps[name] = dict(zip(suspects.tolist(), missing.T, strict=True))
        return self._matrix_gaps[name]


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _as_array(value: Any) -> Any:
    """A mapping's value as something with a shape, in its own type."""
    if isinstance(value, np.ma.MaskedArray):
        if value.ndim == 1 and value.dtype.kind in "iu":
            return pd.arrays.IntegerArray(value.data, np.ma.getmaskarray(value))
        return np.ma.filled(value.astype(float), np.nan)
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray) or sparse.issparse(value):
        return value
    if isinstance(value, pd.Index):
        return value.array
    if is_foreign(value) and not hasattr(value, "schema"):
        return foreign_column(value).array
    array = np.asarray(value)
    if isinstance(value, list | tuple) and array.ndim == 1:
        # numpy would turn numbers beside text into text, and integers beside NaN into floats.
        return np.array(value, dtype=object)
    return array


def _numeric_matrix(matrix: Any) -> Any:
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix, dtype=float)
    dtypes = set(matrix.dtypes) if isinstance(matrix, pd.DataFrame) else {matrix.dtype}
    if all(map(_is_plain, dtypes)):
        return matrix
    columns = {}
    for name, column in pd.DataFrame(matrix).items():
        columns[name] = as_numbers(tidied(str(name), column))
        if isinstance(columns[name], pd.Series):
            raise ValueError(f"A matrix must hold numbers, but its column {name!r} does not.")
    return pd.DataFrame(columns)
