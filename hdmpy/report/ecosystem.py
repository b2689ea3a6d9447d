"""Adapters for other libraries."""

from typing import Any

import pandas as pd

from hdmpy.report.account import Account


class MaketablesModel:
    """maketables' plug-in. It lacks `params`, or maketables would take it for statsmodels'."""

    def __init__(self, tidy: pd.DataFrame, account: Account, nobs: int, rsquared: float) -> None:
        short = {"estimate": "b", "std_error": "se", "statistic": "t", "p_value": "p"}
        short |= {"conf_low": "ci95l", "conf_high": "ci95u"}
        self.__maketables_coef_table__ = tidy.rename(columns=short).rename_axis("Coefficient")
        self.__maketables_depvar__ = account.outcome
        self.__maketables_fixef_string__ = "+".join(account.absorbed) or None
        self.__maketables_default_stat_keys__ = ["N", "Candidates", "Selected"]
        self._statistics = {
            "N": nobs,
            "r2": rsquared,
            "se_type": account.cov_type,
            "Candidates": account.offered,
            "Candidate instruments": account.offered_instruments,
            "Instruments": account.instruments,
            "Selected": account.selected,
        }

    def __maketables_stat__(self, key: str) -> Any:
        return self._statistics.get(key)
