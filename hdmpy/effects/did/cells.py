"""Which cohort is compared with which others, between which two periods."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.options import DiDOptions

MOST_CELLS = 5000  # Their covariance then takes 200 MB.


@dataclass(frozen=True, order=True)
class Cell:
    """ATT(g, t): the places of a cohort, of a period, and of the period that it is set against."""

    cohort: int
    period: int
    base: int


class Lack(Enum):
    """Why a cell has no estimate."""

    TREATED = auto()  # None of the cohort is observed in both periods.
    UNTREATED = auto()
    OVERLAP = auto()
    ERRORS = auto()  # Too few units are left to show any.


class NotEstimable(Exception):
    """Some cells have no estimate. `culprits` are the controls that tell their cohort apart."""

    def __init__(self, lack: Lack, culprits: Index = NOTHING) -> None:
        self.lack, self.culprits = lack, culprits


@dataclass(frozen=True, eq=False)
class Comparison:
    """Some cells of one cohort that use the same rows, and so share their work.

    Attributes
    ----------
    untreated : the cohorts that it is compared with.
    periods : those of the rows. A panel has one, in which the controls are read. Cross-sections
        have the cell's period and its base.
    """

    cells: list[Cell]
    untreated: tuple[int, ...]
    periods: list[int]

    @property
    def cohort(self) -> int:
        return self.cells[0].cohort

    def members(self, rollout: Rollout) -> Array:
        """Whether each group takes part. A unit must be observed in both periods."""
        is_compared = np.isin(np.arange(len(rollout.starts)), [self.cohort, *self.untreated])
        is_member, cell = is_compared[rollout.cohort_of], self.cells[0]
        if rollout.is_panel and not rollout.is_balanced:
            is_member &= rollout.sizes[:, [cell.period, cell.base]].all(axis=1)
        return is_member


def last_untreated(rollout: Rollout, anticipation: int) -> Index:
    """For each cohort, the last period before it can respond, or −1."""
    return rollout.clock.ticks.searchsorted(rollout.starts - anticipation) - 1


def plan(rollout: Rollout, options: DiDOptions) -> list[Comparison]:
    """All cells of the cohorts that have a period before and after, and someone to compare with."""
    ticks, starts = rollout.clock.ticks, rollout.starts
    last = last_untreated(rollout, options.anticipation)
    treated = np.flatnonzero((last >= 0) & (starts <= ticks[-1])).tolist()
    _check_cohorts(rollout, options, treated)
    shared: dict[tuple, list[Cell]] = defaultdict(list)
    for cohort in treated:
        if not _untreated(rollout, options, cohort, int(ticks.searchsorted(starts[cohort]))):
            continue
        before = int(last[cohort])
        for period, tick in enumerate(ticks):
            is_varying = options.base_period == "varying" and tick < starts[cohort]
            base = period - 1 if is_varying else before
            if base not in (-1, period):
                untreated = _untreated(rollout, options, cohort, max(period, base))
                periods = _periods(rollout, period, base, before)
                shared[cohort, untreated, periods].append(Cell(cohort, period, base))
    return [
        Comparison(cells, untreated, [min(periods)] if rollout.is_panel else list(periods))
        for (_, untreated, periods), cells in shared.items()
    ]


def _periods(rollout: Rollout, period: int, base: int, before: int) -> tuple[int, ...]:
    """Those that decide a cell's rows. If no unit's controls ever change, any period serves."""
    if not rollout.is_balanced:
        return period, base
    return (before if rollout.is_static else min(period, base),)


def _untreated(rollout: Rollout, options: DiDOptions, cohort: int, period: int) -> tuple[int, ...]:
    """The other cohorts that have not begun to respond by a period, or else by the last one."""
    until = rollout.clock.ticks[period if options.control_group == "not_yet" else -1]
    later = np.flatnonzero(rollout.starts > until + options.anticipation)
    return tuple(later[later != cohort].tolist())


def _check_cohorts(rollout: Rollout, options: DiDOptions, treated: list[int]) -> None:
    clock, columns = rollout.clock, rollout.design.roles.columns
    if not treated:
        advice = ""
        if "cohort" in columns:
            advice = " cohort= takes the first treated period, and treatment= an indicator."
        raise ValueError(
            f"No cohort is observed both before and after its treatment, with {clock.name!r} from "
            f"{clock.labels[0]} to {clock.labels[-1]} and anticipation={options.anticipation}."
            + advice
        )
    if options.control_group == "never" and not _untreated(rollout, options, -1, -1):
        raise ValueError(
            'No units are never treated. control_group="not_yet" compares each cohort with the '
            "later ones."
        )
    if len(treated) * len(clock) > MOST_CELLS:
        raise ValueError(
            f"{len(treated):,} cohorts by {len(clock):,} periods are past the limit of "
            f"{MOST_CELLS:,} cells. Use fewer or longer periods."
        )
