"""Expressions as code, with the calls that need whole columns set apart.

An expression runs on the rows of the sample, which have no gaps. But lag(x) must see the rows that
were dropped, and x.fillna(0) the gaps. Each such call becomes a `Part`, which the rest of the
expression reads as if it were one more column of the data.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from types import CodeType

from hdmpy.formula.expressions import Code, parse_python, too_deep, unparse


class Reads(Enum):
    """Why a call is set apart."""

    PERIODS = auto()  # It reads other periods, which the calendar finds.
    ROWS_ABOVE = auto()  # It reads other rows by their position.
    GAPS = auto()  # It deals with missing values itself.


LAG_METHODS = {"shift", "diff", "pct_change"}
WINDOWS = {"rolling", "expanding", "ewm"}
BY_POSITION = {*LAG_METHODS, *WINDOWS, "roll", "ffill", "bfill", "interpolate", "cumcount"}
BY_POSITION |= {"cumsum", "cumprod", "cummax", "cummin"}
GAP_HANDLERS = {"fillna", "isna", "isnull", "notna", "notnull", "combine_first", "nan_to_num"}
GAP_HANDLERS |= {"isnan", "isfinite", "fmax", "fmin", "nansum", "nanmean", "nanmax", "nanmin"}
# These pass gaps through, and may fill them. Their first argument is a condition, which needs none.
CHOOSERS = {"where", "mask", "select"}
SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Not: "invert",
}

# For each of the caller's functions, the names that its own code uses.
Helpers = frozenset[tuple[str, tuple[str, ...]]]


@dataclass(frozen=True, eq=False)
class Expression:
    """Compiled code in which every name is replaced by a numbered alias.

    A column can thus share its name with a function, or have a name that Python would refuse.

    Attributes
    ----------
    values : names used as values, which are columns if the data has them.
    labels : columns given straight to C(), which are never read as numbers.
    functions : names that are called.
    parts : the calls that are set apart.
    operands : in a part's own call, its arguments. Each is missing wherever its inputs are.
    conditions : the operands without which the call has no value.
    """

    text: Code
    code: CodeType
    values: dict[str, str]
    labels: dict[str, str]
    functions: dict[str, str]
    parts: dict[str, Part]
    operands: dict[str, Expression]
    conditions: set[str]

    @cached_property
    def names(self) -> list[str]:
        """The names that it reads itself, outside its parts."""
        return list(dict.fromkeys([*self.values.values(), *self.labels.values()]))

    def within(self, lagged: bool = True) -> Iterator[Expression]:
        """Itself and all expressions inside it; those under a lag only if `lagged`."""
        yield self
        calls = [part.call for part in self.parts.values() if lagged or not part.is_lag]
        for inner in [*calls, *self.operands.values()]:
            yield from inner.within(lagged)


@dataclass(frozen=True, eq=False)
class Part:
    """A call that is set apart.

    Attributes
    ----------
    is_lag : whether it reads nothing of its own row.
    by_group : whether it goes through groupby.
    """

    call: Expression
    reads: Reads
    is_lag: bool
    by_group: bool


@lru_cache(maxsize=4096)
def compiled(text: str, helpers: Helpers = frozenset()) -> Expression:
    tree, quoted = parse_python(text)
    compiler = _Compiler(Code(text), quoted, dict(helpers))
    try:
        return compiler.finish(compiler.visit(tree))
    except RecursionError:
        raise too_deep(text) from None
    except SyntaxError as error:
        raise ValueError(f"{text[:200]} is not valid Python: {error.msg}.") from None


def _called(node: ast.AST) -> str | None:
    """The name of the function or method that a node calls."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _owner(node: ast.Call) -> ast.expr | None:
    """The object whose method is called, unless that is a module of functions."""
    if not isinstance(node.func, ast.Attribute):
        return None
    owner = node.func.value
    return None if isinstance(owner, ast.Name) and owner.id in ("np", "pd") else owner


