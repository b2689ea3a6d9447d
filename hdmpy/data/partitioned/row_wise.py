"""Which expressions a partition can evaluate on its own. Any that is not known to be so is refused.

A rank, or a function of the user's that subtracts a mean, would give each partition its own answer
without any sign of it.
"""

import ast
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.data.factors import Factors
from hdmpy.data.partitioned.questions import SUMMARIES, TRANSFORMS
from hdmpy.formula.compiler import LAG_METHODS
from hdmpy.formula.expressions import FUNCTIONS, Code, lookup, parse_python

# Any argument of these may be a column.
ELEMENTWISE = [abs, pow, round, np.where, np.clip, np.round, np.nan_to_num, pd.isna, pd.notna]
ELEMENTWISE += [FUNCTIONS[name] for name in ("I", "exp10")]
ELEMENTWISE_METHODS = {"abs", "add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow"}
ELEMENTWISE_METHODS |= {"eq", "ne", "lt", "le", "gt", "ge", "between", "clip", "round", "fillna"}
ELEMENTWISE_METHODS |= {"isna", "isnull", "notna", "notnull", "where", "mask", "combine_first"}
# Only the first argument of these may be.
OF_FIRST = [FUNCTIONS["C"], np.isin, np.digitize, pd.to_numeric]
OF_FIRST_METHODS = {"isin", "map", "replace"}
READS_OTHER_ROWS = {"method", "limit", "axis"}  # Keywords with which even those do.
NOT_BY_ROW = {"cat", "get_dummies", "repeat", "freq"}  # Of the accessors .str and .dt.
PLAIN_TYPES = (int, float, bool, "int", "float", "bool", "int64", "float64", np.int64, np.float64)


def check_row_wise(factor: Code, factors: Factors) -> None:
    tree, quoted = parse_python(factor)
    _Checker(factor, quoted, factors).visit(tree)


