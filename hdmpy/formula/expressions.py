"""Python expressions in formulas, such as I(x**2), np.log(x) and C(g): their text and names."""

import ast
import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic.transforms import TRANSFORMS

from hdmpy.formula.syntax import STRING

QUOTED = re.compile(rf"({STRING})|`([^`]*)`")


class Code(str):
    """A factor that is evaluated, as opposed to a column's name, which never is."""

    __slots__ = ()


@dataclass(frozen=True)
class Categorical:
    """What C() returns."""

    data: Any
    contrasts: Any = None
    levels: Any = None


FUNCTIONS: dict[str, Any] = {name: f for name, f in TRANSFORMS.items() if name != "hashed"}
FUNCTIONS["C"] = Categorical


def lookup(name: str, context: Mapping[str, Any]) -> Any:
    """The caller's object of this name, unless that is data which hides a function such as C."""
    mine = context.get(name)
    if name in context and (callable(mine) or name not in FUNCTIONS):
        return mine
    if name in FUNCTIONS or hasattr(builtins, name):
        return FUNCTIONS.get(name) or getattr(builtins, name)
    raise NameError(f"name {name!r} is not defined", name=name)


def too_deep(text: str) -> ValueError:
    return ValueError(
        f"{text[:60]}... is too long or too deeply nested. Add it to the data as a column."
    )


def parse_python(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the names in backticks by the aliases that stand for them in it."""
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        return match[1] or aliases.setdefault(match[2], f"_quoted_{len(aliases)}_")

    if "#" in QUOTED.sub("", text):
        raise ValueError(f"{text[:200]} has a #, after which Python would ignore the rest.")
    try:
        tree = ast.parse(f"({QUOTED.sub(alias, text)})", mode="eval")
    except RecursionError, MemoryError:
        raise too_deep(text) from None
    except (SyntaxError, ValueError) as error:
        if "too many nested" in str(error):
            raise too_deep(text) from None
        raise ValueError(
            f"{text[:200]} is not valid Python. Put backticks around odd names."
        ) from None
    return tree.body, {alias: name for name, alias in aliases.items()}


def unparse(node: ast.expr, quoted: Mapping[str, str], otherwise: str) -> Code:
    """A tree as text, with standard spacing; `otherwise` if it is too deep for Python to print."""
    try:
        text = ast.unparse(node)
    except RecursionError:
        return Code(otherwise)
    return Code(re.sub(r"_quoted_\d+_", lambda match: f"`{quoted[match[0]]}`", text))


@lru_cache(maxsize=4096)
def normalise(text: str) -> Code:
    """The expression as formulaic labels it."""
    tree, quoted = parse_python(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.BitXor):
            raise ValueError(f"In Python ^ is not a power. Write {text.replace('^', '**')}.")
        if isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom):
            raise ValueError(f"{text[:200]} must be a plain expression, without := or yield.")
    return unparse(tree, quoted, text)
