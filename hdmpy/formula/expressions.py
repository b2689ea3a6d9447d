"""Python expressions in formulas, such as I(x**2), np.log(x) and C(g)."""

import ast
import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`""")
LOOKING_BACK = {"lag", "shift", "diff"}


class Code(str):
    """A factor that is evaluated, as opposed to a column's name, which never is."""

    __slots__ = ()


@dataclass(frozen=True)
class Categorical:
    """What C() returns."""

    data: Any
    contrasts: Any = None
    levels: Any = None


def _number(value: Any) -> Any:
    """Booleans as numbers, so that adding them counts."""
    return value * 1.0 if getattr(getattr(value, "dtype", None), "kind", "") == "b" else value


def _truth(value: Any) -> Any:
    """Zeros and ones as booleans, so that & and | work on dummies."""
    return value != 0


FUNCTIONS = {name: f for name, f in TRANSFORMS.items() if name != "hashed"} | {"C": Categorical}


@dataclass(frozen=True)
class Expression:
    """Compiled code in which every name is replaced by a numbered one.

    A column can thus share its name with a function, or have a name that Python would refuse.

    Attributes
    ----------
    values : names used as values, which are columns if the data has them.
    labels : columns given straight to C(), which keep their own type.
    functions : names that are called, one for each call.
    looks_back : whether it reads other rows by position, and so must see all of them.
    """

    code: CodeType
    values: dict[str, str]
    labels: dict[str, str]
    functions: dict[str, str]
    looks_back: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.values.values(), *self.labels.values()]))

    def evaluate(self, scope: Mapping[str, Any], context: Mapping[str, Any], state: dict) -> Any:
        """Run the code. Transforms such as scale() keep what they learn in `state`."""
        scope = {**scope, "_number": _number, "_truth": _truth}
        for alias, name in self.functions.items():
            function = lookup(name, context)
            if getattr(function, "__is_stateful_transform__", False):
                function = partial(function, _state=state.setdefault(alias, {}))
            scope[alias] = function
        with np.errstate(all="ignore"):  # Values that are not finite are reported by name.
            return eval(self.code, scope)


def lookup(name: str, context: Mapping[str, Any]) -> Any:
    """The caller's object of this name, unless that is data which hides a function such as C."""
    mine = context.get(name)
    if name in context and (callable(mine) or name not in FUNCTIONS):
        return mine
    if name in FUNCTIONS or hasattr(builtins, name):
        return FUNCTIONS.get(name) or getattr(builtins, name)
    raise NameError(f"name {name!r} is not defined", name=name)


def _parse(text: str) -> tuple[ast.Expression, dict[str, str]]:
    quoted: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        return match[1] or quoted.setdefault(match[2], f"_quoted_{len(quoted)}_")

    try:
        tree = ast.parse(QUOTED.sub(alias, text).strip(), mode="eval")
    except SyntaxError:
        raise ValueError(f"{text} is not valid Python. Put backticks around odd names.") from None
    return tree, {alias: name for name, alias in quoted.items()}


@lru_cache(maxsize=4096)
def normalise(text: str) -> Code:
    """The expression with standard spacing, as formulaic labels it."""
    tree, quoted = _parse(text)
    if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        raise ValueError(f"In Python ^ is not a power. Write {text.replace('^', '**')}.")
    return Code(re.sub(r"_quoted_\d+_", lambda match: f"`{quoted[match[0]]}`", ast.unparse(tree)))


@lru_cache(maxsize=4096)
def compiled(text: str) -> Expression:
    tree, quoted = _parse(text)
    renamer = _Renamer(quoted)
    tree = ast.fix_missing_locations(renamer.visit(tree))
    code = compile(tree, "<formula>", "eval")
    return Expression(code, renamer.values, renamer.labels, renamer.functions, renamer.looks_back)


def looks_back(factor: str) -> bool:
    return isinstance(factor, Code) and compiled(factor).looks_back


class _Renamer(ast.NodeTransformer):
    def __init__(self, quoted: dict[str, str]) -> None:
        self.quoted = quoted
        self.values: dict[str, str] = {}
        self.labels: dict[str, str] = {}
        self.functions: dict[str, str] = {}
        self.looks_back = False

    def _alias(self, name: str, role: dict[str, str]) -> ast.Name:
        alias = f"_{len(self.values) + len(self.labels) + len(self.functions)}"
        role[alias] = self.quoted.get(name, name)
        return ast.Name(alias, ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._alias(node.id, self.values)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.looks_back |= node.attr in LOOKING_BACK
        if isinstance(node.value, ast.Name) and node.value.id in ("np", "contr"):
            node.value = self._alias(node.value.id, self.functions)
            return node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        name, first = node.func.id, node.args[0] if node.args else None
        if name == "Q" and isinstance(first, ast.Constant):
            return self._alias(str(first.value), self.values)
        self.looks_back |= name in LOOKING_BACK
        labelled = (
            [self._alias(first.id, self.labels)]
            if name == "C" and isinstance(first, ast.Name)
            else []
        )
        arguments = labelled + [self.visit(argument) for argument in node.args[len(labelled) :]]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        return ast.Call(self._alias(name, self.functions), arguments, keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        cast = "_truth" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_number"
        return ast.BinOp(self._cast(cast, node.left), node.op, self._cast(cast, node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        cast = "_truth" if isinstance(node.op, ast.Invert) else "_number"
        return ast.UnaryOp(node.op, self._cast(cast, node.operand))

    def _cast(self, cast: str, node: ast.expr) -> ast.Call:
        return ast.Call(ast.Name(cast, ast.Load()), [self.visit(node)], [])
