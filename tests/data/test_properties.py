"""Random formulas, roles and frames, against statsmodels on a matrix that formulaic built."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose

import hdmpy
from tests.helpers import simulate

# Each set of targets, and the model that it stands for.
TARGETS = {
    "d": "d",
    "d + d:m": "d*m",
    "d:m": "d*m",
    "d:m:p": "d*m*p",
    "d:g": "g + d:g",
    "d + d:g": "d*g",
    "d:g + d:h": "g + h + d:g + d:h",
    "g:h": "g*h",
    "h + h:m": "h*m",
    "I(d*m)": "I(d*m)",
}
KEPT = ["x2", "x2:x3", "C(k)", "x4:C(k)", "C(k):p", "np.exp(x5)", "poly(x6, 2)"]
CANDIDATES = ["x0", "x1", "x7", "x8", "x9", "I(x7**2)", "x8:x9", "np.abs(x9)"]
EFFECTS = {"": "", "id": "C(id)", "id + t": "C(id) + C(t)", "id[t]": "C(id) + C(id):t"}
FRAMES = [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, pl.from_pandas, pa.Table.from_pandas]


def draw(seed):
    rng = np.random.default_rng(seed)
    data = simulate(500, seed)
    data = data.assign(m=data.z9, p=1.0 * (data.z8 > 0), h=rng.choice(["u", "v"], 500))
    data["y"] += data.d * data.m / 4 + data.x7**2 / 2
    for name in rng.choice(["y", "x0", "x1", "x2", "m", "g", "w"], 3, replace=False):
        data.loc[rng.random(500) < 0.04, name] = None
    formula = "y ~ " + " + ".join(["x0", "x1", *rng.choice(CANDIDATES, 4)])
    effects = rng.choice(list(EFFECTS))
    options = {
        "treatment": str(rng.choice(list(TARGETS))),
        "keep": rng.choice(KEPT, rng.integers(3), replace=False).tolist(),
        "weights": [None, "w"][rng.integers(2)],
        "missing": ["drop", "indicator"][rng.integers(2)],
        "cov_type": ["nonrobust", "HC0"][rng.integers(2)],
    }
    frame = FRAMES[rng.integers(len(FRAMES))]
    return data.sample(frac=1, random_state=seed), formula, effects, options, frame


def fitted(data, formula, effects, options, frame):
    data = frame(data.reset_index(drop=True))
    return hdmpy.pdslasso(formula + f" | {effects}" * bool(effects), data, **options)


@pytest.mark.parametrize("seed", range(80))
def test_the_final_regression_is_the_model_that_was_written(seed):
    data, formula, effects, options, frame = draw(seed)
    fit = fitted(data, formula, effects, options, frame)

    whole = TARGETS[options["treatment"]]
    essential = " + ".join(["y", whole, *options["keep"], *["w"] * bool(options["weights"])])
    needed = essential if options["missing"] == "indicator" else f"{essential} + {formula[4:]}"
    names = [n for n in ("y", "x0", "x1", "x2", "m", "g", "w") if n in re.findall(r"\w+", needed)]
    rows = data.dropna(subset=names)
    marks = {f"gap_{name}": 1.0 * rows[name].isna() for name in ("x0", "x1")}
    rows = rows.fillna({"x0": 123.0, "x1": -7.0}).assign(**marks)
    controls = [
        re.sub(r"missing\((.*)\)", r"gap_\1", name)
        for name in fit.safeguard.added_controls + fit.selected_controls
    ]
    terms = [whole, *options["keep"], *controls, EFFECTS[effects]]
    matrix = pd.DataFrame(model_matrix(" + ".join(filter(None, terms)), rows))
    weights = rows.w if options["weights"] else 1
    expected = sm.WLS(rows.y, matrix, weights).fit(cov_type=options["cov_type"])

    assert_allclose(fit.resid, expected.resid, atol=1e-7)
    assert fit.df_resid == expected.df_resid
    assert_allclose(fit.params, expected.params[fit.params.index], 1e-6)
    assert_allclose(fit.bse, expected.bse[fit.params.index], 1e-6)


@pytest.mark.parametrize("seed", range(80, 140))
def test_shifts_change_nothing_under_products_and_gaps(seed):
    data, formula, effects, options, frame = draw(seed)
    shifts = {"x0": 1e5, "x1": -300, "t": 1990}
    if options["treatment"] != "I(d*m)":
        shifts |= {"d": 40, "m": 1000}
    shifted = data.assign(**{name: data[name] + shift for name, shift in shifts.items()})
    first, second = (fitted(d, formula, effects, options, frame) for d in (data, shifted))
    assert first.selected_controls == second.selected_controls
    assert_allclose(first.resid, second.resid, atol=1e-6)
    assert_allclose(first.tidy().iloc[-1, :2], second.tidy().iloc[-1, :2], 1e-5)
