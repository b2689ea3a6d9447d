"""The covariance of all cells, whose influence functions come one comparison at a time."""

from typing import Protocol

import numpy as np

from hdmpy.arrays import Array, Index, cross
from hdmpy.data.rollout import Rollout
from hdmpy.limits import check_table
from hdmpy.rows.column import Column, look_up, stack
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows


class Ledger(Protocol):
    """Scores are entered for the estimates at some places. On all other rows they are zero."""

    def enter(self, rows: Rows, is_inside: Array, places: Index, scores: Column) -> None:
        """`is_inside` describes the same rows, as groups × periods."""

    def covariance(self) -> Array: ...


def ledger_for(rollout: Rollout, count: int) -> Ledger:
    clusters = rollout.clusters
    return _ByCluster(clusters, count) if clusters else _ByRow(rollout, count)


class _ByCluster:
    """A table of clusters, or of a panel's units, by estimates."""

    def __init__(self, clusters: Groups, count: int) -> None:
        check_table(clusters.count, count, "cells")
        self._clusters, self._sums = clusters, np.zeros((clusters.count, count), order="F")

    def enter(self, rows: Rows, is_inside: Array, places: Index, scores: Column) -> None:
        for place, sums in zip(places, self._clusters.sum(rows, scores).T, strict=True):
            self._sums[:, place] += sums

    def covariance(self) -> Array:
        return self._sums.T @ self._sums


class _ByRow:
    """Independent rows keep their scores. Only cells that share a period can share a row."""

    def __init__(self, rollout: Rollout, count: int) -> None:
        self._rollout, self._count = rollout, count
        self._entries: list[tuple[Array, Index, Column]] = []

    def enter(self, rows: Rows, is_inside: Array, places: Index, scores: Column) -> None:
        self._entries.append((is_inside, places, rows.store(scores)))

    def covariance(self) -> Array:
        rollout, cov = self._rollout, np.zeros((self._count, self._count))
        for period in range(len(rollout.clock)):
            entries = [entry for entry in self._entries if entry[0][:, period].any()]
            if not entries:
                continue
            matrix = stack(
                *(
                    look_up(is_inside[:, period], rollout.groups.codes)[:, None] * scores
                    for is_inside, _, scores in entries
                )
            )
            places = np.concatenate([places for _, places, _ in entries])
            rows = rollout.design.sample.rows.where(rollout.clock.period.equals(period))
            cov[np.ix_(places, places)] += rows.sum(cross, matrix, matrix)
        return cov
