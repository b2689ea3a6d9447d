"""A time column as whole periods, so that gaps stay gaps and calendar quirks do not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse
from hdmpy.data.text import as_numbers

COARSE = 5  # Times that are typically this many ticks apart, as weeks are, may be off by a few.
LEAST_ADJACENT = 0.05  # A numbering must put this share of a unit's rows in adjacent periods.
LONGEST_HOLIDAY = 4  # Working days. A market that is shut for longer leaves a gap.
MOST_HOLIDAYS = 0.12  # Of the working days. If more are absent, they are gaps.


def periods(name: str, times: pd.Series, units: Index | None = None) -> Index:
    """Each row's period, from zero. `units` holds the panels' codes, if there are any."""
    codes, distinct = distinct_times(name, times)
    steps = None if units is None else successions(units, codes, len(distinct))
    return numbering(name, distinct, steps, len(codes))[codes]


def distinct_times(name: str, times: pd.Series) -> tuple[Index, pd.Index]:
    """Each value's place among the distinct times, and those in order."""
    return pd.factorize(as_times(name, times), sort=True)


def successions(units: Index, codes: Index, count: int) -> Sparse:
    """Times × times: how often one is the next after another within a unit."""
    unit, time = np.divmod(np.unique(units * count + codes), count)
    same_unit = unit[1:] == unit[:-1]
    earlier, later = time[:-1][same_unit], time[1:][same_unit]
    return sparse.csr_array((np.ones(len(later)), (earlier, later)), (count, count))


def numbering(name: str, distinct: pd.Index, within_units: Sparse, nobs: int) -> Index:
    """The period of each distinct time, given their `successions` if there are units.

    The readings of the calendar are tried in turn. The first under which rows follow each other,
    and no two times of one series fall together, is the one used.
    """
    if len(distinct) == 1:
        return np.zeros(1, dtype=np.intp)
    is_series = within_units is not None or len(distinct) == nobs
    if within_units is None:
        within_units = sparse.eye_array(len(distinct), k=1)
    pairs = sparse.coo_array(within_units)
    for period in _readings(distinct):
        steps = period[pairs.col] - period[pairs.row]
        if is_series and (steps <= 0).any():
            continue
        if pairs.data[steps == 1].sum() >= LEAST_ADJACENT * pairs.data.sum():
            return period - period.min()
    raise ValueError(
        f"The time column {name!r} is unevenly spaced, so it is not clear how long a period is. "
        "Number its periods 1, 2, 3 and so on."
    )


def as_times(name: str, times: pd.Series) -> pd.Index:
    """The column as dates or as numbers."""
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = pd.Series(times.tolist())
    if isinstance(times.dtype, pd.PeriodDtype):
        return pd.Index(pd.PeriodIndex(times).asi8)
    if times.dtype.kind == "m":
        times = pd.Timestamp(0) + times
    if times.dtype.kind == "M":
        return pd.DatetimeIndex(times)
    if times.dtype.kind in "iu":
        return pd.Index(times.to_numpy(dtype=np.int64))
    numbers = as_numbers(times)
    if isinstance(numbers, np.ndarray) and np.isfinite(numbers).all():
        return pd.Index(numbers)
    try:
        return pd.DatetimeIndex(pd.to_datetime(times.astype(str), format="ISO8601"))
    except ValueError:
        words = times[~times.astype(str).str.match(r"\s*[-+]?\d")]
        example = (words if len(words) else times).iloc[0]
        raise ValueError(
            f"The time column {name!r} holds values such as {example!r}. Convert it to "
            "finite numbers, or to dates with pandas.to_datetime."
        ) from None


def _readings(times: pd.Index) -> Iterator[Index]:
    """Ways to number some sorted, distinct times, the likeliest first."""
    if isinstance(times, pd.DatetimeIndex):
        yield from _date_readings(times)
        return
    values = times.to_numpy()
    if (values == np.round(values)).all():
        values = values.astype(np.int64)
        if values[0] >= 10_000_101 and values[-1] <= 29_991_231:
            dates = pd.to_datetime(values.astype(str), format="%Y%m%d", errors="coerce")
            if not dates.hasnans:
                yield from _date_readings(dates)
                return
        yield from _year_codes(values)
        yield from _spacings(values, are_days=False)
        return
    for digits in (10, 100):  # As in 2020.4 for a quarter, and 2020.12 for a month.
        coded = np.round(values * digits)
        if np.abs(values * digits - coded).max() < 0.02:
            yield from _year_codes(coded.astype(np.int64))
    yield from _rounded(np.diff(values), np.median(np.diff(values)))
    yield from _rounded(np.diff(values), np.diff(values).min())