class _Checker(ast.NodeVisitor):
    """Visits each node that must give one value for all rows, or each row's from that row."""

    def __init__(self, factor: Code, quoted: dict[str, str], factors: Factors) -> None:
        self._factor, self._quoted, self._factors = factor, quoted, factors
        self._is_under_lag = False

    def _refuse(self, node: ast.AST, why: str = "may depend on the other rows") -> ValueError:
        text = ast.unparse(node)
        for alias, name in self._quoted.items():
            text = text.replace(alias, f"`{name}`")
        return ValueError(
            f"In {self._factor}, {text} {why}, and a Dask DataFrame is read one partition at a "
            "time. Add it to the data as a column, or write x.map(f) for a function of one value."
        )

    def _reads_columns(self, node: ast.AST) -> bool:
        inside = list(ast.walk(node))
        called = {own.func for own in inside if isinstance(own, ast.Call)}
        bound = {own.arg for own in inside if isinstance(own, ast.arg)}
        for own in inside:
            if not isinstance(own, ast.Name) or own.id in bound | {"np", "contr"}:
                continue
            if (
                own.id == "Q"
                if own in called
                else self._quoted.get(own.id, own.id) in self._factors.table
            ):
                return True
        return False

    def _value(self, node: ast.expr) -> Any:
        """That of an expression which reads no column."""
        context = self._factors.memory.context
        names = {own.id for own in ast.walk(node) if isinstance(own, ast.Name)}
        scope = {name: lookup(self._quoted.get(name, name), context) for name in names}
        return eval(compile(ast.Expression(node), "<formula>", "eval"), scope)

    def _constant(self, node: ast.expr) -> None:
        for own in ast.walk(node):
            if isinstance(own, ast.Attribute) and own.attr in SUMMARIES:
                raise self._refuse(own, "could be taken for a summary of the rows")
        if self._reads_columns(node):
            raise self._refuse(node)

    def visit(self, node: ast.AST) -> None:
        assert isinstance(node, ast.expr)
        if self._reads_columns(node):
            super().visit(node)
            return
        self._constant(node)
        if np.ndim(self._value(node)):
            raise self._refuse(node, "holds several values from outside the data")

    def generic_visit(self, node: ast.AST) -> None:
        raise self._refuse(node)

    def visit_Name(self, node: ast.Name) -> None:
        """A column."""

    def visit_UnaryOp(self, node: ast.UnaryOp) -> None:
        self.visit(node.operand)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        left: ast.expr = node
        while isinstance(left, ast.BinOp):  # A long sum is a deep tree.
            if isinstance(left.op, ast.MatMult):
                raise self._refuse(left)
            self.visit(left.right)
            left = left.left
        self.visit(left)

    def visit_Compare(self, node: ast.Compare) -> None:
        if any(isinstance(op, ast.In | ast.NotIn) for op in node.ops):
            raise self._refuse(node)
        for side in [node.left, *node.comparators]:
            self.visit(side)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        """As in x.dt.year, or the method in x.str.lower()."""
        if node.attr in NOT_BY_ROW or not _is_accessor(node.value):
            raise self._refuse(node)
        self.visit(node.value.value)  # type: ignore[attr-defined]

    def visit_Subscript(self, node: ast.Subscript) -> None:
        """As in x.str[:2]."""
        if not _is_accessor(node.value):
            raise self._refuse(node)
        self._constant(node.slice)
        self.visit(node.value.value)  # type: ignore[attr-defined]

    def visit_Call(self, node: ast.Call) -> None:
        function, keywords = node.func, [keyword.value for keyword in node.keywords]
        if READS_OTHER_ROWS & {keyword.arg for keyword in node.keywords}:
            raise self._refuse(node)
        if isinstance(function, ast.Name) and function.id == "Q":
            return
        if not self._reads_columns(function) or isinstance(function, ast.Name):
            self._function(node, self._value(function), [*node.args, *keywords])
        elif not isinstance(function, ast.Attribute):
            raise self._refuse(node)
        elif _is_accessor(function.value):
            self._first_only([function, *node.args, *keywords])
        else:
            self._method(node, function.attr, [function.value, *node.args, *keywords])

    def _function(self, node: ast.Call, function: Any, arguments: list[ast.expr]) -> None:
        def is_among(functions: list[Any]) -> bool:
            return any(function is own for own in functions)

        is_numpy_s = isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) == "np"
        has_given_bins = function is pd.cut and isinstance([*arguments, None][1], ast.List)
        if is_among(ELEMENTWISE) or (isinstance(function, np.ufunc) and not function.signature):
            self._each(arguments)
        elif function is np.select:
            self._each([item for own in arguments for item in getattr(own, "elts", [own])])
        elif is_among(OF_FIRST) or has_given_bins:
            self._first_only(arguments)
        elif function is FUNCTIONS["lag"]:
            self._lagged(arguments)
        elif is_among([FUNCTIONS[name] for name in TRANSFORMS]) or (
            is_numpy_s and getattr(node.func, "attr", None) in SUMMARIES
        ):
            self._learned(node, arguments)
        else:
            raise self._refuse(node)

    def _method(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> None:
        is_plain_cast = (
            name == "astype" and len(arguments) == 2 and not self._reads_columns(arguments[1])
        )
        if name in ELEMENTWISE_METHODS:
            self._each(arguments)
        elif name in OF_FIRST_METHODS or (
            is_plain_cast and self._value(arguments[1]) in PLAIN_TYPES
        ):
            self._first_only(arguments)
        elif name in LAG_METHODS:
            self._lagged(arguments)
        elif name in SUMMARIES:
            self._learned(node, arguments)
        else:
            raise self._refuse(node)

    def _each(self, arguments: list[ast.expr]) -> None:
        for argument in arguments:
            self.visit(argument)

    def _first_only(self, arguments: list[ast.expr]) -> None:
        self.visit(arguments[0])
        for argument in arguments[1:]:
            self._constant(argument)

    def _learned(self, node: ast.Call, arguments: list[ast.expr]) -> None:
        if self._is_under_lag:
            raise self._refuse(node, "learns from all the rows inside a lag")
        self._first_only(arguments)

    def _lagged(self, arguments: list[ast.expr]) -> None:
        before, self._is_under_lag = self._is_under_lag, True
        self._first_only(arguments)
        self._is_under_lag = before


def _is_accessor(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt")
