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

from hdmpy.formula.expressions import Code, normalise
from hdmpy.formula.limits import check_memory, check_width
from hdmpy.formula.syntax import is_bracketed, split

Term = tuple[str, ...]  # Its factors: column names, or Code. The intercept has none.
Terms = dict[Term, Term]  # From sorted factors, so that a:b is b:a, to the factors as written.

NAME = re.compile(r"[^\W\d][\w.]*")
OPERATORS = DefaultOperatorResolver()


def key(term: Term) -> Term:
    return term if len(term) == 1 else tuple(sorted(term))


def label(term: Term) -> str:
    return ":".join(term)


def quote(name: object) -> str:
    """A column's name as formula text."""
    return str(name) if str(name).isidentifier() and name != "in" else f"`{name}`"


class Expander:
    """Expands formula fragments.

    Attributes
    ----------
    dot : returns the columns that `.` stands for.
    dotted : whether the last fragment used it.
    removed : the terms that fragments have subtracted.
    """

    def __init__(self, nobs: int, dot: Callable[[], Sequence[str]]) -> None:
        self.nobs, self.dot = nobs, dot
        self.dotted = False
        self.removed: list[Term] = []

    def __call__(self, text: str) -> Terms:
        """The terms, lowest degree first. The intercept is among them unless it is removed."""
        self.dotted = False
        terms = self._sum(text, {(): ()})
        return {term: terms[term] for term in sorted(terms, key=len)}

    def _sum(self, text: str, terms: Terms) -> Terms:
        for sign, summand in split(text, "+-"):
            if summand == "0":
                sign, summand = "+" if sign == "-" else "-", "1"
            if sign == "-":
                terms = self._subtract(terms, self._summand(summand))
            elif NAME.fullmatch(summand):
                terms[summand,] = (summand,)
            elif summand:
                terms.update(self._summand(summand))
        return terms

    def _summand(self, text: str) -> Terms:
        if is_bracketed(text):
            return self._sum(text[1:-1], {})
        return self._expand(_tree(text))

    def _subtract(self, terms: Terms, unwanted: Terms) -> Terms:
        self.removed += unwanted
        if not self.dotted and () not in unwanted and not unwanted.keys() & terms.keys():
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
        if tail:
            terms = self._expand(node)
            for step in reversed(tail):
                more = self._expand(step.args[1])
                if step.operator.symbol == "+":
                    terms.update(more)
                else:
                    terms = self._subtract(terms, more)
            return terms

        symbol, left = node.operator.symbol, self._expand(node.args[0])
        if len(node.args) == 1:
            return left if symbol == "+" else {}
        if symbol in ("**", "^"):
            return self._power(left, node.args[1])
        right = self._expand(node.args[1])
        if symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            joined = _join(outer.values())
            return outer | self._products({key(joined): joined}, inner)
        if symbol not in (":", "*"):
            raise ValueError(f"The operator {symbol} is out of place in the formula.")
        if len(left) == len(right) == 1:
            for factor in set(_join(left)) & set(_join(right)):
                raise _no_power(factor, 2)
        products = self._products(left, right)
        return products if symbol == ":" else left | right | products

    def _leaf(self, token: Token) -> Terms:
        if token.kind is Token.Kind.NAME:
            return {(token.token,): (token.token,)}
        if token.kind is Token.Kind.PYTHON:
            code = normalise(token.token)
            return {(code,): (code,)}
        if token.token == ".":
            self.dotted = True
            return {(name,): (name,) for name in self.dot()}
        if token.token == "1":
            return {(): ()}
        raise ValueError(
            f"The constant {token.token} cannot be a term. Put arithmetic inside I(...), and a "
            f"column of that name in backticks: `{token.token}`."
        )

    def _check_size(self, count: int) -> None:
        check_width(count, self.nobs)
        check_memory(count, self.nobs)

    def _products(self, left: Terms, right: Terms) -> Terms:
        self._check_size(len(left) * len(right))
        products: Terms = {}
        for first in left.values():
            for second in right.values():
                term = _join((first, second))
                products.setdefault(key(term), term)
        return products

    def _power(self, base: Terms, exponent: Any) -> Terms:
        if not (isinstance(exponent, Token) and exponent.token.isdigit() and int(exponent.token)):
            raise ValueError("A power of terms must be a whole number. Write I(x**0.5) for others.")
        degree = int(exponent.token)
        if len(base) == 1 and degree > 1:
            raise _no_power(" * ".join(*base.values()), degree)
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


@lru_cache(maxsize=4096)
def _tree(text: str) -> Any:
    try:
        tree = tokens_to_ast(tokenize(text), OPERATORS)
    except FormulaicError as error:
        raise ValueError(
            f"Cannot read {text[:200]!r}: {str(error).splitlines()[0]} Join terms with +, and put "
            "backticks around names with spaces or signs."
        ) from None
    if tree is None:
        raise ValueError("The formula has a sign or a bracket with nothing after it.")
    return tree
