"""A formula's parts: outcome ~ controls + [endogenous ~ instruments] | fixed effects."""

import re
from dataclasses import dataclass
from functools import lru_cache

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# Quoted text is matched first, so that signs and brackets inside it are passed over.
SIGNS = re.compile(rf"`[^`]*`|{STRING}|[-+~|,()\[\]{{}}]")
NAMED = re.compile(rf"`[^`]*`|{STRING}")
CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Parts:
    outcome: str
    controls: str
    endogenous: str = ""
    instruments: str = ""
    effects: str = ""


def split(text: str, separators: str) -> list[tuple[str, str]]:
    """The stretches between separators outside brackets and quotes, each with the one before it."""
    pieces, start, before = [], 0, ""
    awaited: list[str] = []
    for match in SIGNS.finditer(text):
        sign = match[0]
        if sign in CLOSERS:
            awaited.append(CLOSERS[sign])
        elif sign in CLOSERS.values():
            if not awaited or awaited.pop() != sign:
                awaited = [sign]
                break
        elif sign in separators and not awaited:
            pieces.append((before, text[start : match.start()].strip()))
            before, start = sign, match.end()
    if awaited:
        raise ValueError(f"The brackets do not match in {text[:200]!r}.")
    return [*pieces, (before, text[start:].strip())]


def split_subscript(text: str) -> tuple[str, str | None]:
    """`id[t]` as "id" and "t". Text that does not end in such a bracket gives None for it."""
    depth, opening = 0, 0
    for match in SIGNS.finditer(text) if text.endswith("]") else ():
        if match[0] == "[" and not depth:
            opening = match.start()
        depth += (match[0] in CLOSERS) - (match[0] in CLOSERS.values())
    return (text[:opening], text[opening + 1 : -1].strip()) if opening else (text, None)


def outer_signs(text: str) -> set[str]:
    """The operators that stand outside quotes and outside the brackets of calls."""
    text = text.strip()
    while is_bracketed(text):
        text = text[1:-1].strip()
    depth, signs = 0, set()
    for character in NAMED.sub("name", text):
        depth += (character in CLOSERS) - (character in CLOSERS.values())
        if not depth and character in "+-*/:^%<>=&":
            signs.add(character)
    return signs


def is_bracketed(text: str, opening: str = "(") -> bool:
    """Whether the text opens with a bracket that closes only at its end."""
    depth = 0
    for match in SIGNS.finditer(text) if text.startswith(opening) else ():
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if not depth:
            return match.end() == len(text)
    return False


def parse(formula: object) -> Parts:
    if not isinstance(formula, str):
        raise TypeError(
            f"The first argument is a formula, not {type(formula).__name__}. For arrays write, "
            'for instance, hdmpy.rlasso("y ~ X", {"y": y, "X": X}).'
        )
    return _parse(formula)


@lru_cache(maxsize=32)
def _parse(formula: str) -> Parts:
    pieces = split(formula, "~|")
    signs = "".join(sign for sign, _ in pieces)
    texts = [text for _, text in pieces]
    if "~" not in signs or re.search(r"(^|[\s+~])\([\w\s+]+=[^=]", NAMED.sub("", texts[1])):
        raise ValueError(
            f"A formula reads 'y ~ terms'. For Stata's syntax write {_from_stata(formula)}."
        )
    if signs not in ("~", "~|") or not all(texts):
        raise ValueError(
            "A formula reads 'y ~ controls + [endogenous ~ instruments] | fixed effects', "
            f"with the last two parts optional, not {formula[:200]!r}."
        )
    outcome, right, effects = *texts[:2], "".join(texts[2:])
    if "~" not in right:
        return Parts(outcome, right, effects=effects)
    controls, brackets = [], []
    for sign, text in split(right, "+-"):
        sides = split(text[1:-1], "~") if is_bracketed(text, "[") else []
        if len(sides) < 2:
            controls.append(f"{sign} {text}")
        else:
            is_subtracted = sign == "-" or "".join(controls).strip().endswith("-")
            brackets.append([] if is_subtracted else [side for _, side in sides])
    if not brackets:
        return Parts(outcome, right, effects=effects)
    if len(brackets) > 1 or len(brackets[0]) != 2 or not all(brackets[0]):
        raise ValueError("Add all endogenous variables in one bracket: + [d1 + d2 ~ z1 + z2].")
    return Parts(outcome, " ".join(controls), brackets[0][0], brackets[0][1], effects)


def _from_stata(command: str) -> str:
    """The call that a Stata command means."""
    body = re.sub(r"^\s*(rlasso|pdslasso|ivlasso|lasso2|cvlasso)\s|,.*|[~+]", " ", command)
    body = (
        re.sub(r"\bi\.(\w+)", r"C<\1>", body).replace("c.", "").replace("##", "*").replace("#", ":")
    )
    outcome, *bare = re.sub(r"\(.*?\)", " ", body).split() or ["y"]
    groups = re.findall(r"\((.*?)\)", body)
    controls = [name for group in groups if "=" not in group for name in group.split()]
    stages = [
        " ~ ".join(" + ".join(side.split()) for side in g.split("=")) for g in groups if "=" in g
    ]
    right = " + ".join(bare + controls + [f"[{stage}]" for stage in stages]) or "x1 + x2"
    function = "ivlasso" if stages else "pdslasso" if controls else "rlasso"
    treatment = f', treatment="{" + ".join(bare)}"' if bare and groups else ""
    call = f'hdmpy.{function}("{outcome} ~ {right}", data{treatment})'
    return call.replace("<", "(").replace(">", ")")


def from_hdm(parts: Parts) -> str:
    """The advice for R hdm's formula y ~ d + x | z + x."""
    left, right = (
        [text for _, text in split(side, "+")] for side in (parts.controls, parts.effects)
    )
    controls = "".join(f"{term} + " for term in left if term in right)
    endogenous = " + ".join(term for term in left if term not in right) or "d"
    instruments = " + ".join(term for term in right if term not in left) or "z"
    return (
        "Here | introduces fixed effects. For R hdm's instruments write "
        f'hdmpy.ivlasso("{parts.outcome} ~ {controls}[{endogenous} ~ {instruments}]", data).'
    )
