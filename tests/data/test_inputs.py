"""Messy data gives the clean data's answer, an ordinary result, or a clear error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse

import hdmpy
from tests.helpers import CALLS, CORE, X, Z, assert_same, simulate

OPTIONS = [
    *((name, {}) for name in CALLS),
    *(
        (name, {"end": " | id + t", "cluster": "id", "weights": "w"})
        for name in [*CORE, "ujive", "cvlasso"]
    ),
    *((name, {"cov_type": "HAC", "time": "t", "panel": "id", "sqrt": True}) for name in CORE),
]


@pytest.fixture
def data():
    return simulate()


@pytest.fixture(params=OPTIONS, ids=lambda option: "-".join([option[0], *option[1]]))
def call(request):
    name, options = request.param
    return lambda data, x=X + " + g": CALLS[name](data, x, **options)


# The same answer as the clean data.


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_units_of_candidates(call, data, scale, shift):
    changed = data.assign(**{name: data[name] * scale + shift for name in ("x0", "x5", "z0")})
    assert_same(call(data), call(changed), 1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "cross_fit", "ujive", "telasso"])
def test_units_of_the_outcome(name, data, scale, shift):
    clean, changed = CALLS[name](data), CALLS[name](data.assign(y=data.y * scale + shift))
    assert_allclose(changed.tidy().iloc[0, :2] / scale, clean.tidy().iloc[0, :2], 1e-7)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "cross_fit", "ujive", "logit"])
def test_units_of_the_treatment(name, data, scale, shift):
    clean, changed = CALLS[name](data), CALLS[name](data.assign(d=data.d * scale + shift))
    assert_allclose(changed.tidy().iloc[0, :2] * scale, clean.tidy().iloc[0, :2], 1e-7)


def test_order_and_labels(call, data):
    shuffled = data.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled = shuffled.assign(g=shuffled.g.map({"a": "z", "b": "y", "c": "x"}), id=-shuffled.id)
    assert_same(call(data), call(shuffled, " + ".join(["g", *X.split(" + ")[::-1]])))


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.astype(object),
        lambda data: data.assign(g=pd.Categorical(data.g, categories=list("dcba"))),
        lambda data: data.assign(g=data.g + np.where(data.x1 > 0, " ", "")),
        lambda data: data.astype({"x0": str}),
        pl.from_pandas,
        lambda data: {name: column.to_numpy() for name, column in data.items()},
    ],
)
def test_containers_and_dtypes(call, data, convert):
    data.loc[3, "x0"] = np.nan
    assert_same(call(data), call(convert(data)))


def test_small_types_do_not_overflow(data):
    rng = np.random.default_rng(1)
    data = data.assign(
        age=rng.integers(20, 65, 300), educ=rng.integers(8, 20, 300), p=data.x0 > 0, q=data.x1 > 0
    )
    data["x2"] = data.x2.astype("float32").astype(float)
    small = data.astype({"age": "int8", "educ": "int8", "k": "int16", "x2": "float32"})
    kept = "I(age**2) + age:educ + I(p + q) + I(p & q) + I((x2 > 0) + (k > 1)) + x2"
    columns = [
        data.age**2,
        data.age * data.educ,
        data.p * 1 + data.q,
        data.p & data.q,
        (data.x2 > 0) * 1 + (data.k > 1),
        data.x2,
    ]
    expected = sm.OLS(data.y, sm.add_constant(np.column_stack(columns).astype(float))).fit()
    assert_allclose(hdmpy.rlasso("y ~ 1", small, keep=kept).fittedvalues, expected.fittedvalues)


def test_large_identifiers_stay_distinct(data):
    large = data.assign(id=data.id + 2**60)
    assert_same(*(CALLS["pdslasso"](d, keep="C(id)", cluster="id") for d in (data, large)))


@pytest.mark.parametrize(
    "index",
    [[0] * 300, [f"r{i}" for i in range(300)], pd.MultiIndex.from_product([range(30), range(10)])],
)
def test_any_index(call, data, index):
    data.loc[[2, 50], "x1"] = np.nan
    fit = call(data.set_axis(index))
    assert_same(call(data), fit)
    assert fit.resid.index.equals(data.set_axis(index).index.delete([2, 50]))


def test_odd_names(data):
    names = {
        "x0": "my var",
        "x1": "a.b",
        "x2": "é收入",
        "x3": 7,
        "x4": "C",
        "x5": "I",
        "x6": "Intercept",
    }
    names |= {"x7": "__import__('os')", "x8": "a+b|c~d"}
    plain = data.drop(columns=["id", "t"])
    odd = plain.rename(columns=names)
    assert_same(*(hdmpy.pdslasso("y ~ .", frame, treatment="d") for frame in (plain, odd)))
    fit = hdmpy.rlasso(
        "y ~ `my var`:a.b", odd, keep="I(`my var`**2) + I(I + C) + C(g) + `7` + Intercept"
    )
    expected = hdmpy.rlasso("y ~ x0:x1", plain, keep="I(x0**2) + I(x5 + x4) + C(g) + x3 + x6")
    assert_allclose(fit.params, expected.params)
    assert fit.params.index.is_unique
    assert_allclose(fit.predict(odd), fit.fittedvalues)


def test_one_mask_before_transforms(data):
    gappy = data.astype({"id": float})
    for row, column in enumerate(["y", "x0", "x3", "id", "w"]):
        gappy.loc[row, column] = np.nan
    options = {"keep": "scale(x0) + center(x1) + I(x3 > 0)", "cluster": "id", "weights": "w"}
    fit = hdmpy.rlasso(f"y ~ {X}", gappy, **options)
    assert_allclose(fit.params, hdmpy.rlasso(f"y ~ {X}", data[5:], **options).params)
    assert "295 used, 5 dropped" in str(fit) and "x3: 1" in str(fit) and "id: 1" in str(fit)


def test_a_lag_reads_the_row_before_even_if_that_is_dropped(data):
    data.loc[10, "d"] = np.nan
    expected = hdmpy.rlasso("y ~ 1", data.assign(before=data.y.shift()), keep="d + before")
    for lag in ("lag(y)", "I(y.shift())"):
        assert_allclose(hdmpy.rlasso("y ~ 1", data, keep=f"d + {lag}").params, expected.params)


@pytest.mark.parametrize("absorbing", [{"keep": "C(id) + x1"}, {"end": " | id", "keep": "x1"}])
def test_dead_candidates_count_but_never_enter(data, absorbing):
    data = data.assign(
        one=0.1, copy=-3 * data.x0, level=np.sin(data.id) + 1e6, blend=data.x1 / 3 + data.id
    )
    data["rounded"] = (data.x1 / 3 + data.id / 7).astype("float32")
    fit = CALLS["rlasso"](data, X + " + one + copy + level + blend + rounded", **absorbing)
    assert not {"one", "copy", "level", "blend", "rounded"} & set(fit.selected)
    assert (fit.loadings[["one", "level", "blend", "rounded"]] == 0).all()
    assert fit.lambda_ / fit.sigma == approx(hdmpy.Penalty().level(300, 24, 300))


@pytest.mark.parametrize("name", CALLS)
def test_zero_and_rescaled_weights(name, data):
    data.loc[:9, "w"] = 0
    assert_same(
        CALLS[name](data[10:], weights="w"), CALLS[name](data.assign(w=data.w * 1e7), weights="w")
    )


def test_data_is_not_modified(call, data):
    data.loc[0, "x0"] = np.nan
    before = data.copy(deep=True)
    assert str(call(data)) == str(call(data))
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    "wrap", [np.asfortranarray, np.ascontiguousarray, pd.DataFrame, sparse.csr_matrix]
)
def test_matrices(data, wrap):
    matrix = data[X.split(" + ")].to_numpy().copy()
    matrix[7, 3] = data.loc[7, "x3"] = np.nan
    arrays = {"y": data.y.to_numpy(), "d": data.d.to_numpy()[:, None], "X": wrap(matrix.copy())}
    fit = hdmpy.pdslasso("y ~ d + X", arrays, treatment="d")
    assert_same(fit, CALLS["pdslasso"](data))
    assert_allclose(fit.predict(arrays).drop(7), fit.fittedvalues)
    assert_allclose(sparse.csr_array(arrays["X"]).toarray(), matrix)


def test_kept_terms_that_cancel_are_dropped_as_dependent(data):
    data = data.assign(year=1990 + data.t, a=data.x2 + 1e6, c=data.x3 + 1e6, gap=data.x2 - data.x3)
    fit = hdmpy.rlasso("y ~ 1", data, keep="year + I(year**2) + I(t**2) + a + c + gap")
    assert len(fit.params) == 5


def test_powers_of_calendar_years(data):
    data = data.assign(
        year=1990 + data.t, y=data.y + (data.t - 4) ** 3 / 20, d=data.d + data.t**3 / 100
    )
    expected = smf.ols("y ~ d + t + I(t**2) + I(t**3)", data).fit(cov_type="HC3")
    for role in ("keep", "include"):
        fit = hdmpy.pdslasso(
            "y ~ 1", data, treatment="d", **{role: "year + I(year**2) + I(year**3)"}
        )
        assert (fit.params["d"], fit.bse["d"]) == approx(
            (expected.params["d"], expected.bse["d"]), rel=1e-7
        )


# An ordinary result.


@pytest.mark.parametrize("controls", ["1", "x9", "x9 + x10"])
@pytest.mark.parametrize("name", CALLS)
def test_few_or_no_candidates(name, data, controls):
    fit = CALLS[name](data, controls)
    assert np.isfinite(fit.params).all() and "Candidates" in str(fit)


def test_nothing_selected_is_plain_least_squares(data):
    fit, expected = CALLS["pdslasso"](data, "x9 + x10"), smf.ols("y ~ d", data).fit(cov_type="HC3")
    assert fit.selected_controls == [] and fit.bse["d"] == approx(expected.bse["d"])


@pytest.mark.parametrize("name", [*CORE, "cross_fit", "cvlasso"])
def test_more_candidates_than_rows(name):
    fit = CALLS[name](simulate(120), f"({X})**2")
    assert np.isfinite(fit.params).all() and "210" in str(fit)


def test_a_row_with_leverage_one(data):
    fit = CALLS["pdslasso"](data.assign(single=np.arange(300) == 0), "1", keep="single")
    expected = smf.ols("y ~ d", data[1:]).fit(cov_type="HC3")
    assert (fit.params["d"], fit.bse["d"]) == approx((expected.params["d"], expected.bse["d"]))
    assert fit.regression.bse["single"] > 1


@pytest.mark.parametrize("name", [*CORE, "cvlasso", "cross_fit", "ujive"])
def test_an_outcome_fitted_exactly(name, data):
    exact = data.assign(
        y=1 + 2 * data.x3 - data.x4 + 0.5 * data.d * (name in ("pdslasso", "ivlasso"))
    )
    fit = CALLS[name](exact)
    assert fit.rsquared == approx(1, abs=1e-6) and "Rows" in str(fit)
    if name == "rlasso":
        assert fit.params.to_dict() == approx({"Intercept": 1, "x3": 2, "x4": -1})
        assert "fit y exactly" in " ".join(fit.notes)
    elif name != "cvlasso":
        assert fit.params["d"] == approx(0.5 * (name in ("pdslasso", "ivlasso")), abs=1e-9)


def test_dot_is_every_column_without_a_role(data):
    data = data[["y", "d", "x0", "x1", "g", "z0", "id", "t", "w"]]
    fit = hdmpy.ivlasso("y ~ . + [d ~ z0 + z0:x1] | t", data, cluster="id", weights="w")
    assert fit.lassos.loc["y", "candidates"] == 5
    assert list(hdmpy.rlasso("y ~ . + C(g) - d - z0 - id - t - w", data).loadings.index) == [
        *["x0", "x1"],
        *["C(g)[a]", "C(g)[b]", "C(g)[c]"],
    ]


@pytest.mark.parametrize("typo", ["A", "a.", "ａ"])
@pytest.mark.parametrize("options", [{"x": "g"}, {"end": " | g"}, {"cluster": "g"}])
def test_a_category_spelled_in_two_ways_is_pointed_out(data, typo, options):
    data.loc[0, "g"] = typo
    with pytest.warns(hdmpy.HdmWarning, match=f"{typo!r}"):
        CALLS["pdslasso"](data, **options)


def test_a_candidate_made_from_the_treatment_is_pointed_out(data):
    with pytest.warns(hdmpy.HdmWarning, match="d:x0"):
        CALLS["pdslasso"](data, "d*x0")


@pytest.mark.public_data
def test_a_cycling_selection_stops_and_says_so():
    formula = "GDP ~ (Latitude + Latitude2 + Africa + Asia + Namer + Samer)**2 + [Exprop ~ logMort]"
    fit = hdmpy.ivlasso(formula, hdmpy.datasets.fetch("ajr"), keep="logMort")
    assert not fit.lassos["converged"].all() and "did not settle" in str(fit)


@pytest.mark.parametrize(
    "terms",
    [
        "x0*x1*x2 - x0:x1",
        "(x0 + x1 + x2)**3 + (x3 + x4)^2",
        "(x0 + x1):(x2 + x3) + x1:x0",
        "x0/(x1 + x2) + x3 %in% x4",
        "C(g):C(k) + x0:g",
        "poly(x0, 2):x1 + bs(x2, df=4) + {x3 * 2} + scale(x4) + np.exp(x5)",
        "(x0 + x1 + x2 - x1):(1 + x3)",
    ],
)
def test_terms_are_formulaic_s(data, terms):
    expected = pd.DataFrame(model_matrix(f"0 + {terms}", data, ensure_full_rank=False))
    fit = hdmpy.ridge(f"y ~ {terms}", data, lam=1)
    assert list(fit.loadings.index) == list(expected)
    assert_allclose(
        fit.fittedvalues, hdmpy.ridge("y ~ X", {"y": data.y, "X": expected}, lam=1).fittedvalues
    )


def test_a_long_sum():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 5000))).add_prefix("x")
    formula = "y ~ " + " + ".join(wide)
    assert hdmpy.rlasso(formula, wide.assign(y=2 * wide.x4321 + np.cos(range(100)))).selected == [
        "x4321"
    ]


def test_the_iteration_does_not_collapse_into_overfitting():
    """R hdm's iteration selects over 20 of these noise columns in most draws."""
    fits = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(100, 5000))
        fits.append(hdmpy.rlasso("y ~ X", {"y": 2 * x[:, 0] + rng.normal(size=100), "X": x}))
    assert all("X[0]" in fit.selected and len(fit.selected) < 7 for fit in fits)
    assert any("begun again" in " ".join(fit.notes) for fit in fits)


