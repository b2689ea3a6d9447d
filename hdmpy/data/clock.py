"""The periods of a difference-in-differences, and where dates of adoption fall among them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.dataset import Dataset
from hdmpy.data.factors import Factors
from hdmpy.data.periods import as_times, distinct_times, numbering
from hdmpy.rows.column import Column, look_up

ZERO = -np.inf  # Among moments of adoption, it stands for a cohort that is coded as zero.
EPOCH, DAY = pd.Timestamp(0), pd.Timedelta(days=1)
UNEVEN = 0.05  # The share of a period by which months of unequal length can miss one in a gap.


@dataclass(frozen=True, eq=False)
class Clock:
    """The periods that occur, in order.

    Attributes
    ----------
    period : each row's place among them.
    moments : their labels as numbers. Dates count days.
    ticks : whole numbers whose differences are event times.
    has_own_units : whether those are the column's own numbers, such as years. Dates, and codes such
        as 202012, count the periods of their calendar.
    """

    name: str
    period: Column
    labels: pd.Index
    moments: Array
    ticks: Array
    are_dates: bool
    has_own_units: bool

    @classmethod
    def of(cls, dataset: Dataset, name: str) -> Clock:
        levels, groups = dataset.grouping((name,))
        places, times = distinct_times(name, pd.Series(levels.index))
        if len(times) < 2:
            raise ValueError(f"{name!r} has one value on the rows used. A difference needs two.")
        moments, are_dates = _moments(times), isinstance(times, pd.DatetimeIndex)
        is_whole = not are_dates and bool((moments == moments.round()).all())
        ticks = moments if is_whole else np.arange(len(times))
        with suppress(ValueError):  # No calendar fits them.
            ticks = numbering(name, times, None, len(times))
        has_own_units = is_whole and np.ptp(np.diff(moments) / np.diff(ticks)) == 0
        return cls(
            name=name,
            period=look_up(places, groups.codes),
            labels=levels.index[np.unique(places, return_index=True)[1]],
            moments=moments,
            ticks=moments if has_own_units else ticks.astype(float),
            are_dates=are_dates,
            has_own_units=bool(has_own_units),
        )

    def __len__(self) -> int:
        return len(self.ticks)

    def first_ticks(self, moments: Array) -> Array:
        """The first tick at or after each moment of adoption. Without one it is infinite."""
        known, ticks = self.moments, self.ticks
        codes, moments = pd.factorize(moments, use_na_sentinel=False)
        pace = np.median(np.diff(ticks) / np.diff(known))
        beyond = (moments - moments.clip(known[0], known[-1])) * pace
        found = np.ceil(np.interp(moments, known, ticks) + beyond - UNEVEN)
        after_the_last = np.append(-np.inf, ticks + 1)[known.searchsorted(moments)]
        return np.where(np.isfinite(moments), np.maximum(found, after_the_last), np.inf)[codes]

    def label(self, tick: float) -> Any:
        """A tick's, also if no row has it."""
        if tick in self.ticks:
            return self.labels[int(self.ticks.searchsorted(tick))]
        moment = round(tick if self.has_own_units else np.interp(tick, self.ticks, self.moments))
        return EPOCH + moment * DAY if self.are_dates else moment


def _moments(times: pd.Index) -> Array:
    if isinstance(times, pd.DatetimeIndex):
        return ((times.tz_localize(None) - EPOCH) / DAY).to_numpy()
    return times.to_numpy(dtype=float)


def adoption(factors: Factors, cohort: str, time: str, are_dates: bool) -> Array:
    """A kernel: each row's moment of adoption, which is infinite if there is none."""
    codes, distinct = pd.factorize(factors.series(cohort))
    labels = pd.Series(distinct)
    texts = labels.astype(str).str.lower()
    moments = np.where(texts.isin(["0", "0.0", "-0.0"]), ZERO, np.inf)
    is_named = (moments > 0) & ~texts.isin(["inf", "-inf"]).to_numpy()
    if is_named.any():
        times = as_times(cohort, labels[is_named])
        if isinstance(times, pd.DatetimeIndex) != are_dates:
            raise ValueError(
                f"Only one of {cohort!r} and {time!r} holds dates. A cohort is the first treated "
                "period, written as the periods are."
            )
        moments[is_named] = _moments(times)
    return np.append(moments, np.inf)[codes]
