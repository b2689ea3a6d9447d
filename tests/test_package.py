"""The package's structure: import direction, light imports and docstrings."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hdmpy

ROOT = Path(hdmpy.__file__).parent
LAYERS = ["arrays", "messages", "progress", "limits", "tolerances", "rows", "linalg", "formula"]
LAYERS += ["data", "solvers", "inference", "learners", "effects", "toolbox", "report", "results"]
LAYERS += ["api", "datasets"]
ON_ARRAYS_ALONE = {"rows", "linalg", "solvers", "inference", "learners", "effects"}
FUNCTIONS = [
    getattr(hdmpy, name) for name in hdmpy.__all__ if inspect.isfunction(getattr(hdmpy, name))
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def layer_of(module):
    """The scikit-learn estimators wrap public functions, and are the default of `learner=`."""
    return LAYERS.index(module.split(".")[1].replace("sklearn", "api"))


def test_imports_run_one_way():
    paths = [path for path in ROOT.rglob("*.py") if path.name != "__init__.py"]
    graph = {
        ".".join(p.relative_to(ROOT.parent).with_suffix("").parts): set(imports(p)) for p in paths
    }
    for module, names in graph.items():
        layer = layer_of(module)
        for name in names:
            if name.startswith("hdmpy."):
                assert layer_of(name) <= layer, f"{module} imports {name}"
            if LAYERS[layer] in ON_ARRAYS_ALONE:
                assert not name.startswith(("pandas", "formulaic")), f"{module} imports {name}"
    TopologicalSorter(graph).prepare()


def test_a_fit_imports_nothing_heavy():
    script = (
        "import sys, hdmpy;"
        "data = hdmpy.datasets.make_lottery(200);"
        "hdmpy.pdslasso('earnings ~ .', data, treatment='prize').tidy();"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "statsmodels", "linearmodels", "matplotlib", "sklearn", "tqdm"} & set(
        loaded
    )


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS, hdmpy.datasets.fetch, hdmpy.datasets.make_lottery, hdmpy.datasets.make_rollout],
)
def test_docstrings_name_every_parameter(function):
    section = inspect.getdoc(function).split("Parameters\n----------\n")[1].split("\nReturns")[0]
    named = re.findall(
        r"\w+", " ".join(line.split(" : ")[0] for line in section.splitlines() if line[:1] != " ")
    )
    assert sorted(named) == sorted(inspect.signature(function).parameters)
    assert ">>>" in function.__doc__


def described(function):
    """Each parameter's description."""
    section = inspect.getdoc(function).split("Parameters\n----------\n")[1].split("\nReturns")[0]
    entries = re.findall(r"^(\w.*?)(?: : .*)?\n((?:    .*\n)*)", section + "\n", re.MULTILINE)
    return {name: text for names, text in entries for name in names.split(", ")}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_keyword_is_two_hops_away(function):
    for name, text in described(function).items():
        if other := re.match(r"\s*As in `(\w+)`", text):
            assert function is not hdmpy.ivlasso
            assert "As in" not in described(getattr(hdmpy, other[1]))[name], name


def test_estimators_leave_the_rows_in_their_blocks():
    """Only random draws in memory, wide matrices and outside learners collect them."""
    allowed = {"row_order.py", "folds.py", "objective.py", "validation.py"}
    allowed |= {"outside.py", "learned.py"}
    for layer in ON_ARRAYS_ALONE - {"rows"}:
        for path in (ROOT / layer).rglob("*.py"):
            text = path.read_text(encoding="utf-8")
            assert path.name in allowed or not re.search(r"\.(collect|attach)\(", text), path


@pytest.mark.parametrize("name", [name for name in hdmpy.__all__ if name.endswith("Result")])
def test_methods_show_their_signatures(name):
    for _, method in inspect.getmembers(getattr(hdmpy, name), inspect.isfunction):
        assert inspect.signature(method).parameters
