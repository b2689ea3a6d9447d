"""Who is first treated when, and who is observed when."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index, hashed_rows, union
from hdmpy.data.clock import ZERO, Clock, adoption
from hdmpy.data.design import Design
from hdmpy.data.encodings import level_text
from hdmpy.limits import check_table
from hdmpy.messages import counted
from hdmpy.rows.cells import distinct_values
from hdmpy.rows.column import Column, choose, derive, look_up
from hdmpy.rows.groups import Groups, group_sums

MOST_DATES = 10_000  # Of adoption. More are no cohorts.


@dataclass(frozen=True, eq=False, kw_only=True)
class Rollout:
    """The rows in groups that adopt the treatment together. In a panel those are its units.

    Attributes
    ----------
    names : the groups' labels.
    starts : each cohort's first treated tick, in order. The never treated have infinity.
    cohort_of : each group's cohort.
    sizes : groups × periods: the number of rows.
    """

    design: Design
    clock: Clock
    groups: Groups
    names: pd.Index
    starts: Array
    cohort_of: Index
    sizes: Index

    @classmethod
    def of(cls, design: Design, anticipation: int) -> Rollout:
        """Those who cannot respond before the data ends count as never treated."""
        columns = design.roles.columns
        clock = Clock.of(design.dataset, columns["time"])
        read = _from_cohorts if "cohort" in columns else _from_treatment
        groups, names, first_ticks = read(design, clock)
        first_ticks[first_ticks > clock.ticks[-1] + anticipation] = np.inf
        starts, cohort_of = np.unique(first_ticks, return_inverse=True)
        check_table(groups.count, len(clock), "periods")
        sizes = _by_period(design, clock, groups, None)
        if "panel" in columns:
            _check_panel(design, clock, groups, names, sizes)
        return cls(
            design=design,
            clock=clock,
            groups=groups,
            names=names,
            starts=starts,
            cohort_of=cohort_of,
            sizes=sizes,
        )

    @property
    def is_panel(self) -> bool:
        return "panel" in self.design.roles.columns

    @property
    def clusters(self) -> Groups | None:
        """What is independent, unless the rows are."""
        given = self.design.sample.score_variance.clusters
        if given:
            return given[0]
        return self.groups if self.is_panel else None

    @cached_property
    def cohorts(self) -> Groups:
        sizes = np.bincount(self.cohort_of, self.groups.sizes).astype(np.intp)
        return Groups(look_up(self.cohort_of, self.groups.codes), sizes)

    @cached_property
    def outcomes(self) -> Array:
        """A panel's, units × periods."""
        return _by_period(self.design, self.clock, self.groups, self.design.observed)

    @cached_property
    def is_balanced(self) -> bool:
        return self.is_panel and bool(self.sizes.all())

    @cached_property
    def is_static(self) -> bool:
        """Whether no unit's controls or weight ever change."""
        sample = self.design.sample
        values = sample.unweighted.dense(union(self.design.controls, sample.kept))
        digests = derive(hashed_rows, values, sample.sqrt_weights[:, None])
        return self.groups.is_constant(sample.rows, digests)

    def among(self, is_member: Array, periods: list[int]) -> Column:
        """Whether a row is of some groups, in some periods."""
        is_wanted = np.isin(np.arange(len(self.clock)), periods)
        return look_up(is_member, self.groups.codes) & look_up(is_wanted, self.clock.period)


def _by_period(design: Design, clock: Clock, groups: Groups, values: Column | None) -> Array:
    """Groups × periods: a vector's sums, or else the numbers of rows."""
    rows, count = design.sample.rows, groups.count * len(clock)
    codes = derive(np.add, groups.codes * len(clock), clock.period, levels=count)
    if values is None:
        return rows.sum(np.bincount, codes, None, count).reshape(groups.count, -1)
    return rows.sum(group_sums, codes, count, values).reshape(groups.count, -1)


