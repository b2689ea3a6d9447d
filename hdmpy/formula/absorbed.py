"""Fixed effects and clusters: fixest's syntax for them, and their levels on the sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.formula.factors import Factors
from hdmpy.formula.syntax import split, split_subscript
from hdmpy.formula.terms import Term, Terms, key, label
from hdmpy.matrix.effects import FixedEffect


@dataclass(frozen=True)
class Absorbed:
    """`id` is an intercept for each level, `id[t]` adds a slope, and `id[[t]]` is that alone."""

    term: Term
    slopes: tuple[str, ...] = ()
    has_intercept: bool = True

    def __str__(self) -> str:
        if not self.slopes:
            return label(self.term)
        inside = ", ".join(self.slopes)
        return label(self.term) + (f"[{inside}]" if self.has_intercept else f"[[{inside}]]")

    @property
    def labels(self) -> list[str]:
        """A name for each set of coefficients, as fixest gives them."""
        slopes = [f"{label(self.term)}[[{slope}]]" for slope in self.slopes]
        return [label(self.term), *slopes] if self.has_intercept else slopes

    def on(self, factors: Factors, codes: Index) -> FixedEffect:
        slopes = tuple(factors.vector(slope, "slope variable") for slope in self.slopes)
        return FixedEffect(codes, slopes, self.has_intercept)


def parse_effects(
    text: str, groups_of: Callable[[str], Terms], column_of: Callable[[str], str]
) -> list[Absorbed]:
    """What follows |. `groups_of` expands a sum of groupings, and `column_of` reads one slope."""
    plain, sloped = [], []
    for _, summand in split(text, "+"):
        groups, inside = split_subscript(summand)
        if inside is None:
            plain.append(summand)
            continue
        is_slope_only = inside.startswith("[") and inside.endswith("]")
        variables = split(inside[1:-1] if is_slope_only else inside, ",")
        slopes = tuple(column_of(variable) for _, variable in variables)
        sloped += [Absorbed(t, slopes, not is_slope_only) for t in groups_of(groups).values()]

    merged = {k: Absorbed(term) for k, term in groups_of(" + ".join(plain)).items()}
    for effect in sloped:  # One factor's intercepts and slopes are eliminated together.
        known = merged.get(key(effect.term), effect)
        slopes = tuple(dict.fromkeys(known.slopes + effect.slopes))
        has_intercept = known.has_intercept or effect.has_intercept
        merged[key(effect.term)] = Absorbed(known.term, slopes, has_intercept)
    return list(merged.values())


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
