"""The examples and the code in the docs run, and the README shows what the code prints."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


def files(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.public_data] * ('fetch("' in text))
        for path in paths
        if "\nimport hdmpy" in (text := path.read_text(encoding="utf-8"))
    ]


def fenced(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("path", files("examples/**/*.py"))
def test_example(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) > 3 and not re.search(r"\bnan\b", printed, re.IGNORECASE)


@pytest.mark.parametrize("path", files("docs/*.md", "README.md"))
def test_page(path, capsys):
    scope = {}
    exec("\n".join(fenced(path, "python")), scope)
    pyplot.close("all")
    assert "hdmpy" in scope
    printed = capsys.readouterr().out
    assert all(shown in printed for shown in fenced(path, "console"))


@pytest.mark.parametrize(
    "path", [*ROOT.glob("docs/*.md"), *ROOT.glob("*.md")], ids=lambda p: p.name
)
def test_tables_have_even_rows(path):
    """GitHub ends a cell at every unescaped bar, even inside code."""
    for table in re.findall(r"(?:^\|.*\n)+", path.read_text(encoding="utf-8"), re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table
