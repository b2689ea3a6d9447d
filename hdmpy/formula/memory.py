"""What a fit remembers about its factors."""

import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import pandas as pd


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
    filled : the variables whose gaps read as zero.
    """

    context: Context = field(default_factory=Context)
    states: dict[str, dict] = field(default_factory=dict)
    levels: dict[tuple[str, bool], pd.Index] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    fitted: bool = False
