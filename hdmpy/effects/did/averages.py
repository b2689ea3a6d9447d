"""The cells' estimates, and their averages by event time, cohort and period."""

from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.effects.estimate import Estimate
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.sandwich import Precision
from hdmpy.inference.welch import Welch


@dataclass(frozen=True, eq=False)
class Averages:
    """Some averages of the cells, with their slopes in the cells and in the cohorts' sizes."""

    values: Array
    on_cells: Array
    on_sizes: Array

    def __getitem__(self, chosen: Array) -> Averages:
        return Averages(self.values[chosen], self.on_cells[chosen], self.on_sizes[chosen])

    def mean(self, is_member: Array) -> Averages:
        """Plain means, one for each row of a table that says which of these belong to it."""
        return self._blend(is_member / is_member.sum(axis=1, keepdims=True))

    def weighted(self, is_member: Array, cohorts: Index, sizes: Array) -> Averages:
        """The same, with each of these weighted by the size of its cohort, which is estimated."""
        per_unit = is_member / (is_member @ sizes[cohorts])[:, None]
        found = self._blend(per_unit * sizes[cohorts])
        gaps = per_unit * (self.values - found.values[:, None])
        return replace(found, on_sizes=found.on_sizes + gaps @ np.eye(len(sizes))[cohorts])

    def _blend(self, weights: Array) -> Averages:
        return Averages(weights @ self.values, weights @ self.on_cells, weights @ self.on_sizes)


@dataclass(frozen=True, eq=False)
class Aggregation:
    """The averages for some keys, and their overall average."""

    keys: Array
    parts: Averages
    overall: Averages


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupTimeEffects:
    """ATT(g, t) for each cell. It holds nothing by row or by unit.

    Attributes
    ----------
    cohorts, periods, event_times : each cell's.
    sizes : each cohort's weight.
    cov : the covariance of the cells, and then of the sizes.
    welch : for the cells' degrees of freedom, unless the law is normal.
    """

    cohorts: Index
    periods: Index
    event_times: Index
    coef: Array
    sizes: Array
    cov: Array
    df_resid: int
    welch: Welch | None

    @property
    def cells(self) -> Averages:
        count = len(self.coef)
        return Averages(self.coef, np.eye(count), np.zeros((count, len(self.sizes))))

    @property
    def overall(self) -> Averages:
        """The mean of the cells from adoption on, weighted by their cohorts' sizes."""
        return self.cells.weighted((self.event_times >= 0)[None], self.cohorts, self.sizes)

    def by_event_time(self, is_used: Array | bool = True) -> Aggregation:
        keys, is_member = _sets(self.event_times, is_used)
        parts = self.cells.weighted(is_member, self.cohorts, self.sizes)
        return Aggregation(keys, parts, parts.mean((keys >= 0)[None]))

    def by_cohort(self) -> Aggregation:
        keys, is_member = _sets(self.cohorts, self.event_times >= 0)
        parts = self.cells.mean(is_member)
        return Aggregation(keys, parts, parts.weighted(_all(keys), keys, self.sizes))

    def by_period(self) -> Aggregation:
        keys, is_member = _sets(self.periods, self.event_times >= 0)
        parts = self.cells.weighted(is_member, self.cohorts, self.sizes)
        return Aggregation(keys, parts, parts.mean(_all(keys)))

    def estimate(self, averages: Averages) -> Estimate:
        """With their covariance, by the delta method."""
        slopes, precision = np.hstack([averages.on_cells, averages.on_sizes]), None
        if self.welch:
            welch = replace(self.welch, mix=averages.on_cells)
            precision = Precision("CR2", Degrees(welch.each(), welch))
        cov = slopes @ self.cov @ slopes.T
        return Estimate(
            coef=averages.values, cov=(cov + cov.T) / 2, df_resid=self.df_resid, precision=precision
        )


def _sets(keys: Index, is_used: Array | bool) -> tuple[Index, Array]:
    """The keys of the cells in use, and keys × cells: which cells have each."""
    distinct = np.unique(keys[np.broadcast_to(is_used, keys.shape)])
    return distinct, (keys == distinct[:, None]) & is_used


def _all(keys: Index) -> Array:
    return np.ones((1, len(keys)), dtype=bool)
