"""Difference-in-differences with every control kept, against R's did and DRDID, and DoubleML."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression, LogisticRegression

import hdmpy
from tests import reference

AVERAGES = {
    "dynamic": {"by": "event"},
    "group": {"by": "cohort"},
    "calendar": {"by": "calendar"},
    "dynamic_balance_e_1": {"by": "event", "balance": 1},
}


def staggered(spec, data, **options):
    return hdmpy.didlasso(
        f"{spec['y']} ~ 1",
        data,
        keep=spec["x"],
        panel=spec["unit"],
        time=spec["time"],
        cohort="first_treat",
        control_group={"nevertreated": "never", "notyettreated": "not_yet"}[spec["control_group"]],
        base_period=spec["base_period"],
        weights=spec["weights"],
        cluster=spec["cluster"],
        **options,
    )


def assert_matches(found, index, expected):
    """R also lists the reference period, without an error."""
    expected = pd.DataFrame({"att": expected["att"], "se": expected["se"]}, index).dropna()
    assert found.params.to_dict() == approx(expected.att.to_dict(), 1e-6)
    assert found.bse.to_dict() == approx(expected.se.to_dict(), 1e-6)


def overall(found):
    return approx([found.params["ATT"], found.bse["ATT"]], 1e-6)


@pytest.mark.parametrize("case", reference.cases("peers", lambda c: "cells" in c["expected"]))
def test_staggered_adoption(case):
    expected, data = case["expected"], reference.load("peers", case["data"])
    did = staggered(case["spec"], data, small_sample=False)
    cells = expected["cells"]
    assert_matches(did.cells, pd.MultiIndex.from_arrays([cells["group"], cells["time"]]), cells)
    assert [expected["simple"]["overall"], expected["simple"]["overall_se"]] == overall(did)
    assert did.pretest.statistic == approx(expected["pretest_wald"] or np.nan, 1e-5, nan_ok=True)
    for name, options in AVERAGES.items():
        found, own = did.aggregate(**options), expected[name]
        assert_matches(found, own["index"], own)
        assert [own["overall"], own["overall_se"]] == overall(found.overall)
    assert staggered(case["spec"], data).cells.params.to_numpy() == approx(did.cells.params.values)


def job_training():
    case = reference.case("peers", "b7_nsw_cps_panel")
    men = reference.load("peers", case["data"]).query("treated == 0").reset_index(names="man")
    data = pd.concat([men.assign(year=1975, y=men.re75), men.assign(year=1978, y=men.re78)])
    options = {"panel": "man", "time": "year", "cohort": "I(1978 * experimental)"}
    return data, {"keep": case["spec"]["x"], "small_sample": False, **options}


@pytest.mark.public_data
def test_two_periods_of_a_panel():
    data, options = job_training()
    expected = reference.case("peers", "b7_nsw_cps_panel")["expected"]["dr"]
    assert list(expected.values()) == overall(hdmpy.didlasso("y ~ 1", data, **options))


@pytest.mark.public_data
@pytest.mark.parametrize("is_outside", [False, True])
def test_cross_fitting_on_given_folds(is_outside):
    data, options = job_training()
    expected = reference.case("peers", "b9_nsw_cps_orthogonal_score")["expected"]
    if is_outside:
        logit = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
        options["learner"] = {"outcome": LinearRegression(), "propensity": logit}
    did = hdmpy.didlasso("y ~ 1", data, method="cross_fit", folds="fold", **options)
    assert list(expected["cross_fit_normalised"].values()) == overall(did)


@pytest.mark.public_data
def test_two_cross_sections():
    case = reference.case("peers", "b8_two_period_cross_sections")
    options = {"keep": case["spec"]["x"], "time": "post", "cohort": "d", "small_sample": False}
    did = hdmpy.didlasso("y ~ 1", reference.load("peers", case["data"]), **options)
    assert list(case["expected"]["dr"].values()) == overall(did)


def simulated():
    """By name, the data and options of the cases in did.R."""
    data = hdmpy.datasets.make_rollout(300).iloc[:, :6].eval("state = county // 6")
    data["people"] = 1 + data.county % 7
    not_yet, universal = {"control_group": "not_yet"}, {"base_period": "universal"}
    return {
        "anticipation": (data, {"anticipation": 1}),
        "anticipation_universal": (data, {"anticipation": 1, **universal, **not_yet}),
        "gaps": (data[~data.year.isin([2012, 2015])], not_yet),
        "no_never_treated": (data[data.adopted > 0], not_yet),
        "weighted_clusters": (data, {"weights": "people", "cluster": "state"}),
        "changing_controls": (data.eval("industry = industry + sin(county * year)"), universal),
    }


@pytest.mark.parametrize("name", simulated())
def test_other_options_on_simulated_data(name):
    expected = json.loads(Path(__file__).with_name("did.json").read_text())[name]
    data, options = simulated()[name]
    names = {"panel": "county", "time": "year", "cohort": "adopted", "keep": "industry + schooling"}
    did = hdmpy.didlasso("jobs ~ 1", data, small_sample=False, **names, **options)
    assert expected["overall"] == overall(did)
    assert_matches(did.aggregate("event"), expected["index"], expected)


if __name__ == "__main__":
    cases = {name: data for name, (data, _) in simulated().items()}
    print(pd.concat(cases, names=["case", "row"]).to_csv())
