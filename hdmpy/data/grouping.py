"""The levels of fixed effects and clusters on the sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.data.factors import Factors
from hdmpy.formula.terms import Term, label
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
    if any(part.contrasts is not None for part in parts):
        raise ValueError(f"{label(term)} only sorts the rows into groups, so it takes no contrast.")
    if len(parts) == 1:
        return Grouping(term, parts[0].levels), parts[0].codes
    codes = parts[0].codes
    for part in parts[1:]:
        codes = pd.factorize(codes * len(part.levels) + part.codes, sort=True)[0]
    example = np.empty(codes.max() + 1, dtype=np.intp)
    example[codes] = np.arange(len(codes))
    levels, places = [part.levels for part in parts], [part.codes[example] for part in parts]
    return Grouping(term, pd.MultiIndex(levels, places, names=term)), codes


def known_codes(factors: Factors, levels: Grouping) -> Index:
    """Each row's place among levels that were found before."""
    found, codes = grouping(factors, levels.term)
    known = levels.index.get_indexer(found.index)
    if (known < 0).any():
        unseen = listing(found.index[known < 0].tolist())
        raise ValueError(f"{label(levels.term)} has levels that the model has not seen: {unseen}.")
    return known[codes]
