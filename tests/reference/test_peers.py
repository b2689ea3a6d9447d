"""Agreement with clubSandwich, ivmodels and ManyIV."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import rdata
from numpy.testing import assert_allclose
from pytest import approx

import hdmpy
from hdmpy.inference import hat_blocks
from tests import reference
from tests.reference import join

# From the tests and the vignette of ManyIV (github.com/kolesarm/ManyIV, commit 0b82852).
QUARTERS = "lwage ~ C(yob) + [education ~ C(qob):C(yob)]"
EXAMINERS = "ln_total_patents_appl ~ [dallowed ~ examiner] | ind_year"


def cases(letter):
    return reference.cases("peers", lambda case: case["id"][0] == letter)


def clustered(case, **options):
    spec = case["spec"]
    effects = f" | {join(spec['absorb'])}" if spec["absorb"] else ""
    data, roles = (
        reference.load("peers", case["data"]),
        {k: spec[k] for k in ("cluster", "weights")},
    )
    return hdmpy.pdslasso(
        f"{spec['y']} ~ 1{effects}", data, treatment=spec["x"], **roles, **options
    )


@pytest.mark.parametrize("case", cases("e"))
def test_few_clusters(case):
    expected, fit = case["expected"], clustered(case, cov_type="CR2")
    assert fit.params.to_dict() == approx(expected["coef"])
    assert fit.bse.to_dict() == approx(expected["se_cr2"])
    assert fit.df_t.to_dict() == approx(expected["df_bell_mccaffrey"])
    assert fit.pvalues.to_dict() == approx(expected["p_cr2"])
    assert clustered(case, small_sample=False).bse.to_dict() == approx(expected["se_cr0"])
    jackknife = {name: error or np.nan for name, error in expected["se_cr3"].items()}
    assert clustered(case, cov_type="CR3").bse.to_dict() == approx(jackknife, nan_ok=True)
    if joint := expected.get("joint_htz"):
        test = fit.wald_test()
        assert (test.statistic, test.df_denom, test.pvalue) == approx(
            (joint["F"], joint["df_denom"], joint["p"])
        )
        assert_allclose(clustered(case).tidy(), fit.tidy())
        assert_allclose(fit.t_test(np.eye(2)).pvalue, fit.pvalues)


@pytest.mark.public_data
def test_weights_that_vary_within_many_nested_levels_count_as_precisions(monkeypatch):
    monkeypatch.setattr(hat_blocks, "MOST_WEIGHTED_LEVELS", 10)
    case = reference.case("peers", "e4_mlda_weighted")
    fit, expected = clustered(case), case["expected"]["rows_times_sqrt_w"]
    assert fit.bse.to_dict() == approx(expected["se_cr2"])
    assert fit.df_t.to_dict() == approx(expected["df"])


@pytest.mark.public_data
def test_one_treated_state():
    case = reference.case("peers", "e6_one_treated_cluster")
    for kind in ("CR1", "CR2", "CR3"):
        with pytest.warns(hdmpy.HdmWarning, match="One cluster alone identifies treated"):
            clustered(case, cov_type=kind)
    data = reference.load("peers", case["data"]).assign(after=lambda d: d.quarter_num > 3)
    means = data.pivot_table("rate", "state", "after")
    changes = (means[True] - means[False]).drop(data.state[data.treated == 1].iloc[0])
    fit = clustered(case)
    assert fit.bse.item() == approx(changes.std() * np.sqrt(1 + 1 / 26))
    assert fit.df_t.item() == approx(25) and "borrowed" in " ".join(fit.notes)


@pytest.mark.parametrize("case", cases("f"))
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("classical_f", {"cov_type": "nonrobust"}),
        ("classical_chi2", {"cov_type": "nonrobust", "small_sample": False}),
        ("hc0", {"small_sample": False}),
        ("cluster_region_raw", {"cluster": "region", "small_sample": False}),
    ],
)
def test_anderson_rubin(case, name, options):
    spec, data = case["spec"], reference.load("peers", case["data"])
    formula = f"{spec['y']} ~ [{spec['d']} ~ {join(spec['instruments'])}]"
    found = hdmpy.ivlasso(formula, data, keep=spec["x"], **options).anderson_rubin_set()
    assert_allclose(found.intervals, np.array(case["expected"][name]["set_95"], float), 1e-6)


@cache
def from_r(name):
    path = Path(os.environ["HDMPY_REFERENCE"], "peers", "data", f"{name}.rda")
    return rdata.read_rda(path)[name].rename(columns=str)


def on_all(formula, data, **options):
    """Every control is kept."""
    kept = formula.partition("~")[2].partition("[")[0].strip(" +")
    return hdmpy.ivlasso(formula, data, keep=kept, **options)


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("formula", "rows", "expected"),
    [
        (QUARTERS, None, (0.0928764165, 0.0177441446, 0.019632364)),
        ("lwage ~ C(yob) + [education ~ qob]", 100, (-0.2054464334, 0.3788818685, 0.4981386013)),
        (
            "lwage ~ C(yob) + sob + [education ~ qob:sob + qob:C(yob)]",
            None,
            (0.1063979834, 0.0116383738, 0.0149803714),
        ),
    ],
)
def test_liml(formula, rows, expected):
    options = {"method": "liml", "small_sample": False}
    classical, robust = (
        on_all(formula, from_r("ak80")[:rows], cov_type=kind, **options)
        for kind in ("nonrobust", "HC0")
    )
    assert (classical.params.item(), classical.bse.item(), robust.bse.item()) == approx(expected)


@pytest.mark.public_data
def test_liml_s_classical_error_allows_for_many_instruments():
    fit = on_all(QUARTERS, from_r("ak80"), method="liml", cov_type="nonrobust")
    assert fit.bse.item() == approx(0.01986004)
    assert fit.first_stage["F"].item() == approx(4.907069)


@pytest.mark.public_data
def test_two_stage_least_squares():
    for kind, error in (("nonrobust", 0.0161098202), ("HC0", 0.0162120317)):
        options = {"keep": "C(yob) + C(qob):C(yob)", "cov_type": kind, "small_sample": False}
        fit = hdmpy.ivlasso(QUARTERS, from_r("ak80"), **options)
        assert (fit.params.item(), fit.bse.item()) == approx((0.0891154613, error))


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("formula", "load", "expected"),
    [
        (QUARTERS, lambda: from_r("ak80").query("sob == 'AK'"), (0.090491169, 0.378517855)),
        (
            QUARTERS.replace("+ [", "+ I(age**4) + ["),
            lambda: from_r("ak80")[:50_000],
            (0.161655652, 0.258410981),
        ),
        (EXAMINERS, lambda: from_r("fhl")[:1000], (2.452386784, 3.170662565)),
    ],
)
def test_many_iv_s_ujive(formula, load, expected):
    row = on_all(formula, load(), method="ujive").compare().loc["ManyIV's UJIVE"].iloc[0]
    assert (row["estimate"], row["std_error"]) == approx(expected)


@pytest.mark.public_data
def test_sanderson_windmeijer():
    """From a log of Stata's ivreg2, in the tests of the R package OneSampleMR."""
    instruments, data = "age + kidslt6 + kidsge6", reference.load("peers", "mroz428.csv")
    formula = f"lwage ~ [educ + exper ~ {instruments}]"
    found = hdmpy.ivlasso(formula, data, keep=instruments, cov_type="nonrobust").first_stage
    expected = [[4.4661716, 6.6942505, 0.03063228], [55.044363, 81.812373, 0.28029844]]
    assert_allclose(found[["F", "conditional_F", "partial_rsquared"]], expected, 1e-6)
