"""Regressions on cross-products keep the precision of regressions on the rows."""

import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdmpy
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.learners import problem
from hdmpy.linalg.tiles import Tiles, assembled
from hdmpy.rows.local import LocalRows
from hdmpy.tolerances import FRAGILE
from tests.helpers import CALLS, X, assert_same, simulate, use_three_blocks


@pytest.fixture(params=["one block", "three blocks"])
def blocks(request, monkeypatch):
    if request.param == "three blocks":
        use_three_blocks(monkeypatch)


def exact_residuals(y, columns):
    """Gram–Schmidt in rational arithmetic."""
    vectors = [np.array([Fraction(value) for value in own]) for own in (*columns, y)]
    for k, vector in enumerate(vectors[:-1]):
        for later in vectors[k + 1 :]:
            later -= vector * (vector @ later / (vector @ vector))
    return vectors[-1].astype(float)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("gap", [1e-1, 3e-3, 1e-4, 1e-6])
def test_nearly_collinear_columns(gap):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1)) + gap * rng.normal(size=(60, 4))
    y = rng.normal(size=60)
    design = build(Model("y ~ X"), {"y": y, "X": x}, None)
    sample = design.sample
    residual = sample.controlling(design.controls).residual(sample.variables(design.outcome))
    expected = exact_residuals(y, [np.ones(60), *x.T])
    assert_allclose(sample.rows.collect(residual.vector), expected, atol=3e-11 + 1e-14 / gap)
    assert_allclose(residual.squares(), expected @ expected, 3e-11 + 1e-14 / gap)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("gap", [1e-2, 3e-3, 1.5e-3, 1e-4, 1e-6])
def test_the_basis_is_orthonormal_on_the_rows(gap):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1)) + gap * rng.normal(size=(60, 12))
    design = build(Model("y ~ X"), {"y": rng.normal(size=60), "X": x}, None)
    basis = design.sample.rows.collect(design.sample.controlling(design.controls).basis.values)
    assert_allclose(basis.T @ basis, np.eye(13), atol=4 * np.finfo(float).eps / FRAGILE)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
def test_tiny_residuals_have_exact_cross_products(gap):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4))
    y = x.sum(axis=1) + gap * rng.normal(size=60)
    design = build(Model("y ~ X"), {"y": y, "X": x}, None)
    sample = design.sample
    residual = sample.controlling(design.controls).residual(sample.variables(design.outcome))
    expected = exact_residuals(y, [np.ones(60), *x.T])
    assert_allclose(residual.cross(residual), expected @ expected, 1e-14 / gap)


@pytest.mark.usefixtures("blocks")
def test_what_is_left_of_a_far_column_has_no_group_means():
    data = simulate()
    sample = build(Model("y ~ x0 | id"), data, None).sample
    far = sample.rows.attach(1e9 + data[["x1"]].to_numpy())
    left = sample.rows.collect(sample.absorbed.purge(far, 1).values)[:, 0]
    assert_allclose(np.bincount(data.id, left), 0, atol=1e-12)


@pytest.mark.usefixtures("blocks")
def test_cubes_of_calendar_years():
    data = simulate().assign(year=lambda frame: 1990.0 + frame.id)
    powers = "year + I(year**2) + I(year**3)"
    expected = exact_residuals(data.y, [*(data.year**k for k in range(4)), data.d])
    for options in ({"keep": powers}, {"include": powers}):
        fit = CALLS["pdslasso"](data, powers if "include" in options else "1", **options)
        assert_allclose(fit.resid, expected, atol=1e-7)


@pytest.mark.usefixtures("blocks")
def test_a_nearly_perfect_fit_keeps_its_residuals():
    data = simulate()
    data["y"] = data.x0 + data.d + 1e-6 * data.z5
    fit = CALLS["pdslasso"](data, "1", keep="x0", cov_type="nonrobust")
    expected = CALLS["pdslasso"](data.assign(y=data.z5), "1", keep="x0", cov_type="nonrobust")
    assert_allclose(fit.bse, 1e-6 * expected.bse, 1e-8)


