"""Formula text as terms, by formulaic's grammar.

formulaic reads the text. The expansion is done here, because it must take linear time in long
sums, refuse what cannot fit before listing it, and catch powers that silently mean nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.algos.tokens_to_ast import tokens_to_ast
from formulaic.parser.types import Token

from hdmpy.formula.expressions import Code, normalise, too_deep
from hdmpy.formula.schema import Schema
from hdmpy.formula.syntax import NAMED, is_bracketed, split, split_subscript
from hdmpy.limits import check_memory, check_width

Term = tuple[str, ...]  # Its factors: column names, or Code. The intercept has none.
Terms = dict[Term, Term]  # From sorted factors, so that a:b is b:a, to the factors as written.

NAME = re.compile(r"[^\W\d][\w.]*")
BROKEN = re.compile(r"""[`'"\\]|\{\s*\}|(^|[-+*/:^(])\s*\(\s*\)""")  # Once quoted text is removed.
OPERATORS = DefaultOperatorResolver()


def key(term: Term) -> Term:
    return term if len(term) == 1 else tuple(sorted(term))


def label(term: Term) -> str:
    return ":".join(term)


def quote(name: object) -> str:
    """A column's name as formula text."""
    return str(name) if str(name).isidentifier() and name != "in" else f"`{name}`"


def written(term: Term) -> str:
    """A term as formula text."""
    return ":".join(factor if isinstance(factor, Code) else quote(factor) for factor in term)


class Expander:
    """Expands formula fragments.

    Attributes
    ----------
    dot : returns the columns that `.` stands for.
    dotted : whether a fragment has used it.
    removed : the terms that fragments have subtracted.
    nested : the factors on either side of each /.
    """

    def __init__(self, table: Schema, dot: Callable[[], Sequence[str]]) -> None:
        self.table, self.dot = table, dot
        self.dotted = False
        self.removed: list[Term] = []
        self.nested: list[tuple[Term, Term]] = []
        self._grouping = False

    def formula(self, text: str) -> Terms:
        """The terms, lowest degree first. The intercept is among them unless it is removed."""
        return self._terms(text, {(): ()}, grouping=False)

    def keyword(self, text: str, grouping: bool) -> Terms:
        """Terms that have no intercept to add or remove. Among groupings, a^b is a:b."""
        terms = self._terms(text, {}, grouping)
        if () in terms:
            raise _no_constant(text)
        return terms

    def _terms(self, text: str, start: Terms, grouping: bool) -> Terms:
        self._grouping = grouping
        try:
            terms = self._sum(text, start, has_intercept=bool(start))
        except RecursionError:
            raise too_deep(text) from None
        return {term: terms[term] for term in sorted(terms, key=len)}

    def _sum(self, text: str, terms: Terms, has_intercept: bool = False) -> Terms:
        for sign, summand in split(text, "+-"):
            if summand == "0":
                sign, summand = "+" if sign == "-" else "-", "1"
            if sign == "-" and summand == "1" and has_intercept:
                terms.pop((), None)
            elif sign == "-":
                terms = self._subtract(terms, self._summand(summand))
            elif NAME.fullmatch(summand):
                terms[summand,] = (summand,)
            elif summand:
                terms.update(self._summand(summand))
        return terms

    def _summand(self, text: str) -> Terms:
        if is_bracketed(text) and text[1:-1].strip():
            return self._sum(text[1:-1], {})
        return self._expand(_tree(text))

    def _subtract(self, terms: Terms, unwanted: Terms) -> Terms:
        if () in unwanted:
            raise _no_constant("a term less 1, or plus 0")
        self.removed += unwanted
        # After a dot, a column may be named that the dot had left out already.
        are_columns = all(len(term) == 1 and type(term[0]) is str for term in unwanted)
        if not unwanted.keys() & terms.keys() and not (self.dotted and are_columns):
            raise ValueError(
                f"The formula subtracts {' + '.join(map(label, unwanted))}, which it never added. "
                "For a difference write I(a - b); for a range of columns join their names with +."
            )
        for term in unwanted:
            terms.pop(term, None)
        return terms

    def _expand(self, node: Any) -> Terms:
        if isinstance(node, Token):
            return self._leaf(node)
        tail = []
        while not isinstance(node, Token) and node.operator.symbol in "+-" and len(node.args) == 2:
            tail.append(node)  # A long sum is a deep tree: walk it without recursion.
            node = node.args[0]
        if not tail:
            return self._operation(node)
        terms = self._expand(node)
        for step in reversed(tail):
            more = self._expand(step.args[1])
            if step.operator.symbol == "+":
                terms.update(more)
            else:
                terms = self._subtract(terms, more)
        return terms

    def _operation(self, node: Any) -> Terms:
        symbol = node.operator.symbol
        if symbol == ".":
            return self._everything()
        if symbol == "+":
            return self._expand(node.args[0])
        if symbol not in (":", "*", "/", "in", "**", "^"):
            raise ValueError(
                f"The operator {symbol} is out of place in the formula. Put arithmetic inside "
                "I(...), and instruments in [d ~ z]."
            )
        left, second = self._expand(node.args[0]), node.args[1]
        is_number = isinstance(second, Token) and second.kind is Token.Kind.VALUE
        if symbol == "^" and self._grouping and not is_number:
            symbol = ":"
        if symbol in ("**", "^"):
            return self._power(left, second)
        right = self._expand(second)
        if not any(left) or not any(right):
            raise _no_constant(f"an operand of {symbol}")
        if len(left) == len(right) == 1:
            for factor in set(_join(left)) & set(_join(right)):
                raise _no_power(factor, 2)
        if symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            joined = _join(outer.values())
            if symbol == "/":
                self.nested.append((joined, _join(inner.values())))
            return outer | self._products({key(joined): joined}, inner)
        products = self._products(left, right)
        return products if symbol == ":" else left | right | products

    def _everything(self) -> Terms:
        self.dotted = True
        return {(name,): (name,) for name in self.dot()}

    def _leaf(self, token: Token) -> Terms:
        if token.kind is Token.Kind.NAME:
            return {(token.token,): (token.token,)}
        if token.kind is Token.Kind.PYTHON:
            groups, inside = split_subscript(token.token)
            if inside is not None and groups in self.table.position:
                raise ValueError(
                    f"{token.token} is a slope for each level of {groups}, which can be absorbed "
                    f"after |. As a term, write C({groups}):{inside.strip('[]')}."
                )
            code = normalise(token.token)
            return {(code,): (code,)}
        if token.token == ".":
            return self._everything()
        if token.token == "1":
            return {(): ()}
        raise ValueError(
            f"The constant {token.token} cannot be a term. Put arithmetic inside I(...), and a "
            f"column of that name in backticks: `{token.token}`."
        )

    def _check_size(self, count: int) -> None:
        check_width(count, self.table.nobs)
        check_memory(count, self.table.nobs)

    def _products(self, left: Terms, right: Terms) -> Terms:
        self._check_size(len(left) * len(right))
        products: Terms = {}
        for first in left.values():
            for second in right.values():
                term = _join((first, second))
                products.setdefault(key(term), term)
        return products

    def _power(self, base: Terms, exponent: Any) -> Terms:
        is_number = isinstance(exponent, Token) and exponent.kind is Token.Kind.VALUE
        if not (is_number and exponent.token.isdecimal() and int(exponent.token)):
            raise ValueError("A power of terms must be a whole number. Write I(x**0.5) for others.")
        degree = int(exponent.token)
        if not any(base):
            raise _no_constant("the base of a power")
        if sum(map(bool, base)) == 1 and degree > 1:
            raise _no_power(" * ".join(_join(base.values())), degree)
        sizes = range(1, min(degree, len(base)) + 1)
        self._check_size(sum(comb(len(base), size) for size in sizes))
        terms: Terms = {}
        for size in sizes:
            for chosen in combinations(base.values(), size):
                term = _join(chosen)
                terms.setdefault(key(term), term)
        return terms


def _join(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys(factor for term in terms for factor in term))


def _no_power(base: str, degree: int) -> ValueError:
    base = base if isinstance(base, Code) or " * " not in base else f"({base})"
    return ValueError(
        f"In a formula, a term times itself is just that term. Write I({base}**{degree})."
    )


def _no_constant(where: str) -> ValueError:
    return ValueError(
        f"A number has no meaning as a term here ({where}). Put arithmetic inside I(...), as in "
        "I(1 / x) or I(x - 1)."
    )


@lru_cache(maxsize=4096)
def _tree(text: str) -> Any:
    """formulaic's syntax tree. Quoted text is hidden from it, since it counts brackets there."""
    hidden: list[str] = []

    def hide(match: re.Match[str]) -> str:
        hidden.append(match[0])
        return f"{match[0][0]}{len(hidden) - 1}{match[0][0]}"

    def restore(token: Token) -> Token:
        if token.kind is Token.Kind.NAME and masked[token.source_start or 0] == "`":
            token.token = hidden[int(token.token)][1:-1]
        else:
            token.token = NAMED.sub(lambda match: hidden[int(match[0][1:-1])], token.token)
        return token

    masked = NAMED.sub(hide, text)
    unreadable = f"Cannot read {text[:200]!r}"
    advice = "Join terms with +, and put arithmetic inside I(...) and odd names in backticks."
    if BROKEN.search(NAMED.sub("name", text)):
        raise ValueError(f"{unreadable}: a quote is not closed, or a bracket is empty. {advice}")
    try:
        tree = tokens_to_ast(map(restore, tokenize(masked)), OPERATORS)
    except (FormulaicError, AttributeError, IndexError) as error:  # It has all three in store.
        reason = str(error).splitlines()[0] if isinstance(error, FormulaicError) else ""
        raise ValueError(f"{unreadable}. {reason} {advice}") from None
    if tree is None:
        raise ValueError("The formula has a sign or a bracket with nothing after it.")
    return tree