def _year_codes(values: Index) -> Iterator[Index]:
    """yyyyh, yyyyq, yyyymm, yyyyww and yyyyddd, as one count of periods."""
    for digits, per_year in ((10, 2), (10, 4), (100, 12), (100, 52), (1000, 365)):
        year, part = np.divmod(values, digits)
        longest = per_year + (per_year >= 52)  # Some years have a further week or day.
        if not (1500 <= year[0] < year[-1] <= 2500 and part.min() >= 1 and part.max() <= longest):
            continue
        year = year - year[0]
        lengths = np.full(year[-1] + 1, per_year)
        np.maximum.at(lengths, year, part)
        yield from _spacings((lengths.cumsum() - lengths)[year] + part, are_days=per_year == 365)
        return


def _date_readings(dates: pd.DatetimeIndex) -> Iterator[Index]:
    local = dates.tz_localize(None)
    days = ((local - local[0]) / pd.Timedelta(days=1)).to_numpy()
    if np.median(np.diff(days)) < 0.8:
        # Under daylight saving, a series is regular either in elapsed time or by the clock.
        yield from _spacings(dates.asi8, are_days=False)
        yield from _spacings(local.asi8, are_days=False)
        return
    months = np.asarray(12 * local.year + local.month, dtype=np.int64)
    is_monthly = np.diff(months).all() and np.ptp(local.day) <= 3
    if not is_monthly:
        yield from _spacings(np.round(days).astype(np.int64), are_days=True)
    yield from _spacings(months, are_days=False)


def _spacings(ticks: Index, are_days: bool) -> Iterator[Index]:
    """Ways to number whole ticks, by their distances."""
    distinct, place = np.unique(ticks - ticks.min(), return_inverse=True)
    if len(distinct) == 1:
        return
    divisor = np.gcd.reduce(distinct)
    distinct //= divisor
    steps = np.diff(distinct)
    typical = np.quantile(steps, 0.5, method="lower")
    if typical < COARSE:
        for period in _working_days(distinct, are_days and divisor == 1):
            yield period[place]
        yield distinct[place]
    for period in _rounded(steps, typical):
        yield period[place]
    if np.mean(steps == 1) >= 0.25:
        yield distinct[place]


def _rounded(steps: Array, typical: float) -> Iterator[Index]:
    """Steps that are each near a multiple of the typical one, as months or moved weeks are."""
    single = np.abs(steps / typical - 1) < 0.5
    if not single.any():
        return
    multiples = steps / steps[single].mean()
    whole = np.round(multiples)
    error = np.abs(multiples - whole)
    if error.max() <= 0.45 and np.median(error) <= 0.15 and np.mean(whole == 0) <= 0.2:
        yield np.append(0, whole.cumsum()).astype(np.int64)


def _working_days(days: Index, are_dates: bool) -> Iterator[Index]:
    """Days numbered without the weekdays that hardly occur, and without short holidays."""
    counts = np.bincount(days % 7, minlength=7)
    is_open = counts > 0.1 * counts.max()
    # Plain numbers might be years with gaps, so they must show the weekly pattern four times.
    repeats = len(days) >= 10 and days[-1] >= 28
    if is_open.all() or not (repeats or (are_dates and is_open.sum() == 5)):
        return
    open_days = days // 7 * is_open.sum() + is_open.cumsum()[days % 7]
    steps = np.maximum(np.diff(open_days), 1)
    holidays = (steps - 1) * (steps - 1 <= LONGEST_HOLIDAY)
    if holidays.sum() <= MOST_HOLIDAYS * len(days):
        steps -= holidays
    yield np.append(0, steps.cumsum())
