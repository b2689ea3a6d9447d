"""Results of penalised regressions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.dataset import PerRow
from hdmpy.inference.sup_score import SupScoreTest
from hdmpy.messages import check_choice
from hdmpy.report.plots import plot_errors
from hdmpy.results.base import Refittable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LassoResult(Refittable):
    """A penalised regression. `params` holds the intercept, the kept and the selected terms.

    Attributes
    ----------
    selected : list of str
        The candidates with a coefficient.
    lambda_ : float
        λ in RSS + λ Σ ψⱼ|bⱼ|.
    sigma : float
        The σ̂ inside a plug-in λ; at a chosen λ, the residuals' root mean square.
    n_iter : int
        The number of fits that the plug-in rule took.
    converged : bool
        Whether its selection settled.
    """

    selected: list[str]
    lambda_: float
    sigma: float
    n_iter: int
    converged: bool
    _shrunk_names: list[str]
    _shrunk: Array
    _refitted: Array
    _candidates: list[str]
    _loadings: Array

    @property
    def lasso_params(self) -> pd.Series:
        """The shrunk coefficients."""
        return pd.Series(self._shrunk, self._shrunk_names, dtype=float, copy=True)

    @property
    def post_params(self) -> pd.Series:
        """The unpenalised refit on the selection; NaN if it is not feasible."""
        return self._series(self._refitted)

    @property
    def loadings(self) -> pd.Series:
        """Every candidate's ψ."""
        return pd.Series(self._loadings, self._candidates, copy=True)

    def sup_score_test(
        self, alpha: float = 0.05, draws: int = 2000, seed: int = 0, data: Any = None
    ) -> SupScoreTest:
        """Test that no candidate matters, given the kept terms and fixed effects.

        The statistic is the largest studentised score. Its critical value is c Φ⁻¹(1 − alpha/2p),
        and its p-value comes from multiplier draws (Chernozhukov, Chetverikov and Kato, 2013).
        `data` is needed only after unpickling.
        """
        reason = "This test draws a multiplier for each row, from a sort of all of them"
        return self._refitter.run("sup_score", data, alpha, draws, seed, needs_memory=reason)

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        if self._cov is not None:
            return super()._coefficients(alpha)
        table = pd.DataFrame({"shrunk coef": self.lasso_params, "refitted coef": self.post_params})
        return table.dropna(axis=1, how="all") if len(table) else table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CVResult(LassoResult):
    """The fit at the cross-validated λ.

    Attributes
    ----------
    lambda_min : float
        The λ with the least mean squared prediction error.
    lambda_1se : float
        The largest λ whose error stays within one standard error of that.
    l1_ratio : float
        The best share of the L1 penalty.
    ols_error : float
        OLS's error on the same folds, if it was asked for.
    """

    lambda_min: float
    lambda_1se: float
    l1_ratio: float
    ols_error: float
    _errors_table: dict[str, Array]
    _folds: PerRow

    @property
    def errors(self) -> pd.DataFrame:
        """For each l1_ratio and lambda, the folds' mean error (mse, or deviance) and its se."""
        return pd.DataFrame(self._errors_table, copy=True)

    @property
    def folds(self) -> pd.Series:
        """Each row's fold, from zero; -1 if it is never tested."""
        return self._folds.series(0, "fold").astype(int)

    def select(self, rule: Literal["min", "1se"], data: Any = None) -> LassoResult:
        """The fit at `lambda_min` or `lambda_1se`. `data` is needed only after unpickling."""
        check_choice("rule", rule, ("min", "1se"))
        return self._refitter.run("at", data, self.lambda_min if rule == "min" else self.lambda_1se)

    def plot(self, ax: "Axes | None" = None) -> "Axes":  # type: ignore[override]
        """Plot the error, with bars of one standard error, against λ."""
        return plot_errors(self.errors, self.l1_ratio, self.lambda_min, self.lambda_1se, ax)
