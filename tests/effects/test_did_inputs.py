"""What users bring to `didlasso`: it gives the clean data's result, or says what is wrong."""

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose

import hdmpy
from tests.effects.test_did import DATA, assert_same, fit
from tests.helpers import partitioned

NEVER = DATA.adopted == 0
IS_ON = ~NEVER & (DATA.year >= DATA.adopted)
INDICATOR = {"cohort": None, "treatment": "on"}


def recoded(code, never=np.nan):
    """Each year, and each cohort but the never treated, under another label."""
    labels = {year: code(year) for year in range(2010, 2018)}
    return DATA.assign(year=DATA.year.map(labels), adopted=DATA.adopted.map(labels | {0: never}))


def month(year):
    return pd.Period("2019-09", "M") + (year - 2010)


def dates(year):
    return month(year).to_timestamp()


SAME = {
    "missing": DATA.assign(adopted=DATA.adopted.mask(NEVER)),
    "nullable": DATA.assign(adopted=DATA.adopted.astype("Int16").mask(NEVER)),
    "infinite": DATA.assign(adopted=np.where(NEVER, np.inf, DATA.adopted)),
    "9999": DATA.assign(adopted=DATA.adopted.mask(NEVER, 9999)),
    "after the end": DATA.assign(adopted=DATA.adopted.mask(NEVER, 2018 + DATA.county % 3)),
    "zero and missing": DATA.assign(adopted=DATA.adopted.mask(NEVER & (DATA.index % 2 == 0))),
    "fractions": DATA.assign(adopted=DATA.adopted - ~NEVER * (1 + DATA.county % 8) / 10),
    "text": DATA.astype({"adopted": str, "year": str, "county": str}),
    "categories": DATA.astype({"adopted": "category", "year": "category", "county": "category"}),
    "from zero": recoded(lambda year: year - 2010, never=0),
    "yyyymm": recoded(lambda year: 100 * month(year).year + month(year).month, never=0),
    "quarters as fractions": recoded(lambda year: year / 4),
    "periods": recoded(month, never=pd.NaT),
    "dates": recoded(dates, never=pd.NaT),
    "dates beside zeros": recoded(dates, never=0),
    "dates as text": recoded(lambda year: str(dates(year).date())),
    "time zones": recoded(lambda year: dates(year).tz_localize("Europe/Rome"), never=pd.NaT),
    "days of adoption": recoded(dates, never=pd.NaT).pipe(
        lambda data: data.assign(adopted=data.adopted - pd.to_timedelta(data.county % 25, "D"))
    ),
    "polars": polars.from_pandas(DATA.assign(adopted=DATA.adopted.mask(NEVER))),
    "arrow": DATA.convert_dtypes(dtype_backend="pyarrow"),
    "repeated index": DATA.set_axis(DATA.year.to_numpy()),
}


@pytest.mark.parametrize("name", SAME)
def test_codings_of_cohorts_and_periods(name):
    did, clean = fit(SAME[name]), fit()
    assert_same(did, clean)
    assert did.aggregate("event").params.index.equals(clean.aggregate("event").params.index)


def test_dates_label_the_cells_in_memory_and_on_dask():
    assert "00:00" not in str(fit(SAME["dates"]).aggregate("cohort"))
    for data in (SAME["dates"], partitioned(SAME["dates"], shares=(0, 0.5, 1))):
        did = fit(data, "jobs ~ 1")
        assert did.aggregate("cohort").params.index[0] == pd.Timestamp("2019-12-01")
        assert "2019-12-01 (" in str(did) and "event time in periods" in str(did)


def test_event_time_counts_a_gap_and_keeps_the_columns_units():
    has_gap = ~DATA.year.isin([2013, 2014])
    years, months = fit(DATA[has_gap]), fit(SAME["dates"][has_gap])
    assert years.cells.params.index[0] == (2013, 2011)
    assert years.aggregate("event").params.index.max() == 4
    assert_allclose(months.aggregate("event").params, years.aggregate("event").params)
    biennial = fit(recoded(lambda year: 2 * year), anticipation=2)
    assert biennial.aggregate("event").params.index.max() == 8
    assert_same(biennial, fit(anticipation=1))


@pytest.mark.parametrize("on", [IS_ON, 1 + IS_ON, IS_ON.map({True: "yes", False: "no"})])
def test_an_indicator_gives_the_cohorts(on):
    assert_same(fit(DATA.assign(on=on), **INDICATOR), fit())


def test_units_that_are_treated_from_the_start_are_left_out_and_named():
    is_early = DATA.county < 7
    did = fit(DATA.assign(adopted=DATA.adopted.mask(is_early, 2010 - DATA.county)))
    assert_same(did, fit(DATA[~is_early]))
    assert did.units_left_out.to_dict() == dict.fromkeys(range(7), "treated from the start")
    assert did.nobs == (~is_early).sum() and "7 treated from the start" in str(did)


def test_a_unit_that_is_seen_once_is_left_out():
    did = fit(DATA[(DATA.county != 5) | (DATA.year == 2010)])
    assert list(did.units_left_out.index) == [5] and did.nobs == len(DATA) - 8
    assert_same(did, fit(DATA[DATA.county != 5]))


def test_without_never_treated_units_the_last_cohort_only_compares():
    did = fit(DATA[~NEVER], control_group="not_yet")
    assert list(did.aggregate("cohort").params.index) == [2013, 2015]
    assert did.aggregate("calendar").params.index.max() == 2015
    assert "no untreated unit" in did.cells_left_out[2013, 2016]


