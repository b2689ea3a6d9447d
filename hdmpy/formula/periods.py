"""A time column as whole periods, so that gaps stay gaps."""

import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.formula.text import as_numbers


def periods(name: str, series: pd.Series) -> Index:
    """Periods from zero. One period is the largest step that divides every gap."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(series.cat.categories.dtype)
    values = as_numbers(series)
    if isinstance(values, np.ndarray):
        ticks = _whole_steps(name, values)
    elif isinstance(series.dtype, pd.PeriodDtype):
        ticks = pd.PeriodIndex(series).asi8
    elif series.dtype.kind == "M" or hasattr(series.iloc[0], "year"):
        dates = pd.DatetimeIndex(series).tz_localize(None)
        months = np.asarray(12 * dates.year + dates.month)
        # Months differ in length, so monthly and coarser data are counted in months.
        ticks = months if len(np.unique(months)) == dates.nunique() else dates.asi8
    else:
        raise ValueError(
            f"The time column {name!r} holds text such as {series.iloc[0]!r}. Convert it to "
            "numbers, or to dates with pandas.to_datetime."
        )
    ticks = ticks.astype(np.int64) - int(ticks.min())
    return ticks // max(int(np.gcd.reduce(ticks)), 1)


def _whole_steps(name: str, values: np.ndarray) -> Index:
    if (values == np.round(values)).all():
        return values.astype(np.int64)
    distinct = np.unique(values)
    steps = (values - distinct[0]) / np.diff(distinct).min(initial=np.inf)
    steps *= np.round(steps.max()) / (steps.max() or 1)
    if np.abs(steps - np.round(steps)).max() > 0.1:
        raise ValueError(f"The time column {name!r} is unevenly spaced. Number its periods.")
    return np.round(steps).astype(np.int64)
