"""Models side by side, for papers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.messages import check_choice, check_count, check_flags
from hdmpy.report import markup, models

FOOTER = (
    "N",
    "Candidates",
    "Selected",
    "Candidate instruments",
    "Instruments",
    "Fixed effects",
    "Standard errors",
    "Clustered by",
    "Safeguard",
)
BESIDE_INSTRUMENTS = {"Candidates": "Candidate controls", "Selected": "Selected controls"}
STATISTICS = {
    "control_mean": "Control mean",
    "outcome_mean": "Outcome mean",
    "rsquared": "R-squared",
    "first_stage_F": "First-stage F",
}


@dataclass(frozen=True, repr=False)
class Table:
    """A regression table. It prints as text and shows as HTML in a notebook."""

    _head: markup.Rows
    _body: markup.Rows
    _foot: markup.Rows
    _note: str

    @property
    def _rows(self) -> markup.Rows:
        return [*self._head, *self._body, *self._foot]

    def to_frame(self) -> pd.DataFrame:
        """The cells as text."""
        header, *rows = self._rows
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header[1:])

    def _ruled(self, lines: list[str], first_row: int, rule: str) -> str:
        """Draw rules above the coefficients and above the statistics."""
        for row in (1 + len(self._body), 1):
            lines.insert(first_row + row, rule)
        return "\n".join(lines)

    def to_text(self) -> str:
        table = markup.simple_table(self._rows, True).as_text(
            colsep="   ", header_align="r", header_dec_below=None
        )
        lines = table.splitlines()
        return self._ruled(lines, 2, "-" * len(lines[0])) + "\n" + self._note

    def to_markdown(self) -> str:
        return markup.as_markdown(self._rows) + "\n\n" + self._note.replace("*", r"\*")

    def to_html(self) -> str:
        return markup.as_html(self._rows) + f"\n<p>{self._note.replace('<', '&lt;')}</p>"

    def to_latex(self) -> str:
        """A tabular that needs the booktabs package."""
        *lines, end = markup.as_latex(self._rows, centred=True).splitlines()
        lines.remove(r"\midrule")
        note = markup.latex(self._note)
        lines.append(rf"\multicolumn{{{len(self._head[0])}}}{{l}}{{\footnotesize {note}}}")
        return self._ruled([*lines, end], 3, r"\midrule")

    def to_csv(self) -> str:
        return markup.as_csv(self._rows)

    __repr__ = to_text
    _repr_html_ = to_html


def table(
    results: Sequence[Any] | Mapping[str, Any],
    *,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    stats: Sequence[str] = (),
    rows: Mapping[str, Sequence[Any]] | None = None,
    omit: Sequence[str] = (),
    ratios: bool = False,
    stars: Sequence[float] = (0.1, 0.05, 0.01),
    digits: int = 3,
) -> Table:
    """Put fitted models side by side, with standard errors in brackets.

    Parameters
    ----------
    results : list or dict
        Results of hdmpy, statsmodels, linearmodels or pyfixest. A dict's keys head the columns.
        Several outcomes get a column each.
    terms : list of str, optional
        The coefficients to show. By default all, but of a first stage or reduced form only the
        instruments'.
    labels : dict, optional
        Other names for terms, outcomes and the rows at the foot.
    stats : list of {"control_mean", "outcome_mean", "rsquared", "first_stage_F"}
        Further rows. The control mean is the outcome's where every binary treatment, or else
        instrument, is off. A model that lacks one gets a blank.
    rows : dict, optional
        Your own rows, each with a text or number for every column.
    omit : list of str
        Rows at the foot to leave out, such as "Candidates".
    ratios : bool
        Show odds or rate ratios, with errors from the delta method. The stars test a ratio of one.
    stars : sequence of float
        A star for each of these levels that the p-value is below.
    digits : int
        Decimals.

    Returns
    -------
    Table
        With ``to_text``, ``to_markdown``, ``to_latex``, ``to_html``, ``to_csv`` and ``to_frame``.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(500)
    >>> fit = hdmpy.pdslasso("earnings ~ age + tickets + earnings_1", data, treatment="prize")
    >>> hdmpy.table({"Double selection": fit}).to_frame().loc["N", "Double selection"]
    '500'
    """
    check_count("digits", digits, 0)
    check_flags(ratios=ratios)
    fits, labels = models.named(results, by_outcome=True), labels or {}
    readings = [models.read(result) for result in fits.values()]
    if ratios:
        readings = list(map(models.exponentiated, readings))
    body = []
    for term in models.chosen_terms(readings, terms):
        cells = [_cells(own, term, terms is None, stars, digits) for own in readings]
        body += [[labels.get(term, term), *(c[0] for c in cells)], ["", *(c[1] for c in cells)]]

    outcomes = [labels.get(own.outcome, own.outcome) for own in readings]
    foot = _statistics(readings, stats, digits) | _facts(readings, omit)
    foot |= _own_rows(rows or {}, len(fits), digits)
    legend = ", ".join(
        f"{'*' * k} p<{level:g}" for k, level in enumerate(sorted(stars)[::-1], start=1)
    )
    return Table(
        [["", *fits], ["Outcome", *outcomes]],
        [row for row in body if any(row)],
        [[labels.get(name, name), *cells] for name, cells in foot.items()],
        f"{'Ratios, with standard' if ratios else 'Standard'} errors in brackets. {legend}".strip(),
    )


def _cells(
    reading: models.Reading, term: str, is_default: bool, stars: Sequence[float], digits: int
) -> tuple[str, str]:
    if term not in (reading.shown if is_default else reading.coefficients.index):
        return "", ""
    estimate, error, pvalue = reading.coefficients.loc[term].to_numpy()[:3]
    if pd.isna(estimate):
        return "not identified", ""
    marks = "*" * sum(pvalue < level for level in stars)
    below = "" if pd.isna(error) else f"({markup.number(error, digits)})"
    return markup.number(estimate, digits) + marks, below


def _statistics(
    readings: Sequence[models.Reading], stats: Sequence[str], digits: int
) -> dict[str, list[str]]:
    rows = {}
    for name in [stats] if isinstance(stats, str) else stats:
        check_choice("stats", name, STATISTICS)
        decimals = min(digits, 1) if name == "first_stage_F" else digits
        values = [own.statistics.get(name, np.nan) for own in readings]
        rows[STATISTICS[name]] = ["" if pd.isna(v) else markup.number(v, decimals) for v in values]
    return rows


def _facts(readings: Sequence[models.Reading], omit: Sequence[str]) -> dict[str, list[str]]:
    rows = {name: [own.facts.get(name, "") for own in readings] for name in FOOTER}
    if any(rows["Instruments"]):
        rows = {BESIDE_INSTRUMENTS.get(name, name): cells for name, cells in rows.items()}
    for name in [omit] if isinstance(omit, str) else omit:
        check_choice("omit", name, [*FOOTER, *BESIDE_INSTRUMENTS.values()])
        rows.pop(name if name in rows else BESIDE_INSTRUMENTS.get(name, name), None)
    return {name: cells for name, cells in rows.items() if any(cells)}


def _own_rows(rows: Mapping[str, Sequence[Any]], count: int, digits: int) -> dict[str, list[str]]:
    for name, values in rows.items():
        if not pd.api.types.is_list_like(values) or len(values) != count:
            raise ValueError(
                f"The row {name!r} needs a list of {count} values, one for each column."
            )
    return {str(name): [_text(value, digits) for value in values] for name, values in rows.items()}


def _text(value: Any, digits: int) -> str:
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "Yes" if value else "No"
    if isinstance(value, Integral):
        return str(value)
    return f"{float(value):.{digits}f}" if isinstance(value, Real) else str(value)
