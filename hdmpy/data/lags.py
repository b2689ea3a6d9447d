"""Which row comes before which: lags by time, within panels."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from hdmpy.arrays import Index


@dataclass(frozen=True)
class Timing:
    """What a model says about time.

    Attributes
    ----------
    time, panel : the columns of periods and of units, if it names them.
    grouped : whether it has fixed effects or clusters, so that its rows may well be a panel.
    allows_leads : whether a term may read later periods.
    """

    time: str | None = None
    panel: str | None = None
    grouped: bool = False
    allows_leads: bool = True


class Calendar:
    """Each row's unit and period. A row that lacks either has the period -1."""

    def __init__(self, timing: Timing, unit: Index, period: Index) -> None:
        self._timing, self._unit, self._period = timing, unit, period
        self._dated = np.flatnonzero(period >= 0)
        self._length = int(period.max(initial=0)) + 1
        self._stamps = pd.Index((unit * self._length + period)[self._dated])

    def rows_before(self, text: str, count: object) -> Index:
        """For each row, the row of its unit `count` periods earlier, or -1."""
        if not isinstance(count, Integral):
            raise ValueError(f"a lag must be a whole number of periods, not {count!r}")
        if int(count) < 0 and not self._timing.allows_leads:
            raise ValueError("it reads a later period, in which the treatment may have changed it")
        self._check_declared(text)
        wanted = self._period - int(count)
        inside = (self._period >= 0) & (wanted >= 0) & (wanted < self._length)
        stamps = np.where(inside, self._unit * self._length + wanted, -1)
        return np.append(self._dated, -1)[self._stamps.get_indexer(stamps)]

    def check_row_order(self, text: str, by_group: bool) -> None:
        """Refuse code that reads the rows above, such as a rolling mean, unless that is right."""
        timing = self._timing
        if timing.time is None and by_group:
            return
        before = self.rows_before(text, 1)
        above = pd.Series(np.arange(len(before))).groupby(self._unit).shift(fill_value=-1)
        if (timing.panel and not by_group) or (before != above).any():
            raise ValueError(
                f"{text} reads the rows above, but those are not the earlier periods of the same "
                "unit. Write it with lag(), or add it to the data as a column."
            )

    def _check_declared(self, text: str) -> None:
        timing = self._timing
        if timing.time is None and timing.grouped:
            raise ValueError(
                f"{text} needs to know which row comes before which. Name the units with panel= "
                "and the periods with time=; a single series needs only time=."
            )
        if not self._stamps.is_unique and timing.panel is None:
            raise ValueError(
                f"Several rows share a value of {timing.time!r}, so {text} needs panel=, the "
                "column of units."
            )
        if not self._stamps.is_unique:
            raise ValueError(
                f"Several rows share a value of both {timing.panel!r} and {timing.time!r}, so "
                f"{text} is ambiguous. Keep one row for each unit and period."
            )
