"""The one sample mask, fixed before any transform learns from the data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.columns import Columns
from hdmpy.data.encodings import Gap
from hdmpy.data.factors import Factors, matrix_labels
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term
from hdmpy.messages import counted, listing, warn

COSTLY = 0.1  # Gaps in candidates get a warning once they cost this share of the rows.


@dataclass(frozen=True, eq=False)
class Missing:
    """The rows that lack a column, one column of a matrix, or a call such as lag(x)."""

    variable: str
    place: int | None
    rows: Array


@dataclass(frozen=True, eq=False)
class Mask:
    """The rows lost to each column, the indicators of filled gaps, and reasons for doubt."""

    lost: dict[str, int]
    indicators: list[Term]
    notes: list[str]


def find_gaps(
    factors: Factors, terms: Iterable[Term], columns: Columns | None = None
) -> dict[str, Missing]:
    """By label, the gaps in all that these terms, and the columns read in bulk, need."""
    table, gaps = factors.table, {}
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        for name, rows in factors.needs(factor).items():
            if rows is not None:
                gaps[str(name)] = Missing(name, None, rows)
            elif name in table.matrices:
                labels = matrix_labels(name, table.matrices[name])
                for place, lacking in table.matrix_gaps(name).items():
                    gaps[labels[place]] = Missing(name, place, lacking)
            else:
                gaps[name] = Missing(name, None, table.gaps(name))
    for label, (variable, column, values) in columns.suspects.items() if columns else ():
        gaps[label] = Missing(variable, column, np.isnan(values))
    return {label: gap for label, gap in gaps.items() if gap.rows.any()}


def complete(gaps: Iterable[Missing], nobs: int) -> Array:
    """Whether each row has none of these gaps."""
    present = np.ones(nobs, dtype=bool)
    for gap in gaps:
        present &= ~gap.rows
    return present


def fix_sample(roles: Roles, factors: Factors, columns: Columns, fill: bool) -> Mask:
    """Set the rows to use. With `fill`, a row stays if it lacks only candidate controls."""
    nobs = factors.table.nobs
    gaps = find_gaps(factors, [*roles.grouping_terms, *columns.other_terms], columns)
    lost = {label: int(gap.rows.sum()) for label, gap in gaps.items()}

    def not_needed_by(terms: list[Term]) -> dict[str, Missing]:
        needed = {name for term in terms for factor in term for name in factors.needs(factor)}
        return {label: gap for label, gap in gaps.items() if gap.variable not in needed}

    essential = [*roles.grouping_terms, *roles.unpenalised_terms]
    in_candidates = not_needed_by(essential) if gaps else {}
    in_controls = not_needed_by([*essential, *roles.instruments.values()]) if gaps else {}
    filled = in_controls if fill else {}
    present = complete((gap for label, gap in gaps.items() if label not in filled), nobs)
    usable = complete((gap for label, gap in gaps.items() if label not in in_candidates), nobs)

    if "weights" in roles.columns and present.any():
        weightless = _weightless(factors, roles.columns["weights"], present)
        if weightless.any():
            lost["zero weight"] = int(weightless.sum())
            present, usable = present & ~weightless, usable & ~weightless
    lost = {label: count for label, count in lost.items() if label not in filled}
    _check_enough_rows(present, lost)
    factors.rows = None if present.all() else np.flatnonzero(present)
    factors.memory.filled = {gap.variable for gap in filled.values()}

    notes = []
    if present.sum() < (1 - COSTLY) * usable.sum():
        costly = sorted(in_candidates.keys() - filled.keys(), key=lambda k: (-lost[k], k))
        if costly[0] in in_controls:
            advice = 'missing="indicator" keeps those rows.'
        else:
            advice = "Leave those instruments out, or fill their gaps in the data."
        notes.append(
            f"Gaps in candidates ({listing(costly, 3)}) cost {usable.sum() - present.sum():,} of "
            f"{usable.sum():,} rows. {advice}"
        )
        warn(notes[-1])
    indicators: list[Term] = [
        (Gap.of(label, gap.variable, gap.place),)
        for label, gap in filled.items()
        if gap.rows[present].any()
    ]
    return Mask(lost, indicators, notes)


def _weightless(factors: Factors, column: str, present: Array) -> Array:
    """The rows whose weight is zero."""
    weights = factors.on(np.flatnonzero(present)).vector(column, "weight")
    if (weights < 0).any():
        negative = counted(int((weights < 0).sum()), "row")
        raise ValueError(f"The weights {column!r} are negative in {negative}.")
    weightless = present.copy()
    weightless[present] = weights == 0
    return weightless


def _check_enough_rows(present: Array, lost: dict[str, int]) -> None:
    if present.sum() >= 2:
        return
    message = "The data has " + ("only one complete row." if present.any() else "no complete rows.")
    if lost:
        worst = sorted(lost, key=lost.__getitem__, reverse=True)
        message += f" Rows missing: {listing([f'{label} ({lost[label]:,})' for label in worst])}."
    raise ValueError(message)
