"""What a fit remembers about its factors."""

import importlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.lags import Timing

TRIAL = "trial"  # Among the states, the key of those that only decide which rows are used.


class Unanswered(Exception):
    """A part of the data cannot go on until the whole has been asked."""


class Context(dict[str, Any]):
    """The caller's functions and constants that a formula names. Modules pickle by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        return _restore, ({k: v for k, v in self.items() if k not in modules}, modules)


def _restore(objects: dict[str, Any], modules: dict[str, str]) -> Context:
    return Context(objects | {k: importlib.import_module(v) for k, v in modules.items()})


@dataclass(eq=False)
class Memory:
    """What fitting learned about each factor, so that prediction repeats it.

    Attributes
    ----------
    states : what transforms such as scale() have learned.
    filled : the variables whose gaps are filled.
    means : by label, what fills a column's gaps.
    times : one time from each period, if there are lags.
    is_numeric : for columns of text, whether they hold numbers, if a part of the data cannot tell.
    numbering : likewise, the period of each label in the time column.
    ask : likewise. It sees each call in an expression first, and fills in what that must learn.
    unrepeatable : for factors whose value on a row depends on the other rows, a digest of the
        fitted values. Prediction accepts only rows that give the same.
    """

    context: Context = field(default_factory=Context)
    timing: Timing = field(default_factory=Timing)
    states: dict[Any, dict] = field(default_factory=dict)
    levels: dict[tuple[str, bool], pd.Index] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    means: dict[str, float] = field(default_factory=dict)
    times: pd.Series | None = None
    is_numeric: dict[str, bool] = field(default_factory=dict)
    numbering: pd.Series | None = None
    ask: Callable[..., None] | None = None
    unrepeatable: dict[str, Array] = field(default_factory=dict)
    fitted: bool = False

    def trial_states(self, name: str, start: dict) -> dict:
        """States for a trial, which teaches the transforms nothing."""
        if self.ask:  # All parts of the data must agree on them.
            return self.states.setdefault(TRIAL, {}).setdefault(name, {})
        return deepcopy(start)

    def periods_of(self, times: pd.Series) -> Array:
        """By the known `numbering`."""
        assert self.numbering is not None
        return self.numbering.to_numpy()[self.numbering.index.get_indexer(times)]
