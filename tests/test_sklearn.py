"""The scikit-learn estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import hdmpy
from hdmpy.sklearn import RigorousLasso, RigorousLogit, RigorousPoisson
from tests.helpers import CALLS, X, simulate


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [RigorousLasso(), RigorousLogit(), RigorousPoisson()])
def test_scikit_learn_s_checks(estimator):
    outcomes = [check["status"] for check in check_estimator(estimator)]
    assert outcomes.count("passed") > 40 and "failed" not in outcomes


@pytest.mark.parametrize("post", [True, False])
def test_they_equal_the_formula_functions(post):
    data = simulate()
    x = data[X.split(" + ")]
    expected = CALLS["rlasso"](data, post=post).fittedvalues
    assert_allclose(RigorousLasso(post=post).fit(x, data.y).predict(x), expected)
    expected = CALLS["rlassologit"](data, post=post).fittedvalues
    assert_allclose(RigorousLogit(post=post).fit(x, data.b).predict_proba(x)[:, 1], expected)
    expected = CALLS["rlassopoisson"](data, post=post).fittedvalues
    assert_allclose(RigorousPoisson(post=post).fit(x, data.b).predict(x), expected)


def test_as_doubleml_learners():
    import doubleml

    data = simulate(1500).assign(y=lambda data: data.y + 2 * data.b)
    ours = hdmpy.telasso(f"y ~ {X}", data, treatment="b")
    problem = doubleml.DoubleMLData(data.drop(columns="g"), "y", "b", X.split(" + "))
    for model in (doubleml.DoubleMLIRM, doubleml.DoubleMLPLR):
        fit = model(problem, RigorousLasso(), RigorousLogit(), draw_sample_splitting=False)
        folds = np.arange(1500) % 3
        fit.set_sample_splitting(
            [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
        )
        assert abs(fit.fit().coef[0] - ours.params["b"]) < ours.bse["b"]
