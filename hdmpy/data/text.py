"""Columns that are not plain numbers: what they hold, and when that is in doubt."""

import re
import unicodedata
from decimal import Decimal
from enum import IntEnum, auto
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.io.stata import StataMissingValue

from hdmpy.arrays import Array
from hdmpy.messages import listing, warn

NUMBER_LIKE = re.compile(r"[-+(−]?[$€£]?\s?[-+]?[\d.,'\s]*\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)-]?")
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(?P<decimals>\.\d+)?")
DOUBTFUL = re.compile(r"-?(\d+|[1-9]\d{0,2}\.\d{3})|.*_.*")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_LIKE = re.compile(
    rf"""\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}(\b|T)      # 2020-01-05, 1/5/20
    | \d{{1,2}}[-/ .]*{MONTH}[-/ ,]*\d{{2,4}}\b          # 05jan2020
    | (\w+,\ )?{MONTH}[-/ ]*(\d{{1,2}}\w*,?\ )?\d{{2,4}}\b  # Jan 2020, January 5, 2020
    | \d{{4}}([-/]|[- ]?[mqw]|[- ]{MONTH}-?)\d{{0,2}}$   # 2020-01, 2020Q1, 2020m1
    | (q\d|\d{{1,2}})[-/ ]\d{{4}}$                       # Q1 2020, 01/2020
    | \d+:\d\d\b | -?\d+\ days\b                         # 12:30, 3 days
    """,
    re.VERBOSE | re.IGNORECASE,
)
FEW_LEVELS = 20  # Up to this many values, dummies are a fair reading of any text.


def tidied(name: str, series: pd.Series) -> pd.Series:
    """The column with one spelling for each value, and with every kind of gap as missing."""
    if series.dtype.kind not in "OUS" or isinstance(series.dtype, pd.PeriodDtype):
        return series
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _tidied_categories(name, series)
    kind = infer_dtype(series)
    if kind in ("date", "datetime", "datetime64"):
        return _as_dates(series)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(series)
    if kind.startswith("mixed"):  # Stata's missing values cannot even be hashed.
        series = series.mask([isinstance(value, StataMissingValue) for value in series])
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:
        raise ValueError(f"The column {name!r} holds lists. Give each number a column.") from None
    spelled = _respelled(name, distinct.tolist())
    if spelled == distinct.tolist():
        return series
    return pd.Series(np.array([*spelled, None], dtype=object)[codes], dtype=object)


def _as_dates(series: pd.Series) -> pd.Series:
    zones = {getattr(value, "tzinfo", None) for value in series.dropna()}
    return pd.to_datetime(series, utc=len(zones) > 1)


def _tidied_categories(name: str, series: pd.Series) -> pd.Series:
    categories = series.cat.categories.tolist()
    spelled = _respelled(name, categories)
    if spelled == categories:
        return series
    codes, merged = pd.factorize(np.array(spelled, dtype=object))
    codes = np.append(codes, -1)[series.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, merged, series.cat.ordered))


def _respelled(name: str, values: list[Any]) -> list[Any]:
    """Text without surrounding spaces, None if it is blank, and "1" as 1 among numbers."""
    numbers = {value for value in values if isinstance(value, Real)}
    spelled = []
    for value in values:
        if isinstance(value, str):
            value = unicodedata.normalize("NFC", value.strip()) or None
        if numbers and isinstance(value, str):
            if match := PLAIN_NUMBER.fullmatch(value):
                value = float(value) if match["decimals"] else int(value)
            elif value.isdecimal() and int(value) in numbers:
                raise ValueError(
                    f"{name!r} holds both {int(value)} and {value!r}, which may or may not be the "
                    "same. Store the column as numbers or as text."
                )
        spelled.append(value)
    return spelled


