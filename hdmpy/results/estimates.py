"""Coefficients with their covariance, under statsmodels' names."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.effects.estimate import Estimate
from hdmpy.inference import student
from hdmpy.inference.degrees import Degrees, hotelling
from hdmpy.inference.joint import null_statistics, romano_wolf
from hdmpy.messages import check_between, check_choice, check_count

ADJUSTMENTS = {"holm": "holm", "bh": "fdr_bh", "by": "fdr_by", "bonferroni": "bonferroni"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates:
    """Estimates and all that follows from their covariance.

    Attributes
    ----------
    df_resid : int
        Residual degrees of freedom; with clusters, their number less one.
    use_t : bool
        Whether tests use Student's law with `df_t`, or else the normal law.
    """

    _names: list[str]
    _coef: Array
    _cov: Array | None  # None for shrunk coefficients.
    df_resid: int
    use_t: bool
    _degrees: Degrees | None = None
    _levels: pd.Index | None = None  # Labels in place of the names, which tests still use.

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self._names) if self._levels is None else self._levels

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._index, dtype=float, copy=True)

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
    def _df(self) -> Array:
        if self._degrees:
            return self._degrees.each
        return np.full(len(self._names), self.df_resid if self.use_t else np.inf)

    @property
    def df_t(self) -> pd.Series:
        """Each test's degrees of freedom: `df_resid`, or fewer with few clusters or periods."""
        return self._series(self._df)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values."""
        return self._series(2 * student.tail(self._df, np.abs(self.tvalues.to_numpy())))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._cov, self._index, self._index, dtype=float, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals of level 1 − alpha, with the bounds in columns 0 and 1."""
        check_between("alpha", alpha, 0, 1)
        return self._band(alpha / 2)

    def _band(self, tail: float) -> pd.DataFrame:
        margin = self._errors * student.critical(self._df, tail)
        return pd.DataFrame(self._coef[:, None] + np.outer(margin, [-1, 1]), self._index)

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
        table = pd.DataFrame(columns)
        return table.rename_axis("term") if self._levels is None else table

    def _testable(self) -> Array:
        if self._cov is None:
            raise ValueError("Shrunk coefficients have no standard errors. Fit with post=True.")
        if np.isnan(self._cov).any():
            raise ValueError("An effect is not identified or has no standard error: see the notes.")
        return self._cov

    def _statsmodels(self, coef: Array | None = None) -> Any:
        from statsmodels.base.model import LikelihoodModelResults

        model = SimpleNamespace(
            data=SimpleNamespace(cov_names=self._names, param_names=self._names)
        )
        coef = self._coef if coef is None else coef
        results = LikelihoodModelResults(model, coef, self._testable())
        results.df_resid, results.use_t = self.df_resid, self.use_t
        return results

    def _restrictions(self, r_matrix: Any) -> Array:
        """Restrictions as a matrix, which statsmodels shows by applying them to unit vectors."""
        units = np.eye(len(self._names))
        return np.column_stack([self._statsmodels(unit).t_test(r_matrix).effect for unit in units])

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one, such as ``"d1 - d2 = 0"``, as statsmodels does."""
        results = self._statsmodels()
        if self._degrees:
            each = [self._degrees.of(row[None]) for row in self._restrictions(r_matrix)]
            results.df_resid = each[0] if len(each) == 1 else np.array(each)
        return results.t_test(r_matrix, use_t=self.use_t)

    def wald_test(
        self, r_matrix: Any = None, use_f: bool | None = None, scalar: bool = True
    ) -> Any:
        """Test linear restrictions jointly; by default, that every coefficient is zero.

        With few clusters the F test is Pustejovsky and Tipton's (2018) approximate Hotelling test.
        """
        restrictions = np.eye(len(self._names)) if r_matrix is None else r_matrix
        use_f = self.use_t if use_f is None else use_f
        results, cov = self._statsmodels(), self._testable()
        if self._degrees and use_f:
            matrix = self._restrictions(restrictions)
            factor, results.df_resid = hotelling(self._degrees.of(matrix), len(matrix))
            if np.isnan(factor):
                raise ValueError(
                    f"There are too few clusters or periods to test {len(matrix)} restrictions at "
                    "once. Test fewer, or use joint_conf_int."
                )
            cov = cov / factor
        return results.wald_test(restrictions, cov_p=cov, use_f=use_f, scalar=scalar)

    @property
    def _shared_df(self) -> float:
        """Those of the error that all standard errors share. What one has beyond it is its own."""
        return self.df_resid if self.use_t else np.inf

    def _null_draws(self, draws: int, seed: int) -> Array:
        check_count("draws", draws, 100)
        return null_statistics(self._testable(), self._shared_df, draws, seed)

    def joint_conf_int(
        self, alpha: float = 0.05, draws: int = 50_000, seed: int = 0
    ) -> pd.DataFrame:
        """Intervals that cover all coefficients at once, from the simulated largest |t|."""
        check_between("alpha", alpha, 0, 1)
        largest = np.quantile(self._null_draws(draws, seed).max(axis=1), 1 - alpha)
        return self._band(float(student.tail(self._shared_df, largest)))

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
            statistics = self.tvalues.to_numpy()
            if self._degrees:
                statistics = student.critical(
                    self._shared_df, self.pvalues.to_numpy().clip(np.finfo(float).tiny) / 2
                )
            return self._series(romano_wolf(statistics, self._null_draws(draws, seed)))
        self._testable()
        return self._series(multipletests(self.pvalues, method=ADJUSTMENTS[method])[1])

    def __repr__(self) -> str:
        return repr(self.tidy().dropna(axis=1, how="all"))


def labelled(names: list[str], estimate: Estimate, uses_t: bool) -> dict[str, Any]:
    """The fields of `Estimates`."""
    return {
        "_names": names,
        "_coef": estimate.coef,
        "_cov": estimate.cov,
        "_degrees": estimate.degrees,
        "df_resid": estimate.df_resid,
        "use_t": uses_t,
    }
