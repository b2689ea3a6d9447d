"""The result of `telasso`."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.data.prediction import Predictor
from hdmpy.effects.aipw.recipe import AverageEffect, average_treatment_effect
from hdmpy.effects.comparison import sensitivity
from hdmpy.report.aipw import of_average_effect
from hdmpy.results.effect import EffectResult, Overlap
from hdmpy.results.equation import Equation
from hdmpy.results.label_effects import Labeller
from hdmpy.results.refitter import Refitter
from hdmpy.rows.column import choose, stack


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AverageEffectResult(EffectResult):
    """An `EffectResult` whose `overlap` reports and plots the propensities."""

    overlap: Overlap = field()


def average_effect_result(fit: AverageEffect) -> AverageEffectResult:
    design, arms, clipped = fit.design, fit.arms, fit.clipped_rows()
    wording = of_average_effect(fit, clipped)
    labeller = Labeller(fit, wording, fit.options.lassos)
    return AverageEffectResult(
        **labeller.fields(),
        overlap=Overlap(
            _rows=design.per_row(stack(fit.reported.propensity, arms.assigned)),
            _name=arms.assignment_name,
            trim=fit.options.trim,
            clipped=clipped,
        ),
        _equation=_equation(fit),
        _refitter=Refitter.of(
            design, sensitivity=partial(sensitivity, average_treatment_effect, fit.options)
        ),
    )


def _equation(fit: AverageEffect) -> Equation:
    design, arms, models = fit.design, fit.arms, fit.reported.models
    untreated, treated = (
        design.predictor(own.nonzero()[0], own[own != 0], []) for own in models.coefficients
    )
    assignment = design.predictor(design.treatments[-1:], np.ones(1), [])
    fitted = choose(arms.assigned, models.predicted.outcome[1], models.predicted.outcome[0])
    residual = arms.sample.sqrt_weights * (design.observed - fitted)
    return Equation.of(
        design, residual, _ByArm(assignment, arms.assigned_value, untreated, treated)
    )


@dataclass(frozen=True)
class _ByArm:
    """Predicts each row's outcome in its own arm."""

    arm: Predictor
    treated_value: float
    untreated: Predictor
    treated: Predictor

    @property
    def predictors(self) -> list[Predictor]:
        return [self.arm, self.untreated, self.treated]

    def __call__(self, data: Any) -> pd.Series:
        values = self.arm(data).to_numpy()
        arm = np.where(np.isnan(values), np.nan, np.isclose(values, self.treated_value))
        return (1 - arm) * self.untreated(data) + arm * self.treated(data).to_numpy()
