"""Our results, and those of statsmodels, linearmodels and pyfixest, read in one way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.messages import nearest

COLUMNS = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reading:
    """What a table or plot needs of a result.

    Attributes
    ----------
    coefficients : `COLUMNS` by term.
    shown : the terms that are shown unless others are asked for.
    facts, statistics : the rows below the coefficients, as text and as numbers.
    is_linear : whether its coefficients are known not to be log ratios.
    """

    coefficients: pd.DataFrame
    shown: list[str]
    outcome: str
    facts: dict[str, str]
    statistics: dict[str, float] = field(default_factory=dict)
    is_linear: bool = False


def named(results: Any, by_outcome: bool) -> dict[str, Any]:
    """Results by heading: a mapping's keys, or their numbers. Several outcomes may be set apart."""
    if isinstance(results, Mapping):
        given = [(str(name), result) for name, result in results.items()]
    else:
        is_list = isinstance(results, Iterable) and not _is_ours(results)
        given = [("", result) for result in (results if is_list else [results])]
    models: dict[str, Any] = {}
    for name, result in given:
        parts = _parts(result, by_outcome)
        for part in parts:
            number = f"({len(models) + 1})"
            models[f"{name} {number}".strip() if len(parts) > 1 or not name else name] = part
    if not models or not all(
        hasattr(own, "pvalues") or _is_pyfixest(own) for own in models.values()
    ):
        raise TypeError("Pass fitted results of hdmpy, statsmodels, linearmodels or pyfixest.")
    return models


def _parts(result: Any, by_outcome: bool) -> list[Any]:
    if hasattr(result, "all_fitted_models"):  # pyfixest's multiple estimation.
        return result.to_list()
    has_outcomes = _is_ours(result) and hasattr(result, "values")
    return result.values() if by_outcome and has_outcomes else [result]


def _is_ours(result: Any) -> bool:
    return hasattr(result, "_account")


def _is_pyfixest(result: Any) -> bool:
    return hasattr(result, "confint")


def read(result: Any, alpha: float = 0.05) -> Reading:
    if _is_ours(result):
        return _of_ours(result, alpha)
    if _is_pyfixest(result):
        return _of_pyfixest(result, alpha)
    if hasattr(result, "std_errors"):
        return _of_linearmodels(result, alpha)
    return _of_statsmodels(result, alpha)


def _coefficients(names: Iterable[Any], *columns: Any) -> pd.DataFrame:
    index = ["Intercept" if name == "const" else str(name) for name in names]
    return pd.DataFrame(np.column_stack(columns), index, COLUMNS, dtype=float)


def _of_ours(result: Any, alpha: float) -> Reading:
    account, safeguard = result._account, getattr(result, "safeguard", None)
    columns = result.params, result.bse, result.pvalues, result.conf_int(alpha)
    coefficients = _coefficients(result._names, *columns)
    facts = {
        "N": f"{result.nobs:,}",
        "Candidates": f"{account.offered:,}",
        "Selected": f"{account.selected:,}",
        "Candidate instruments": f"{account.offered_instruments:,}"
        if account.offered_instruments
        else "",
        "Instruments": f"{account.instruments:,}"
        if account.instruments or account.offered_instruments
        else "",
        "Fixed effects": ", ".join(account.absorbed),
        "Standard errors": account.cov_kind,
        "Clustered by": ", ".join(account.clusters),
        "Safeguard": "triggered" if safeguard and safeguard.triggered else "",
    }
    return Reading(
        coefficients=coefficients,
        shown=list(coefficients.index) if account.shown is None else account.shown,
        outcome=account.outcome,
        facts=facts,
        statistics=account.statistics | {"rsquared": result.rsquared},
        is_linear=not account.ratio,
    )


def _of_pyfixest(result: Any, alpha: float) -> Reading:
    columns = result.coef(), result.se(), result.pvalue(), result.confint(alpha=alpha)
    coefficients = _coefficients(columns[0].index, *columns)
    model, errors = result.model, result.variance_covariance.spec
    facts = {
        "N": f"{int(result.sample_info.n_obs):,}",
        "Fixed effects": ", ".join(model.fixed_effects),
        "Standard errors": errors.vcov_type_detail,
        "Clustered by": ", ".join(errors.clustervar),
    }
    return Reading(
        coefficients=coefficients,
        shown=list(coefficients.index),
        outcome=model.depvar,
        facts=facts,
        statistics={
            "rsquared": result.fitstat.r2,
            "first_stage_F": result.first_stage.diagnostics.f_stat if model.is_iv else np.nan,
        },
    )


def _of_linearmodels(result: Any, alpha: float) -> Reading:
    columns = result.params, result.std_errors, result.pvalues, result.conf_int(1 - alpha)
    coefficients = _coefficients(result.params.index, *columns)
    facts = {
        "N": f"{int(result.nobs):,}",
        "Fixed effects": ", ".join(getattr(result, "included_effects", [])),
        "Standard errors": str(getattr(result, "cov_type", None) or result._cov_type),
    }
    return Reading(
        coefficients=coefficients,
        shown=list(coefficients.index),
        outcome=str(result.model.dependent.pandas.columns[0]),
        facts=facts,
        statistics={"rsquared": result.rsquared, "first_stage_F": _first_stage_f(result)},
    )


def _first_stage_f(result: Any) -> float:
    """linearmodels gives a robust Wald statistic whole, and not over the instruments' number."""
    if not hasattr(result, "first_stage") or result.model.endog.shape[1] != 1:
        return np.nan
    found = result.first_stage.diagnostics.iloc[0]
    count = result.model.instruments.shape[1] if found["f.dist"].startswith("chi2") else 1
    return found["f.stat"] / count


def _of_statsmodels(result: Any, alpha: float) -> Reading:
    names = result.params.index if hasattr(result.params, "index") else result.model.exog_names
    columns = result.params, result.bse, result.pvalues, result.conf_int(alpha)
    coefficients = _coefficients(names, *columns)
    return Reading(
        coefficients=coefficients,
        shown=list(coefficients.index),
        outcome=str(result.model.endog_names),
        facts={"N": f"{int(result.nobs):,}", "Standard errors": getattr(result, "cov_type", "")},
        statistics={"rsquared": getattr(result, "rsquared", np.nan)},
    )


def exponentiated(reading: Reading) -> Reading:
    if reading.is_linear:
        raise ValueError(f"The model of {reading.outcome} is linear, so it has no ratios to show.")
    table = reading.coefficients.copy()
    levels = ["estimate", "conf_low", "conf_high"]
    table[levels] = np.exp(table[levels])
    table["std_error"] *= table["estimate"]
    return replace(reading, coefficients=table)


def chosen_terms(readings: Iterable[Reading], terms: Sequence[str] | None) -> list[str]:
    """Those that were asked for, or else all that any model shows."""
    if terms is None:
        return list(dict.fromkeys(name for own in readings for name in own.shown))
    known = list(dict.fromkeys(name for own in readings for name in own.coefficients.index))
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms:
        if term not in known:
            raise ValueError(
                f"No model has the term {term!r}. The nearest are {nearest(term, known)}."
            )
    return terms
