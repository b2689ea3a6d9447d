"""The one sample mask, fixed before any transform learns from the data."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.columns import Columns
from hdmpy.data.encodings import Gap
from hdmpy.data.factors import Factors, matrix_labels
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term
from hdmpy.messages import BadRows, listing, warn

COSTLY = 0.1  # Gaps in candidates get a warning once they cost this share of the rows.


@dataclass(frozen=True, eq=False)
class Missing:
    """The rows that lack a column, one column of a matrix, or a call such as lag(x)."""

    variable: str
    place: int | None
    rows: Array


@dataclass(frozen=True, eq=False)
class Mask:
    """The rows lost to each column, the indicators of filled gaps, and reasons for doubt.

    `alone` holds, for each outcome, the number of rows that it would have without the others.
    """

    alone: Counter[str]
    lost: dict[str, int]
    indicators: list[Term]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Tally:
    """What gaps cost. The tallies of the data's parts add up.

    Attributes
    ----------
    lacking, among_used : by label, the rows that lack it: of all, and of those that are used.
    sources : each such label's variable, and its place there if that is a matrix.
    alone : as in `Mask`.
    used, usable : the rows that are used, and those that would be if no candidate had gaps.
    """

    lacking: Counter[str]
    among_used: Counter[str]
    sources: dict[str, tuple[str, int | None]]
    alone: Counter[str]
    weightless: int
    used: int
    usable: int

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            lacking=self.lacking + other.lacking,
            among_used=self.among_used + other.among_used,
            sources=self.sources | other.sources,
            alone=self.alone + other.alone,
            weightless=self.weightless + other.weightless,
            used=self.used + other.used,
            usable=self.usable + other.usable,
        )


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


def _in_candidates(
    roles: Roles, factors: Factors, sources: Mapping[str, tuple[str, int | None]]
) -> tuple[set[str], set[str]]:
    """The labels that only candidates need, and those that only candidate controls do."""
    if not sources:
        return set(), set()

    def not_needed_by(terms: list[Term]) -> set[str]:
        needed = {name for term in terms for factor in term for name in factors.needs(factor)}
        return {label for label, (variable, _) in sources.items() if variable not in needed}

    essential = [*roles.grouping_terms, *roles.unpenalised_terms]
    return not_needed_by(essential), not_needed_by([*essential, *roles.instruments.values()])


def choose_rows(roles: Roles, factors: Factors, columns: Columns, fill: bool) -> Tally:
    """Set the rows to use. With `fill`, a row stays if it lacks only candidate controls."""
    present, tally, filled = _rows_with(roles, factors, columns, fill)
    alone = Counter(dict.fromkeys(roles.outcomes, tally.used))
    needs = (name for outcome in roles.outcomes for name in factors.needs(outcome))
    if len(roles.outcomes) > 1 and any(str(name) in tally.sources for name in needs):
        for outcome in roles.outcomes:
            own = replace(roles, outcomes=[outcome])
            alone[outcome] = _rows_with(own, factors, columns, fill)[1].used
    factors.rows = None if present.all() else np.flatnonzero(present)
    factors.memory.filled = filled
    return replace(tally, alone=alone)


def _rows_with(
    roles: Roles, factors: Factors, columns: Columns, fill: bool
) -> tuple[Array, Tally, set[str]]:
    """Whether each row has what the roles need, what the others lack, and the variables to fill."""
    nobs = factors.table.nobs
    gaps = find_gaps(factors, [*roles.grouping_terms, *columns.other_terms], columns)
    sources = {label: (gap.variable, gap.place) for label, gap in gaps.items()}
    in_candidates, in_controls = _in_candidates(roles, factors, sources)
    filled = in_controls if fill else set()

    present = complete((gap for label, gap in gaps.items() if label not in filled), nobs)
    usable = complete((gap for label, gap in gaps.items() if label not in in_candidates), nobs)
    weightless = np.zeros(nobs, dtype=bool)
    if "weights" in roles.columns and present.any():
        weightless = _weightless(factors, roles.columns["weights"], present)
        present, usable = present & ~weightless, usable & ~weightless

    tally = Tally(
        lacking=Counter({label: int(gap.rows.sum()) for label, gap in gaps.items()}),
        among_used=Counter({label: int(gaps[label].rows[present].sum()) for label in filled}),
        sources=sources,
        alone=Counter(),
        weightless=int(np.count_nonzero(weightless)),
        used=int(np.count_nonzero(present)),
        usable=int(np.count_nonzero(usable)),
    )
    return present, tally, {gaps[label].variable for label in filled}


def mask_of(tally: Tally, roles: Roles, factors: Factors, fill: bool) -> Mask:
    """What the choice of rows means for the model. Labels keep the order of `tally.sources`."""
    in_candidates, in_controls = _in_candidates(roles, factors, tally.sources)
    filled = in_controls if fill else set()
    factors.memory.filled = {tally.sources[label][0] for label in filled}
    lost = {label: tally.lacking[label] for label in tally.sources if label not in filled}
    if tally.weightless:
        lost["zero weight"] = tally.weightless
    check_enough_rows(tally.used, lost)

    notes = []
    if tally.used < (1 - COSTLY) * tally.usable:
        costly = sorted(in_candidates - filled, key=lambda k: (-lost[k], k))
        if costly[0] in in_controls:
            advice = 'missing="indicator" keeps those rows.'
        else:
            advice = "Leave those instruments out, or fill their gaps in the data."
        notes.append(
            f"Gaps in candidates ({listing(costly, 3)}) cost {tally.usable - tally.used:,} of "
            f"{tally.usable:,} rows. {advice}"
        )
        warn(notes[-1])
    indicators: list[Term] = [
        (Gap.of(label, *source),)
        for label, source in tally.sources.items()
        if tally.among_used[label]
    ]
    return Mask(tally.alone, lost, indicators, notes)


def _weightless(factors: Factors, column: str, present: Array) -> Array:
    """The rows whose weight is zero."""
    weights = factors.on(np.flatnonzero(present)).vector(column, "weight")
    if (weights < 0).any():
        raise BadRows(f"The weights {column!r} are negative in ", int((weights < 0).sum()), ".")
    weightless = present.copy()
    weightless[present] = weights == 0
    return weightless


def check_enough_rows(used: int, lost: Mapping[str, int]) -> None:
    if used >= 2:
        return
    message = "The data has " + ("only one complete row." if used else "no complete rows.")
    if lost:
        worst = sorted(lost, key=lost.__getitem__, reverse=True)
        message += f" Rows missing: {listing([f'{label} ({lost[label]:,})' for label in worst])}."
    raise ValueError(message)
