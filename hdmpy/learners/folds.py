"""Ways to hold rows out."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index, blocks, reciprocal, squares
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import Errors, ranked
from hdmpy.messages import check_count, check_flags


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

    labels: Index
    period: Index | None = None
    windows: tuple[tuple[int, int], ...] = ()

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    def test(self, fold: int) -> Index:
        return np.flatnonzero(self.labels == fold)

    def train(self, fold: int) -> Index:
        if self.period is None:
            return np.flatnonzero(self.labels != fold)
        first, last = self.windows[fold]
        return np.flatnonzero((self.period >= first) & (self.period <= last))


def random_folds(
    errors: Errors, order: Index, count: int, rng: np.random.Generator, strata: Array | None = None
) -> Folds:
    """Even folds that keep clusters whole and autocorrelated neighbours together.

    With two clusterings the coarser one is kept whole. Unclustered rows can be stratified.
    """
    units = ranked(errors.clusters[0] if errors.clusters else np.arange(len(order)), order)
    if errors.kind == "hac" and errors.parts[0].groups is not None:
        units = errors.parts[0].groups
    total = int(units.max()) + 1
    if count > total:
        kind = "clusters" if errors.clusters else "rows"
        raise ValueError(f"folds={count} is more than the {total} {kind}. Use fewer folds.")
    if errors.kind == "hac":
        return Folds((units + rng.integers(total)) % total * count // total)
    turn = rng.permutation(total)[units]
    if strata is not None and not errors.clusters:
        turn = np.lexsort((turn, strata)).argsort()
    return Folds(turn % count)


def rolling_folds(period: Index, origin: int, rolling: Rolling) -> Folds:
    tested = np.unique(period[period >= origin + rolling.horizon])
    ends = tested - rolling.horizon
    starts = period.min() + (ends - origin) * rolling.fixed_window
    if len(tested) < 2 or (period <= origin).sum() < 3:
        raise ValueError("The rolling origin must leave three rows to fit and two periods to test.")
    labels = np.where(period >= tested[0], tested.searchsorted(period), -1)
    return Folds(labels, period, tuple(zip(starts.tolist(), ends.tolist(), strict=True)))


def canonical_order(sample: Sample, outcome: Array, ids: Index) -> Index:
    """The rows in an order that their values set, so that random draws follow the rows.

    Rows are sorted by outcome, and ties by their distance from the centre of the columns `ids`.
    Neither depends on units, on the order of rows or columns, or on category labels.
    """
    order = outcome.argsort()
    if (np.diff(outcome[order]) > 0).all():
        return order
    distance = sample.root.copy()
    stored = sample.source.is_sparse[ids]
    if stored.any():
        values = sample.source.sparse(ids[stored], sample.rows)
        mean = values.sum(axis=0) / sample.nobs
        precision = reciprocal(values.power(2).sum(axis=0) - sample.nobs * mean**2)
        distance += values.power(2) @ precision - 2 * values @ (mean * precision)
        distance += mean**2 @ precision
    ids = ids[~stored]
    for part in blocks(len(ids), sample.nobs, 2**20, least=16):
        values = sample.source.dense(ids[part], sample.rows)
        values -= values[0].copy()  # A constant column becomes exactly zero.
        values -= values.mean(axis=0)
        distance += np.square(values) @ reciprocal(squares(values))
    return np.lexsort((distance, outcome))
