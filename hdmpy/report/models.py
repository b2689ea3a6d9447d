"""Our results, statsmodels' and linearmodels', read in one way."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd


def named(results: Any) -> dict[str, Any]:
    """Results by column heading: a mapping's keys, or their numbers."""
    if isinstance(results, Mapping):
        models = {str(name): result for name, result in results.items()}
    else:
        results = results if isinstance(results, Iterable) else [results]
        models = {f"({k})": result for k, result in enumerate(results, start=1)}
    if not models or not all(
        hasattr(r, "params") and hasattr(r, "pvalues") for r in models.values()
    ):
        raise TypeError("Pass fitted results of hdmpy, statsmodels or linearmodels.")
    return models


def coefficients(result: Any, alpha: float = 0.05) -> pd.DataFrame:
    """Columns estimate, std_error, p_value, conf_low and conf_high, by term."""
    linearmodels = hasattr(result, "std_errors")
    errors = result.std_errors if linearmodels else result.bse
    bounds = result.conf_int(1 - alpha if linearmodels else alpha)
    names = result.params.index if hasattr(result.params, "index") else result.model.exog_names
    return pd.DataFrame(
        np.column_stack([result.params, errors, result.pvalues, bounds]),
        ["Intercept" if name == "const" else str(name) for name in names],
        ["estimate", "std_error", "p_value", "conf_low", "conf_high"],
    )


def outcome(result: Any) -> str:
    model = result.model
    return str(
        model.dependent.pandas.columns[0] if hasattr(model, "dependent") else model.endog_names
    )


def statistics(result: Any) -> dict[str, str]:
    """The rows below a table's coefficients."""
    rows = {"N": f"{int(result.nobs):,}"}
    if not hasattr(result, "_account"):
        covariance = getattr(result, "cov_type", None) or getattr(result, "_cov_type", "")
        effects = ", ".join(getattr(result, "included_effects", []))
        return rows | {"Fixed effects": effects, "Standard errors": str(covariance)}
    account, safeguard = result._account, getattr(result, "safeguard", None)
    return rows | {
        "Candidates": f"{account.offered:,}",
        "Selected": f"{account.selected:,}",
        "Fixed effects": ", ".join(account.absorbed),
        "Standard errors": account.cov_kind,
        "Clustered by": ", ".join(account.clusters),
        "Safeguard": "triggered" if safeguard and safeguard.triggered else "",
    }
