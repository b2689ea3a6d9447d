"""Results of R hdm and of Stata's lassopack and pdslasso, and the data behind them."""

import importlib
import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest


def cases(tool, wanted):
    """A tool's cases as test parameters. Those on data files need HDMPY_REFERENCE."""
    found = json.loads(Path(__file__).with_name(f"{tool}.json").read_text())["cases"]
    return [
        pytest.param(c, id=c["id"], marks=[pytest.mark.public_data] * (".csv" in c["data"]))
        for c in found
        if wanted(c)
    ]


def case(tool, name):
    return cases(tool, lambda c: c["id"] == name)[0].values[0]


@cache
def _read(tool, name):
    if name.startswith("linearmodels"):
        return importlib.import_module(name).load()
    if name.startswith("statsmodels"):
        return importlib.import_module(name).load_pandas().data
    path = Path(os.environ["HDMPY_REFERENCE"], tool, "data", name)
    return pd.read_csv(path)


def load(tool, name):
    return _read(tool, name).copy()


def join(names):
    return " + ".join(f"`{name}`" for name in names) or "1"