def _from_cohorts(design: Design, clock: Clock) -> tuple[Groups, pd.Index, Array]:
    """The groups, their labels, and their first treated ticks."""
    name, rows = design.roles.columns["cohort"], design.sample.rows
    moment = design.dataset.column(adoption, name, clock.name, clock.are_dates)
    if panel := design.roles.columns.get("panel"):
        levels, groups = design.dataset.grouping((panel,))
        earliest, moments = groups.extremes(rows, moment)
        names = levels.index
        if (varies := clock.first_ticks(earliest) != clock.first_ticks(moments)).any():
            raise ValueError(
                f"The cohort {name!r} varies within {_some(names[varies], panel)}. It must hold a "
                "unit's first treated period in all of its rows, also the earlier ones."
            )
    else:
        moments = distinct_values(rows, moment, MOST_DATES)
        if len(moments) > MOST_DATES:
            raise ValueError(f"The cohort {name!r} has over {MOST_DATES:,} values. Round them.")
        codes = rows.store(derive(np.searchsorted, moments, moment))
        groups = Groups(codes, rows.sum(np.bincount, codes, None, len(moments)))
        names = pd.Index(moments, name=name)
    if ZERO in moments and not clock.are_dates and clock.moments[0] < 0 <= clock.moments[-1]:
        raise ValueError(
            f"A cohort of 0 means never treated, but 0 is also a period of {clock.name!r}. Add a "
            f"constant to both, and leave {name!r} missing for the never treated."
        )
    return groups, names, clock.first_ticks(moments)


def _from_treatment(design: Design, clock: Clock) -> tuple[Groups, pd.Index, Array]:
    """The same from an indicator. Without a panel, it must be set cluster by cluster."""
    columns, dataset, rows = design.roles.columns, design.dataset, design.sample.rows
    name = columns["treatment"]
    values, arms = dataset.grouping((name,))
    if arms.count != 2:
        raise ValueError(
            f"The treatment {name!r} must have two values, but has {arms.count:,}. Write, for "
            f"instance, I({name} > 0), or give the first treated period as cohort=."
        )
    term = (columns["panel"],) if "panel" in columns else design.roles.clusters[0]
    levels, groups = dataset.grouping(term)
    is_treated, tick = arms.codes.equals(1), look_up(clock.ticks, clock.period)
    first_treated, _ = groups.extremes(rows, choose(is_treated, tick, np.inf))
    _, last_untreated = groups.extremes(rows, choose(is_treated, -np.inf, tick))
    if (is_undone := last_untreated >= first_treated).any():
        how = "switches off" if "panel" in columns else "switches off, or differs in one period,"
        raise ValueError(
            f"The treatment {name} = {level_text(values.index[1])} {how} in "
            f"{_some(levels.index[is_undone], ':'.join(term))}. didlasso takes one that stays on. "
            "For the effect of ever having had it, give its first period as cohort=."
        )
    return groups, levels.index, first_treated


def _check_panel(
    design: Design, clock: Clock, units: Groups, names: pd.Index, sizes: Index
) -> None:
    panel, sample = design.roles.columns["panel"], design.sample
    if (is_repeated := (sizes > 1).any(axis=1)).any():
        raise ValueError(
            f"Several rows share a period of {clock.name!r} within "
            f"{_some(names[is_repeated], panel)}. Keep one row for each unit and period. If the "
            f'rows are people within {panel}, write cluster="{panel}" in place of panel=.'
        )
    for clusters in sample.score_variance.clusters:
        if (moves := np.not_equal(*units.extremes(sample.rows, clusters.codes))).any():
            raise ValueError(
                f"The cluster changes within {_some(names[moves], panel)}. Give each unit one, "
                "such as its first."
            )


def _some(labels: pd.Index, name: str) -> str:
    return f"{counted(len(labels), 'value')} of {name!r}, such as {level_text(labels[0])}"
