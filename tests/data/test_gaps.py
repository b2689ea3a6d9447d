"""Missing values: indicators, and terms that deal with their own gaps."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse

import hdmpy
from tests.helpers import CALLS, X, assert_same, simulate


@pytest.fixture
def data():
    data = simulate()
    data.loc[:59, "x0"] = np.nan
    return data


@pytest.mark.parametrize("name", CALLS)
def test_the_indicator_is_free_of_each_control_s_origin(name, data):
    data.loc[40:79, "g"] = None
    with pytest.warns(hdmpy.HdmWarning, match='80 of 300 rows. missing="indicator"'):
        CALLS[name](data, X + " + g")
    fit = CALLS[name](data, X + " + g", missing="indicator", weights="w")
    shifted = data.assign(x0=1e5 + data.x0)
    assert_same(fit, CALLS[name](shifted, X + " + g", missing="indicator", weights="w"), 1e-6)
    assert fit.nobs == 300 and fit.predict(data).notna().all()


@pytest.mark.parametrize("controls", [X, "x0 + x1", "I(2 * x0) + x1"])
@pytest.mark.parametrize("method", ["double_selection", "partialling_out"])
def test_the_indicator_accompanies_its_control(data, controls, method):
    fit = CALLS["pdslasso"](data, controls, missing="indicator", method=method)
    assert "missing(x0)" in fit.selected_controls
    filled = data.assign(gap=data.x0.isna(), x0=data.x0.fillna(99))
    if method == "double_selection" and controls != X:
        assert fit.params["d"] == approx(smf.ols("y ~ d + x0 + gap + x1", filled).fit().params["d"])
        assert_allclose(fit.predict(data[:3]), fit.fittedvalues[:3])


def test_shrunk_fits_fill_with_the_weighted_mean(data):
    mean = np.average(data.x0[60:], weights=data.w[60:])
    filled = data.assign(gap=data.x0.isna(), x0=data.x0.fillna(mean))
    fit = hdmpy.ridge("y ~ x0 + x0:x1", data, lam=50, missing="indicator", weights="w")
    assert_same(fit, hdmpy.ridge("y ~ x0 + x0:x1 + gap", filled, lam=50, weights="w"))


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, sparse.csr_array])
def test_the_indicator_in_a_matrix(data, wrap):
    arrays = {"y": data.y, "d": data.d, "X": wrap(data[X.split(" + ")].to_numpy())}
    fit = CALLS["pdslasso"](arrays, "X", missing="indicator")
    assert_same(fit, CALLS["pdslasso"](data, missing="indicator"))
    assert_allclose(fit.predict(arrays), fit.fittedvalues)


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_gaps_in_instruments_count_towards_the_warning(missing):
    data = simulate()
    data.loc[:59, "z5"] = np.nan
    with pytest.warns(hdmpy.HdmWarning, match=r"\(z5\) cost 60 of 300 rows"):
        CALLS["ivlasso"](data, missing=missing)


def zero_if_absent(values):
    return values.fillna(0)


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("x0.fillna(0)", lambda d: d.x0.fillna(0)),
        ("I(x0.fillna(x0.mean()) * x1)", lambda d: d.x0.fillna(d.x0.mean()) * d.x1),
        ("np.nan_to_num(x0)", lambda d: d.x0.fillna(0)),
        ("I(x0.isna())", lambda d: d.x0.isna()),
        ("np.where(np.isnan(x0), x1, x0)", lambda d: d.x0.fillna(d.x1)),
        ("np.where(id > 5, x0, 0)", lambda d: d.x0.fillna(0)),
        ("np.where(x0 > 0, x0, 0)", lambda d: d.x0.clip(0)),
        ("np.nanmean([x0, x1], axis=0)", lambda d: d[["x0", "x1"]].mean(axis=1)),
        ("I(center(x0).fillna(0))", lambda d: (d.x0 - d.x0.mean()).fillna(0)),
        ("I(x0.fillna(0) * (gappy > 0))", lambda d: d.x0.fillna(0) * (d.x1 > 0) + 0 * d.gappy),
        ("x0.fillna(gappy)", lambda d: d.x0.fillna(d.gappy)),
        ("x0.replace(np.nan, 0)", lambda d: d.x0.fillna(0)),
        ("x0.add(x1, fill_value=0)", lambda d: d.x0.fillna(0) + d.x1),
        ("zero_if_absent(x0)", lambda d: d.x0.fillna(0)),
        ("I(x0.groupby(t).transform(lambda s: s.fillna(0)))", lambda d: d.x0.fillna(0)),
    ],
)
def test_a_term_that_deals_with_its_gaps_keeps_those_rows(data, term, by_hand):
    data["gappy"] = data.x1.mask(data.index % 7 == 0)
    fit = hdmpy.pdslasso("y ~ x2", data, treatment=term)
    assert_same(fit, hdmpy.pdslasso("y ~ x2", data.assign(term=by_hand(data)), treatment="term"))
    assert_allclose(fit.predict(data[55:65]).dropna(), fit.fittedvalues.loc[55:64])


def test_a_term_that_both_fills_and_needs_a_value_is_refused(data):
    with pytest.raises(ValueError, match="Fill them in the data"):
        CALLS["pdslasso"](data, "I(x0.notna() & (x0 > 0))")
