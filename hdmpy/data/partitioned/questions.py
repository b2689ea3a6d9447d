"""What transforms and summaries learn from all the rows, found in rounds of sums over the parts.

A learner is a generator. It yields a kernel, is sent that kernel's sum over the parts, and at last
returns what it learned. Each task replays the answers so far, and so arrives at the next question.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.arithmetic import Method
from hdmpy.data.memory import Unanswered
from hdmpy.formula.expressions import FUNCTIONS

Steps = Generator[Callable[[Any], Any], Any, Any]
Path = tuple[Any, ...]  # The keys that lead to one call's state.
DIGIT = 16  # Bits of a quantile that one round finds.


@dataclass(frozen=True, eq=False)
class Asked:
    """A state that is being learned: the answers so far, and one part's share of the next."""

    answers: tuple[Any, ...] = ()
    share: Any = None


def ask(
    state: dict, key: int, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    """Put what a call has to learn in its state, or else this part's share of the next answer."""
    asked = state.get(key, Asked())
    found = _learner(function, arguments, keywords) if isinstance(asked, Asked) else None
    if found is None:
        return
    steps, values = found
    try:
        kernel = next(steps)
        for answer in asked.answers:
            kernel = steps.send(answer)
    except StopIteration as done:
        state[key] = done.value
        return
    if asked.share is None:
        state[key] = Asked(asked.answers, kernel(values))
    raise Unanswered


def shares(states: dict, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """One part's shares of the next answers."""
    for key, state in states.items():
        if isinstance(state, dict):
            yield from shares(state, (*path, key))
        elif isinstance(state, Asked) and state.share is not None:
            yield (*path, key), state.share


def answer(states: dict, path: Path, total: Any) -> None:
    for key in path[:-1]:
        states = states.setdefault(key, {})
    states[path[-1]] = Asked((*states.get(path[-1], Asked()).answers, total))


def _learner(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Steps, Any] | None:
    """The steps, and the values that their kernels are given."""
    if isinstance(function, Method) and function.name in SUMMARIES:
        values, *rest = arguments[1:] if arguments[0] is np else arguments
        values = pd.Series(values).dropna()
        if function.name not in ("min", "max") and values.dtype.kind not in "fiub":
            raise ValueError(f"on a Dask DataFrame, {function.name} takes only numbers")
        if function.name in ("std", "var"):
            keywords = {"ddof": int(isinstance(arguments[0], pd.Series))} | keywords
        return SUMMARIES[function.name](*rest, **keywords), values
    for name, learner in TRANSFORMS.items():
        if function is FUNCTIONS[name]:
            return learner(*arguments[1:], **keywords), np.asarray(arguments[0], dtype=float)
    return None


# Summaries.


def _count_and_sum(values: Any) -> tuple[int, Array]:
    return len(values), np.asarray(values, dtype=float).sum(axis=0)


def _squares_about(centre: Any, values: Any) -> tuple[int, Array]:
    return _count_and_sum(np.square(np.asarray(values, dtype=float) - centre))


def _ends(values: Any) -> list[Any]:
    return [values.min(), values.max()] if len(values) else []


def _sum() -> Steps:
    _, total = yield _count_and_sum
    return total


def _mean() -> Steps:
    count, total = yield _count_and_sum
    return total / count


def _var(ddof: int, centre: Any = None) -> Steps:
    centre = (yield from _mean()) if centre is None else centre
    count, squares = yield partial(_squares_about, centre)
    return squares / (count - ddof)


def _std(ddof: int, centre: Any = None) -> Steps:
    return np.sqrt((yield from _var(ddof, centre)))


def _min() -> Steps:
    return min((yield _ends))


def _max() -> Steps:
    return max((yield _ends))


def _quantile(q: float = 0.5) -> Steps:
    return (yield from _quantiles(np.array([q])))[0]


def _quantiles(shares: Array, low: float = -np.inf, high: float = np.inf) -> Steps:
    """Exact quantiles of the values within two bounds, interpolated as numpy does.

    An order statistic is found digit by digit, from counts of the values that begin as it does.
    """
    prefixes = np.zeros(2 * len(shares), dtype=np.uint64)
    for shift in range(64 - DIGIT, -1, -DIGIT):
        counts = yield partial(_digit_counts, low, high, prefixes, shift)
        if shift == 64 - DIGIT:
            places = shares * (counts[0].sum() - 1)
            ranks = np.concatenate([np.floor(places), np.ceil(places)])
        is_below = counts.cumsum(axis=1) <= ranks[:, None]
        ranks = ranks - (counts * is_below).sum(axis=1)
        prefixes = prefixes << np.uint64(DIGIT) | is_below.sum(axis=1).astype(np.uint64)
    sign = np.uint64(2**63)
    below, above = np.where(prefixes >= sign, prefixes ^ sign, ~prefixes).view(float).reshape(2, -1)
    return below + (above - below) * (places % 1)


def _digit_counts(low: float, high: float, prefixes: Array, shift: int, values: Any) -> Array:
    """Prefixes × digits: how many of the values, as ordered bits, go on with each digit."""
    values = np.asarray(values, dtype=float)
    bits, sign = (
        (values[(values >= low) & (values <= high)] + 0.0).view(np.uint64),
        np.uint64(2**63),
    )
    leading = np.where(bits >= sign, ~bits, bits ^ sign) >> np.uint64(shift)
    starts, digits = np.divmod(leading, np.uint64(2**DIGIT))
    each = (digits[starts == prefix].astype(np.intp) for prefix in prefixes)
    return np.array([np.bincount(own, minlength=2**DIGIT) for own in each])


SUMMARIES: dict[str, Callable[..., Steps]] = {
    "sum": _sum,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "min": _min,
    "max": _max,
    "median": _quantile,
    "quantile": _quantile,
}


# formulaic's transforms. A learner takes the same arguments, and returns what the data decides.


def _scale(center: Any = True, scale: Any = True, ddof: int = 1) -> Steps:
    state = {}
    if center is True:
        state["center"] = center = yield from _mean()
    if scale is True:
        state["scale"] = yield from _std(ddof, np.asarray(center, dtype=float))
    return state


def _standardize(center: Any = True, rescale: Any = True, ddof: int = 0) -> Steps:
    return _scale(center, rescale, ddof)


def _poly(degree: int = 1, raw: bool = False) -> Steps:
    """The coefficients of the three-term recurrence, one degree in each round."""
    alpha: dict[int, float] = {}
    norms2: dict[int, float] = {}
    for k in range(0 if raw else degree + 1):
        norms2[k], moment = yield partial(_polynomial_sums, dict(alpha), dict(norms2))
        alpha[k] = moment / norms2[k]
    return {} if raw else {"alpha": alpha, "norms2": norms2}


def _polynomial_sums(alpha: dict[int, float], norms2: dict[int, float], values: Array) -> Array:
    values = values[~np.isnan(values)]
    before, current = np.zeros(len(values)), np.ones(len(values))
    for k, centre in alpha.items():
        before, current = (
            current,
            (values - centre) * current - norms2[k] / norms2.get(k - 1, 1) * before,
        )
    return np.array([current @ current, values @ current**2])


def _bs(
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Steps:
    """The bounds and the quantiles are a few values from which formulaic learns the same knots."""
    ends = yield _ends
    low = min(ends) if lower_bound is None else lower_bound
    high = max(ends) if upper_bound is None else upper_bound
    inner = np.linspace(0, 1, max((df or 0) - degree - include_intercept, 0) + 2)[1:-1]
    if len(inner):
        within = () if extrapolation in ("raise", "extend") else (low, high)
        inner = yield from _quantiles(inner, *within)
    state: dict[str, Any] = {}
    values = np.concatenate([[min([low, *inner])], inner, [max([high, *inner])]])
    FUNCTIONS["bs"](values, df, knots, degree, include_intercept, low, high, "extend", _state=state)
    return state


TRANSFORMS: dict[str, Callable[..., Steps]] = {
    "center": partial(_scale, scale=False),
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
    "bs": _bs,
}
