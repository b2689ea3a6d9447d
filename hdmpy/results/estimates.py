"""Coefficients with their covariance, under statsmodels' names."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy

from hdmpy.arrays import Array
from hdmpy.inference.joint import null_statistics, romano_wolf
from hdmpy.messages import check_between, check_choice, check_count

ADJUSTMENTS = {"holm": "holm", "bh": "fdr_bh", "by": "fdr_by", "bonferroni": "bonferroni"}


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Estimates and all that follows from their covariance.

    Attributes
    ----------
    df_resid : int
        Residual degrees of freedom; with clusters, their number less one.
    use_t : bool
        Whether tests use Student's law with `df_resid`, or else the normal law.
    """

    _names: list[str]
    _coef: Array
    _cov: Array | None  # None for shrunk coefficients.
    df_resid: int
    use_t: bool

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._names, dtype=float, copy=True)

    @property
    def _errors(self) -> Array:
        if self._cov is None:
            return np.full(len(self._names), np.nan)
        return np.sqrt(np.where(self._cov.diagonal() >= 0, self._cov.diagonal(), np.nan))

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(self._coef)

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for shrunk coefficients."""
        return self._series(self._errors)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values."""
        size = -np.abs(self.tvalues.to_numpy())
        return self._series(
            2
            * (scipy.special.stdtr(self.df_resid, size) if self.use_t else scipy.special.ndtr(size))
        )

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._cov, self._names, self._names, dtype=float, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals of level 1 − alpha, with the bounds in columns 0 and 1."""
        check_between("alpha", alpha, 0, 1)
        return self._band(
            -(
                scipy.special.stdtrit(self.df_resid, alpha / 2)
                if self.use_t
                else scipy.special.ndtri(alpha / 2)
            )
        )

    def _band(self, critical: float) -> pd.DataFrame:
        bounds = self._coef[:, None] + np.outer(self._errors, [-critical, critical])
        return pd.DataFrame(bounds, self._names)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each term: estimate, std_error, statistic, p_value, conf_low, conf_high."""
        low, high = (column for _, column in self.conf_int(alpha).items())
        columns = {
            "estimate": self.params,
            "std_error": self.bse,
            "statistic": self.tvalues,
            "p_value": self.pvalues,
            "conf_low": low,
            "conf_high": high,
        }
        return pd.DataFrame(columns).rename_axis("term")

    def _testable(self) -> Array:
        if self._cov is None:
            raise ValueError("Shrunk coefficients have no standard errors. Fit with post=True.")
        if np.isnan(self._cov).any():
            raise ValueError("The effects are not identified, so there is nothing to test.")
        return self._cov

    def _statsmodels(self) -> Any:
        from statsmodels.base.model import LikelihoodModelResults

        names = SimpleNamespace(cov_names=self._names, param_names=self._names)
        results = LikelihoodModelResults(SimpleNamespace(data=names), self._coef, self._testable())
        results.df_resid, results.use_t = self.df_resid, self.use_t
        return results

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one, such as ``"d1 - d2 = 0"``, as statsmodels does."""
        return self._statsmodels().t_test(r_matrix, use_t=self.use_t)

    def wald_test(
        self, r_matrix: Any = None, use_f: bool | None = None, scalar: bool = True
    ) -> Any:
        """Test linear restrictions jointly; by default, that every coefficient is zero."""
        restrictions = np.eye(len(self._names)) if r_matrix is None else r_matrix
        use_f = self.use_t if use_f is None else use_f
        return self._statsmodels().wald_test(restrictions, use_f=use_f, scalar=scalar)

    def _null_draws(self, draws: int, seed: int) -> Array:
        check_count("draws", draws, 100)
        return null_statistics(
            self._testable(), self.df_resid if self.use_t else np.inf, draws, seed
        )

    def joint_conf_int(
        self, alpha: float = 0.05, draws: int = 50_000, seed: int = 0
    ) -> pd.DataFrame:
        """Intervals that cover all coefficients at once, from the simulated largest |t|."""
        check_between("alpha", alpha, 0, 1)
        return self._band(float(np.quantile(self._null_draws(draws, seed).max(axis=1), 1 - alpha)))

    def adjusted_pvalues(
        self,
        method: Literal["romano_wolf", "holm", "bh", "by", "bonferroni"] = "romano_wolf",
        draws: int = 50_000,
        seed: int = 0,
    ) -> pd.Series:
        """P-values that allow for testing every coefficient.

        Romano–Wolf, Holm and Bonferroni bound the chance of any false rejection;
        Benjamini–Hochberg ("bh") and Benjamini–Yekutieli ("by") bound the false discovery rate.
        """
        from statsmodels.stats.multitest import multipletests

        check_choice("method", method, ["romano_wolf", *ADJUSTMENTS])
        if method == "romano_wolf":
            return self._series(romano_wolf(self.tvalues.to_numpy(), self._null_draws(draws, seed)))
        self._testable()
        return self._series(multipletests(self.pvalues, method=ADJUSTMENTS[method])[1])

    def __repr__(self) -> str:
        return repr(self.tidy().dropna(axis=1, how="all"))
