"""scikit-learn's estimators as learners."""

import pickle

import doubleml
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import hdmpy
from tests.helpers import partitioned, simulate

OLS, LOGIT = LinearRegression(), LogisticRegression(tol=1e-12, solver="newton-cholesky")
FOREST = RandomForestRegressor(3, min_samples_leaf=20)
SQUARES = make_pipeline(PolynomialFeatures(), LinearRegression())


class Spy(RegressorMixin, BaseEstimator):
    """Notes the first feature of the rows that each fit sees, and of those that it predicts."""

    seen = ()

    def fit(self, X, y, sample_weight=None):
        self.fitted_ = X[:, 0], sample_weight
        return self

    def predict(self, X):
        Spy.seen += ((*self.fitted_, X[:, 0]),)
        return np.zeros(len(X))


def with_instrument(n=600):
    data = simulate(n)
    data["offer"] = 1.0 * (data.z0 + 0.3 * data.x0 > 0)
    return data.assign(took=data.offer * data.b)


@pytest.mark.parametrize("model", ["PLR", "PLIV", "IRM", "IIVM"])
def test_agreement_with_doubleml(model):
    data, options = with_instrument(), {"folds": "k", "small_sample": False}
    both = {"outcome": OLS, "propensity": LOGIT}
    if model == "PLR":
        fit, given = (
            hdmpy.pdslasso("y ~ x0 + x1", data, treatment="d", learner=OLS, **options),
            ("d", None, OLS, OLS),
        )
    elif model == "PLIV":
        fit, given = (
            hdmpy.ivlasso("y ~ x0 + x1 + [d ~ z0]", data, learner=OLS, **options),
            ("d", "z0", OLS, OLS, OLS),
        )
    elif model == "IRM":
        fit, given = (
            hdmpy.telasso("y ~ x0 + x1", data, treatment="b", learner=both, **options),
            ("b", None, OLS, LOGIT),
        )
    else:
        learner = both | {"treatment": LOGIT}
        fit = hdmpy.telasso(
            "y ~ x0 + x1", data, treatment="took", instrument="offer", learner=learner, **options
        )
        given = "took", "offer", OLS, LOGIT, LOGIT
    problem = doubleml.DoubleMLData(data, "y", given[0], ["x0", "x1"], given[1])
    settings = (
        {"subgroups": {"always_takers": False, "never_takers": True}} if model == "IIVM" else {}
    )
    theirs = getattr(doubleml, f"DoubleML{model}")(
        problem, *given[2:], draw_sample_splitting=False, **settings
    )
    theirs.set_sample_splitting(
        [(np.flatnonzero(data.k != k), np.flatnonzero(data.k == k)) for k in (1, 2, 3)]
    )
    theirs.fit()
    assert [fit.params.item(), fit.bse.item()] == approx([theirs.coef.item(), theirs.se.item()])
    if model == "PLR":
        assert_allclose(fit.learners.rmse, [own.item() for own in theirs.nuisance_loss.values()])
        assert fit.learners.rsquared["y"] == approx(
            1 - fit.learners.rmse["y"] ** 2 / data.y.var(ddof=0)
        )
        assert "LinearRegression; out of fold" in str(fit) and "Penalty" not in str(fit)


def test_a_learner_finds_the_best_instrument():
    data, rng = simulate(3000), np.random.default_rng(1)
    error = rng.normal(size=3000)
    data["d"] = data.z0 * data.z1 + data.x0**2 + error
    data["y"] = 0.5 * data.d + data.x0**2 + error
    fit = hdmpy.ivlasso("y ~ x0 + x1 + [d ~ z0 + z1 + z2]", data, learner=SQUARES, repeats=1)
    assert fit.params.item() == approx(0.5, abs=0.05) and fit.first_stage.F.item() > 500
    first, reduced = fit.first_stage_regressions["d"], fit.reduced_form
    assert (reduced.params / first.params)["learned instrument for d"] == approx(fit.params.item())
    low, high = fit.anderson_rubin_set().intervals[0]
    assert_allclose([low, high], fit.conf_int().iloc[0], atol=0.01)


def test_fixed_effects_with_a_nonlinear_confounder():
    """Squares of the demeaned controls miss it, and so do squares of the raw ones fitted to y."""
    rng, unit = np.random.default_rng(0), np.arange(6000) // 3
    level = rng.normal(size=2000)[unit]
    data = pd.DataFrame({"id": unit, "x": level + rng.normal(size=6000)})
    data["d"] = data.x**2 + 3 * level**2 + rng.normal(size=6000)
    data["y"] = data.d + data.x**2 + 5 * level**2 + rng.normal(size=6000)
    fit = hdmpy.pdslasso(
        "y ~ x | id", data, treatment="d", learner=SQUARES, cluster="id", repeats=1
    )
    assert fit.params.item() == approx(1, abs=2.5 * fit.bse.item()) and fit.bse.item() < 0.03


