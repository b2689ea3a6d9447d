"""`telasso`'s diagnostics."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdmpy.arrays import union
from hdmpy.data.dataset import PerRow
from hdmpy.data.design import Design
from hdmpy.effects.aipw.arms import AIPWOptions
from hdmpy.effects.aipw.diagnostics import balance
from hdmpy.effects.recipes import average
from hdmpy.messages import check_count
from hdmpy.report.plots import plot_balance, plot_overlap
from hdmpy.results.refitter import Refitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STATISTICS = ["count", "mean", "std", "min", "1%", "50%", "99%", "max"]
MEANS = ["mean_untreated", "mean_treated", "weighted_untreated", "weighted_treated"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlap:
    """How well the arms overlap.

    Attributes
    ----------
    trim : float
        Propensities are clipped to [trim, 1 − trim]. No row is dropped.
    clipped : int
        The rows to which that happened.
    """

    trim: float
    clipped: int
    _rows: PerRow  # Each row's arm, its share of the variance, and then its propensities.
    _bounds: tuple[float, float]
    _name: str
    _labels: list[str]
    _refitter: Refitter

    @property
    def propensity(self) -> Any:
        """The chance of assignment, before clipping. With several arms, a column for each."""
        if len(self._labels) == 2:
            return self._rows.series(3)
        return self._rows.frame([0, 1, *self._labels])[self._labels]

    @property
    def assigned(self) -> pd.Series:
        """The treatment, or the instrument if there is one. Several arms are numbered from zero."""
        return self._rows.series(0, self._name)

    @property
    def variance_share(self) -> pd.Series:
        """Each row's share of the estimate's squared scores; with several arms, its largest."""
        return self._rows.series(1, "variance_share")

    def _by_arm(self) -> dict[str, pd.Series]:
        """The propensity in each of two arms, or else each arm's own on all rows."""
        propensity, assigned = self.propensity, self.assigned
        if len(self._labels) > 2:
            return {label: propensity[label] for label in self._labels}
        return {label: propensity[assigned == arm] for arm, label in enumerate(self._labels)}

    @property
    def table(self) -> pd.DataFrame:
        """The propensity's distribution in each of two arms, or else each arm's own on all rows.

        On Dask the percentiles are approximate.
        """
        tables = [arm.describe(percentiles=[0.01, 0.5, 0.99]) for arm in self._by_arm().values()]
        index = self._labels if len(self._labels) > 2 else None
        table = pd.DataFrame(list(map(np.asarray, tables)), index, STATISTICS)
        return table.rename_axis(str(self._name))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot those distributions, each as shares of its own rows, so that a small arm shows."""
        return plot_overlap(self._by_arm(), self._name, self._bounds, ax)

    def balance(self, data: Any = None) -> pd.DataFrame:
        """Each control's means by arm, and their difference `before` and `after` weighting.

        Differences are in standard deviations, pooled over both arms before weighting. Several arms
        are each set against the first. `data` is needed only after unpickling.
        """
        return self._refitter.run("balance", data)

    def plot_balance(self, most: int = 25, ax: "Axes | None" = None, data: Any = None) -> "Axes":
        """Plot those differences, for the `most` controls that are least balanced."""
        check_count("most", most, 1)
        return plot_balance(self.balance(data), most, ax)

    def __repr__(self) -> str:
        return f"{self.table.round(3)}\nRows clipped at {self.trim:g}: {self.clipped:,}"


def balance_table(options: AIPWOptions, design: Design) -> pd.DataFrame:
    fit, controls = average(design, options), union(design.controls, design.sample.kept)
    tables, index = {}, pd.Index(design.label(controls), name="control")
    for arm in range(1, fit.arms.count):
        found = balance(fit, controls, arm)
        values = np.vstack([found.means, found.differences]).T
        tables[fit.arms.labels[arm]] = pd.DataFrame(values, index, [*MEANS, "before", "after"])
    return tables["1"] if fit.arms.count == 2 else pd.concat(tables, names=["arm"])