def test_as_many_names_as_rows(data):
    names = X.split(" + ")
    fit = hdmpy.ridge("y ~ 1", data[:20], lam=1, keep=names)
    assert fit.rsquared == approx(1)
    with pytest.raises(TypeError, match="column names"):
        CALLS["rlasso"](data, cluster=list(data.g))


def test_polynomial(data):
    fit = hdmpy.rlasso(
        f"y ~ {hdmpy.polynomial(['x0', 'x 1', 'x2'], 3)}", data.rename(columns={"x1": "x 1"})
    )
    assert len(fit.loadings) == 19 and "I(x0 ** 2):x 1" in fit.loadings


# Prediction.


def cubed(values):
    return values**3


def test_predict(call, data):
    fit = pickle.loads(pickle.dumps(call(data, X + " + g + scale(x1):poly(x2, 2)")))
    new = data.drop(columns="y").iloc[[7, 3, 3]]
    assert fit.predict(new).index.equals(new.index)
    if "Cross" not in str(fit):
        assert_allclose(fit.predict(new), fit.fittedvalues[[7, 3, 3]], atol=1e-9)
    assert fit.predict(new.assign(x0=[np.nan, 1, 1])).isna().tolist() == [True, False, False]


def test_predict_keeps_transforms_and_the_caller_s_names(data):
    import math

    power = 2  # noqa: F841
    kept = "scale(x0) + bs(x1, df=4) + cubed(x2) + I(x3**power * math.pi) + C(k)"
    fit = pickle.loads(pickle.dumps(hdmpy.rlasso("y ~ 1", data, keep=kept)))
    assert fit.predict(data[:1].astype({"k": float})).item() == approx(fit.fittedvalues[0])
    assert math.isnan(fit.predict(data[:1].assign(x1=np.nan)).item())


