"""The result of `telasso`."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.data.prediction import Predictor, Unpredictable
from hdmpy.effects.aipw.arms import AIPWOptions
from hdmpy.effects.aipw.diagnostics import concentration
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.aipw.scores import Scores
from hdmpy.effects.estimate import Estimate, median_over_splits
from hdmpy.effects.recipes import average
from hdmpy.report.aipw import of_average_effect
from hdmpy.results.base import Result
from hdmpy.results.effect import EffectResult
from hdmpy.results.equation import Equation
from hdmpy.results.estimates import labelled
from hdmpy.results.label_effects import Labeller
from hdmpy.results.overlap import Overlap, balance_table
from hdmpy.results.refitter import Refitter
from hdmpy.rows.column import stack


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AverageEffectResult(EffectResult):
    """An `EffectResult` whose `overlap` reports and plots the propensities and the balance."""

    overlap: Overlap = field()

    def arm_means(self, data: Any = None) -> Result:
        """The mean outcome if every row were in each arm, as an estimate set.

        With an instrument, the arms are its values. `data` is needed only after unpickling.
        """
        estimate, names, uses_t = self._refitter.run("arm_means", data)
        account = replace(self._account, title="Mean potential outcomes", findings=[])
        fields = labelled(names, estimate, uses_t)
        return Result(**fields, nobs=self.nobs, _account=account, _equation=None)


def average_effect_result(fit: AverageEffect) -> AverageEffectResult:
    design, arms, options = fit.design, fit.arms, fit.options
    clipped, concentrated = fit.clipped_rows(), concentration(fit)
    labeller = Labeller(fit, of_average_effect(fit, clipped, concentrated.heavy), options.lassos)
    jobs = labeller.jobs(average, options) | {"balance": partial(balance_table, options)}
    if not options.on_treated:
        jobs["arm_means"] = partial(_arm_means, options)
    refitter = Refitter.of(design, **jobs)
    return AverageEffectResult(
        **labeller.fields(),
        overlap=Overlap(
            _rows=design.per_row(
                stack(arms.assigned, concentrated.shares, fit.reported.propensities)
            ),
            _bounds=options.propensity_bounds,
            _name=arms.assignment_name,
            _labels=arms.labels,
            _refitter=refitter,
            trim=options.trim,
            clipped=clipped,
        ),
        _equation=_equation(fit),
        _refitter=refitter,
    )


def _arm_means(options: AIPWOptions, design: Design) -> tuple[Estimate, list[str], bool]:
    fit = average(design, options)
    found = median_over_splits([own.means() for own in fit.reported.scores])
    estimate = Estimate(coef=found.coef, cov=found.cov, df_resid=found.df_resid)
    names = [f"{fit.arms.assignment_name}[{label}]" for label in fit.arms.labels]
    return estimate, names, fit.uses_t(estimate)


def _equation(fit: AverageEffect) -> Equation:
    design, arms, models = fit.design, fit.arms, fit.reported.models
    residual = arms.sample.sqrt_weights * (design.observed - Scores(arms, models.predicted).fitted)
    if fit.learned:
        return Equation.of(design, residual, Unpredictable())
    by_arm = [design.predictor(own.nonzero()[0], own[own != 0], []) for own in models.coefficients]
    assignment = design.predictor(arms.assignment, np.eye(len(arms.assignment)), [])
    return Equation.of(design, residual, _ByArm(assignment, arms.assigned_values, by_arm))


@dataclass(frozen=True, eq=False)
class _ByArm:
    """Predicts each row's outcome in its own arm. The first arm has no column in `assignment`."""

    assignment: Predictor
    assigned_values: Array
    outcomes: list[Predictor]

    @property
    def predictors(self) -> list[Predictor]:
        return [self.assignment, *self.outcomes]

    def __call__(self, data: Any) -> pd.Series:
        values, index = self.assignment.values(data)
        is_inside = np.where(np.isnan(values), np.nan, np.isclose(values, self.assigned_values))
        shares = np.column_stack([1 - is_inside.sum(axis=1), is_inside])
        fits = np.column_stack([own(data) for own in self.outcomes])
        return pd.Series((shares * fits).sum(axis=1), index)
