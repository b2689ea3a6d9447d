"""The one cross-fitting loop serves any learner."""

from dataclasses import dataclass

import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import hdmpy
from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.folds import random_folds
from hdmpy.learners.problem import LassoProblem
from hdmpy.rows.column import ONES, Column
from hdmpy.rows.sums import extremes
from tests.helpers import CALLS, simulate, use_three_blocks


@dataclass
class Constant:
    predictions: Column


@dataclass
class Midrange:
    """It has no coefficients."""

    outcome: Column

    def fit(self, training):
        return Constant(ONES[:, None] * sum(extremes(training.sample.rows, self.outcome)) / 2)


@pytest.mark.parametrize("cluster", [None, "id"])
def test_each_row_is_predicted_from_the_other_folds(cluster, monkeypatch):
    use_three_blocks(monkeypatch)
    data = simulate()
    design = build(Model("y ~ x0", cluster=cluster), data, None)
    rows, problem = design.sample.rows, LassoProblem.of(design.sample, 1)
    splits = CrossFitting(folds=3, repeats=2, seed=4).run(Midrange(design.observed), problem)
    for held_out, folds in zip(splits, random_folds(design.sample, 3, 2, seed=4), strict=True):
        labels = rows.collect(folds.labels)
        expected = [data.y[labels != fold].agg(["min", "max"]).mean() for fold in labels]
        assert_allclose(rows.collect(held_out.predictions)[:, 0], expected)


def test_rounding_does_not_choose_between_two_middle_splits():
    data = simulate()
    fits = [
        CALLS["pdslasso"](
            data.assign(y=data.y * unit), method="cross_fit", repeats=2, safeguard=False
        )
        for unit in (1, 3, 7, 0.1, 1.7, 11)
    ]
    for fit in fits[1:]:
        assert_allclose(fit.resid / fit.resid.std(), fits[0].resid / fits[0].resid.std())


def test_a_column_of_folds_is_the_split():
    data = simulate().assign(third=lambda own: own.id % 3)[["y", "d", "x0", "x1", "third"]]
    fit = hdmpy.pdslasso(
        "y ~ .",
        data,
        treatment="d",
        include="x0 + x1",
        method="cross_fit",
        folds="third",
        safeguard=False,
    )
    assert fit.controls == ["x0", "x1"]
    left = data[["y", "d"]].copy()
    for fold in range(3):
        train, test = data[data.third != fold], data[data.third == fold]
        for name in left:  # Only the slopes come from the other folds.
            slopes = smf.ols(f"{name} ~ x0 + x1", train).fit().params[["x0", "x1"]]
            left.loc[test.index, name] -= (test - data.mean())[["x0", "x1"]] @ slopes
    assert fit.params["d"] == pytest.approx(smf.ols("y ~ d", left).fit().params["d"], 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": "k", "cluster": "id"}, "split clusters"),
        ({"folds": "k", "repeats": 3}, "one split"),
        ({"folds": "I(k > 0)"}, "at least two values"),
        ({"folds": "k", "method": "double_selection"}, "no effect"),
    ],
)
def test_a_column_of_folds_that_cannot_serve(options, message):
    with pytest.raises(ValueError, match=message):
        CALLS["pdslasso"](simulate(), **{"method": "cross_fit"} | options)