@pytest.mark.parametrize("options", [{"x": "g"}, {"keep": "C(g)"}, {"end": " | g"}])
def test_an_unseen_category(data, options):
    with pytest.raises(ValueError, match=r"g.*not seen.*'new'"):
        CALLS["rlasso"](data, **options).predict(data.assign(g="new"))


# A clear error.


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x0**2", r"I\(x0\*\*2\)"),
        ("x0^2", r"I\(x0\*\*2\)"),
        ("x0:x0", r"I\(x0\*\*2\)"),
        ("x0*x0", r"I\(x0\*\*2\)"),
        ("I(k^2)", r"I\(k\*\*2\)"),
        ("x0 + xx1", "no column 'xx1'.*'x1'"),
        ("np.log(xx1)", "no column 'xx1'.*'x1'"),
        ("x0-x9", "never added"),
        ("x0 x1", "Join terms with"),
        ("(x0 + x1", "brackets"),
        ("i.g", r"C\(g\)"),
        ("np.log(k - 1)", r"np.log\(k - 1\) is infinite or undefined in \d+ rows"),
        ("np.log(x0)", r"np.log\(x0\) is infinite or undefined in \d+ rows"),
        (f"({X} + {Z})**9", r"22,964,086 columns on 300 rows, or 55\.1 GB"),
    ],
)
@pytest.mark.parametrize("name", ["rlasso", "ivlasso", "cvlasso", "telasso"])
def test_mistaken_terms(name, data, terms, message):
    with pytest.raises(ValueError, match=message):
        CALLS[name](data, terms)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5"], "'x0'.*'1,5'.*decimal=.*C"),
        (["1,200", "13"], "'x0'.*'1,200'"),
        (["12%", "7%"], "'x0'.*'12%'"),
        (["1.5", "2.5", "."], r"'x0'.*'\.'"),
        ([1.5, 2.5, "n/a"], "'x0'.*'n/a'"),
        (["1", "2"], r"C\(x0\)"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), "'x0' holds dates"),
        ([1.0, 2.0, np.inf], "x0 is infinite or undefined in 100 rows"),
        ([np.nan], r"no complete rows.*x0 \(300\)"),
    ],
)
def test_mistaken_columns(call, data, values, message):
    with pytest.raises(ValueError, match=message):
        call(data.assign(x0=(list(values) * 300)[:300]))