@pytest.mark.usefixtures("blocks")
def test_a_nearly_perfect_lasso_finds_its_noise():
    data = simulate()
    expected = CALLS["rlasso"](data.assign(y=data.x0 + 1e-2 * data.z5))
    fit = CALLS["rlasso"](data.assign(y=data.x0 + 1e-6 * data.z5))
    assert fit.selected == expected.selected == ["x0"]
    assert_allclose(fit.sigma, 1e-4 * expected.sigma, 1e-8)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "cvlasso"])
def test_tile_sizes_change_nothing(name, monkeypatch):
    data, options = simulate(), {"end": " | id + t", "cluster": "id", "weights": "w"}
    expected = CALLS[name](data, **options)
    for module in [own for path, own in sys.modules.items() if path.startswith("hdmpy.")]:
        for size in {"CACHE", "TILE", "LONG"} & set(vars(module)):
            monkeypatch.setattr(module, size, 16)
    assert_same(CALLS[name](data, **options), expected, 1e-9)


def test_matrices_are_assembled_side_by_side():
    left, right = np.random.default_rng(0).normal(size=(2, 9000, 20))
    tiles = [Tiles(lambda places, own=own: own[:, places], len(own)) for own in (left, right)]
    places = np.arange(1, 20, 2)
    expected = np.column_stack([left[:, places], right[:, places - 1]])
    assert_array_equal(assembled(tiles[0], places, tiles[1], places - 1), expected)


def test_regressions_on_known_cross_products_take_no_pass(monkeypatch):
    design = build(Model("y ~ . - g", treatment="d"), simulate(), None)
    sample = design.sample
    sample.candidates(len(design.controls), whole_gram=True)
    monkeypatch.setattr(LocalRows, "sum", None)
    coef, _ = sample.controlling(design.controls).fit(sample.variables(design.outcome))
    assert coef.shape == (len(design.controls) + 1, 1)


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        (hdmpy.rlasso, "y ~ X", {}),
        (hdmpy.pdslasso, "y ~ X", {"treatment": "d"}),
        (hdmpy.pdslasso, "y ~ X", {"treatment": "d", "method": "cross_fit", "repeats": 1}),
        (hdmpy.ivlasso, "y ~ X + [d ~ z]", {"method": "ujive"}),
    ],
)
def test_tall_data_is_neither_copied_nor_changed(function, formula, options):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(100, 60_000)).T, rng.normal(size=60_000)
    d = x[:, 0] + z + rng.normal(size=len(z))
    data = {"y": d + x[:, 0] + rng.normal(size=len(z)), "d": d, "z": z, "X": x}
    for values in data.values():
        values.flags.writeable = False
    tracemalloc.start()
    fit = function(formula, data, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.nobs == len(z) and peak < x.nbytes / 2


def test_large_data_need_not_be_very_tall_to_be_read_in_blocks():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 9000)).T
    tracemalloc.start()
    fit = hdmpy.rlasso("y ~ X", {"y": x[:, 0] + rng.normal(size=len(x)), "X": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(fit.selected) == 1 and peak < x.nbytes / 2


def test_regressions_on_all_candidates_share_one_copy():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(100, 10_000)).T, rng.normal(size=10_000)
    d = x[:, 0] + z + rng.normal(size=len(z))
    data = {"y": d + x[:, 0] + rng.normal(size=len(z)), "d": d, "z": z, "X": x}
    tracemalloc.start()
    hdmpy.ivlasso("y ~ X + [d ~ z]", data, method="ujive")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5.5 * x.nbytes


@pytest.mark.parametrize("end", ["", " | id + t"])
@pytest.mark.parametrize("options", [{}, {"cluster": "id", "weights": "w"}])
def test_far_origins_in_blocks(end, options, monkeypatch):
    """Linear sums subtract means afterwards, which these columns must not."""
    data = simulate()
    monkeypatch.setattr(problem, "NARROW", 0)
    expected = CALLS["pdslasso"](data, X, end, safeguard=False, **options)
    use_three_blocks(monkeypatch)
    shifted = data.assign(x0=data.x0 + 1e7, x1=data.x1 + 50, d=data.d + 1e7)
    fit = CALLS["pdslasso"](shifted, X, end, safeguard=False, **options)
    assert_allclose(fit.tidy(), expected.tidy(), 1e-6)
    assert_allclose(fit.lassos.astype(float), expected.lassos.astype(float), 1e-7)