def _fills_gaps(node: ast.Call) -> bool:
    """Whether it is like x.add(y, fill_value=0) or x.replace(np.nan, 0)."""
    if _called(node) == "replace" and node.args:
        return bool(re.search(r"\b(nan|None|NA)\b", ast.unparse(node.args[0])))
    return _owner(node) is not None and any(word.arg == "fill_value" for word in node.keywords)


def _runtime(name: str, *arguments: ast.expr | str | int | None) -> ast.Call:
    """A call of a function that the evaluator supplies."""
    nodes = [item if isinstance(item, ast.expr) else ast.Constant(item) for item in arguments]
    return ast.Call(ast.Name(name, ast.Load()), nodes, [])


@dataclass
class _Compiler(ast.NodeTransformer):
    text: Code
    quoted: dict[str, str]
    helpers: dict[str, tuple[str, ...]]
    values: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)
    operands: dict[str, Expression] = field(default_factory=dict)
    conditions: set[str] = field(default_factory=set)
    bound: frozenset[str] = frozenset()  # The variables of lambdas and comprehensions.
    count: int = 0

    def finish(self, body: ast.expr) -> Expression:
        code = compile(ast.fix_missing_locations(ast.Expression(body)), "<formula>", "eval")
        return Expression(
            text=self.text,
            code=code,
            values=self.values,
            labels=self.labels,
            functions=self.functions,
            parts=self.parts,
            operands=self.operands,
            conditions=self.conditions,
        )

    def _inner(self, node: ast.expr) -> _Compiler:
        text = unparse(node, self.quoted, f"{self.text} #{self._number()}")
        return _Compiler(text, self.quoted, self.helpers)

    def _number(self) -> int:
        self.count += 1
        return self.count

    def _alias(self, role: dict, meaning: object) -> ast.Name:
        alias = f"_alias_{self._number()}"
        role[alias] = self.quoted.get(meaning, meaning) if isinstance(meaning, str) else meaning
        return ast.Name(alias, ast.Load())

    # Names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node.id in self.bound else self._alias(self.values, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Attribute(self._object(node.value), node.attr, node.ctx)

    def _object(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in ("np", "contr"):
            return self._alias(self.functions, node.id)
        return self.visit(node)

    def _visit_scope(self, node: ast.expr) -> ast.AST:
        outer = self.bound
        for inner in ast.walk(node):
            if isinstance(inner, ast.arg):
                self.bound |= {inner.arg}
            elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self.bound |= {inner.id}
        # The first thing that a comprehension loops over lies outside it, as in `for x in x`.
        loops = getattr(node, "generators", [])
        if loops:
            first, loops[0].iter = loops[0].iter, ast.Constant(None)
        self.generic_visit(node)
        self.bound = outer
        if loops:
            loops[0].iter = self.visit(first)
        # A list can be read twice, as exact arithmetic needs.
        return ast.ListComp(node.elt, loops) if isinstance(node, ast.GeneratorExp) else node

    visit_Lambda = visit_ListComp = visit_SetComp = _visit_scope
    visit_DictComp = visit_GeneratorExp = _visit_scope

    # Operators

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        steps: list[ast.expr] = []
        left: ast.expr = node
        while isinstance(left, ast.BinOp):  # A long sum is a deep tree: walk it without recursion.
            name = ast.Constant(OPERATORS[type(left.op)])
            steps.append(ast.Tuple([name, self.visit(left.right)], ast.Load()))
            left = left.left
        return _runtime("_binary", self.visit(left), *reversed(steps))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return _runtime("_unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ops[0], ast.Eq | ast.NotEq):
            node.left = _runtime("_comparable", node.left, node.comparators[0])
        return node

    # Calls

    def visit_Call(self, node: ast.Call) -> ast.AST:
        first = node.args[0] if node.args else None
        if isinstance(node.func, ast.Name) and node.func.id == "Q":
            if not isinstance(first, ast.Constant):
                raise ValueError(f"In {self.text}, Q takes a column's name in quotes.")
            return self._alias(self.values, str(first.value))
        mentioned = set() if self.bound else self._mentioned(node)
        if mentioned & {"lag", *BY_POSITION, *GAP_HANDLERS} or self._chooses(node):
            return self._alias(self.parts, self._part(node, mentioned))
        if _called(node) == "C" and isinstance(first, ast.Name) and first.id not in self.bound:
            return self._call(node, [self._alias(self.labels, first.id), *node.args[1:]], 1)
        return self._call(node, node.args, 0)

    def _call(self, node: ast.Call, arguments: list[ast.expr], visited: int) -> ast.Call:
        """The call through `_call`. The first `visited` arguments are already compiled."""
        arguments = arguments[:visited] + [self.visit(item) for item in arguments[visited:]]
        function: list[ast.expr]
        if isinstance(node.func, ast.Attribute):
            maker = "_lag_method" if node.func.attr in LAG_METHODS else "_method"
            function = [_runtime(maker, node.func.attr), self._object(node.func.value)]
        elif isinstance(node.func, ast.Name) and node.func.id not in self.bound:
            function = [self._alias(self.functions, node.func.id)]
        else:
            function = [self.visit(node.func)]
        call = _runtime("_call", None if self.bound else self._number(), *function, *arguments)
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call

    def _chooses(self, node: ast.Call) -> bool:
        return not self.bound and isinstance(node.func, ast.Attribute) and _called(node) in CHOOSERS

    def _mentioned(self, node: ast.Call) -> set[str]:
        """What a call does: its name, a groupby or window before it, and any code inside it."""
        names, owner = self._names([node]), _owner(node)
        while isinstance(owner, ast.Call) and _called(owner) in ("groupby", *WINDOWS):
            names |= self._names([owner])
            owner = _owner(owner)
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            if isinstance(argument, SCOPES):
                names |= self._names(ast.walk(argument))
        return names

    def _names(self, nodes: Iterable[ast.AST]) -> set[str]:
        names = set()
        for node in nodes:
            if name := _called(node):
                names |= {name, *self.helpers.get(name, ())}
            if isinstance(node, ast.Call) and _fills_gaps(node):
                names.add("fillna")
        return names

    # Parts

    def _part(self, node: ast.Call, mentioned: set[str]) -> Part:
        name, by_group = _called(node), "groupby" in mentioned
        is_own_method = name in LAG_METHODS and _owner(node) is not None and not by_group
        if is_own_method or (
            "lag" in mentioned and not mentioned & BY_POSITION and "lag" not in self.helpers
        ):
            reads = Reads.PERIODS
        elif mentioned & {"lag", *BY_POSITION}:
            reads = Reads.ROWS_ABOVE
        else:
            reads = Reads.GAPS
        inner = self._inner(node)
        call = inner.finish(inner._on_operands(node))
        return Part(call, reads, is_lag=bool(mentioned & {"lag", "shift"}), by_group=by_group)

    def _on_operands(self, node: ast.Call) -> ast.expr:
        """The call with its object and arguments replaced by operands."""
        arguments = [self._operand(argument) for argument in node.args[:1]]
        if self._chooses(node):
            self.conditions |= set(self.operands)
        arguments += [self._operand(argument) for argument in node.args[1:]]
        keywords = [ast.keyword(word.arg, self._operand(word.value)) for word in node.keywords]
        owner = _owner(node)
        if isinstance(owner, ast.Call) and _called(owner) in ("groupby", *WINDOWS):
            owner = self._on_operands(owner)
        elif owner is not None:
            owner = self._operand(owner)
        if owner is None:
            call = self._call(ast.Call(node.func, [], []), arguments, len(arguments))
        else:
            name = _called(node)
            maker = "_lag_method" if name in LAG_METHODS else "_method"
            call = _runtime("_call", None, _runtime(maker, name), owner, *arguments)
        call.keywords = keywords
        return call

    def _operand(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.List | ast.Tuple):
            return ast.List([self._operand(item) for item in node.elts], ast.Load())
        if isinstance(node, (*SCOPES, ast.Constant, ast.Starred)):
            return self.visit(node)
        inner = self._inner(node)
        return self._alias(self.operands, inner.finish(inner.visit(node)))
