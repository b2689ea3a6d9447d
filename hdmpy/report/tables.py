"""Models side by side, for papers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hdmpy.messages import check_count, nearest
from hdmpy.report import markup, models

FOOTER = (
    "N",
    "Candidates",
    "Selected",
    "Fixed effects",
    "Standard errors",
    "Clustered by",
    "Safeguard",
)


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
        *lines, end = markup.as_latex(self._rows).splitlines()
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
    stars: Sequence[float] = (0.1, 0.05, 0.01),
    digits: int = 3,
) -> Table:
    """Put fitted models side by side, with standard errors in brackets.

    Parameters
    ----------
    results : list or dict
        Results of hdmpy, statsmodels or linearmodels. A dict's keys head the columns.
    terms : list of str, optional
        The coefficients to show. By default, all.
    labels : dict, optional
        Other names for terms and outcomes.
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
    fits, labels = models.named(results), labels or {}
    tables = [models.coefficients(result) for result in fits.values()]
    known = list(dict.fromkeys(name for found in tables for name in found.index))
    body = []
    for term in known if terms is None else [terms] if isinstance(terms, str) else terms:
        if term not in known:
            raise ValueError(
                f"No model has the term {term!r}. The nearest are {nearest(term, known)}."
            )
        cells = [_cells(found, term, stars, digits) for found in tables]
        body += [[labels.get(term, term), *(c[0] for c in cells)], ["", *(c[1] for c in cells)]]
    outcomes = [labels.get(name, name) for name in map(models.outcome, fits.values())]
    facts = [models.statistics(result) for result in fits.values()]
    foot = [[row, *(found.get(row, "") for found in facts)] for row in FOOTER]
    legend = ", ".join(
        f"{'*' * k} p<{level:g}" for k, level in enumerate(sorted(stars)[::-1], start=1)
    )
    return Table(
        [["", *fits], ["Outcome", *outcomes]],
        [row for row in body if any(row)],
        [row for row in foot if any(row[1:])],
        f"Standard errors in brackets. {legend}".strip(),
    )


def _cells(found: pd.DataFrame, term: str, stars: Sequence[float], digits: int) -> tuple[str, str]:
    if term not in found.index:
        return "", ""
    estimate, error, pvalue = found.loc[term].to_numpy()[:3]
    if pd.isna(estimate):
        return "not identified", ""
    marks = "*" * sum(pvalue < level for level in stars)
    return markup.number(estimate, digits) + marks, f"({markup.number(error, digits)})" * pd.notna(
        error
    )
