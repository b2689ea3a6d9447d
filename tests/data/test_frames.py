"""pandas, polars and pyarrow give one answer, and each column keeps its meaning."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from tests.helpers import CALLS, X, assert_same, simulate

LIBRARIES = {
    "pandas": lambda data: data,
    "arrow dtypes": lambda data: pa.Table.from_pandas(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "polars columns": lambda data: pl.from_pandas(data).to_dict(),
    "pandas arrays": lambda data: {name: column.array for name, column in data.items()},
}


@pytest.fixture
def data():
    return simulate()


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def through_stata(data, labels=None, **options):
    file = io.BytesIO()
    data.to_stata(file, write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize("name", CALLS)
def test_every_type_with_gaps(name, data, convert):
    data = data.astype({"g": "category", "k": "Int8"}).assign(p=(data.x3 > 0).astype("boolean"))
    for row, column in enumerate(["x0", "g", "k", "p"]):
        data.loc[row, column] = None
    fit = CALLS[name](convert(data), X + " + k + p + g")
    assert_same(fit, CALLS[name](data[4:], X + " + k + p + g"))


@pytest.mark.parametrize("role", [{"cluster": "id"}, {"end": " | id"}, {"keep": "C(id)"}])
def test_long_identifiers_with_gaps(data, convert, role):
    long = data.assign(id=(data.id + 10**17).astype("Int64").mask(data.index == 0))
    assert_same(CALLS["pdslasso"](convert(long), **role), CALLS["pdslasso"](data[1:], **role))


def test_long_identifiers_in_lists_and_masked_arrays(data):
    expected, long = CALLS["pdslasso"](data[1:], cluster="id"), data.id + 10**17
    for ids in ([np.nan, *long[1:]], np.ma.masked_array(long, data.index == 0)):
        assert_same(CALLS["pdslasso"](dict(data) | {"id": ids}, cluster="id"), expected)


def test_the_order_of_categories_sets_the_base(data):
    data["g"] = pd.Categorical(data.g, list("cab"))
    enum = pl.from_pandas(data).with_columns(pl.col("g").cast(pl.String).cast(pl.Enum(list("cab"))))
    for frame in (data, pa.Table.from_pandas(data), enum):
        assert list(hdmpy.pdslasso("y ~ x0", frame, treatment="g").params.index) == [
            "g[T.a]",
            "g[T.b]",
        ]


def test_time_zones_survive(data, convert):
    data["when"] = pd.date_range("2021-03-10", periods=300, freq="h", tz="America/New_York")
    fit = hdmpy.pdslasso("y ~ 1", convert(data), treatment="I(when.dt.hour)")
    expected = smf.ols("y ~ hour", data.assign(hour=data.when.dt.hour)).fit()
    assert fit.params.item() == approx(expected.params["hour"])


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas, lambda data: data])
def test_unused_columns_are_never_read(data, library):
    frame = library(data.assign(nested=[[1, 2]] * 300))
    assert_same(CALLS["pdslasso"](frame), CALLS["pdslasso"](data))
    with pytest.raises(ValueError, match="'nested' holds"):
        CALLS["pdslasso"](frame, "nested")


def test_a_lazy_frame_is_refused(data):
    with pytest.raises(TypeError, match=r"in memory.*LazyFrame"):
        CALLS["rlasso"](pl.from_pandas(data).lazy())


def test_stata_s_missing_values(data):
    data = data.astype({"id": float})
    data.loc[:4, "x0"] = data.loc[5:9, "id"] = np.nan
    fit = CALLS["pdslasso"](through_stata(data, convert_missing=True), cluster="id")
    assert_same(fit, CALLS["pdslasso"](data[10:], cluster="id"))


@pytest.mark.parametrize("kind", [object, "category"])
@pytest.mark.parametrize("role", [{"cluster": "id"}, {"end": " | id"}, {"keep": "C(id)"}])
def test_one_identifier_as_number_and_as_text(data, role, kind):
    mixed = data.id.astype(object).mask(data.t < 5, data.id.astype(str)).astype(kind)
    assert_same(CALLS["pdslasso"](data.assign(id=mixed), **role), CALLS["pdslasso"](data, **role))
    padded = data.id.astype(object).mask(data.t < 5, data.id.map("{:02}".format))
    with pytest.raises(ValueError, match="both 0 and '00'"):
        CALLS["pdslasso"](data.assign(id=padded), **role)


def test_two_encodings_of_an_accent_are_one_label(data):
    accented = data.g.mask(data.g == "a", np.where(data.t < 5, "\u00e9", "e\u0301"))
    assert_same(*(CALLS["pdslasso"](d, cluster="g") for d in (data, data.assign(g=accented))))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%d%b%Y", "%B %d, %Y", "%Y-%m", "%Ym%m", "%b %Y", "%Y-%m-%dT%H:%M"],
)
def test_dates_as_text_never_become_dummies(data, form):
    data["day"] = pd.date_range("2000-01-01", periods=300, freq="5D").strftime(form)
    for terms in ("day", "x0:day", "I(day)"):
        with pytest.raises(ValueError, match=r"day.* holds dates"):
            CALLS["pdslasso"](data, terms)
    assert CALLS["pdslasso"](data, "C(day)").nobs == 300


@pytest.mark.parametrize("term", ["I(day - day.min())", "I(date - date.min())", "span"])
def test_a_time_span_counts_in_days(data, convert, term):
    data["span"] = pd.to_timedelta(data.id, "D")
    data["day"] = pd.Timestamp("2020") + data.span
    fit = hdmpy.pdslasso("y ~ 1", convert(data.assign(date=data.day.dt.date)), treatment=term)
    assert_allclose(fit.params, smf.ols("y ~ id", data).fit().params["id"])


def test_numbers_with_one_stata_label(data):
    labelled = through_stata(data, {"id": {29: "29 or more"}})
    as_text = pl.from_pandas(labelled.assign(id=labelled.id.astype(str).astype("category")))
    for frame in (labelled, as_text):
        for terms in ("id", "np.log(id + 1)"):
            with pytest.raises(ValueError, match=r"'29 or more'.*convert_categoricals=False"):
                CALLS["pdslasso"](frame, terms)
    assert_same(CALLS["pdslasso"](labelled, keep="C(id)"), CALLS["pdslasso"](data, keep="C(id)"))
