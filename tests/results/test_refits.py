"""Methods that refit accept only the data of the fit, and no keyword is ignored."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hdmpy
from tests.helpers import CALLS, X, simulate

OPTIONS = {"x": X + " + g + scale(z5):z6", "end": " | t", "cluster": "id", "weights": "w"}


@pytest.fixture
def data():
    data = simulate().assign(x7=lambda d: d.x7 + 1e6, x8=lambda d: d.x8 / 1e9, x9=0.1)
    data.loc[5, "x3"] = np.nan
    return data


@pytest.mark.parametrize("name", ["y", "d", "x3", "x7", "x8", "x19", "z6", "g", "t", "id", "w"])
@pytest.mark.parametrize("change", ["shuffle", "swap two", "negate or relabel"])
def test_changed_data_is_refused(data, name, change):
    fit, values = CALLS["pdslasso"](data, **OPTIONS), data[name].to_numpy().copy()
    if change == "shuffle":
        np.random.default_rng(0).shuffle(values)
    elif change == "swap two":
        other = 20 + (values[20:] != values[0]).argmax()
        values[[0, other]] = values[[other, 0]]
    else:
        values = data.g.map({"a": "b", "b": "a", "c": "c"}) if name == "g" else -values
    with pytest.raises(ValueError, match="no longer"):
        fit.compare(data=data.assign(**{name: values}))


def test_every_refit_checks(data):
    changed = data.assign(x1=-data.x1)
    for refit in (
        CALLS["telasso"](data).sensitivity,
        CALLS["rlasso"](data).sup_score_test,
        partial(CALLS["cvlasso"](data).select, "1se"),
        hdmpy.lasso_path(f"y ~ {X}", data).select,
    ):
        with pytest.raises(ValueError, match="no longer"):
            refit(data=changed)


def test_an_array_that_was_changed_in_place_is_refused(data):
    arrays = {
        "y": data.b.to_numpy(),
        "d": data.k.to_numpy(),
        "X": data.iloc[:, 10:20].to_numpy().copy(),
    }
    fit = CALLS["pdslasso"](arrays, "X")
    arrays["X"][:, 6] = arrays["X"][::-1, 6].copy()
    with pytest.raises(ValueError, match="no longer"):
        fit.compare()


def test_the_same_rows_in_another_order_or_file_are_accepted(data, tmp_path):
    fit = CALLS["pdslasso"](data, **OPTIONS)
    data.to_csv(tmp_path / "data.csv")
    loaded = pickle.loads(pickle.dumps(fit))
    for same in (data[::-1], pl.from_pandas(data), pd.read_csv(tmp_path / "data.csv")):
        assert_allclose(loaded.compare(data=same), fit.compare(), 1e-6)


def test_another_order_is_other_data_if_row_order_is_time(data):
    with pytest.raises(ValueError, match="no longer"):
        CALLS["pdslasso"](data, cov_type="HAC").compare(data=data.sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    ("name", "options", "word"),
    [
        ("logit", {"penalty": {"propensity": hdmpy.Penalty()}}, "propensity"),
        ("rlassologit", {"penalty": {"treatment": hdmpy.Penalty()}}, "treatment"),
        ("telasso", {"penalty": {"treatment": hdmpy.Penalty()}}, "treatment"),
        ("telasso", {"penalty": {"outcome": "cv"}}, "outcome"),
        ("telasso", {"repeats": 2}, "repeats"),
        ("pdslasso", {"folds": 3}, "folds"),
        ("pdslasso", {"post": False}, "post"),
        ("pdslasso", {"weight_type": "probability"}, "weights="),
        ("pdslasso", {"bandwidth": 2}, "bandwidth"),
        ("ujive", {"fuller": 4}, "fuller"),
        ("rlasso", {"post": False, "cov_type": "HC3"}, "cov_type"),
        ("cvlasso", {"adaptive_power": 2}, "adaptive_power"),
        ("cvlasso", {"lam": [1, 2], "n_lambdas": 5}, "n_lambdas"),
    ],
)
def test_a_keyword_that_would_be_ignored(data, name, options, word):
    with pytest.raises((ValueError, TypeError), match=word):
        CALLS[name](data, **options)


def test_clusters_mean_nothing_to_a_shrunk_fit(data):
    with pytest.raises(ValueError, match=r"cluster= has no effect.*post=True"):
        hdmpy.lasso("y ~ x0", data, lam=1, cluster="id")
