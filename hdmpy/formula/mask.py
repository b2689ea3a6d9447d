"""The one sample mask, fixed before any transform learns from the data."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array
from hdmpy.formula.columns import Columns
from hdmpy.formula.encodings import Gap
from hdmpy.formula.expressions import Code, looks_back
from hdmpy.formula.factors import Factors, matrix_labels
from hdmpy.formula.model import Model
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term
from hdmpy.messages import counted, listing, warn

# By label: the variable, the place in it if it is a matrix, and the rows that lack it.
Gaps = dict[str, tuple[str, int | None, Array]]


def find_gaps(factors: Factors, terms: Iterable[Term], columns: Columns | None = None) -> Gaps:
    """The gaps in all that these terms, and the columns read in bulk, need."""
    table = factors.table
    gaps: Gaps = {}
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        for name in [] if isinstance(factor, Gap) else factors.variables(factor):
            if isinstance(factor, Code) and looks_back(factor):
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


def _indicator(label: str, variable: str, place: int | None) -> Term:
    gap = Gap(f"missing({label})")
    gap.variable, gap.column = variable, place
    return (gap,)


def fix_sample(
    model: Model,
    roles: Roles,
    factors: Factors,
    columns: Columns,
    groups: list[list[Term]],
    notes: list[str],
) -> tuple[dict[str, int], list[Term]]:
    """Set the rows to use. Returns the rows lost by column, and the gap indicators.

    `groups` holds the terms by role, the candidate controls first. A warning is added to `notes`.
    """
    table = factors.table
    essential = [(roles.outcome, *roles.columns.values()), *roles.effects, *roles.clusters]
    gaps = find_gaps(factors, [*essential, *columns.other_terms], columns)
    optional = {}
    if gaps:
        needed = [*essential, *(term for terms in groups[1:] for term in terms)]
        names = {
            name
            for term in needed
            for factor in term
            for name in [factor, *factors.variables(factor)]
        }
        optional = {k: gap for k, gap in gaps.items() if gap[0] not in names and gap[0] in table}
    present = complete((gap for k, gap in gaps.items() if k not in optional), table.nobs)
    lost = {label: int(gap[2].sum()) for label, gap in gaps.items()}

    if "weights" in roles.columns and present.any():
        weights = Factors(table, factors.memory, {})
        weights.rows = rows = np.flatnonzero(present)
        values = weights.vector(roles.columns["weights"], "weight")
        if (values < 0).any():
            negative = counted(int((values < 0).sum()), "row")
            raise ValueError(
                f"The weights {roles.columns['weights']!r} are negative in {negative}."
            )
        if not values.all():
            lost["zero weight"] = int((values == 0).sum())
            present[rows[values == 0]] = False

    indicators = []
    if model.missing == "indicator":
        factors.memory.filled = {gap[0] for gap in optional.values()}
        indicators = [
            _indicator(k, *gap[:2]) for k, gap in optional.items() if gap[2][present].any()
        ]
        lost = {label: count for label, count in lost.items() if label not in optional}
    elif optional:
        usable = present.sum()
        present &= complete(optional.values(), table.nobs)
        if 0 < present.sum() < 0.9 * usable:
            worst = listing(sorted(optional, key=lost.__getitem__, reverse=True), 3)
            notes.append(
                f"Gaps in candidate controls ({worst}) cost {usable - present.sum():,} of "
                f'{usable:,} rows. missing="indicator" keeps those rows.'
            )
            warn(notes[-1])
    if present.sum() < 2:
        worst = listing([f"{k} ({lost[k]:,})" for k in sorted(lost, key=lost.__getitem__)[::-1]])
        found = "only one complete row" if present.any() else "no complete rows"
        raise ValueError(f"The data has {found}." + f" Rows missing: {worst}." * bool(lost))
    factors.rows = None if present.all() else np.flatnonzero(present)
    return lost, indicators