class Reading(IntEnum):
    """What a column of objects or text holds. Of its parts' readings, the greatest is its own."""

    NOTHING = auto()
    CODES = auto()  # Whole numbers as text may as well be codes, and 1.200 may as well be 1,200.
    NUMBERS = auto()
    LABELS = auto()

    @classmethod
    def of(cls, distinct: pd.Index) -> Reading:
        if not len(distinct):
            return cls.NOTHING
        if not all(isinstance(v, Real | Decimal | np.bool_ | str) for v in distinct):
            return cls.LABELS
        try:
            for value in distinct:
                float(value)
        except ValueError:
            return cls.LABELS
        is_doubtful = all(isinstance(v, str) and DOUBTFUL.fullmatch(v) for v in distinct)
        return cls.CODES if is_doubtful else cls.NUMBERS

    @property
    def is_numeric(self) -> bool:
        return self in (Reading.NOTHING, Reading.NUMBERS)


def needs_reading(dtype: Any) -> bool:
    """Whether only its values can tell if a column of this type holds numbers."""
    return dtype.kind in "OUS" and not isinstance(dtype, pd.CategoricalDtype)


def as_numbers(series: pd.Series, is_numeric: bool | None = None) -> Array | pd.Series:
    """Floats, if the column holds numbers beyond doubt; else the column. Spans count in days."""
    if series.dtype.kind in "fiub":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.kind == "m":
        return (series / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)
    if not needs_reading(series.dtype):
        return series
    codes, distinct = pd.factorize(series)
    if not (Reading.of(distinct).is_numeric if is_numeric is None else is_numeric):
        return series
    return np.array([*map(float, distinct), np.nan])[codes]


def check_categories(name: str, series: pd.Series, swept: bool = False) -> None:
    """Refuse a bare term whose values are not clearly categories."""
    check_counts(name, series.value_counts(), swept)


def check_counts(name: str, counts: pd.Series, swept: bool) -> None:
    """The same, from the number of rows with each value."""
    counts = counts[counts > 0]
    if counts.empty:
        return
    texts = [str(value) for value in counts.index]
    numeric = np.array([bool(NUMBER_LIKE.fullmatch(text)) for text in texts])
    if isinstance(counts.index.dtype, pd.CategoricalDtype):
        # read_stata makes a Categorical of any column in which one value has a label.
        if 0.5 < numeric.mean() < 1:
            raise ValueError(
                f"{name!r} holds numbers, but some carry a label, such as "
                f"{texts[numeric.argmin()]!r}. Read the file with convert_categoricals=False. If "
                f"its values are categories, write C({name})."
            )
        return

    leave = f" or leave it out with . - {name}" if swept else ""
    is_date = isinstance(counts.index[0], pd.Timestamp | pd.Period | pd.offsets.BaseOffset)
    reads_as_date = np.mean([bool(DATE_LIKE.match(text)) for text in texts]) > 0.5
    if is_date or (reads_as_date and (swept or len(counts) > FEW_LEVELS)):
        raise ValueError(
            f"{name!r} holds dates or times, such as {texts[0]!r}. Turn it into a number, mark it "
            f"C({name}){leave}."
        )
    if counts[numeric].sum() > counts.sum() / 2 or numeric.mean() > 0.5:
        readable = pd.to_numeric(pd.Series(texts), errors="coerce").notna().to_numpy()
        example = texts[(readable & numeric).argmin()]
        raise ValueError(
            f"{name!r} is text that looks like numbers, such as {example!r}. "
            "Convert it with pandas.to_numeric, or read it with na_values=, thousands= or "
            f"decimal=. If its values are categories, write C({name})."
        )
    if swept and len(counts) > max(FEW_LEVELS, counts.sum() / 2):
        raise ValueError(
            f"{name!r} looks like an identifier, with {len(counts):,} different values. "
            f"Mark it C({name}){leave}."
        )


def holdings(name: str, series: pd.Series) -> str:
    """A sentence that shows a column's labels."""
    return f"{name} holds {listing([repr(value) for value in series.dropna().unique().tolist()])}."


def check_spellings(name: str, levels: pd.Index) -> None:
    """Warn of labels that are probably one category, typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels.tolist() if levels.dtype.kind in "OUS" else ():
        if isinstance(level, str):
            plain = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
            if re.fullmatch(r"\d+(\.0+)?", plain):  # As 6, 06 and 6.0 are.
                plain = plain.partition(".")[0].lstrip("0")
            if seen.setdefault(plain, level) != level:
                warn(
                    f"{name} has both {seen[plain]!r} and {level!r}, which count as two categories."
                )
                return
