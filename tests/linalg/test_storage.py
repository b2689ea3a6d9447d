"""Storage does not matter: sparse, dense and tiled matrices give one answer."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import hdmpy
from hdmpy import limits
from hdmpy.data import columns
from hdmpy.learners import problem
from tests.helpers import CALLS, X, assert_same, simulate, use_three_blocks

CONTROLS = "x0 + x1 + C(state) + x2:C(state) + g"
BRACKET = " + [d ~ z0 + z1:C(state)]"


@pytest.fixture
def data():
    data = simulate(1200)
    data["state"] = np.random.default_rng(1).integers(0, 20, len(data))
    lift = 2 * (data.state == 3) + data.x2 * (data.state == 5)
    return data.assign(y=data.y + 2 * lift, d=data.d + lift, year=1995 + data.t)


def both(monkeypatch, fit):
    dense = fit()
    monkeypatch.setattr(columns, "SPARSE_CELLS", 1)
    return dense, fit()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "cluster": "id", "keep": "x3 + C(t)"},
        {"end": " | id + t", "cluster": ["id", "t"], "penalty": hdmpy.Penalty(center=True)},
        {"end": " | k", "cov_type": "HAC", "time": "t", "panel": "id", "weights": "w"},
        {"end": " - 1", "keep": "x4:C(state)", "cov_type": "HC2"},
        {"end": " | state", "keep": "year:C(state) + I(year**2):C(state) + I(year**3):C(state)"},
    ],
)
@pytest.mark.parametrize("name", ["rlasso", "pdslasso", "ivlasso", "cross_fit", "ujive"])
def test_linear_models(name, options, data, monkeypatch):
    if name in ("ivlasso", "ujive"):
        options = options | {"method": "ujive" if name == "ujive" else "partialling_out"}
        formula = f"y ~ {CONTROLS}{BRACKET}{options.pop('end', '')}"
        dense, stored = both(monkeypatch, lambda: hdmpy.ivlasso(formula, data, **options))
        assert_allclose(stored.first_stage, dense.first_stage, 1e-5)
        assert_allclose(stored.sup_score_set().intervals, dense.sup_score_set().intervals, 1e-5)
    else:
        dense, stored = both(monkeypatch, lambda: CALLS[name](data, CONTROLS, **options))
    assert_same(dense, stored, 1e-6)
    if name == "rlasso":
        assert stored.selected == dense.selected
        assert_allclose(stored.loadings, dense.loadings, 1e-6, 1e-9)
        assert_allclose(stored.bse[stored.selected], dense.bse[dense.selected], 1e-6)
        assert_allclose(stored.predict(data), dense.fittedvalues, atol=1e-5)


@pytest.mark.parametrize("name", ["cvlasso", "telasso", "rlassologit", "logit"])
def test_other_models(name, data, monkeypatch):
    assert_same(*both(monkeypatch, lambda: CALLS[name](data, CONTROLS, keep="C(t):C(k)")), 1e-6)


def test_a_shifted_column_inside_a_sparse_term(data, monkeypatch):
    expected = CALLS["pdslasso"](data, CONTROLS, end=" | state")
    monkeypatch.setattr(columns, "SPARSE_CELLS", 1)
    assert_same(
        CALLS["pdslasso"](data.assign(x2=data.x2 + 1e6), CONTROLS, end=" | state"), expected, 1e-6
    )


@pytest.mark.parametrize("order", ["C", "F"])
def test_long_data_is_read_in_tiles(order):
    rng, n = np.random.default_rng(0), 600_000
    x, group = np.array(rng.normal(size=(n, 8)), order=order), rng.integers(0, 50, n)
    d = x[:, 1] + x[:, 6] + rng.normal(size=n)
    data = pd.DataFrame(x, copy=False).add_prefix("x").assign(d=d, group=group)
    data["y"] = (d + x[:, 1] + np.sin(group) + rng.normal(size=n)) * np.where(group == 7, np.nan, 1)
    fit = hdmpy.pdslasso("y ~ . | group", data, treatment="d", safeguard=False)
    within = (data - data.groupby("group").transform("mean")).dropna(subset="y")
    expected = np.linalg.lstsq(within[["x1", "x6", "d"]], within["y"])[0]
    assert_allclose(fit.regression.params, expected, atol=1e-10)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_wide_dummies_are_never_made_dense(as_matrix):
    rng, n = np.random.default_rng(0), 40_000
    judge, court = rng.integers(0, 600, n), rng.integers(0, 100, n)
    d = rng.normal(size=600)[judge] / 8 + rng.normal(size=n)
    data = {"y": d + rng.normal(size=n), "d": d, "judge": judge, "court": court}
    data["Z"] = sparse.csr_array((np.ones(n), (np.arange(n), judge)))
    tracemalloc.start()
    fit = hdmpy.ivlasso(f"y ~ C(court) + [d ~ {'Z' if as_matrix else 'C(judge)'}]", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.safeguard.triggered and abs(fit.params["d"] - 1) < 3 * fit.bse["d"]
    assert peak < 8 * n * 700 / 3


@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "telasso", "cvlasso", "lars"])
def test_far_more_columns_than_rows_need_little_memory(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 20_000))
    d, z = x[:, 0] + rng.normal(size=100), rng.normal(size=100)
    data = {"y": d + x[:, 0] + rng.normal(size=100), "d": d + z, "b": 1 * (z > 0), "z": z, "X": x}
    formula = "y ~ X + [d ~ z]" if name == "ivlasso" else "y ~ X"
    options = {"pdslasso": {"treatment": "d"}, "telasso": {"treatment": "b"}}.get(name, {})
    tracemalloc.start()
    getattr(hdmpy, name)(formula, data, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


@pytest.mark.parametrize("name", ["rlasso", "pdslasso", "cross_fit", "cvlasso"])
def test_wide_designs_need_no_cache(name, monkeypatch):
    data, terms = simulate(60), f"({X})**2"
    cached = CALLS[name](data, terms)
    monkeypatch.setattr(problem, "WIDE", 1)
    assert_same(CALLS[name](data, terms), cached)


@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v binds only on Linux")
def test_size_limits_follow_ulimit():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 * 10**9,) * 2)
import numpy as np, hdmpy
rng = np.random.default_rng(0)
for shape, penalty in [((100, 100_000), None), ((500, 200_000), hdmpy.Penalty(max_iter=1))]:
    x = rng.standard_normal(shape)
    d = 2 * x[:, 7] + rng.normal(size=len(x))
    data = {"y": d + x[:, 7] + rng.normal(size=len(x)), "d": d, "X": x}
    fit = hdmpy.pdslasso("y ~ X", data, treatment="d", penalty=penalty)
    print("X[7]" in fit.selected_controls)
try:
    hdmpy.rlasso("y ~ X", {"y": d, "X": np.broadcast_to(d[:, None], (500, 700_000))})
except ValueError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith("True\nTrue\n") and "2.8 GB as a dense matrix" in printed
    assert "The limit is 2.7 GB" in printed


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("5:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_size_limits_follow_a_container(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(line)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("300000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(limits, "GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUP_FOLDER", tmp_path)
    y = np.arange(1000.0)
    with pytest.raises(ValueError, match=r"The limit is 0\.1 GB"):
        hdmpy.rlasso("y ~ X", {"y": y, "X": np.broadcast_to(y[:, None], (1000, 20_000))})


def test_a_regression_that_would_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "usable_memory", lambda: 100_000_000)
    x = np.random.default_rng(0).normal(size=(2200, 852))
    data = {"y": x[:, :3].sum(axis=1), "d": x[:, 1] + x[:, 2], "X": x[:, 2:]}
    with pytest.raises(ValueError, match="regression on 850 columns"):
        hdmpy.pdslasso("y ~ X", data, treatment="d")
    with pytest.raises(ValueError, match="regression on 850 columns"):
        hdmpy.ivlasso("y ~ [d ~ X]", data, method="ujive")
    with pytest.raises(ValueError, match="regression on 851 columns"):
        hdmpy.pdslasso("y ~ X", data, treatment="d", include="X", safeguard=False)
    assert hdmpy.pdslasso("y ~ X", data, treatment="d", safeguard=False).controls == ["X[0]"]


def test_a_column_far_from_zero_beside_others_that_are_read_in_place(monkeypatch):
    x = np.asfortranarray(np.random.default_rng(0).normal(size=(300, 8)))
    data = {"y": x[:, :4].sum(axis=1) + np.sin(np.arange(300)), "X": x}
    x[:, 1] += 1e6
    expected, before = hdmpy.rlasso("y ~ X", data), x.copy()
    use_three_blocks(monkeypatch)
    assert_allclose(hdmpy.rlasso("y ~ X", data).loadings, expected.loadings, 1e-8)
    assert (x == before).all()
