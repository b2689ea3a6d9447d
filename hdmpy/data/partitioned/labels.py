"""The distinct labels of a column, gathered from the parts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdmpy.arrays import Index


@dataclass(frozen=True, eq=False)
class Labels:
    """Each label once, with its number of rows. Those of the parts add up.

    Attributes
    ----------
    most : the number past which they are refused.
    """

    name: str
    values: pd.Series
    counts: Index
    most: int

    @classmethod
    def of(cls, name: str, series: pd.Series, most: int, counts: Index | None = None) -> Labels:
        is_present = series.notna().to_numpy()
        try:
            codes, distinct = pd.factorize(series[is_present])
        except TypeError:
            raise ValueError(f"{name} holds lists.") from None
        if len(distinct) > most:
            raise too_many(f"The levels of {name}", most)
        counts = np.bincount(codes, None if counts is None else counts[is_present])
        return cls(name, pd.Series(distinct), counts.astype(np.intp), most)

    def __add__(self, other: Labels) -> Labels:
        if not (len(self.values) and len(other.values)):
            return self if len(self.values) else other
        both = [self.values, other.values]
        if all(isinstance(own.dtype, pd.CategoricalDtype) for own in both):
            is_same = self.values.dtype == other.values.dtype
            values = pd.Series(pd.api.types.union_categoricals(both, ignore_order=not is_same))
        else:
            values = pd.concat(both, ignore_index=True)
        return self.of(self.name, values, self.most, np.append(self.counts, other.counts))


def too_many(what: str, most: int) -> ValueError:
    return ValueError(
        f"{what} are more than {most:,}. With a Dask DataFrame, a table of them by the formula's "
        "columns must fit in the memory of the process that calls the estimator. Use coarser "
        "groups or fewer candidates, or call it on a larger machine."
    )
