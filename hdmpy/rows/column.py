"""Handles to columns, which are computed block by block and only when a pass needs them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdmpy.arrays import Array, Index, times

type Kernel = Callable[..., Any]
type Where = slice | Index  # The rows of one block.


class Column:
    """A number, or a row of numbers, for each row of the data.

    It holds no values, only the kernel that makes a block's values and that kernel's arguments.
    Arithmetic gives a new handle and broadcasts as numpy does. Since a row's value depends on that
    row and on small arrays alone, a column that was fitted on some rows can be read on others.

    Attributes
    ----------
    width : the most numbers that any step holds for one row. Wide columns want short blocks.
    levels : the most groups that any step refers to. Many groups want long blocks.
    is_copy : whether it only gathers other columns, so that it is cheap to make again.
    """

    __slots__ = ("__weakref__", "arguments", "is_copy", "kernel", "levels", "width")
    width: int
    levels: int
    __array_ufunc__ = None  # Makes `array * column` call our own operator.

    def __init__(self, kernel: Kernel, arguments: tuple[Any, ...], width: int, levels: int) -> None:
        for argument in arguments:
            if type(argument) is Column:
                width, levels = max(width, argument.width), max(levels, argument.levels)
        self.kernel, self.arguments = kernel, arguments
        self.width, self.levels = width, levels
        self.is_copy = False

    def __add__(self, other: Any) -> Column:
        return derive(operator.add, self, other)

    def __radd__(self, other: Any) -> Column:
        return derive(operator.add, other, self)

    def __sub__(self, other: Any) -> Column:
        return derive(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Column:
        return derive(operator.sub, other, self)

    def __mul__(self, other: Any) -> Column:
        return derive(operator.mul, self, other)

    def __rmul__(self, other: Any) -> Column:
        return derive(operator.mul, other, self)

    def __truediv__(self, other: Any) -> Column:
        return derive(operator.truediv, self, other)

    def __neg__(self) -> Column:
        return derive(operator.neg, self)

    def __abs__(self) -> Column:
        return derive(np.abs, self)

    def __lt__(self, other: Any) -> Column:
        return derive(operator.lt, self, other)

    def __gt__(self, other: Any) -> Column:
        return derive(operator.gt, self, other)

    def __and__(self, other: Column) -> Column:
        return derive(operator.and_, self, other)

    def __or__(self, other: Column) -> Column:
        return derive(operator.or_, self, other)

    def __invert__(self) -> Column:
        return derive(operator.invert, self)

    def __matmul__(self, mix: Array) -> Column:
        return derive(times, self, mix)

    def __getitem__(self, key: tuple[slice, Any]) -> Column:
        """Some of each row's numbers, as in ``column[:, 0]``."""
        return derive(operator.getitem, self, key)

    def equals(self, other: Any) -> Column:
        return derive(operator.eq, self, other)


def derive(kernel: Kernel, *arguments: Any, width: int = 1, levels: int = 0) -> Column:
    """The column that a kernel makes, given each block of the arguments that are columns.

    A kernel is plain numpy, and does not change its arguments. One that returns many more numbers
    for each row than it is given states their `width`.
    """
    return Column(kernel, arguments, width, levels)


def stack(*columns: Column) -> Column:
    """Vectors and matrices side by side."""
    return derive(_side_by_side, *columns)


def choose(condition: Column, if_true: Any, if_false: Any) -> Column:
    return derive(np.where, condition, if_true, if_false)


def interacted(left: Column, right: Column, width: int) -> Column:
    """Each column of one matrix times each of another, the second changing fastest."""
    return derive(_interacted, left, right, width=width)


def _interacted(left: Array, right: Array) -> Array:
    return (left.T[:, None] * right.T).reshape(-1, len(left)).T


def look_up(table: Array, codes: Column) -> Column:
    """Each row's entry in a table by level."""
    return derive(operator.getitem, table, codes, width=table.size // len(table))


def _side_by_side(*parts: Array) -> Array:
    if len(parts) == 1 and parts[0].ndim == 2:
        return parts[0]
    return np.concatenate([part.T if part.ndim == 2 else part[None] for part in parts]).T


def length(where: Where) -> int:
    return where.stop - where.start if isinstance(where, slice) else len(where)


def _row_numbers(where: Where) -> Index:
    return np.arange(where.start, where.stop) if isinstance(where, slice) else where


def _ones(where: Where) -> Array:
    return np.ones(length(where))


def _outside_a_pass() -> None:
    raise RuntimeError("Only Rows can say which block is being read.")


BLOCK = derive(_outside_a_pass)  # Every column starts from this: which rows the block holds.
ROW_NUMBERS = derive(_row_numbers, BLOCK)
ONES = derive(_ones, BLOCK)


@dataclass(frozen=True, eq=False)
class Factored:
    """The matrix ``columns @ mix``, in two parts, since its sums rarely need it formed."""

    columns: Column
    mix: Array

    @cached_property
    def values(self) -> Column:
        return derive(times, self.columns, self.mix, width=self.mix.shape[1])
