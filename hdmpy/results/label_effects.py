"""An effect estimator's fit as a labelled result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hdmpy.arrays import Index, union, without
from hdmpy.data.design import Design
from hdmpy.data.prediction import Unpredictable
from hdmpy.effects.comparison import Recipe, compare, sensitivity
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.generalised_linear import GLMEffects
from hdmpy.effects.marginal import marginal_effects
from hdmpy.effects.omitted import exposure
from hdmpy.effects.safeguards.check import Basis
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.regression import Collinear, Regression
from hdmpy.learners.options import LassoOptions
from hdmpy.messages import warn
from hdmpy.report import effects, facts, verdicts
from hdmpy.report.account import Account, Lines
from hdmpy.report.effects import Wording
from hdmpy.results.base import Result
from hdmpy.results.design_matrix import design_matrix
from hdmpy.results.effect import EffectResult, Safeguard
from hdmpy.results.equation import Equation
from hdmpy.results.estimates import Estimates, labelled
from hdmpy.results.heterogeneity import conditional_effect, group_effects
from hdmpy.results.refitter import Refitter
from hdmpy.results.statistics import Means


@contextmanager
def collinearity_named(design: Design) -> Iterator[None]:
    """Turn collinearity into a message that names the terms behind it."""
    try:
        yield
    except Collinear as error:
        raise ValueError(effects.collinear(design, error.target, error.partners)) from None


def effect_result(fit: EffectFit, wording: Wording, recipe: Recipe, options: Any) -> EffectResult:
    """The result of an estimator that has no fields of its own."""
    labeller = Labeller(fit, wording, options.lassos)
    return EffectResult(
        **labeller.fields(),
        _equation=labeller.equation(),
        _refitter=Refitter.of(fit.design, **labeller.jobs(recipe, options)),
    )


def _marginal_effects(recipe: Recipe, options: Any, design: Design) -> dict[str, Any]:
    fit = recipe(design, options)
    assert isinstance(fit, GLMEffects)
    estimate = marginal_effects(fit)
    return labelled(design.label(fit.targets), estimate, fit.uses_t(estimate))


class Labeller:
    """Turns the estimates that one fit holds into results."""

    def __init__(self, fit: EffectFit, wording: Wording, lassos: LassoOptions) -> None:
        self._fit, self._wording, self._lassos = fit, wording, lassos
        self._names = fit.design.label(fit.targets)
        self._facts = self._describe(fit.design, fit.covariance)
        self._means = Means.of(fit)

        notes, self._warnings = effects.notes_and_warnings(fit, wording)
        account = self._account(
            fit.reported, wording.title, len(fit.controls), len(fit.instruments)
        )
        findings = effects.findings(fit, wording)
        self._reported = replace(account, findings=findings, notes=account.notes + notes)

    def fields(
        self, published_instruments: int = 0, added_instruments: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Those that every `EffectResult` has, but for its equation and its origin."""
        fit, design, estimate = self._fit, self._fit.design, self._fit.reported
        for warning in self._warnings:
            warn(warning)
        regressions: list[Estimates] = [
            self.stage(regression, "The final regression") for regression in estimate.regressions
        ]
        if len(regressions) == 1:
            regressions *= len(self._names)
        return labelled(self._names, estimate, fit.uses_t(estimate)) | {
            "nobs": (estimate.design or design).sample.nobs,
            "_account": self._reported,
            "controls": design.label(np.concatenate([design.sample.kept, fit.controls])),
            "selected_controls": design.label(fit.selected),
            "selections": {name: design.label(own.chosen) for name, own in fit.lassos.items()},
            "regressions": dict(zip(self._names, regressions, strict=False)),
            "safeguard": self._safeguard(published_instruments, list(added_instruments)),
            "identified": estimate.is_identified,
            "_learners": fit.learned,
            "_lassos": {
                name: {
                    "candidates": lasso.candidates,
                    "selected": len(lasso.chosen),
                    "lambda": lasso.lambda_,
                    "sigma": lasso.sigma,
                    "n_iter": lasso.n_iter,
                    "converged": lasso.converged,
                }
                for name, lasso in fit.lassos.items()
            },
        }

    def jobs(self, recipe: Recipe, options: Any) -> dict[str, Callable[..., Any]]:
        """The follow-up work, which goes back to the data."""
        fit, design = self._fit, self._fit.design
        jobs: dict[str, Callable[..., Any]] = {
            "compare": partial(compare, recipe, options),
            "sensitivity": partial(sensitivity, recipe, options),
            "groups": partial(group_effects, recipe, options),
            "conditional": partial(conditional_effect, recipe, options),
        }
        if fit.is_unconfounded:
            jobs["omitted"] = partial(exposure, recipe, options)
        if isinstance(fit, GLMEffects):
            jobs["marginal"] = partial(_marginal_effects, recipe, options)
        certainties = (fit.reported.design or design).certainties
        return jobs | {"design_matrix": partial(design_matrix, self._columns(), certainties)}

    def _columns(self) -> Index:
        """Those of the final regression, and the instruments. Dependent controls are left out."""
        fit, design, regressions = self._fit, self._fit.design, self._fit.reported.regressions
        ids = np.concatenate(
            [design.sample.intercept, design.sample.kept, fit.controls, fit.targets]
        )
        if fit.learned:
            return np.concatenate([ids, design.instruments, design.kept_instruments])
        if len(regressions) == 1 and not fit.reported.partialled_out:
            ids = regressions[0].ids[regressions[0].ids >= 0]
        return np.concatenate([ids, fit.instruments, without(design.treatments, ids)])

    def equation(self) -> Equation | None:
        """The fitted equation, if one regression gives all the estimates."""
        estimate = self._fit.reported
        if len(estimate.regressions) != 1:
            return None
        (regression,), shift = estimate.regressions, None
        if self._fit.learned:
            return Equation.of(self._fit.design, regression.residual, Unpredictable())
        is_named = regression.ids >= 0
        ids, coef = regression.ids[is_named], regression.coef[is_named]
        if isinstance(self._fit, GLMEffects) and regression.linear_predictor:
            design, family = estimate.design or self._fit.design, self._fit.model.family
            if estimate.partialled_out:
                return Equation.of_glm(design, family, self._columns(), regression.linear_predictor)
            uncorrected = coef if regression.correction is None else coef - regression.correction
            return Equation.of_glm(design, family, ids, regression.linear_predictor, uncorrected)
        if estimate.partialled_out:
            total, shift = estimate.partialled_out.slopes.copy(), estimate.partialled_out.held_out
            total[ids] += coef
            ids = union(total.nonzero()[0], ids)
            coef = total[ids]
        return Equation.of_coefficients(
            estimate.design or self._fit.design,
            ids,
            coef,
            residual=regression.residual,
            absorbing=None if is_named.all() else regression.regressors,
            rss=regression.rss,
            tss=self._means.spreads[0],
            shift=shift,
        )

    def stage(
        self, regression: Regression, title: str, place: int = 0, shown: list[str] | None = None
    ) -> Result:
        """A whole regression, of the outcome or of the endogenous variable at a place from one."""
        design = self._fit.design
        outcome = [self._reported.outcome, *design.label(design.endogenous)][place]
        statistics = self._means.of_column(place)
        if regression.rss is not None:
            statistics["rsquared"] = 1 - regression.rss / self._means.spreads[place]
        is_named = regression.ids >= 0  # The others stand for rows that were left out.
        cov, degrees = regression.cov, regression.degrees
        if not is_named.all():
            cov = cov[np.ix_(is_named, is_named)]
            degrees = Degrees(degrees.each[is_named]) if degrees else None
        lines = [("Outcome", outcome), *self._reported.facts[1:]]
        return Result(
            _names=(self._fit.reported.design or self._fit.design).label(regression.ids[is_named]),
            _coef=regression.coef[is_named],
            _cov=cov,
            _degrees=degrees,
            df_resid=regression.df_resid,
            use_t=self._fit.covariance.uses_t(self._fit.is_linear) or degrees is not None,
            nobs=regression.regressors.rows.count,
            _account=replace(
                self._reported,
                title=title,
                outcome=outcome,
                facts=lines,
                findings=[],
                notes=[],
                shown=shown,
                statistics=statistics,
            ),
            _equation=None,
        )

    def _describe(self, design: Design, covariance: Covariance) -> Lines:
        penalty = facts.penalty_text(self._lassos, design, self._wording.gamma)
        return facts.describe_design(
            design, "" if self._fit.learned else penalty, covariance.singletons
        )

    def _account(self, estimate: Estimate, title: str, selected: int, instruments: int) -> Account:
        design, covariance, lines = self._fit.design, self._fit.covariance, self._facts
        if estimate.design and estimate.design.sample.nobs < design.sample.nobs:
            design, covariance = estimate.design, covariance.on(estimate.design.sample)
            lines = self._describe(design, covariance)
        account = facts.account(
            design,
            title=title,
            facts=lines,
            selected=selected,
            instruments=instruments,
            covariance=covariance,
            precision=estimate.precision,
            notes=effects.bias_notes(estimate),
        )
        statistics = self._means.of_column(0) | self._wording.statistics
        return replace(account, statistics=statistics, ratio=self._wording.ratio)

    def _targets(self, estimate: Estimate, account: Account) -> Result:
        return Result(
            **labelled(self._names, estimate, self._fit.uses_t(estimate)),
            nobs=(estimate.design or self._fit.design).sample.nobs,
            _account=account,
            _equation=None,
        )

    def _safeguard(self, published_instruments: int, added_instruments: list[str]) -> Safeguard:
        fit, check = self._fit, self._fit.check
        of_published = replace(self._reported, findings=[])
        if fit.replacement:
            counts = len(fit.selected), published_instruments
            of_published = self._account(fit.published, "Without the safeguard", *counts)
        all_controls = None
        if check and check.estimate and check.basis in (Basis.FLOOR, Basis.ALL):
            counts = len(check.controls), len(fit.instruments)
            account = self._account(check.estimate, "With all candidate controls", *counts)
            all_controls = self._targets(check.estimate, account)
        return Safeguard(
            triggered=fit.replacement is not None,
            reason=self._wording.reason,
            promise=verdicts.promise(fit),
            published=self._targets(fit.published, of_published),
            all_controls=all_controls,
            added_controls=fit.design.label(fit.added),
            added_instruments=added_instruments,
        )
