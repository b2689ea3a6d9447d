"""What a fit remembers about its factors."""

import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.lags import Timing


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
    unrepeatable: dict[str, Array] = field(default_factory=dict)
    fitted: bool = False
