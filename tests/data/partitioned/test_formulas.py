"""Terms on a Dask DataFrame mean what they mean on pandas, or are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdmpy
from tests.helpers import partitioned, simulate

KNOTS, VECTOR = [-0.5, 0.5], np.arange(300.0)


def demeaned(values):
    return values - values.mean()


@pytest.fixture(scope="module")
def data():
    data, rng = simulate(), np.random.default_rng(1)
    return data.assign(
        gappy=data.x1.where((rng.random(300) > 0.1) & (data.index > 50)),
        late=np.where(data.index > 280, "late", data.g),
        kind=pd.Categorical(data.g, ["c", "unused", "a", "b"]),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D"),
        # The first partition alone would read these the other way.
        decimals=np.where(data.index < 45, data.k.astype(str), (data.k + 0.5).astype(str)),
        code=np.where(data.index < 45, (data.k + 0.5).astype(str), data.g),
        year=2000 + data.t,
    )


def assert_same_fit(formula, data, frame=None, **options):
    """With all terms kept, every coefficient and every word of the summary must agree."""
    expected, found = (
        hdmpy.rlasso("y ~ x5 + x6", own, keep=formula, **options)
        for own in (data, partitioned(data) if frame is None else frame)
    )
    assert list(found.params.index) == list(expected.params.index)
    assert_allclose(found.params, expected.params, 1e-8, 1e-11)
    assert_allclose(found.bse, expected.bse, 1e-8)
    assert str(found) == str(expected)
    return expected, found


@pytest.mark.parametrize(
    "term",
    [
        "scale(x0) + center(x1) + standardize(x2) + scale(x3, center=False) + scale(x4, center=2)",
        "poly(year, 3) + poly(x0, 2, raw=True)",
        "bs(x0, df=6) + bs(x1, knots=KNOTS) + bs(k, df=2, degree=1)",
        "bs(x0, df=5, lower_bound=-1, upper_bound=1, extrapolation='clip')",
        "scale(np.log(w / w.mean()) ** 2) + scale(poly(x0, 2))",
        "I(x0 - x0.mean()) + I(x1 / x1.std() + x1.max()) + I(x2 / np.std(x2) - np.min(x2))",
        "I(x0 * x0.sum()) + I(x1 / x1.var()) + I(x2 - x2.quantile(0.137)) + I(x3 > x3.median())",
        "I((day - day.min()).dt.days) + C(day.dt.month)",
        "gappy + scale(x0) + I(x0 ** 2 - x0.mean())",
        "gappy.fillna(gappy.mean()) + gappy.isna()",
        "np.where(id > id.max() - 10, gappy, 0)",
        "late + late:x0",
        "kind + C(k, contr.treatment(2))",
        "C(pd.cut(x0, [-9, -1, 0, 9])) + g.isin(['a']) + k.map(lambda v: v == 3)",
        "decimals + I(decimals ** 2)",
        "code + code.isin(['1.5', 'a']):x0",
        "I(late.str.upper().str[:1])",
        "lag(x0) + x1.diff(2) + scale(lag(lag(x2) * x3)) + lag(g)",
    ],
)
def test_terms_learn_from_all_the_rows(term, data):
    expected, found = assert_same_fit(term, data)
    new = data.iloc[100:200]
    assert_allclose(found.predict(new), expected.predict(new), 1e-8)


@pytest.mark.parametrize("weights", [None, "w", "k - 1", "w / w.mean()"])
def test_gaps_are_filled_with_the_mean_of_all_the_rows(weights, data):
    data = data.assign(x2=data.x2.where(data.index < 290), g=data.g.where(data.index % 9 > 0))
    formula = "y ~ x0 + x2 + x3 + x4 + gappy + scale(gappy ** 2) + g + g:gappy"
    options = {"treatment": "d", "include": formula[4:], "missing": "indicator", "weights": weights}
    expected, found = (hdmpy.pdslasso(formula, own, **options) for own in (data, partitioned(data)))
    assert_allclose(found.regression.params, expected.regression.params, 1e-8, 1e-11)
    assert str(found) == str(expected)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("count", [3, 10])
def test_lags_follow_units_across_partitions(count, is_shuffled, data):
    data = data.assign(month=pd.Timestamp("2020-01-31") + data.t * pd.offsets.MonthEnd())
    data = data.drop(index=[13, 14, 77]).assign(unit=lambda own: "u" + own.id.astype(str))
    data = data.sample(frac=1, random_state=0) if is_shuffled else data
    frame = dd.from_pandas(data, npartitions=count, sort=False)
    options = {"time": "month", "panel": "unit", "cov_type": "HAC"}
    expected, found = assert_same_fit("lag(x0) + lag(gappy, 2)", data, frame, **options)
    predicted = found.predict(frame).compute()
    pd.testing.assert_series_equal(predicted.sort_index(), expected.predict(data).sort_index())


@pytest.mark.parametrize(
    "term",
    [
        "x0.rank()",
        "I(x0 - x0.groupby(g).transform('mean'))",
        "demeaned(x0)",
        "C(pd.qcut(x0, 3))",
        "C(pd.cut(x0, 3))",
        "I(x0 / len(x0))",
        "I(x0 - x0[0])",
        "I(x0 - x0.iloc[0])",
        "I(x0 / x0.size)",
        "I(x0 * VECTOR)",
        "I(x0 * (x0 @ x1))",
        "x0.cumsum()",
        "x0.rolling(2).mean()",
        "x0.isin(x1)",
        "x0.map(lambda v: v - x1.mean())",
        "g.astype('category').cat.codes",
        "lag(scale(x0))",
        "cr(x0, df=4)",
        "np.nanmean(x0) * x1",
        "np.add.accumulate(x0)",
    ],
)
def test_a_term_that_each_partition_would_compute_for_itself_is_refused(term, data):
    def unread(rows):
        raise AssertionError("The data was read.")

    with pytest.raises(ValueError, match="one partition at a time"):
        hdmpy.rlasso(f"y ~ x5 + I({term})", dd.from_map(unread, [0], meta=data.iloc[:0]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ np.log(x0)", {}),
        ("y ~ x0 + x1 + x2 + infinite", {}),
        ("y ~ x0", {"weights": "x1"}),
        ("y ~ x0", {"weights": "g"}),
        ("g ~ x0", {}),
        ("I(0 * y) ~ x0", {}),
        ("y ~ x0 + nothing", {}),
        ("y ~ x0 + day", {}),
        ("y ~ x0 + percent", {}),
        ("y ~ x0", {"keep": "I(g == 'z')"}),
        ("y ~ x0", {"cluster": "I(k > 0)"}),
        ("y ~ x0 | x1", {}),
        ("y ~ lag(x0)", {"time": "t"}),
        ("y ~ x0", {"time": "x1", "cov_type": "HAC"}),
        ("y ~ x0 + x00", {}),
    ],
)
def test_mistakes_get_the_same_message(formula, options, data):
    data = data.assign(
        infinite=np.where(data.index % 70, 1.0, np.inf), nothing=np.nan, percent="12%"
    )
    messages = []
    for frame in (data, partitioned(data)):
        with pytest.raises(ValueError) as caught:
            hdmpy.rlasso(formula, frame, **options)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_products_as_targets_with_an_empty_cell(data):
    data = data.assign(d=data.d.where(data.late != "b", 0), two=data.b + 1)
    formula, options = "y ~ x0 + x1 | id + g^k", {"treatment": "d:late + two", "cluster": "id"}
    expected, found = (hdmpy.pdslasso(formula, own, **options) for own in (data, partitioned(data)))
    assert "Empty cells" in str(found) and "two = 2, against 1" in str(found)
    assert str(found) == str(expected)
    for name, effects in expected.fixed_effects.items():
        pd.testing.assert_series_equal(found.fixed_effects[name], effects)


def test_a_mean_of_time_spans_is_not_taken_for_a_number(data):
    with pytest.raises(ValueError, match="mean takes only numbers"):
        hdmpy.rlasso("y ~ I((day - day.min()) / (day - day.min()).mean())", partitioned(data))


def test_predictions_that_need_no_column_or_the_other_rows(data):
    predicted = hdmpy.rlasso("x9 ~ x5", data).predict(partitioned(data)).compute()
    assert_allclose(predicted, np.full(300, data.x9.mean()))
    for term in ("x0.rank()", "x0.cumsum()"):
        with pytest.raises(ValueError, match="one partition at a time"):
            hdmpy.rlasso("y ~ x5", data, keep=term).predict(partitioned(data))


def test_the_outcome_and_the_fixed_effects_learn_too(data):
    formula = "scale(y) ~ x0 + x1 | I(id > id.median())[scale(x2)]"
    expected, found = (hdmpy.rlasso(formula, own) for own in (data, partitioned(data)))
    assert str(found) == str(expected)
    assert_allclose(found.predict(data[:9]), expected.predict(data[:9]))


def test_fixed_effects_that_are_kept_as_dummies(data):
    formula = "y ~ x0 + x1 | g[x2] + I(id > id.median()):I(t > 2)"
    expected, found = (
        hdmpy.telasso(formula, own, treatment="b", cluster="id")
        for own in (data, partitioned(data))
    )
    assert_allclose(found.params, expected.params, 1e-8)
    assert_allclose(found.bse, expected.bse, 1e-8)
    assert str(found) == str(expected)
