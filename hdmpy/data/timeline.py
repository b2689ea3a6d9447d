"""The periods of the sample's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.data.dataset import Dataset
from hdmpy.data.periods import distinct_times, numbering, successions
from hdmpy.rows.column import Column, look_up
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows


@dataclass(frozen=True, eq=False)
class Timeline:
    """A time column's labels, with their rows and the period of each."""

    labels: pd.Index
    groups: Groups
    periods: Index

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, time: str, units: Groups | None = None) -> Timeline:
        levels, groups = dataset.grouping((time,))
        places, distinct = distinct_times(time, pd.Series(levels.index))
        steps = None
        if units:
            codes = look_up(places, groups.codes)
            steps = units.whole(rows).sum(successions, units.codes, codes, len(distinct))
        return cls(levels.index, groups, numbering(time, distinct, steps, rows.count)[places])

    @property
    def period(self) -> Column:
        """Each row's."""
        return look_up(self.periods, self.groups.codes)

    @property
    def sizes(self) -> Index:
        """Each period's number of rows."""
        return np.bincount(self.periods, self.groups.sizes).astype(np.intp)

    def period_at(self, label: Any) -> int:
        """The last period up to a value of the column, or -1."""
        return int(self.periods[self.labels <= label].max(initial=-1))
