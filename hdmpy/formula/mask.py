"""The one sample mask, fixed before any transform learns from the data."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array
from hdmpy.formula.columns import Columns
from hdmpy.formula.expressions import Code, compiled
from hdmpy.formula.factors import Factors, Gap, matrix_labels
from hdmpy.formula.terms import Term

# By label: the variable, the place in it if it is a matrix, and the rows that lack it.
Gaps = dict[str, tuple[str, int | None, Array]]


def find_gaps(factors: Factors, terms: Iterable[Term], columns: Columns | None = None) -> Gaps:
    """The gaps in all that these terms, and the columns read in bulk, need."""
    table = factors.table
    gaps: Gaps = {}
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        for name in [] if isinstance(factor, Gap) else factors.variables(factor):
            if isinstance(factor, Code) and compiled(factor).looks_back:
                gaps[str(factor)] = (str(factor), None, factors.lag_gaps(factor))
            elif name not in table.matrices:
                gaps[name] = (name, None, table.gaps(name))
            elif sparse.issparse(matrix := table.matrices[name]):
                rows = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=table.nobs)
                gaps[f"{name}[:]"] = (f"{name}[:]", None, rows > 0)
            else:
                missing = np.isnan(np.asarray(matrix, dtype=float))
                for k, label in enumerate(matrix_labels(name, matrix)):
                    gaps[label] = (name, k, missing[:, k])
    for label, suspect in columns.suspects.items() if columns else ():
        gaps[label] = (*suspect[:2], np.isnan(suspect[2]))
    return {label: gap for label, gap in gaps.items() if gap[2].any()}


def complete(gaps: Iterable[tuple[str, int | None, Array]], nobs: int) -> Array:
    """Whether each row has none of these gaps."""
    present = np.ones(nobs, dtype=bool)
    for _, _, missing in gaps:
        present &= ~missing
    return present


def indicator(label: str, variable: str, place: int | None) -> Term:
    gap = Gap(f"missing({label})")
    gap.variable, gap.column = variable, place
    return (gap,)
