"""What every fitted model offers."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from hdmpy.messages import NotHeld
from hdmpy.report.account import Account
from hdmpy.report.coefficient_plot import coefplot
from hdmpy.report.ecosystem import MaketablesModel
from hdmpy.results.equation import Equation
from hdmpy.results.estimates import Estimates
from hdmpy.results.refitter import Refitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Estimates):
    """A fitted model.

    Attributes
    ----------
    nobs : int
        The rows used.
    """

    nobs: int
    _account: Account
    _equation: Equation | None

    @property
    def _fit(self) -> Equation:
        if self._equation is None:
            raise NotHeld(
                "There is no fitted equation here: this is one stage of a fit, the effects are not "
                "identified, or each target has a regression of its own."
            )
        return self._equation

    @property
    def resid(self) -> pd.Series:
        """Residuals on the rows used, with the data's index. On Dask they are lazy."""
        return self._fit.rows.series(1)

    @property
    def fittedvalues(self) -> pd.Series:
        """The outcome less the residuals; for a logit or a Poisson model, its mean."""
        return self._fit.rows.series(0)

    @property
    def rsquared(self) -> float:
        """The share of the outcome's variance that is fitted, fixed effects included."""
        if self._equation:
            return self._equation.rsquared
        return self._account.statistics.get("rsquared", float("nan"))

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """Each absorbed factor's effects. With several factors only their sums are identified."""
        return {
            name: pd.Series(v, index, copy=True) for name, (index, v) in self._fit.effects.items()
        }

    @property
    def cov_type(self) -> str:
        """The covariance, in words."""
        return self._account.cov_type

    @property
    def notes(self) -> list[str]:
        """The reasons for doubt that the summary prints."""
        return list(self._account.notes)

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' table makers look for."""
        account = self._account
        return SimpleNamespace(
            formula=account.formula, endog_names=account.outcome, exog_names=list(self._names)
        )

    def predict(self, new: Any = None) -> pd.Series:
        """One prediction for each row of `new`, and NaN where a needed value is missing.

        For a Dask DataFrame they are lazy.
        """
        if new is None:
            return self.fittedvalues
        if not is_dask_dataframe(new):
            return self._fit.predict(new)
        from hdmpy.data.partitioned.prediction import by_partition

        return by_partition(self._fit.predict, new)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """A logit's odds ratios or a Poisson model's rate ratios, with their intervals."""
        if not self._account.ratio:
            raise ValueError("Only the coefficients of a logit or a Poisson model are log ratios.")
        table = self.tidy(alpha)[["estimate", "conf_low", "conf_high"]]
        return table.apply(np.exp).rename(columns={"estimate": "ratio"})

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        """The summary's main table."""
        letter = "t" if self.use_t else "z"
        headers = [
            "coef",
            "std err",
            letter,
            f"P>|{letter}|",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        return self.tidy(alpha).set_axis(headers, axis=1)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """A statsmodels Summary of 80 columns, which also renders as HTML, LaTeX and CSV."""
        from hdmpy.report.summary import Report

        return Report(self._account, self._coefficients(alpha))

    def coefplot(self, alpha: float = 0.05, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Plot the estimates and their intervals. The options are `hdmpy.coefplot`'s."""
        return coefplot([self], alpha=alpha, ax=ax, **options)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The same."""
        return self.coefplot(ax=ax, **options)

    def for_maketables(self) -> MaketablesModel:
        """This result as maketables' plug-in, which adds fixed effects and selection counts."""
        return MaketablesModel(self.tidy(), self._account, self.nobs, self.rsquared)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Refittable(Result):
    """A result that can go back to its data. After unpickling, pass that to a method as `data`."""

    _refitter: Refitter

    def design_matrix(self, complete: bool = False, data: Any = None) -> pd.DataFrame:
        """The final regression's columns on the rows used, with the data's index.

        They are the intercept, the controls, the targets and any instruments. `complete` adds the
        outcome, the weights, and the fixed effects and clusters as numbers from zero. On Dask the
        frame is lazy.
        """
        return self._refitter.run("design_matrix", data, complete)