@pytest.mark.parametrize(
    "values", [[f"p{i}" for i in range(300)], ["2020-01-05", "2020-02-05"] * 150]
)
def test_an_identifier_swept_up_by_dot(data, values):
    with pytest.raises(ValueError, match=r"'key'.*\. - key"):
        hdmpy.rlasso("y ~ .", data.assign(key=values))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (lambda d: {"y": d.g}, {}, "outcome 'y' must be numeric"),
        (lambda d: {"y": 1.0}, {}, "outcome 'y' is constant"),
        (lambda d: {"d": 0.1}, {}, "'d' is constant"),
        (lambda d: {"d": "same"}, {}, "'d' is constant"),
        (lambda d: {"w": d.x0}, {"weights": "w"}, "weights 'w' are negative"),
        (lambda d: {"id": 1}, {"cluster": "id"}, "one cluster"),
        (lambda d: {"x7": 2 * d.d + 1}, {}, "'d' is a copy .* of x7,"),
        (lambda d: {"x7": d.d.astype("float32")}, {}, "'d' is a copy .* of x7,"),
        (
            lambda d: {"x7": d.d},
            {"method": "partialling_out", "post": False},
            "'d' is a copy .* of x7,",
        ),
        (lambda d: {"x7": d.d}, {"method": "cross_fit"}, "'d' is a copy .* of x7,"),
        (
            lambda d: {"d": np.sin(d.id)},
            {"end": " | id + t"},
            "'d' is absorbed by the fixed effects",
        ),
        (lambda d: {}, {"x": X + " + y"}, "outcome 'y' is among the regressors"),
        (lambda d: {}, {"x": "x0:I(y**2)"}, r"among the regressors: remove x0:I\(y \*\* 2\)"),
        (lambda d: {}, {"keep": "d"}, "one role"),
        (lambda d: {}, {"cov_type": "hc1"}, "'HC1'"),
        (lambda d: {}, {"method": "double selection"}, "'double_selection'"),
        (lambda d: {}, {"cluster": "idd"}, "'id'"),
        (lambda d: {}, {"cluster": "id", "cov_type": "HC3"}, "cannot be clustered"),
        (lambda d: {}, {"time": "t"}, 'cov_type="HAC"'),
        (lambda d: {}, {"safeguard": "no"}, "True or False"),
        (lambda d: {}, {"weights": np.ones(300)}, "column names"),
        (lambda d: {}, {"penalty": 3.0}, "hdmpy.Penalty"),
    ],
)
@pytest.mark.parametrize("name", ["pdslasso", "ivlasso"])
def test_mistaken_models(name, data, changes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CALLS[name](data.assign(**changes(data)), **options)


@pytest.mark.parametrize("options", [{}, {"keep": "z4"}, {"method": "ujive"}, {"method": "liml"}])
def test_an_instrument_that_copies_the_endogenous_variable(data, options):
    with pytest.raises(ValueError, match=r"'d' is a copy .* of z4,"):
        CALLS["ivlasso"](data.assign(z4=data.d), **options)


@pytest.mark.parametrize("options", [{}, {"keep": "z"}, {"method": "ujive"}, {"method": "liml"}])
def test_an_instrument_that_copies_a_control_identifies_nothing(data, options):
    fit = hdmpy.ivlasso(f"y ~ {X} + [d ~ z]", data.assign(z=data.x0), **options)
    assert not fit.identified and "not identified" in str(fit)


def test_an_instrument_made_from_the_endogenous_variable(data):
    with pytest.raises(ValueError, match="d:x0 are made from an endogenous"):
        hdmpy.ivlasso("y ~ x0 + [d ~ z0 + d:x0]", data)
    assert hdmpy.ivlasso("y ~ x0 + [d ~ z0 + lag(d)]", data).nobs == 299


def test_other_programs_syntax(data):
    for function in (hdmpy.ivlasso, hdmpy.pdslasso):
        with pytest.raises(ValueError, match=r'ivlasso\("y ~ x0 \+ \[d ~ z0\]", data\)'):
            function("y ~ d + x0 | z0 + x0", data, treatment="x1")
    with pytest.raises(
        ValueError, match=r'pdslasso\("y ~ d \+ x0 \+ C\(g\)", data, treatment="d"\)'
    ):
        hdmpy.pdslasso("pdslasso y d (x0 i.g), robust", data)
    with pytest.raises(ValueError, match=r'ivlasso\("y ~ x0 \+ \[d ~ z0 \+ z1\]", data\)'):
        hdmpy.ivlasso("y (x0) (d = z0 z1)", data)
    with pytest.raises(TypeError, match=r'rlasso\("y ~ X", \{"y": y, "X": X\}\)'):
        hdmpy.rlasso(data[["x0"]].to_numpy(), data.y)


def test_a_matrix_too_large_for_memory_is_refused_before_it_is_built():
    wide = np.broadcast_to(np.arange(100_000.0)[:, None], (100_000, 700))
    with pytest.raises(ValueError, match=r"490,000 columns on 100,000 rows, or 392\.0 GB"):
        hdmpy.rlasso("y ~ A:B", {"y": wide[:, 0], "A": wide, "B": wide})


def test_misaligned_data_is_refused(data):
    with pytest.raises(ValueError, match="indexed unlike"):
        hdmpy.rlasso("y ~ x", {"y": data.y, "x": data.x0[::-1]})
    with pytest.raises(ValueError, match="'y' has 300, 'x' has 299"):
        hdmpy.rlasso("y ~ x", {"y": data.y, "x": np.ones(299)})
    outside = data.x0[::-1]  # noqa: F841
    with pytest.raises(ValueError, match="outside the data"):
        hdmpy.rlasso("y ~ I(x1 + outside)", data)


def test_files_as_pandas_reads_them(data, tmp_path):
    data = data.assign(g=pd.Categorical(data.g), k=data.k.astype("int8"))
    data.loc[5, "x0"] = np.nan
    data.to_stata(tmp_path / "d.dta", write_index=False)
    data.to_excel(tmp_path / "d.xlsx", index=False)
    data.to_csv(tmp_path / "d.csv", sep=";", decimal=",", na_rep=".", index=False)
    expected = CALLS["pdslasso"](data, X + " + g + I(k**5)")
    for read in (
        pd.read_stata(tmp_path / "d.dta"),
        pd.read_excel(tmp_path / "d.xlsx"),
        pd.read_csv(tmp_path / "d.csv", sep=";", decimal=",", na_values="."),
    ):
        assert_same(CALLS["pdslasso"](read, X + " + g + I(k**5)"), expected)
