"""Bounds on the bias from omitted confounders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.effects.omitted import Benchmark
from hdmpy.inference.confounding import Confounding
from hdmpy.report.account import Account
from hdmpy.report.omitted import findings
from hdmpy.report.plots import plot_contours

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary

SHOWN = np.array([0.01, 0.03, 0.05])  # The shares that are tabulated without a benchmark.
STEPS = 150  # Along each axis of the contour plot.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OmittedVariableBounds:
    """What a confounder that the data lacks could do to one estimate.

    Its strength is two shares: of the outcome's residual variance, and of the treatment's.

    Attributes
    ----------
    robustness_value : float
        If both shares are below this, the confounder cannot explain the estimate away.
    robustness_value_alpha : float
        If both are below this, the estimate also stays significant.
    """

    robustness_value: float
    robustness_value_alpha: float
    _confounding: Confounding
    _shares: tuple[Array, Array]
    _labels: list[str]
    _alpha: float
    _null: float
    _account: Account

    @classmethod
    def of(
        cls,
        confounding: Confounding,
        benchmark: Benchmark | None,
        *,
        term: str,
        names: Sequence[str],
        strengths: tuple[Array, Array],
        share: float,
        alpha: float,
        account: Account,
    ) -> OmittedVariableBounds:
        shares, labels = (SHOWN, SHOWN), [f"{own:.0%} of each" for own in SHOWN]
        if benchmark:
            shares = benchmark.times(*strengths)
            times = [
                f"{d:g}x" if d == y else f"{d:g}/{y:g}x" for y, d in zip(*strengths, strict=True)
            ]
            labels = [f"{own} {' + '.join(names)}" for own in times]
        values = confounding.robustness(share), confounding.robustness_at_level(share, alpha)
        return cls(
            robustness_value=values[0],
            robustness_value_alpha=values[1],
            _confounding=confounding,
            _shares=shares,
            _labels=labels,
            _alpha=alpha,
            _null=(1 - share) * confounding.estimate,
            _account=replace(
                account,
                title=f"Omitted-variable bounds: {term}",
                findings=findings(confounding, values, share, alpha),
                notes=[],
            ),
        )

    def at(self, r2_outcome: Any, r2_treatment: Any) -> pd.DataFrame:
        """The bounds for confounders with these shares, in the columns of `bounds`."""
        shares = np.atleast_1d(*np.broadcast_arrays(r2_outcome, r2_treatment))
        if not (np.min(shares) >= 0 and shares[0].max() <= 1 and shares[1].max() < 1):
            raise ValueError("The shares must be from 0 to 1, and the treatment's below 1.")
        columns = {"r2_outcome": shares[0], "r2_treatment": shares[1]}
        return pd.DataFrame(
            columns | self._confounding.at(shares[0], shares[1], self._alpha), dtype=float
        )

    @property
    def bounds(self) -> pd.DataFrame:
        """For each confounder: its shares, the estimate less its largest bias, and an interval.

        A debiased estimator also has `low` and `high`, the bounds on both sides. Each end of its
        interval is a one-sided limit for one of those.
        """
        return self.at(*self._shares).set_axis(pd.Index(self._labels, name="confounder"))

    def summary(self) -> "Summary":
        """A statsmodels Summary of 80 columns."""
        from hdmpy.report.summary import Report

        headers = ["R2 outcome", "R2 treatment", "coef", "std err", "[low", "high]"]
        return Report(self._account, self.bounds.iloc[:, :6].set_axis(headers, axis=1))

    def plot(self, limit: bool = False, ax: "Axes | None" = None) -> "Axes":
        """Contours of the estimate less its largest bias, or of the interval's nearer `limit`."""
        confounding = self._confounding
        most = min(1.5 * max(self.robustness_value, np.max(self._shares), SHOWN[0]), 0.99)
        r2_treatment, r2_outcome = np.meshgrid(*[most * np.linspace(0, 1, STEPS) ** 2] * 2)
        column = "estimate"
        if limit:
            column = "conf_low" if confounding.sign > 0 else "conf_high"
        values = confounding.at(r2_outcome, r2_treatment, self._alpha)[column]
        return plot_contours(r2_treatment, r2_outcome, values, self._null, self.bounds, column, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()