def test_a_cell_without_overlap_is_left_out_with_a_warning():
    data = DATA.assign(coast=(DATA.adopted == 2015) & (DATA.county % 2 == 0))
    with pytest.warns(hdmpy.HdmWarning, match=r"7 cells of cohort 2015 \(no overlap in coast\)"):
        did = fit(data, "jobs ~ 1", keep="industry + coast")
    assert_same(did, fit(DATA[DATA.adopted != 2015], "jobs ~ 1", keep="industry"), rtol=0.01)
    assert set(did.cells_left_out) == {"no overlap in coast"}


def test_untreated_units_that_are_like_no_treated_one_get_no_weight():
    data = DATA.assign(inland=NEVER & (DATA.county % 2 == 0))
    did = fit(data, "jobs ~ 1", keep="inland", small_sample=False)
    expected = fit(data[~data.inland], "jobs ~ 1", small_sample=False)
    assert_allclose(did.cells.tidy(), expected.cells.tidy())


def test_collinear_controls_change_nothing():
    kept = "industry + I(2 * industry) + schooling + I(industry - schooling)"
    assert_same(
        fit(formula="jobs ~ 1", keep=kept), fit(formula="jobs ~ 1", keep="industry + schooling")
    )


def test_a_panel_never_reads_a_control_after_treatment():
    affected = DATA.assign(industry=DATA.industry + IS_ON * DATA.jobs, on=IS_ON)
    for options in ({}, {"control_group": "not_yet", "base_period": "universal"}):
        assert_same(fit(affected, **options), fit(**options))
        assert_same(fit(affected, keep="on", **options), fit(**options))


def test_cross_sections_point_out_a_control_that_the_treatment_moves():
    data = hdmpy.datasets.make_rollout(1500)
    data = data[(data.county + data.year) % 2 == 0]
    assert not fit(data, panel=None).notes
    is_on = (data.adopted > 0) & (data.year >= data.adopted)
    with pytest.warns(hdmpy.HdmWarning, match="trait_1 changes when the treatment does"):
        fit(data.assign(trait_1=data.trait_1 + is_on / 2), panel=None)


FIRST = DATA.index == 0
REFUSED = [
    (DATA[~NEVER], {}, 'control_group="not_yet"'),
    (DATA[DATA.adopted == 2013], {"control_group": "not_yet"}, "treated at once"),
    (DATA.assign(on=IS_ON & (DATA.year != 2016)), INDICATOR, "switches off in 1?[0-9]+ values"),
    (DATA.assign(on=IS_ON * DATA.year), INDICATOR, "must have two values"),
    (DATA.assign(on=IS_ON), INDICATOR | {"panel": None}, "who will be treated later"),
    (
        DATA.assign(on=IS_ON, state=DATA.county // 9),
        INDICATOR | {"panel": None, "cluster": "state"},
        "differs in one period",
    ),
    (DATA.assign(adopted=DATA.adopted * IS_ON), {}, "varies within"),
    (DATA.assign(adopted=1 * ~NEVER), {}, "cohort= takes the first treated period"),
    (pd.concat([DATA, DATA[FIRST]]), {}, "Several rows share a period of 'year' within 1 value"),
    (DATA.assign(state=DATA.county // 9 + FIRST), {"cluster": "state"}, "cluster changes"),
    (DATA, {"cluster": ["county", "adopted"]}, "one clustering"),
    (DATA[DATA.year == 2014], {}, "A difference needs two"),
    (recoded(lambda year: year - 2013), {}, "0 is also a period"),
    (DATA.assign(year=SAME["dates"].year), {}, "Only one of 'adopted' and 'year' holds dates"),
    (DATA.assign(adopted=DATA.adopted.astype(object).mask(NEVER, "never")), {}, "'never'"),
    (DATA.assign(ever=~NEVER), {"formula": "jobs ~ ."}, "no overlap in ever.*made from the"),
    (DATA, {"formula": "jobs ~ lag(industry, -1)"}, "reads a later period"),
    (DATA, {"formula": "jobs ~ industry | county + year"}, "nothing after"),
    (DATA, {"formula": "jobs + trait_1 ~ industry"}, "one outcome"),
    (DATA, {"formula": "jobs ~ 0 + industry"}, "intercept"),
    (DATA, {"anticipation": 7}, "anticipation=7"),
    (DATA, {"anticipation": -1}, "whole number"),
    (DATA, {"control_group": "notyettreated"}, "'not_yet'"),
    (DATA, {"cohort": "adopt"}, "'adopted'"),
    (DATA, {"cohort": None}, "either cohort="),
    (DATA, {"treatment": "trait_1"}, "either cohort="),
    (DATA, {"time": None}, "column of periods"),
    (DATA, {"folds": 3}, "no effect"),
    (DATA, {"method": "cross_fit", "folds": "year"}, "split"),
    (DATA[DATA.county.isin(DATA.groupby("adopted").county.first()[:2])], {}, "too few units"),
]


@pytest.mark.parametrize(("data", "options", "message"), REFUSED)
def test_refusals_name_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "dynamic"}, "'event'"),
        ({"by": "cohort", "balance": 1}, "no effect"),
        ({"window": 3}, "first and the last"),
        ({"window": (-4, -1)}, "from -5 to 4"),
        ({"balance": 9}, "No cell"),
    ],
)
def test_averages_that_do_not_exist(options, message):
    with pytest.raises(ValueError, match=message):
        fit(formula="jobs ~ 1").aggregate(**options)
