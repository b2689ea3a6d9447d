"""The result of `didlasso`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.effects.did.averages import Aggregation, Averages, GroupTimeEffects
from hdmpy.effects.did.pretest import Pretest, pretest
from hdmpy.messages import check_choice, check_count, check_flags, check_used
from hdmpy.report.coefficient_plot import plot_event_study
from hdmpy.report.did import text
from hdmpy.results.base import Result
from hdmpy.results.effect import Safeguard
from hdmpy.results.estimates import labelled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Aggregate(Result):
    """Averages of the cells. In a test, write one as ``event[2]``, ``cohort[2004]`` and so on.

    Attributes
    ----------
    overall : Result
        Their own average. That by event time is over the times from adoption on.
    """

    overall: Result

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        parts = super()._coefficients(alpha).rename(index=text)
        return pd.concat([parts, self.overall._coefficients(alpha)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventStudy(Aggregate):
    """The averages by event time."""

    _reference: int | None
    _axis: str

    def plot(  # type: ignore[override]
        self, ax: "Axes | None" = None, *, alpha: float = 0.05, joint: bool = True
    ) -> "Axes":
        """Plot them with their intervals and, if `joint`, a band that covers all at once."""
        check_flags(joint=joint)
        table, label = self.tidy(alpha), f"Effect on {self._account.outcome}"
        if joint:
            table[["band_low", "band_high"]] = self.joint_conf_int(alpha).to_numpy()
        return plot_event_study(table, self._reference, (self._axis, label), ax)


@dataclass(frozen=True, eq=False, kw_only=True)
class Timing:
    """The labels of the cohorts and periods, by their places.

    Attributes
    ----------
    reference : the event time that all cells are set against, if there is one.
    axis : event time, in words.
    """

    cohorts: dict[int, Any]
    periods: pd.Index
    anticipation: int
    reference: int | None
    axis: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupTimeResult(Result):
    """Effects by cohort and period. `params` holds their mean from adoption on, as "ATT"."""

    _effects: GroupTimeEffects
    _timing: Timing

    def _fields(self, averages: Averages, names: list[str], title: str) -> dict[str, Any]:
        account = replace(self._account, title=title, findings=[])
        fields = labelled(names, self._effects.estimate(averages), self.use_t)
        return fields | {"nobs": self.nobs, "_account": account, "_equation": None}

    @property
    def cells(self) -> Result:
        """ATT(g, t) as an estimate set, indexed by cohort and period."""
        effects, timing = self._effects, self._timing
        cohorts = [timing.cohorts[own] for own in effects.cohorts]
        index = pd.MultiIndex.from_arrays(
            [cohorts, timing.periods[effects.periods]], names=["cohort", "period"]
        )
        names = [f"cohort[{text(cohort)}]:period[{text(period)}]" for cohort, period in index]
        fields = self._fields(effects.cells, names, "Effects by cohort and period")
        return Result(**fields, _levels=index)

    @property
    def pretest(self) -> Pretest:
        """The test that the effects before treatment, and before its anticipation, are zero."""
        return pretest(self._effects, self._timing.anticipation)

    def aggregate(
        self,
        by: Literal["event", "cohort", "calendar"] = "event",
        *,
        window: tuple[float, float] | None = None,
        balance: int | None = None,
    ) -> Aggregate:
        """Averages of the cells, in which each cohort counts by its size.

        The mean at an event time e is Σ π_g ATT(g, g + e)/Σ π_g, over the cohorts g that have it.
        The errors allow for the estimated shares π.

        Parameters
        ----------
        by : {"event", "cohort", "calendar"}
            Time since adoption; or each cohort, or each period, from adoption on.
        window : (int, int), optional
            The first and the last event time.
        balance : int, optional
            Stop at this event time, and use only the cohorts that are observed through it.

        Returns
        -------
        Aggregate
            An estimate set with `overall`. Its `joint_conf_int()` is the uniform band.

        References
        ----------
        Callaway and Sant'Anna (2021), Difference-in-differences with multiple time periods,
        Journal of Econometrics 225.

        Examples
        --------
        >>> import hdmpy
        >>> data = hdmpy.datasets.make_rollout()
        >>> did = hdmpy.didlasso("jobs ~ 1", data, panel="county", time="year", cohort="adopted")
        >>> did.aggregate("event", window=(-1, 1)).params.index.tolist()
        [-1, 0, 1]
        """
        check_choice("by", by, ("event", "cohort", "calendar"))
        check_used(by == "event", 'by="event"', window=(window, None), balance=(balance, None))
        effects, timing = self._effects, self._timing
        if by == "event":
            found = effects.by_event_time(_event_cells(effects, window, balance))
            fields = self._aggregate(found, pd.Index(found.keys, name="event"), "event time")
            is_inside = window is None or window[0] <= (timing.reference or 0)
            reference = timing.reference if is_inside else None
            return EventStudy(**fields, _reference=reference, _axis=timing.axis)
        if by == "cohort":
            found = effects.by_cohort()
            index = pd.Index([timing.cohorts[own] for own in found.keys], name="cohort")
        else:
            found = effects.by_period()
            index = timing.periods[found.keys].rename("period")
        return Aggregate(**self._aggregate(found, index, str(index.name)))

    def _aggregate(self, found: Aggregation, index: pd.Index, noun: str) -> dict[str, Any]:
        names, title = [f"{index.name}[{text(key)}]" for key in index], f"Effects by {noun}"
        overall = Result(**self._fields(found.overall, ["ATT"], f"Mean of the effects by {noun}"))
        return self._fields(found.parts, names, title) | {"_levels": index, "overall": overall}

    @property
    def _event_study(self) -> Aggregate:
        return self.aggregate("event")

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Plot the event study, with its uniform band. The options are `alpha` and `joint`."""
        return self._event_study.plot(ax, **options)


