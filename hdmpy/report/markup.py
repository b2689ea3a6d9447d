"""Tables of text in each output format, with users' names kept intact and inert."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from statsmodels.iolib.table import SimpleTable

Rows = Sequence[Sequence[str]]

LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}  # Else options of the line break before them.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\n": " ",
    }
)
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?\**")


def latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(LATEX))


def number(value: float, digits: int = 4) -> str:
    """A fixed number of decimals, unless that would hide the value."""
    if value != value:
        return "nan"
    plain = value == 0 or 10.0 ** -min(digits, 3) <= abs(value) < 1e6
    decimals = digits if abs(value) < 1000 else min(digits, 1)
    return f"{value:.{decimals}f}" if plain else f"{value:.{max(digits - 2, 1)}e}"


def simple_table(rows: Rows, header: bool, escape: Callable[[str], str] = str) -> "SimpleTable":
    """The first column labels the rows; with `header`, the first row labels the columns."""
    from statsmodels.iolib.table import SimpleTable

    cells = [[escape(cell) for cell in row] for row in rows]
    body = cells[1:] if header else cells
    body = body or [[""] * len(cells[0])]
    table = SimpleTable(
        [row[1:] for row in body], cells[0][1:] if header else None, [row[0] for row in body]
    )
    table.output_formats["latex"].update(replacements={}, stub="%s", header="%s", header_align="r")
    table.output_formats["latex"].update(data_aligns="r" if header else "l", empty_cell="")
    return table


def as_html(rows: Rows, header: bool = True) -> str:
    # The span stops a notebook from reading dollar signs as mathematics.
    text = simple_table(rows, header, lambda cell: html.escape(cell).replace("$", "<span>$</span>"))
    return text.as_html()


def as_latex(rows: Rows, centred: bool = False) -> str:
    """`centred` is as a journal sets estimates: with true minus signs, and raised stars."""
    table = simple_table(rows, True, _typeset if centred else latex)
    if centred:
        table.output_formats["latex"].update(header_align="c", data_aligns="c")
    return table.as_latex_tabular(center=False)


def _typeset(cell: str) -> str:
    if not NUMBER.fullmatch(cell):
        return latex(cell)
    digits = cell.rstrip("*")
    stars = rf"\rlap{{$^{{{cell[len(digits) :]}}}$}}" if digits != cell else ""
    return re.sub("^-", "$-$", digits) + stars


def as_markdown(rows: Rows) -> str:
    def escape(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(cell, quote=False)).replace(
            "\n", " "
        )

    lines = [[escape(cell) for cell in row] for row in rows]
    lines.insert(1, [":--"] + ["--:"] * (len(rows[0]) - 1))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_csv(rows: Rows) -> str:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{c}" if re.match(r"\s*[-=+@]", c) and not NUMBER.fullmatch(c) else c for c in row]
        for row in rows
    )
    return text.getvalue()
