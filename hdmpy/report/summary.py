"""The printed summary."""

import textwrap

import pandas as pd
from statsmodels.iolib.summary import Summary

from hdmpy.report import markup
from hdmpy.report.account import Account

WIDTH = 80
LABEL = 20


class Report(Summary):
    """A statsmodels Summary whose tables are the facts, the coefficients and the findings."""

    def __init__(self, account: Account, coefficients: pd.DataFrame) -> None:
        super().__init__()
        self._title, self._facts = account.title, account.facts
        self._findings = [*account.findings, *(("Note", note) for note in account.notes)]
        self._rows = [["", *coefficients.columns]] + [
            [str(name), *map(_cell, coefficients.columns, values, strict=True)]
            for name, *values in coefficients.itertuples()
        ]
        self.tables = [markup.simple_table(rows, header) for rows, header in self._sections()]
        self.extra_txt = "\n".join(account.notes)

    def _sections(self) -> list[tuple[markup.Rows, bool]]:
        sections: list[tuple[markup.Rows, bool]]
        sections = [(self._facts, False), (self._rows, True), (self._findings, False)]
        return [(rows, header) for rows, header in sections if rows]

    def as_text(self) -> str:
        widths = [
            max(9, *(len(row[k]) + 2 for row in self._rows)) for k in range(1, len(self._rows[0]))
        ]
        stub = WIDTH - sum(widths)
        table = []
        for name, *cells in self._rows:
            *first, last = textwrap.wrap(name, WIDTH, drop_whitespace=False) or [""]
            table += first if len(last) <= stub else [*first, last]
            numbers = "".join(map(str.rjust, cells, widths, strict=True))
            table.append((last if len(last) <= stub else "").ljust(stub) + numbers)
        heavy, light = "=" * WIDTH, "-" * WIDTH
        lines = [self._title.center(WIDTH).rstrip(), heavy, *_labelled(self._facts), heavy]
        lines += [table[0], light, *table[1:], heavy]
        return "\n".join(lines + ([*_labelled(self._findings), heavy] if self._findings else []))

    def as_html(self) -> str:
        tables = [markup.as_html(rows, header) for rows, header in self._sections()]
        return "\n".join([f"<p><strong>{self._title}</strong></p>", *tables])

    def as_latex(self) -> str:
        """LaTeX that needs the booktabs package."""

        def paragraphs(rows: markup.Rows) -> str:
            lines = [r"\raggedright " + " & ".join(map(markup.latex, row)) + r" \\" for row in rows]
            opening = r"\begin{tabular}{p{0.2\linewidth}p{0.7\linewidth}}"
            return "\n".join([opening, *lines, r"\end{tabular}"])

        tables = [
            markup.as_latex(rows) if header else paragraphs(rows)
            for rows, header in self._sections()
        ]
        body = "\n\n\\medskip\n".join([rf"\textbf{{{self._title}}}", *tables])
        return f"\\begin{{center}}\n{body}\n\\end{{center}}"

    def as_csv(self) -> str:
        return markup.as_csv([[self._title], *self._facts, *self._rows, *self._findings])

    def __repr__(self) -> str:
        return self.as_text()


def _cell(column: str, value: float) -> str:
    return f"{value:.3f}" if column[0] in "tzP" and not abs(value) >= 1e5 else markup.number(value)


def _labelled(rows: markup.Rows) -> list[str]:
    """Each text wrapped beside its label; a long label gets a line of its own."""
    lines = []
    for label, text in rows:
        head = f"{label}:"
        if len(head) >= LABEL:
            lines += textwrap.wrap(head, WIDTH)
            head = ""
        lines += textwrap.wrap(
            text.replace(" ** ", "\0**\0"),  # Keeps a power on one line.
            WIDTH,
            initial_indent=head.ljust(LABEL),
            subsequent_indent=" " * LABEL,
            break_on_hyphens=False,
        )
    return [line.replace("\0", " ") for line in lines]
