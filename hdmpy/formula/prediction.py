"""A fitted equation applied to new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index
from hdmpy.formula.columns import Columns
from hdmpy.formula.factors import Factors
from hdmpy.formula.mask import complete, find_gaps
from hdmpy.formula.memory import Memory
from hdmpy.formula.table import Table
from hdmpy.formula.terms import Term, label
from hdmpy.matrix.errors import independent
from hdmpy.matrix.sample import Sample
from hdmpy.messages import listing


@dataclass(frozen=True, eq=False)
class Grouping:
    """The levels of a fixed effect or clustering."""

    term: Term
    index: pd.Index


def grouping(factors: Factors, term: Term) -> tuple[Grouping, Index]:
    """The combinations of a term's factors that occur, and each row's."""
    parts = [factors.groups(factor) for factor in term]
    if any((part.codes < 0).any() for part in parts):
        raise ValueError(f"{label(term)} is undefined on some rows.")
    if len(parts) == 1:
        return Grouping(term, parts[0].levels), parts[0].codes
    shape = [len(part.levels) for part in parts]
    codes, cells = pd.factorize(
        np.ravel_multi_index([part.codes for part in parts], shape), sort=True
    )
    index = pd.MultiIndex(
        [part.levels for part in parts], np.unravel_index(cells, shape), names=term
    )
    return Grouping(term, index), codes


@dataclass(frozen=True, eq=False)
class Predictor:
    """Coefficients by label, with the terms and transforms that make their columns."""

    terms: Sequence[Term]
    reduced: Mapping[Term, frozenset[str]]
    memory: Memory
    labels: list[str]
    coef: Array
    effects: list[tuple[Grouping, Array]]

    def __call__(self, data: Any) -> pd.Series:
        table = Table(data)
        factors = Factors(table, self.memory, self.memory.context)
        columns = Columns(self.terms, self.reduced, factors)
        absorbed = [levels.term for levels, _ in self.effects]
        gaps = find_gaps(factors, [*columns.other_terms, *absorbed], columns)
        bulk = (
            columns.suspects.keys() - self.labels - find_gaps(factors, columns.other_terms).keys()
        )
        needed = (
            gap for k, gap in gaps.items() if gap[0] not in self.memory.filled and k not in bulk
        )
        present = complete(needed, table.nobs)
        predicted = np.full(table.nobs, np.nan)
        if present.any():
            factors.rows = None if present.all() else np.flatnonzero(present)
            predicted[present] = self._on(factors, columns)
        return pd.Series(predicted, table.index)

    def _on(self, factors: Factors, columns: Columns) -> Array:
        columns.evaluate()
        place = {name: k for k, name in enumerate(columns.names)}
        if absent := [name for name in self.labels if name not in place]:
            raise ValueError(f"The new data does not give the columns {listing(absent)}.")
        ids = np.array([place[name] for name in self.labels], dtype=np.intp)
        sample = Sample(columns, np.ones(factors.nobs), independent(factors.nobs))
        predicted = sample.combine(ids, self.coef)
        for fitted, values in self.effects:
            found, codes = grouping(factors, fitted.term)
            known = fitted.index.get_indexer(found.index)
            if (known < 0).any():
                unseen = listing(found.index[known < 0].tolist())
                raise ValueError(
                    f"{label(fitted.term)} has levels that the model has not seen: {unseen}."
                )
            predicted += values[known[codes]]
        return predicted
