"""Reading the Stata cases."""

from decimal import Decimal

import pandas as pd
from pytest import approx

from tests import reference

ROLES = ("x", "treatments", "controls", "endogenous", "instruments", "partial", "unpenalized")


def prepare(case):
    """The case's complete rows, with a column for each product that it names."""
    spec, data = case["spec"], reference.load("stata", case["data"])
    names = [spec["y"], *(name for role in ROLES for name in spec.get(role, []))]
    products = {
        name: data[name.split("*")].prod(axis=1, skipna=False) for name in names if "*" in name
    }
    data = pd.concat([data, pd.DataFrame(products, data.index)], axis=1)
    for column, (low, high) in spec.get("rows", {}).items():
        data = data[data[column].between(low, high)]
    others = [*spec.get("partial_instruments", []), *spec.get("require_nonmissing", [])]
    return data.dropna(subset=[*names, *others, *[spec[k] for k in ("fold",) if k in spec]])


def model(spec, candidates, more=""):
    formula = f"{spec['y']} ~ {reference.join(candidates)}{more}"
    return (
        formula
        + " - 1" * (spec.get("intercept") is False)
        + f" | {spec.get('fe')}" * ("fe" in spec)
    )


def assert_printed(found, expected, gap=0.0, decimals=None):
    """Equal to one unit in the last printed digit, up to the ten that Stata's solver reaches."""
    last = Decimal(repr(expected)).as_tuple().exponent
    unit = 10.0 ** (last if decimals is None else min(last, -decimals))
    assert found == approx(expected, abs=1.001 * unit + gap, rel=1e-10), (found, expected)


def assert_coefficients(found, expected, case):
    for name, value in expected.items():
        # Seven significant digits are printed, and the files drop zeros at the end.
        decimals = 7 - len(str(int(abs(value))).lstrip("0"))
        gap = case.get("solver_gap", 0) * max(1, abs(value))
        assert_printed(found["Intercept" if name == "intercept" else name], value, gap, decimals)
