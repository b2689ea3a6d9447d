"""Results of treatment-effect estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdmpy.data.dataset import PerRow
from hdmpy.effects.comparison import Row
from hdmpy.effects.estimate import Estimate
from hdmpy.inference.instruments import Test
from hdmpy.report.plots import plot_overlap, plot_sensitivity
from hdmpy.results.base import Result
from hdmpy.results.estimates import Estimates
from hdmpy.results.refitter import Refitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STATISTICS = ["count", "mean", "std", "min", "1%", "50%", "99%", "max"]


@dataclass(frozen=True, eq=False)
class Safeguard:
    """What the safeguard found.

    Attributes
    ----------
    triggered : bool
        Whether the result differs from the published estimator's.
    reason : str
        Why, or why not, in plain words.
    promise : str
        When the intervals cover: whatever the controls' effects, or only if few matter.
    published : Result
        The published estimator's result, either way.
    all_controls : Result or None
        The estimate with all candidate controls, if they fit and the safeguard is on.
    added_controls, added_instruments : list of str
        What it added to the selected ones.
    """

    triggered: bool
    reason: str
    promise: str
    published: Result
    all_controls: Result | None
    added_controls: list[str]
    added_instruments: list[str]


@dataclass(frozen=True, eq=False)
class Overlap:
    """How well treated and untreated rows overlap.

    Attributes
    ----------
    trim : float
        Propensities are clipped to [trim, 1 − trim]. No row is dropped.
    clipped : int
        The rows to which that happened.
    """

    trim: float
    clipped: int
    _rows: PerRow
    _name: str

    @property
    def propensity(self) -> pd.Series:
        """The estimated chance of assignment, before clipping."""
        return self._rows.series(0)

    @property
    def assigned(self) -> pd.Series:
        """The treatment, or the instrument if there is one."""
        return self._rows.series(1, self._name)

    def _by_arm(self) -> list[pd.Series]:
        propensity, assigned = self.propensity, self.assigned
        return [propensity[assigned == arm] for arm in (0, 1)]

    @property
    def table(self) -> pd.DataFrame:
        """The propensity's distribution in each arm. On Dask the percentiles are approximate."""
        tables = [arm.describe(percentiles=[0.01, 0.5, 0.99]) for arm in self._by_arm()]
        table = pd.DataFrame(list(map(np.asarray, tables)), columns=STATISTICS)
        return table.rename_axis(str(self._name))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the propensity's histogram in each arm."""
        return plot_overlap(self._by_arm(), self._name, self.trim, ax)

    def __repr__(self) -> str:
        return f"{self.table.round(3)}\nRows clipped at {self.trim:g}: {self.clipped:,}"


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The published estimator at multiples of the penalty.

    Attributes
    ----------
    table : pandas.DataFrame
        By multiple and term: the estimate, its interval and the numbers selected.
    reported : pandas.DataFrame
        By term, the fit's own estimate and interval. The safeguard may have changed them.
    """

    table: pd.DataFrame
    reported: pd.DataFrame

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each estimate and its interval against the multiple, beside the reported one."""
        return plot_sensitivity(self.table, self.reported, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table.to_html()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectResult(Result):
    """Treatment effects. `params` holds only the targets, since only their inference is valid.

    Attributes
    ----------
    controls : list of str
        The controls behind the reported estimate: kept, selected, or added by the safeguard.
    selected_controls, selected_instruments : list of str
        The candidates that the Lassos selected or ``include=`` named; instruments also list the
        kept ones.
    selections : dict
        What each Lasso selected.
    regressions : dict
        The whole final regression behind each target.
    safeguard : Safeguard
    identified : bool
        False if no usable instrument was found; the estimates are then NaN.
    first_stage_regressions : dict
        Each endogenous variable's regression on the instruments and controls.
    overidentification : Test or None
        Hansen's J test, or Sargan's under ``cov_type="nonrobust"``.
    overlap : Overlap or None
        For `telasso`.
    """

    controls: list[str]
    selected_controls: list[str]
    selected_instruments: list[str] = field(default_factory=list)
    selections: dict[str, list[str]]
    regressions: dict[str, Estimates]
    safeguard: Safeguard
    identified: bool
    first_stage_regressions: dict[str, Estimates] = field(default_factory=dict)
    overidentification: Test | None = None
    overlap: Overlap | None = None
    _lassos: dict[str, dict[str, Any]]
    _refitter: Refitter

    @property
    def regression(self) -> Estimates | None:
        """The whole final regression, if there is just one. Its controls' tests are not valid."""
        distinct = {id(regression): regression for regression in self.regressions.values()}
        return distinct.popitem()[1] if len(distinct) == 1 else None

    @property
    def lassos(self) -> pd.DataFrame:
        """Each Lasso's candidates, selected, lambda, sigma, n_iter and converged."""
        return pd.DataFrame.from_dict(self._lassos, orient="index")

    @property
    def first_stage(self) -> pd.DataFrame | None:
        """None, unless this is an `IVResult`."""
        return None

    def compare(self, alpha: float = 0.05, data: Any = None) -> pd.DataFrame:
        """The published estimators side by side, and regressions on no candidates and on all.

        `data` is needed only after unpickling.
        """
        return self._table(self._refitter.run("compare", data), "estimator", alpha)

    def sensitivity(
        self,
        multiples: Sequence[float] = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0),
        alpha: float = 0.05,
        data: Any = None,
    ) -> Sensitivity:
        """The estimate and interval, without the safeguard, at multiples of the penalty.

        `data` is needed only after unpickling.
        """
        table = self._table(self._refitter.run("sensitivity", data, multiples), "multiple", alpha)
        return Sensitivity(table, self.tidy(alpha).drop(columns=["statistic", "p_value"]))

    def _table(self, rows: Mapping[Any, Row], name: str, alpha: float) -> pd.DataFrame:
        """Other estimates of the same targets."""
        tables = {}
        for key, row in rows.items():
            estimates = Estimates(**labelled(self._names, row.estimate, row.uses_t))
            tables[key] = estimates.tidy(alpha).drop(columns=["statistic", "p_value"])
            tables[key] = tables[key].assign(**self._counts(row))
        return pd.concat(tables, names=[name])

    def _counts(self, row: Row) -> dict[str, int]:
        return {"controls": row.controls}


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
