"""Lags follow units and periods, and real calendars give the regular series' result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdmpy
from tests.helpers import CALLS, X, assert_same, simulate

PANEL = {"panel": "id", "time": "t"}


def earlier(data, name, k=1):
    """The column k periods before, by a merge."""
    moved = data[["id", "t", name]].assign(t=data.t + k)
    return data[["id", "t"]].merge(moved, "left", ["id", "t"])[name].to_numpy()


@pytest.fixture
def data():
    """A shuffled panel with holes in time and gaps in x0."""
    data = simulate(600).sample(frac=0.9, random_state=0).reset_index(drop=True)
    data.loc[::11, "x0"] = np.nan
    return data.assign(
        before=earlier(data, "x0"),
        twice=earlier(data, "x0", 2),
        after=earlier(data, "x0", -1),
        was=earlier(data, "g"),
    )


@pytest.mark.parametrize(
    ("lagged", "by_hand"),
    [
        ("lag(x0)", "before"),
        ("lag(x0, 2)", "twice"),
        ("lag(x0, k=-1)", "after"),
        ("I(x0.shift(2))", "twice"),
        ("x0.diff()", "I(x0 - before)"),
        ("I(lag(x0) > 0)", "I(before > 0)"),
        ("lag(x0 > 0)", "I(before > 0)"),
        ("scale(lag(x0))", "scale(before)"),
        ("poly(lag(x0), 2)", "poly(before, 2)"),
        ("lag(np.exp(x0)):x1", "np.exp(before):x1"),
        ("C(lag(g))", "was"),
        ("lag(C(g))", "was"),
        ("I(sum(lag(x0, j) > 0 for j in (1, 2)))", "I((before > 0) + (twice > 0))"),
        ("I(lag(x0).fillna(0))", "I(before.fillna(0))"),
    ],
)
def test_lags_within_panels(data, lagged, by_hand):
    fit = hdmpy.pdslasso("y ~ x1 | id", data, treatment=lagged, **PANEL)
    assert_same(fit, hdmpy.pdslasso("y ~ x1 | id", data, treatment=by_hand))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data).dropna(), fit.fittedvalues)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
def test_every_estimator_takes_lags(data, name, options):
    fit = CALLS[name](data, X + " + lag(x0)", **PANEL, **options)
    assert_same(fit, CALLS[name](data, X + " + I(before)", **options))


@pytest.mark.parametrize("function", ["lasso", "ridge", "elastic_net", "lasso_path", "lars"])
def test_the_toolbox_takes_lags(data, function):
    options = {"lam": 5} if function in ("lasso", "ridge", "elastic_net") else {}
    fit = getattr(hdmpy, function)("y ~ x1 + lag(x0) | id", data, **PANEL, **options)
    assert_allclose(
        fit.params, getattr(hdmpy, function)("y ~ x1 + before | id", data, **options).params
    )


def test_lags_beside_driscoll_kraay_errors(data):
    fit = hdmpy.pdslasso("y ~ 1", data, treatment="lag(x0)", cov_type="DK", **PANEL)
    assert_same(fit, hdmpy.pdslasso("y ~ 1", data, treatment="before", cov_type="HAC", time="t"))


def test_new_rows_are_counted_in_the_periods_of_the_fit(data):
    fit = hdmpy.rlasso("y ~ 1", data, keep="lag(x1)", **PANEL)
    assert fit.predict(data[data.t % 2 == 0]).isna().all()


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("lag(x1)", {"end": " | id"}, "panel=.*time="),
        ("x1.shift()", {"cluster": "id"}, "panel=.*time="),
        ("x1.cumsum()", {"cluster": "id"}, "panel=.*time="),
        ("lag(x1)", {"time": "t"}, "needs panel="),
        ("lag(x1)", {"time": "t", "panel": "g"}, "share a value of both"),
        ("I(x1.rolling(2).mean())", PANEL, "rows above"),
        ("I(x1.groupby(id).shift())", PANEL, "rows above"),
        ("lag(x1, 0.5)", PANEL, "whole number"),
        ("lag(np.log(x1))", PANEL, "infinite or undefined"),
        ("I(y - lag(y))", PANEL, "among the regressors"),
        ("x1", PANEL, "neither"),
    ],
)
def test_a_lag_that_would_read_the_wrong_row(data, term, options, message):
    with pytest.raises(ValueError, match=message):
        CALLS["pdslasso"](data, term, **options)


def test_pandas_own_grouped_lag_works_on_sorted_rows():
    data = simulate()
    expected = CALLS["pdslasso"](data, keep="lag(y)", **PANEL)
    for options in ({}, PANEL):
        assert_same(CALLS["pdslasso"](data, keep="I(y.groupby(id).shift())", **options), expected)


def calendars(n):
    weeks, months = (
        pd.date_range("1990-01-05", periods=n, freq="7D"),
        pd.period_range("1990", periods=n, freq="M"),
    )
    moved = weeks - pd.to_timedelta(1 * (np.arange(n) % 40 == 3) - 3 * (np.arange(n) == 50), "D")
    trading = pd.bdate_range("2001-01-01", periods=n + 6).delete([14, 60, 61, 62, 63, 100])
    quarters = pd.period_range("1950", periods=n, freq="Q")
    stata = pd.Timestamp("1960")
    return {
        "moved weeks": moved,
        "moved weeks as yyyymmdd": moved.strftime("%Y%m%d").astype(int),
        "weeks as yyyyww": weeks.strftime("%G%V").astype(int),
        "trading days": trading,
        "trading days as text": trading.strftime("%Y-%m-%d"),
        "trading days as dates": trading.date,
        "trading days from Stata": (trading - stata).days,
        "trading days in seconds": (trading - stata).total_seconds(),
        "days as yyyymmdd": pd.date_range("1999-11-01", periods=n).strftime("%Y%m%d").astype(float),
        "periods": months,
        "month ends": months.to_timestamp() + pd.offsets.BMonthEnd(),
        "yyyymm": 100 * months.year + months.month,
        "yyyy.mm": months.year + months.month / 100,
        "months from Stata": (months.to_timestamp() - stata).days,
        "decimal years": np.round(1990 + np.arange(n) / 12, 2),
        "yyyyq": 10 * quarters.year + quarters.quarter,
        "yyyy.q": quarters.year + quarters.quarter / 10,
        "hours over daylight saving": pd.date_range(
            "2021-11-01", periods=n, freq="h", tz="US/Eastern"
        ),
        "clock hours": pd.date_range("2021-03-10 01:00", periods=n, freq="2h").tz_localize(
            "US/Eastern"
        ),
        "local midnights in UTC": pd.date_range(
            "2021-03", periods=n, tz="Europe/London"
        ).tz_convert("UTC"),
        "spans": pd.to_timedelta(5 * np.arange(n), "min"),
        "decades": 10 * np.arange(n),
    }


@pytest.mark.parametrize("calendar", calendars(300))
@pytest.mark.parametrize("hole", [[], range(120, 127)])
def test_real_calendars_give_the_regular_series_result(calendar, hole):
    data = simulate().assign(when=calendars(300)[calendar], count=range(300)).drop(hole)
    fits = [
        CALLS["pdslasso"](
            data.sample(frac=1, random_state=0), keep="lag(y)", cov_type="HAC", time=t
        )
        for t in ("when", "count")
    ]
    assert_same(*fits)
    assert fits[0].nobs == len(data) - 1 - bool(hole)


def test_a_holiday_in_one_unit_s_week_or_a_day_of_the_month_for_each_unit():
    data = simulate()
    expected = CALLS["pdslasso"](data, keep="lag(y)", cov_type="HAC", **PANEL)
    days = 7 * data.t - ((data.t == 4) & (data.id % 3 == 0))
    for when in (
        pd.Timestamp("2020-01-03") + pd.to_timedelta(days, "D"),
        pd.to_datetime({"year": 2020, "month": data.t + 1, "day": data.id % 28 + 1}),
    ):
        fit = CALLS["pdslasso"](data.assign(t=when), keep="lag(y)", cov_type="HAC", **PANEL)
        assert_same(fit, expected)


def test_a_survey_s_missing_years_are_gaps():
    data = simulate()
    data["t"] = data.t.map(dict(enumerate([68, 69, 70, 71, 73, 75, 77, 78, 80, 82])))
    assert CALLS["pdslasso"](data, keep="lag(y)", **PANEL).nobs == 30 * 4


def test_irregular_times_are_refused():
    times = np.random.default_rng(0).exponential(size=300).cumsum()
    for when in (times, pd.Timestamp("2020") + pd.to_timedelta(times, "D")):
        with pytest.raises(ValueError, match="unevenly spaced"):
            CALLS["pdslasso"](simulate().assign(t=when), cov_type="HAC", time="t")
    with pytest.raises(ValueError, match="no lags"):
        CALLS["pdslasso"](simulate().assign(id=range(300)), cov_type="HAC", **PANEL)