@pytest.mark.parametrize(("end", "options"), [("", {"cluster": "id"}), (" | id", {})])
def test_no_fold_splits_a_cluster_or_a_small_level(end, options, monkeypatch):
    monkeypatch.setattr(Spy, "seen", ())
    data = simulate().assign(marker=lambda d: d.id + d.w / 10)
    hdmpy.pdslasso(
        f"y ~ marker + x0{end}",
        data,
        treatment="d",
        learner=Spy(),
        weights="w",
        repeats=2,
        **options,
    )
    assert len(Spy.seen) >= 20
    for fitted, weights, predicted in Spy.seen:
        assert (
            len(fitted) + len(predicted) == 300 and not np.isin(fitted // 1, predicted // 1).any()
        )
        assert_allclose(weights, 10 * (fitted % 1) / data.w.mean())
        assert np.count_nonzero(np.diff(fitted // 1)) == 23


@pytest.mark.parametrize(
    "learner",
    [
        OLS,
        make_pipeline(make_pipeline(StandardScaler(), LinearRegression())),
        GridSearchCV(Ridge(), {"alpha": [1e-9]}, cv=2),
    ],
    ids=["plain", "pipeline", "search"],
)
def test_weights_count_as_repeated_rows(learner):
    data = simulate().assign(fold=lambda d: d.index % 3)
    options = {"treatment": "d", "folds": "fold", "learner": learner}
    weighted = hdmpy.pdslasso("y ~ x0 + x1", data, weights="k", **options)
    repeated = hdmpy.pdslasso("y ~ x0 + x1", data.loc[data.index.repeat(data.k)], **options)
    assert weighted.params.item() == approx(repeated.params.item())


@pytest.mark.parametrize("function", [hdmpy.pdslasso, hdmpy.telasso])
def test_a_forest_is_seeded_and_ignores_the_order_of_the_rows(function):
    data = simulate()
    first, second = (
        function("y ~ x0 + x1 + g", own, treatment="b", learner=FOREST, repeats=1, folds=2)
        for own in (data, data.sample(frac=1, random_state=0))
    )
    assert_allclose(first.tidy(), second.tidy())
    assert FOREST.random_state is None and not hasattr(FOREST, "estimators_")


def test_a_stack_and_a_step_that_is_left_to_the_lasso():
    stack = StackingRegressor([("ols", OLS), ("tree", DecisionTreeRegressor(max_depth=2))], cv=2)
    fit = hdmpy.pdslasso(
        "y ~ x0 + x1", simulate(), treatment="d", learner={"outcome": stack}, repeats=1
    )
    assert list(fit.learners.learner) == ["StackingRegressor", "RigorousLasso"]
    assert fit.params.item() == approx(0.5, abs=0.15)
    assert list(fit.compare().index.levels[0][:2]) == ["outside learners", "double selection"]


def test_follow_ups_fit_no_learner_again(monkeypatch):
    data = simulate()
    fit = pickle.loads(pickle.dumps(hdmpy.pdslasso("y ~ x0", data, treatment="d", learner=Spy())))
    monkeypatch.setattr(Spy, "seen", ())
    fit.group_effects("g", data=data[::-1])
    fit.omitted_variable_bounds(data=data)
    assert not Spy.seen


def test_an_overfitted_learner_gets_a_note():
    fit = hdmpy.pdslasso("y ~ x5 + x6", simulate(), treatment="d", learner=DecisionTreeRegressor())
    assert "predicts y, d worse than a constant" in fit.notes[0]
    with pytest.raises(ValueError, match="cannot predict new rows"):
        fit.predict(simulate())


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x0", {"learner": KNeighborsRegressor(), "weights": "w"}, "takes no sample weights"),
        (
            "x0",
            {"learner": make_pipeline(KNeighborsRegressor()), "weights": "w"},
            "no sample weights",
        ),
        ("x0", {"learner": LOGIT}, "outcome learner, LogisticRegression, is a classifier"),
        ("x0", {"learner": {"treatment": SVC()}}, "predict_proba"),
        ("x0 | id", {"learner": {"treatment": LOGIT}}, "must be a regressor"),
        ("x0 | id", {"learner": OLS, "folds": "k"}, "split the levels of id"),
        ("x0 | id", {"learner": OLS, "cluster": "t"}, "split the levels of id"),
        ("x0", {"learner": {"propensity": OLS}}, "Choose from 'outcome', 'treatment'"),
        ("x0", {"learner": LinearRegression}, "such as"),
        ("x0", {"learner": "forest"}, "such as"),
        ("x0", {"learner": OLS, "penalty": "cv"}, "penalty= has no effect"),
        ("x0", {"learner": OLS, "family": "logit"}, "family= has no effect"),
        ("x0", {"learner": OLS, "method": "partialling_out"}, "always cross-fitted"),
        ("1", {"learner": OLS}, "at least one control"),
        ("x0 + copy", {"learner": FOREST}, "copy or an exact combination of copy"),
    ],
)
def test_mistakes(right, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hdmpy.pdslasso(
            f"y ~ {right}", simulate().assign(copy=lambda d: 2 * d.b), treatment="b", **options
        )


def test_dask_is_refused_at_once():
    with pytest.raises(ValueError, match="outside learner needs all rows"):
        hdmpy.pdslasso("y ~ x0", partitioned(simulate()), treatment="d", learner=OLS)