def _event_cells(effects: GroupTimeEffects, window: Any, balance: int | None) -> Array:
    times = effects.event_times
    is_used = np.ones(len(times), dtype=bool)
    if balance is not None:
        check_count("balance", balance, 0)
        cohorts = np.unique(effects.cohorts[times >= balance])
        is_used = np.isin(effects.cohorts, cohorts) & (times <= balance)
    if window is not None:
        if np.shape(window) != (2,):
            raise ValueError(f"window= takes the first and the last event time, not {window!r}.")
        is_used &= (window[0] <= times) & (times <= window[1])
    if not (times[is_used] >= 0).any():
        raise ValueError(
            f"No cell from adoption on is left. The event times run from {times.min()} to "
            f"{times.max()}."
        )
    return is_used


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DiDResult(GroupTimeResult):
    """A difference-in-differences. `params` holds the overall effect, as "ATT".

    Attributes
    ----------
    controls : list of str
        The controls behind the reported estimates: kept, selected, or added by the safeguard.
    selected_controls : list of str
        The candidates that any Lasso selected or ``include=`` named.
    selections : dict
        By cohort and period, what the Lassos of the "outcome" and the "propensity" selected.
    safeguard : Safeguard
        Its `published` and `all_controls` have `cells`, `aggregate` and `pretest` too.
    """

    controls: list[str]
    selected_controls: list[str]
    selections: dict[tuple[Any, Any], dict[str, list[str]]]
    safeguard: Safeguard
    _units_left_out: pd.Series
    _cells_left_out: pd.Series
    _learners: pd.DataFrame

    @property
    def units_left_out(self) -> pd.Series:
        """By unit of a panel, why it enters no estimate, if it has any complete row."""
        return self._units_left_out.copy()

    @property
    def cells_left_out(self) -> pd.Series:
        """By cohort and period, why a cell has no estimate."""
        return self._cells_left_out.copy()

    @property
    def learners(self) -> pd.DataFrame:
        """With ``learner=``, each one's name, and its rmse and rsquared on rows it did not see."""
        return self._learners.copy()
