"""`didlasso` against calculations by hand, and its invariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import hdmpy
from tests.helpers import every, partitioned, use_three_blocks
from tests.simulations import did as designs

DATA = hdmpy.datasets.make_rollout(300)
NAMES = {"panel": "county", "time": "year", "cohort": "adopted"}
FEW = "industry + schooling + trait_1 + trait_2"


def fit(data=DATA, formula=f"jobs ~ {FEW}", **options):
    return hdmpy.didlasso(formula, data, **NAMES | options)


def assert_same(first, second, rtol=1e-8):
    for one, other in ((first, second), (first.cells, second.cells)):
        for name in ("params", "bse", "df_t"):
            assert_allclose(getattr(one, name), getattr(other, name), rtol)


def changes(data, period, base):
    wide = data.pivot(index="county", columns="year", values="jobs")
    units = data[data.year == min(period, base)].set_index("county")
    return units.assign(change=wide[period] - wide[base]).dropna(subset="change")


def test_selection_finds_the_confounders_and_removes_their_bias():
    data = hdmpy.datasets.make_rollout(2000)
    did, plain = fit(data, "jobs ~ ."), fit(data, "jobs ~ 1")
    treated = data[(data.adopted > 0) & (data.year >= data.adopted)]
    truth = (0.5 + 0.25 * (treated.year - treated.adopted)).mean()
    assert did.selected_controls == ["industry", "schooling"]
    assert abs(did.params["ATT"] - truth) < 2 * did.bse["ATT"]
    assert plain.params["ATT"] - truth > 4 * plain.bse["ATT"]
    assert did.pretest.pvalue > 0.05 > 1e-3 > plain.pretest.pvalue
    assert did.selections[2013, 2017]["outcome"] == ["industry", "schooling"]
    assert_same(did, fit(data, "jobs ~ 1", keep=did.controls))
    assert_same(fit(data).safeguard.all_controls, fit(data, "jobs ~ 1", keep=FEW))


def test_an_unbalanced_cell_has_the_units_of_both_its_periods():
    data = DATA.sample(frac=0.7, random_state=0)
    cells = fit(data, "jobs ~ 1", small_sample=False).cells
    units = changes(data, 2016, 2012).query("adopted in (0, 2013)")
    expected = smf.ols("change ~ I(adopted / 2013)", units).fit(cov_type="HC0")
    assert_allclose(cells.params[2013, 2016], expected.params.iloc[1])
    assert_allclose(cells.bse[2013, 2016], expected.bse.iloc[1])


@pytest.mark.parametrize("is_panel", [True, False])
def test_the_errors_are_the_derivatives_in_the_weights(is_panel):
    data = DATA[DATA.year.between(2012, 2015) & (DATA.county < 200)].eval("state = county % 12")
    data = data.assign(w=1 + data.county % 3, industry=data.industry + np.sin(data.index) / 2)
    options = {"keep": "industry", "weights": "w", "cluster": "state", "small_sample": False}
    options |= {"control_group": "not_yet", "panel": "county" if is_panel else None}

    def estimate(state, step):
        tilted = data.assign(w=data.w * (1 + step * (data.state == state)))
        return fit(tilted, "jobs ~ 1", **options).params["ATT"]

    slopes = [(estimate(state, 1e-4) - estimate(state, -1e-4)) / 2e-4 for state in range(12)]
    assert_allclose(fit(data, "jobs ~ 1", **options).bse, np.linalg.norm(slopes), rtol=1e-5)


def small_cohort(count):
    late = DATA.county[DATA.adopted == 2016].unique()[:count]
    return DATA[DATA.county.isin(late) | ((DATA.adopted == 0) & (DATA.county < 60))]


@pytest.mark.parametrize("count", [2, 5])
def test_a_small_cohort_gets_the_errors_of_a_regression_on_few_clusters(count):
    data = small_cohort(count).eval("w = 1 + county % 4")
    units = changes(data, 2017, 2015).eval("treated = 1.0 * (adopted > 0)").reset_index()
    for weights in (None, "w"):
        cells = fit(data, "jobs ~ 1", weights=weights).cells
        options = {"treatment": "treated", "cluster": "county", "weights": weights}
        expected = hdmpy.pdslasso("change ~ 1", units, **options)
        assert_allclose(cells.bse[2016, 2017], expected.bse)
        assert_allclose(cells.df_t[2016, 2017], expected.df_t, rtol=0.3 if weights else 1e-8)


def test_a_cohort_of_one_borrows_its_variance_as_a_prediction_interval_does():
    data = small_cohort(1)
    did, wide = fit(data, "jobs ~ 1"), data.pivot(index="county", columns="year", values="jobs")
    others = wide.loc[data.county[data.adopted == 0].unique()]
    change = (others[2016] + others[2017]) / 2 - others[2015]
    assert_allclose(did.bse, change.std() * np.sqrt(1 + 1 / len(change)))
    assert_allclose(did.df_t, len(change) - 1, atol=1)
    assert "borrowed" in did.notes[0]
    as_in_r = fit(data, "jobs ~ 1", small_sample=False)
    assert as_in_r.bse["ATT"] < did.bse["ATT"] / 4 and "too short" in as_in_r.notes[0]


def test_lone_cohorts_have_no_more_degrees_of_freedom_than_their_donors():
    unit, t = np.divmod(np.arange(30 * 24), 24)
    noise = np.random.default_rng(0).normal(size=len(t))
    data = {"county": unit, "year": t, "adopted": (2 + unit) * (unit < 20), "jobs": noise}
    assert_allclose(fit(data, "jobs ~ 1").df_t, 9, atol=0.5)


def test_a_cohort_within_one_mixed_cluster_borrows_too():
    data = DATA[DATA.adopted.isin([0, 2016])]
    data = data.assign(state=np.where(data.adopted > 0, 0, data.county % 12))
    did = fit(data, "jobs ~ 1", cluster="state")
    assert did.cells_left_out.empty and "borrowed" in did.notes[0]


def test_the_levels_of_states_in_unequal_cross_sections_are_not_borrowed():
    data = small_cohort(8).eval("state = (adopted == 0) * (1 + county % 6)")
    data = data[(data.year != 2017) | (data.county % 5 > 0)]
    options = {"panel": None, "cluster": "state"}
    plain, shifted = (
        fit(data.assign(jobs=data.jobs + size * np.cos(np.pi * data.state)), "jobs ~ 1", **options)
        for size in (0, 30)
    )
    assert shifted.bse["ATT"] < 3 * plain.bse["ATT"]


def test_a_few_units_that_lie_apart_get_the_regression_alone():
    data = small_cohort(2).eval("industry = industry + 9 * (adopted > 0)")
    did, units = fit(data, "jobs ~ 1", keep="industry"), changes(data, 2017, 2015)
    fitted = smf.ols("change ~ industry", units[units.adopted == 0]).fit().predict(units)
    assert_allclose(did.cells.params[2016, 2017], (units.change - fitted)[units.adopted > 0].mean())
    assert "regression alone" in did.notes[0]
    with pytest.raises(ValueError, match="no overlap in own"):
        fit(data.eval("own = adopted > 0"), "jobs ~ 1", keep="own")


def test_the_pretest_of_two_small_groups_is_hotellings():
    data = small_cohort(15)
    never = data.county[data.adopted == 0].unique()[15:]
    data = data[~data.county.isin(never)]
    wide = data.pivot(index=["adopted", "county"], columns="year", values="jobs").loc[:, :2015]
    one, other = (wide.loc[cohort].diff(axis=1).iloc[:, 1:] for cohort in (0, 2016))
    gap = one.mean() - other.mean()
    squared = gap @ np.linalg.solve((one.cov() + other.cov()) / 15, gap)
    test = fit(data, "jobs ~ 1").pretest
    assert_allclose([test.statistic, test.df, test.df_denom], [squared, 5, 24])
    assert_allclose(test.pvalue, stats.f.sf(squared * 24 / (28 * 5), 5, 24))


def test_the_pretest_leaves_out_anticipation_and_falls_back_on_event_times():
    early = DATA.assign(jobs=DATA.jobs + 5 * (DATA.year == DATA.adopted - 1))
    assert fit(early).pretest.pvalue < 1e-6
    assert fit(early, anticipation=1).pretest == fit(anticipation=1).pretest
    states = designs.states(np.random.default_rng(0), candidates=0)
    did = hdmpy.didlasso("y ~ 1", states, panel="unit", time="t", cohort="cohort")
    test, last = did.pretest, [f"event[{time}] = 0" for time in range(-1, -7, -1)]
    enough, too_many = (did.aggregate().wald_test(", ".join(last[: test.df + k])) for k in (0, 1))
    assert test.of == "event times" and f"at the last {test.df} event" in " ".join(str(did).split())
    assert_allclose([test.pvalue, test.df_denom], [enough.pvalue, enough.df_denom])
    assert test.df_denom >= 10 > too_many.df_denom


def test_a_band_is_not_narrowed_by_an_estimate_with_few_degrees_of_freedom():
    late = DATA.county[DATA.adopted == 2016].unique()[2:]
    cells = fit(DATA[~DATA.county.isin(late)], "jobs ~ 1").cells
    critical = (cells.joint_conf_int()[1] - cells.params) / cells.bse
    assert cells.df_t.min() < 1.1 and critical.min() > 2.9


def test_the_floor_catches_many_weak_confounders():
    data = designs.panel(np.random.default_rng(1), confounders=50, strength=0.12)
    did = hdmpy.didlasso("y ~ .", data, panel="unit", time="t", cohort="cohort")
    treated = data[(data.cohort > 0) & (data.t >= data.cohort)]
    truth, published = designs.effect(treated.t - treated.cohort).mean(), did.safeguard.published
    assert did.safeguard.triggered and len(did.controls) == 100 and "TRIGGERED" in str(did)
    assert abs(did.params["ATT"] - truth) < 2 * did.bse["ATT"]
    assert published.params["ATT"] - truth > 2 * published.bse["ATT"]
    options = {"panel": "unit", "time": "t", "cohort": "cohort", "safeguard": False}
    assert_same(published, hdmpy.didlasso("y ~ .", data, **options))


def test_the_ladder_adds_controls_where_not_all_fit():
    data = designs.panel(np.random.default_rng(1), n=350, confounders=12, strength=0.35)
    did = hdmpy.didlasso("y ~ .", data, panel="unit", time="t", cohort="cohort")
    assert did.safeguard.triggered and did.safeguard.all_controls is None
    assert {f"x{j}" for j in range(12)} & set(did.safeguard.added_controls)
    assert "only a few" in did.safeguard.promise


def test_included_controls_are_in_every_cell():
    did = fit(formula="jobs ~ trait_1 + trait_2", include="trait_1", safeguard=False)
    assert did.controls == ["trait_1"]
    assert_same(did, fit(formula="jobs ~ 1", keep="trait_1"))


@pytest.mark.parametrize("options", [{"method": "cross_fit"}, {"learner": LinearRegression()}])
def test_cross_fitting_is_near_the_fit_on_all_rows(options):
    did, whole = fit(repeats=2, **options), fit()
    assert 0 < abs(did.params["ATT"] - whole.params["ATT"]) < whole.bse["ATT"] / 2
    assert_allclose(did.bse, whole.bse, rtol=0.15)
    assert_same(did, fit(DATA.sample(frac=1, random_state=0), repeats=2, **options))


def test_no_learner_sees_the_unit_that_it_predicts():
    """A nearest neighbour would fit its own rows exactly."""
    did = fit(learner={"outcome": KNeighborsRegressor(1)}, repeats=1)
    assert did.learners.rsquared["jobs"] < 0 and "worse than a constant" in did.notes[0]


def test_each_fold_selects_without_its_own_units():
    """One fold's outcomes follow a trait that no other's do, so its own fit must not use it."""
    data = DATA[DATA.year.isin([2012, 2013]) & (DATA.adopted <= 2013)].eval("fold = county % 2")
    data = data.assign(jobs=data.jobs + 9 * data.trait_1 * (data.year == 2013) * data.fold)
    options = {"method": "cross_fit", "folds": "fold", "safeguard": False, "small_sample": False}
    units = changes(data, 2013, 2012)
    never = units[units.adopted == 0]
    of_odd = smf.ols("change ~ trait_1", never[never.fold == 1]).fit().predict(units)
    gaps = units.change - np.where(units.fold == 0, of_odd, never.change[never.fold == 0].mean())
    weights = {}
    for fold, formula in ((0, "trait_1"), (1, "1")):
        training = units[units.fold != fold].eval("treated = adopted / 2013")
        chance = smf.logit(f"treated ~ {formula}", training).fit(disp=0).predict(units)
        weights |= (chance / (1 - chance))[units.fold == fold].to_dict()
    odds = pd.Series(weights)[never.index]
    expected = gaps[units.adopted > 0].mean() - np.average(gaps[never.index], weights=odds)
    assert_allclose(fit(data, "jobs ~ trait_1", **options).params, expected)


VARIED = {
    "default": {},
    "not yet": {"control_group": "not_yet", "base_period": "universal", "anticipation": 1},
    "clusters": {"cluster": "state", "weights": "w", "keep": "C(kind)"},
    "cross-sections": {"panel": None},
    "clustered cross-sections": {
        "panel": None,
        "cluster": "state",
        "cohort": None,
        "treatment": "on",
    },
    "folds": {"method": "cross_fit", "folds": "fold", "safeguard": False},
    "indicator": {"cohort": None, "treatment": "on", "small_sample": False},
}


def awkward():
    """Unbalanced, with a control that changes, and a cohort that is one state."""
    data = DATA[DATA.year.between(2012, 2015)].sample(frac=0.95, random_state=0).sort_index()
    return data.assign(
        industry=data.industry + np.sin(data.index) / 3,
        state=np.where(data.adopted == 2013, 0, 10 * data.adopted + 1 + data.county % 9),
        w=1 + data.county % 3,
        kind=data.county % 2,
        fold=data.county % 2,
        on=(data.adopted > 0) & (data.year >= data.adopted),
        adopted=data.adopted.replace(0, np.nan),
    )


@pytest.mark.parametrize("name", every(3, VARIED))
def test_blocks_partitions_and_the_order_of_rows_change_nothing(name, monkeypatch):
    data = awkward()
    expected = fit(data, **VARIED[name])
    assert_same(fit(data.sample(frac=1, random_state=1), **VARIED[name]), expected)
    on_dask = fit(partitioned(data, shares=(0, 0.3, 0.3, 1)), **VARIED[name])
    assert_same(on_dask, expected)
    assert str(pickle.loads(pickle.dumps(on_dask))) == str(expected)
    use_three_blocks(monkeypatch)
    assert_same(fit(data, **VARIED[name]), expected)


def test_cells_that_share_rows_equal_cells_that_do_not():
    """One missing row of a unit that is left out anyway makes each cell a comparison of its own."""
    early = DATA[DATA.county == 0].assign(county=-1, adopted=2000).iloc[1:]
    assert_same(fit(pd.concat([DATA, early])), fit())


def test_units_origins_and_effects_of_units_and_periods_change_nothing():
    moved = DATA.assign(industry=1e9 * DATA.industry, schooling=DATA.schooling + 1e5)
    moved["jobs"] += 100 * np.sin(DATA.county) + DATA.year**2 / 10
    assert_same(fit(moved), fit(), rtol=1e-6)


def test_a_result_holds_nothing_by_unit():
    small, large = (fit(hdmpy.datasets.make_rollout(n)) for n in (500, 5000))
    assert len(pickle.dumps(large)) < 1.1 * len(pickle.dumps(small))


def test_every_part_is_an_estimate_set():
    did = fit(base_period="universal")
    parts = [did, did.cells, *map(did.aggregate, ["event", "cohort", "calendar"])]
    for part in parts:
        assert max(map(len, str(part.summary()).splitlines())) <= 80
        assert (part.joint_conf_int()[1] > part.conf_int()[1] - 0.01).all()
        assert 0 <= part.wald_test().pvalue < 0.01
    assert f"{did.cells.params[2013, 2014]:.3f}" in str(hdmpy.table(parts))
    events = did.aggregate("event", window=(-2, 1))
    assert_allclose(events.overall.params, events.params[[0, 1]].mean())
    assert_allclose(events.t_test("event[1] - event[0] = 0").effect, np.diff(events.params)[-1])


def test_the_event_study_stands_beside_two_way_fixed_effects():
    did = fit(base_period="universal")
    events, ax = did.aggregate("event"), did.plot()
    drawn = np.vstack([own.lines[0].get_xydata() for own in ax.containers])
    assert_allclose(drawn, events.params.reset_index())
    bands = [own for own in ax.collections if own.get_alpha()]
    ends = np.vstack([np.array(own.get_segments())[:, :, 1] for own in bands])
    assert_allclose(ends, events.joint_conf_int())

    data = DATA.assign(since=(DATA.year - DATA.adopted).where(DATA.adopted > 0, -1))
    options = {"treatment": "C(since, contr.treatment(-1))", "cluster": "county"}
    two_way = hdmpy.pdslasso("jobs ~ industry:C(year) | county + year", data, **options)
    ax = hdmpy.coefplot({"didlasso": did, "TWFE": two_way}, reference=-1)
    for container, result in zip(ax.containers, [events, two_way], strict=True):
        points = container.lines[0].get_xydata().astype(float)
        points = points[np.isfinite(points[:, 1])]
        assert_allclose(points[:, 0].round(), events.params.index)
        assert_allclose(points[:, 1], result.params)
    with pytest.raises(ValueError, match="universal"):
        hdmpy.coefplot([fit()], reference=-1)


def test_one_wide_interval_does_not_flatten_the_event_study():
    late = DATA.county[DATA.adopted == 2016].unique()[2:]
    did = fit(DATA[~DATA.county.isin(late)], "jobs ~ 1", base_period="universal")
    events = did.aggregate("event")
    precise = events.conf_int()[events.df_t > 10]
    for ax in (did.plot(), hdmpy.coefplot([did], reference=-1, joint=True)):
        low, high = ax.get_ylim()
        assert events.joint_conf_int()[0].min() < low < precise[0].min()
        assert precise[1].max() < high < 3 * precise[1].max()
