"""Columns that are not plain numbers: what they hold, and when that is in doubt."""

import re
import unicodedata
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.messages import warn

NUMBER_LIKE = re.compile(r"[-+(−]?[$€£]?\s?[-+]?[\d.,'\s]*\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)-]?")
DATE_LIKE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}[- ]?[A-Za-z]{3}[- ]?\d{2,4}$")


def as_numbers(series: pd.Series) -> Array | pd.Series:
    """Floats, if the column holds numbers beyond doubt; else the column."""
    if series.dtype.kind in "fiub":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.kind not in "OUS" or isinstance(series.dtype, pd.CategoricalDtype):
        return series
    codes, distinct = pd.factorize(series)
    if not all(isinstance(v, Real | Decimal | np.bool_ | str) for v in distinct):
        return series
    try:
        numbers = np.array([float(value) for value in distinct])
    except ValueError:
        return series
    # Whole numbers written as text may as well be codes, and 1.200 may as well be 1,200.
    texts = [value for value in distinct if isinstance(value, str)]
    doubtful = re.compile(r"-?(\d+|[1-9]\d{0,2}\.\d{3})|.*_.*")
    if len(texts) == len(distinct) > 0 and all(map(doubtful.fullmatch, texts)):
        return series
    return np.append(numbers, np.nan)[codes]


def check_categories(name: str, series: pd.Series, swept: bool) -> None:
    """Refuse a bare term whose values are not clearly categories."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return
    counts = series.value_counts()
    leave = f" or leave it out with . - {name}" if swept else ""
    texts = [str(value) for value in counts.index]
    dated = series.dtype.kind in "mM" or hasattr(counts.index[0], "year")
    if dated or (swept and all(map(DATE_LIKE.match, texts))):
        raise ValueError(f"{name!r} holds dates. Turn it into a number, mark it C({name}){leave}.")
    numeric = np.array([bool(NUMBER_LIKE.fullmatch(text)) for text in texts])
    if counts[numeric].sum() > counts.sum() / 2 or numeric.mean() > 0.5:
        readable = pd.to_numeric(pd.Series(texts), errors="coerce").notna().to_numpy()
        example = texts[(readable & numeric).argmin()]
        raise ValueError(
            f"{name!r} is text that looks like numbers, such as {example!r}. "
            "Convert it with pandas.to_numeric, or read it with na_values=, thousands= or "
            f"decimal=. If its values are categories, write C({name})."
        )
    if swept and len(counts) > max(20, counts.sum() / 2):
        raise ValueError(
            f"{name!r} looks like an identifier, with {len(counts):,} different values. "
            f"Mark it C({name}){leave}."
        )


def check_spellings(name: str, levels: pd.Index) -> None:
    """Warn of labels that are probably one category, typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels.tolist() if levels.dtype.kind in "OUS" else ():
        if isinstance(level, str):
            plain = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
            if seen.setdefault(plain, level) != level:
                warn(
                    f"{name} has both {seen[plain]!r} and {level!r}, which count as two categories."
                )
                return
