"""Results along a sequence of penalties."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index
from hdmpy.learners.criteria import CRITERIA
from hdmpy.messages import check_choice, warn
from hdmpy.report.plots import plot_path
from hdmpy.results.lasso import LassoResult
from hdmpy.results.refitter import Refitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PathResult:
    """A coefficient path, from the largest λ down.

    Attributes
    ----------
    nobs : int
        The rows used.
    """

    nobs: int
    _title: str
    _names: list[str]
    _ids: Index
    _slopes: Array
    _columns: dict[str, Array]
    _refitter: Refitter

    @property
    def lambdas(self) -> Array:
        """The levels of λ."""
        return self._columns["lambda"].copy()

    @property
    def params(self) -> pd.DataFrame:
        """At each λ, the slopes of the candidates that are ever selected."""
        return pd.DataFrame(
            self._slopes, pd.Index(self.lambdas, name="lambda"), self._names, copy=True
        )

    @property
    def table(self) -> pd.DataFrame:
        """At each λ: size, effective df, L1 norm, R² or deviance, and information criteria."""
        return pd.DataFrame(self._columns, copy=True)

    def knots(self, criterion: str = "ebic") -> pd.DataFrame:
        """The rows of `table` at which the selection changes, with what entered and was removed."""
        check_choice("criterion", criterion, CRITERIA)
        changes = np.diff((self._slopes != 0).astype(int), axis=0, prepend=0)
        rows = np.flatnonzero(changes.any(axis=1) | (np.arange(len(changes)) == 0))
        fit = "deviance" if "deviance" in self._columns else "rsquared"
        knots = self.table.loc[rows, ["lambda", "size", "l1_norm", criterion, fit]]
        for column, sign in (("entered", 1), ("removed", -1)):
            knots[column] = [
                [self._names[j] for j in np.flatnonzero(changes[k] == sign)] for k in rows
            ]
        return knots

    def select(
        self,
        criterion: Literal["aic", "aicc", "bic", "ebic", "gcv"] = "ebic",
        post: bool = False,
        data: Any = None,
    ) -> LassoResult:
        """The fit that minimises a criterion. `data` is needed only after unpickling."""
        check_choice("criterion", criterion, CRITERIA)
        best = int(self._columns[criterion].argmin())
        if self._columns["df"][best] > 0.75 * self.nobs:
            warn(
                f'{criterion} chose a nearly saturated fit. "aicc" and "ebic" suit many candidates.'
            )
        used = self._slopes[best] != 0
        level, reason = self.lambdas[best], f"least {criterion.upper()}"
        return self._refitter.run(
            "fit", data, level, self._ids[used], self._slopes[best, used], post, reason
        )

    def plot(self, x: Literal["lambda", "l1_norm"] = "lambda", ax: "Axes | None" = None) -> "Axes":
        """Plot the coefficients against λ or the L1 norm, with the largest ones labelled."""
        check_choice("x", x, ("lambda", "l1_norm"))
        return plot_path(self._columns[x], self.params, x, ax)

    def _shown(self) -> pd.DataFrame:
        knots = self.knots()
        moves = zip(knots.pop("entered"), knots.pop("removed"), strict=True)
        knots["change"] = [" ".join([f"+{n}" for n in a] + [f"-{n}" for n in b]) for a, b in moves]
        return knots.rename_axis("step")

    def __repr__(self) -> str:
        body = self._shown().to_string(float_format="{:.5g}".format, max_rows=60, max_colwidth=26)
        return f"{self._title}, {self.nobs:,} rows\n{body}"

    def _repr_html_(self) -> str:
        return self._shown().to_html(float_format="{:.5g}".format, max_rows=60)
