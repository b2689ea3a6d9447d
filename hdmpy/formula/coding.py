"""Which dummies a product of categoricals needs, for full rank.

A categorical's dummies span the constant and its contrasts. So x:g:h spans four *blocks*: x, x:g,
x:h and x:g:h, with each categorical in contrasts. A term takes the blocks that no earlier term has.
Two blocks that differ by one categorical are then joined, with a dummy for each of its levels.
The columns and labels are formulaic's.
"""

from collections.abc import Callable, Collection
from itertools import combinations

from hdmpy.formula.terms import Term

Block = frozenset[str]
Coding = dict[str, bool]  # For each factor of some columns, whether it leaves out a base level.


def blocks_of(term: Term, is_categorical: Callable[[str], bool]) -> list[Block]:
    """The blocks that a term spans, from its numeric part up to the whole term."""
    categorical = [factor for factor in term if is_categorical(factor)]
    numeric = frozenset(term) - set(categorical)
    sizes = range(len(categorical) + 1)
    return [numeric | set(some) for size in sizes for some in combinations(categorical, size)]


def codings_of(term: Term, blocks: list[Block], contrasted: Collection[str]) -> list[Coding]:
    """The fewest sets of columns that span some blocks. `contrasted` factors keep their base."""
    codings: list[Coding] = []
    for block in blocks:
        coding = {factor: True for factor in term if factor in block}
        while joined := _partner(coding, codings, contrasted):
            codings.remove(joined[0])
            coding[joined[1]] = False
        codings.append(coding)
    return codings


def _partner(
    coding: Coding, others: list[Coding], contrasted: Collection[str]
) -> tuple[Coding, str] | None:
    """A coding that is this one without one factor's contrasts, and that factor."""
    for other in others:
        extra = coding.keys() - other.keys()
        if len(extra) == 1 and other.items() <= coding.items():
            (factor,) = extra
            if coding[factor] and factor not in contrasted:
                return other, factor
    return None
