"""Wording that errors and warnings share."""

import difflib
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any


class HdmWarning(UserWarning):
    """A reason to doubt a result."""


class BadRows(ValueError):
    """A message with a number of rows in its middle, which the parts of the data can add up."""

    def __str__(self) -> str:
        before, count, after = self.args
        return f"{before}{counted(count, 'row')}{after}"


class NotHeld(ValueError, AttributeError):
    """A result lacks this. As an AttributeError, libraries that probe for it pass over it."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HdmWarning, stacklevel=level)


def listing(names: Sequence[object], most: int = 6) -> str:
    """Names joined by commas, with a count of those past the first few."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: object, known: Iterable[str]) -> str:
    """The valid names that are closest to a mistaken one."""
    folded = {other.strip().lower(): other for other in known}
    close = difflib.get_close_matches(str(name).lower(), folded, n=3, cutoff=0)
    return ", ".join(repr(folded[match]) for match in close)


def check_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        valid = ", ".join(map(repr, choices))
        raise ValueError(f"{keyword}={value!r} is not known. Choose from {valid}.")


def check_between(keyword: str, value: Any, low: float, high: float, closed: bool = False) -> None:
    number: Any = value if isinstance(value, Real) else float("nan")
    if not (low <= number <= high if closed else low < number < high):
        span = f"from {low:g} to {high:g}" if closed else f"above {low:g} and below {high:g}"
        raise ValueError(f"{keyword} must be a number {span}, not {value!r}.")


def check_count(keyword: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{keyword} must be a whole number of at least {least}, not {value!r}.")


def check_used(is_used: bool, needs: str, **given: tuple[object, object]) -> None:
    """Refuse keywords, each given as its value and its default, that the call would ignore."""
    for keyword, (value, default) in given.items():
        if not is_used and (value is not None if default is None else value != default):
            raise ValueError(f"{keyword}= has no effect here. It needs {needs}.")


def check_flags(**flags: object) -> None:
    """Refuse text such as "no", which Python would read as true."""
    for keyword, value in flags.items():
        if value not in (True, False):
            raise ValueError(f"{keyword} must be True or False, not {value!r}.")
