"""Ways to hold rows out."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Index, hashed
from hdmpy.linalg.sample import Sample
from hdmpy.messages import check_count, check_flags
from hdmpy.rows.cells import listed
from hdmpy.rows.column import ROW_NUMBERS, Column, derive, look_up
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows
from hdmpy.rows.local import LocalRows

TIME_BINS = 2**14  # Partitioned rows are counted in so many, to cut time into even stretches.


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
    def of(cls, rows: LocalRows, labels: Index) -> Folds:
        count = int(labels.max()) + 1
        return cls(rows, rows.attach(labels.astype(np.min_scalar_type(-count))), count)

    def test(self, fold: int) -> Rows:
        return self.rows.where(self.labels.equals(fold))

    def train(self, fold: int) -> Rows:
        return self.rows.where(self._is_training(fold))

    def both(self, fold: int) -> Rows:
        return self.rows.where(self._is_training(fold) | self.labels.equals(fold))

    def _is_training(self, fold: int) -> Column:
        if self.period is None:
            return ~self.labels.equals(fold)
        first, last = self.windows[fold]
        return ~((self.period < first) | (self.period > last))


def ranked_units(sample: Sample, clusters: Groups | None) -> Groups:
    """The clusters, or else the rows, numbered by first appearance in the sample's order."""
    assert isinstance(sample.rows, LocalRows)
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
    if not isinstance(rows, LocalRows):
        return _without_sorting(sample, count, repeats, seed)
    if lags:
        _, units = listed(rows, lags.stamps, lags.span)
    else:
        units = ranked_units(sample, clusters[0] if clusters else None)
    _check_count(sample, count, units.count)

    rng, unit, splits = np.random.default_rng(seed), rows.collect(units.codes), []
    for _ in range(repeats):
        if lags:
            splits.append(Folds.of(rows, _stretches_of_time(units.count, count, rng)[unit]))
            continue
        turn = rng.permutation(units.count)[unit]
        if strata is not None and not clusters:
            turn = np.lexsort((turn, rows.collect(strata))).argsort()
        splits.append(Folds.of(rows, turn % count))
    return splits


def _stretches_of_time(cells: int, count: int, rng: np.random.Generator) -> Index:
    """The fold of each of some cells in time order, from a random start."""
    turn = (np.arange(cells) + rng.integers(cells)) % cells
    return turn * count // cells


def _check_count(sample: Sample, count: int, units: int) -> None:
    if count > units:
        kind = "clusters" if sample.score_variance.clusters else "rows"
        raise ValueError(f"folds={count} is more than the {units} {kind}. Use fewer folds.")


def _without_sorting(sample: Sample, count: int, repeats: int, seed: int) -> list[Folds]:
    """For partitioned rows. A fold follows from a row's time, cluster or number."""
    rows, lags, clusters = sample.rows, sample.score_variance.lags, sample.score_variance.clusters
    units = clusters[0] if clusters else None
    if lags:
        width = -(-lags.span // TIME_BINS)
        _, units = listed(rows, derive(np.floor_divide, lags.stamps, width), TIME_BINS)
    _check_count(sample, count, units.count if units else rows.count)

    rng, splits = np.random.default_rng(seed), []
    for _ in range(repeats):
        if units is None:
            labels = derive(_dealt, ROW_NUMBERS, count, int(rng.integers(2**32)))
        elif lags:
            labels = look_up(_stretches_of_time(units.count, count, rng), units.codes)
        else:
            labels = look_up(rng.permutation(units.count) % count, units.codes)
        splits.append(Folds(rows, labels, count))
    return splits


def _dealt(row_numbers: Index, count: int, seed: int) -> Index:
    """Every `count` rows go to the folds in a random order of their own, so the folds are even."""
    hand = row_numbers // count
    own, labels = hashed(row_numbers, seed), np.zeros(len(hand), dtype=np.intp)
    for other in range(count):
        labels += hashed(hand * count + other, seed) < own
    return labels


def given_folds(sample: Sample, name: str) -> Folds:
    """Those of the user's own column."""
    assert sample.folds
    folds = sample.folds.on(sample.rows)
    if folds.count < 2:
        raise ValueError(f"The column of folds {name!r} needs at least two values.")
    return Folds(sample.rows, folds.codes, folds.count)


def rolling_folds(rows: Rows, period: Column, sizes: Index, origin: int, rolling: Rolling) -> Folds:
    """`sizes` holds the number of rows in each period."""
    occurring = np.flatnonzero(sizes)
    tested = occurring[occurring >= origin + rolling.horizon]
    if len(tested) < 2 or sizes[: origin + 1].sum() < 3:
        raise ValueError("The rolling origin must leave three rows to fit and two periods to test.")
    ends = tested - rolling.horizon
    starts = np.full(len(ends), occurring[0])
    if rolling.fixed_window:
        starts += ends - origin
    labels = np.full(len(sizes), -1)
    labels[tested] = np.arange(len(tested))
    windows = tuple(zip(starts.tolist(), ends.tolist(), strict=True))
    return Folds(rows, look_up(labels, period), len(tested), period, windows)
