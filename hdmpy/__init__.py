"""Treatment effects with many controls or many instruments, from formula to summary."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hdmpy import datasets
from hdmpy.api.cvlasso import cvlasso
from hdmpy.api.didlasso import didlasso
from hdmpy.api.ivlasso import ivlasso
from hdmpy.api.lasso import elastic_net, lasso, ridge
from hdmpy.api.paths import lars, lasso_path
from hdmpy.api.pdslasso import pdslasso
from hdmpy.api.rlasso import rlasso, rlassologit, rlassopoisson
from hdmpy.api.telasso import telasso
from hdmpy.formula.polynomial import polynomial
from hdmpy.learners.folds import Rolling
from hdmpy.learners.penalty import Penalty
from hdmpy.messages import HdmWarning
from hdmpy.report.coefficient_plot import coefplot
from hdmpy.report.tables import table
from hdmpy.results.average_effect import AverageEffectResult
from hdmpy.results.did import DiDResult
from hdmpy.results.effect import EffectResult
from hdmpy.results.iv import IVResult
from hdmpy.results.lasso import CVResult, LassoResult
from hdmpy.results.outcomes import OutcomeResults
from hdmpy.results.path import PathResult

if TYPE_CHECKING:
    from hdmpy import sklearn as sklearn

__version__ = "0.2.0"
__all__ = [
    "AverageEffectResult",
    "CVResult",
    "DiDResult",
    "EffectResult",
    "HdmWarning",
    "IVResult",
    "LassoResult",
    "OutcomeResults",
    "PathResult",
    "Penalty",
    "Rolling",
    "coefplot",
    "cvlasso",
    "datasets",
    "didlasso",
    "elastic_net",
    "ivlasso",
    "lars",
    "lasso",
    "lasso_path",
    "pdslasso",
    "polynomial",
    "ridge",
    "rlasso",
    "rlassologit",
    "rlassopoisson",
    "table",
    "telasso",
]


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # It needs scikit-learn, which is optional and slow to import.
        return import_module("hdmpy.sklearn")
    raise AttributeError(f"module 'hdmpy' has no attribute {name!r}")
