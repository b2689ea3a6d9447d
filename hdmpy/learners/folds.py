"""Ways to hold rows out. Random folds are dealt from a sort of all rows."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Index
from hdmpy.linalg.sample import Sample
from hdmpy.messages import check_count, check_flags
from hdmpy.rows.cells import listed
from hdmpy.rows.column import Column, look_up
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows


@dataclass(frozen=True)
class Rolling:
    """Rolling validation: fit up to a period, test `horizon` periods later, and move on.

    Parameters
    ----------
    time : str
        The column of periods. A panel's units are tested together, period by period.
    origin : optional
        The last period of the first fit, as it appears in that column. By default the middle one.
    horizon : int
        How many periods ahead to predict.
    fixed_window : bool
        Move the start of the fitted window too, so that its length stays the same.

    References
    ----------
    Ahrens, Hansen and Schaffer (2020), lassopack, Stata Journal 20.

    Examples
    --------
    >>> import hdmpy
    >>> hdmpy.Rolling("year", origin=1990, horizon=2).horizon
    2
    """

    time: str
    origin: object = None
    horizon: int = 1
    fixed_window: bool = False

    def __post_init__(self) -> None:
        check_count("horizon", self.horizon, 1)
        check_flags(fixed_window=self.fixed_window)


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold; -1 marks rows that are never tested.

    A fold is fitted on all other rows, or on the periods within its window.
    """

    rows: Rows
    labels: Column
    count: int
    period: Column | None = None
    windows: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, rows: Rows, labels: Index) -> "Folds":
        count = int(labels.max()) + 1
        return cls(rows, rows.attach(labels.astype(np.min_scalar_type(-count))), count)

    def test(self, fold: int) -> Rows:
        return self.rows.where(self.labels.equals(fold))

    def train(self, fold: int) -> Rows:
        if self.period is None:
            return self.rows.where(~self.labels.equals(fold))
        first, last = self.windows[fold]
        return self.rows.where(~((self.period < first) | (self.period > last)))


def ranked_units(sample: Sample, clusters: Groups | None) -> Groups:
    """The clusters, or else the rows, numbered by first appearance in the sample's order."""
    order = sample.order.among(sample.rows)
    if clusters is None:
        return Groups.of(sample.rows, order.argsort())
    first = np.unique(sample.rows.collect(clusters.codes)[order], return_index=True)[1]
    by_rank = first.argsort()
    return Groups(look_up(by_rank.argsort(), clusters.codes), clusters.sizes[by_rank])


def random_folds(
    sample: Sample, count: int, repeats: int, seed: int, strata: Column | None = None
) -> list[Folds]:
    """Splits into even folds that keep clusters whole and autocorrelated neighbours together.

    With two clusterings the coarser one is kept whole. Unclustered rows can be stratified.
    """
    rows, lags, clusters = sample.rows, sample.score_variance.lags, sample.score_variance.clusters
    if lags:
        _, units = listed(rows, lags.stamps, lags.span)
    else:
        units = ranked_units(sample, clusters[0] if clusters else None)
    if count > units.count:
        kind = "clusters" if clusters else "rows"
        raise ValueError(f"folds={count} is more than the {units.count} {kind}. Use fewer folds.")

    rng, unit, splits = np.random.default_rng(seed), rows.collect(units.codes), []
    for _ in range(repeats):
        if lags:  # Stretches of time, from a random start.
            turn = (unit + rng.integers(units.count)) % units.count
            splits.append(Folds.of(rows, turn * count // units.count))
            continue
        turn = rng.permutation(units.count)[unit]
        if strata is not None and not clusters:
            turn = np.lexsort((turn, rows.collect(strata))).argsort()
        splits.append(Folds.of(rows, turn % count))
    return splits


def rolling_folds(rows: Rows, period: Index, origin: int, rolling: Rolling) -> Folds:
    tested = np.unique(period[period >= origin + rolling.horizon])
    if len(tested) < 2 or (period <= origin).sum() < 3:
        raise ValueError("The rolling origin must leave three rows to fit and two periods to test.")
    ends = tested - rolling.horizon
    starts = np.full(len(ends), period.min())
    if rolling.fixed_window:
        starts += ends - origin
    labels = np.where(period >= tested[0], tested.searchsorted(period), -1)
    windows = tuple(zip(starts.tolist(), ends.tolist(), strict=True))
    return Folds(rows, rows.attach(labels), len(tested), rows.attach(period), windows)
