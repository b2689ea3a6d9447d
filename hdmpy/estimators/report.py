"""An effect estimator's findings as a labelled result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.data.design import Design
from hdmpy.estimators import verdicts
from hdmpy.estimators.findings import Basis, Effect, Findings
from hdmpy.estimators.follow_up import Recipe, compare, sensitivity
from hdmpy.estimators.lines import summary_lines
from hdmpy.estimators.plan import Plan
from hdmpy.inference.regression import COLLINEAR, Collinear, Regression
from hdmpy.messages import listing, warn
from hdmpy.results import describe
from hdmpy.results.account import Account
from hdmpy.results.base import Equation, Result
from hdmpy.results.effect import EffectResult, Safeguard
from hdmpy.results.estimates import Estimates
from hdmpy.results.origin import Origin


def run(
    recipe: Recipe,
    design: Design,
    plan: Plan,
    benchmarks: Callable | None = None,
    anderson_rubin: Callable | None = None,
) -> EffectResult:
    """Follow a recipe, and label what it finds."""
    try:
        findings = recipe(design, plan)
    except Collinear as error:
        raise ValueError(_collinear(design, error.target, error.partners)) from None
    labeller = _Labeller(design, plan, findings)
    effect, names, design = findings.effect, labeller.names, findings.effect.design or design

    notes, warnings = verdicts.precision_notes(findings, names)
    if not findings.identified:
        warnings.append(
            "The effects are not identified: too few instruments predict the endogenous variables "
            f"once the controls are held fixed. The {findings.robust_inference} is still valid. "
            "keep= uses an instrument whether or not it is selected."
        )
        notes.insert(0, warnings[-1])
    for warning in warnings:
        warn(warning)
    reason = verdicts.reason(findings, plan.method == "cross_fit")
    lines, more_notes = summary_lines(design, plan, findings, reason)
    notes += [*findings.notes, *more_notes, *describe.iteration_notes(findings.steps)]

    controls = union(findings.controls, findings.added)
    instruments = len(without(findings.instruments, design.kept_instruments))
    used = len(controls) + instruments + len(findings.added_instruments)
    account = replace(labeller.account(effect, findings.title, used), findings=lines)
    account = replace(account, notes=[*account.notes, *notes])
    regressions: list[Estimates] = [
        labeller.stage(regression, account, account.outcome, "The final regression")
        for regression in effect.regressions
    ]
    stages = dict(zip(names, findings.first_stages, strict=False))

    jobs: dict[str, Any] = {"sensitivity": partial(sensitivity, recipe, plan)}
    if benchmarks:
        jobs["compare"] = partial(compare, recipe, benchmarks, plan)
    if anderson_rubin:
        jobs["anderson_rubin"] = partial(anderson_rubin, plan, controls)
    estimates = findings.estimates(effect, names, plan)
    return EffectResult(
        _names=names,
        _coef=effect.coef,
        _cov=effect.cov,
        df_resid=effect.df_resid,
        use_t=estimates.use_t,
        _degrees=estimates._degrees,
        nobs=design.sample.nobs,
        _account=account,
        _equation=findings.equation or _equation(design, effect, plan),
        controls=design.label(np.concatenate([design.sample.kept, controls])),
        selected_controls=design.label(findings.controls),
        selected_instruments=design.label(findings.instruments),
        selections={name: design.label(step.chosen) for name, step in findings.steps.items()},
        regressions=dict(zip(names, regressions * len(names), strict=False)),
        safeguard=labeller.safeguard(reason, account, instruments),
        identified=findings.identified,
        first_stage_regressions={
            name: labeller.stage(stage.regression, account, name, "First stage")
            for name, stage in stages.items()
        },
        overidentification=findings.overidentification,
        overlap=findings.overlap,
        _first_stage={
            name: {
                "F": stage.f.statistic,
                "p_value": stage.f.pvalue,
                "df_num": stage.f.df,
                "df_denom": stage.df_denom,
                "conditional_F": stage.conditional_f,
                "partial_rsquared": stage.partial_rsquared,
            }
            for name, stage in stages.items()
        },
        _lassos={
            name: {
                "candidates": step.candidates,
                "selected": len(step.chosen),
                "lambda": step.lambda_,
                "sigma": step.sigma,
                "n_iter": step.n_iter,
                "converged": step.converged,
            }
            for name, step in findings.steps.items()
        },
        _sup_score=findings.sup_score,
        _anderson_rubin=findings.anderson_rubin,
        _origin=Origin.of(design, **jobs),
    )


class _Labeller:
    """Turns the estimates that one fit holds into results of their own."""

    def __init__(self, design: Design, plan: Plan, findings: Findings) -> None:
        self._design, self._plan, self._findings = design, plan, findings
        self.names = design.label(findings.targets)

    def account(self, effect: Effect, title: str, used: int) -> Account:
        design, covariance = effect.design or self._design, self._findings.covariance
        if design.sample.nobs != len(covariance.kept.root):
            covariance = covariance.on(design.sample)
        notes = []
        if effect.is_firth:
            notes.append("The logit has Firth's correction for the bias from so many controls.")
        penalty = self._plan.describe(design)
        return describe.account(
            design, title, covariance, used, penalty, (), notes, effect.precision
        )

    def _targets(self, effect: Effect, account: Account) -> Result:
        found = self._findings.estimates(effect, self.names, self._plan)
        nobs = (effect.design or self._design).sample.nobs
        return Result(**vars(found), nobs=nobs, _account=account, _equation=None)

    def stage(self, regression: Regression, account: Account, outcome: str, title: str) -> Result:
        """A whole regression, controls and all."""
        shown = regression.ids >= 0  # The others stand for rows that were left out.
        degrees = regression.degrees
        if degrees and not shown.all():
            degrees = replace(degrees, each=degrees.each[shown], moments=None, places=None)
        facts = [("Outcome", outcome), *account.facts[1:]]
        return Result(
            _names=self._design.label(regression.ids[shown]),
            _coef=regression.coef[shown],
            _cov=regression.cov if shown.all() else regression.cov[np.ix_(shown, shown)],
            df_resid=regression.df_resid,
            use_t=self._findings.use_t(self._plan) or degrees is not None,
            _degrees=degrees,
            nobs=len(regression.residual),
            _account=replace(
                account, title=title, outcome=outcome, facts=facts, findings=[], notes=[]
            ),
            _equation=None,
        )

    def safeguard(self, reason: str, reported: Account, instruments: int) -> Safeguard:
        findings, design, check = self._findings, self._design, self._findings.check
        published = self._targets(findings.effect, replace(reported, findings=[]))
        if findings.published is not None:
            used = len(findings.controls) + instruments
            account = self.account(findings.published, "Without the safeguard", used)
            published = self._targets(findings.published, account)
        all_controls = None
        if check and check.effect and check.basis in (Basis.FLOOR, Basis.ALL):
            used = len(check.controls) + instruments + len(findings.added_instruments)
            account = self.account(check.effect, "With all candidate controls", used)
            all_controls = self._targets(check.effect, account)
        return Safeguard(
            triggered=findings.published is not None,
            reason=reason,
            promise=verdicts.promise(findings),
            published=published,
            all_controls=all_controls,
            added_controls=design.label(findings.added),
            added_instruments=design.label(findings.added_instruments),
        )


def _equation(design: Design, effect: Effect, plan: Plan) -> Equation | None:
    if len(effect.regressions) != 1:
        return None
    regression = effect.regressions[0]
    shown = regression.ids >= 0
    ids, coef = regression.ids[shown], regression.coef[shown]
    if effect.slopes is not None:
        total: Array = effect.slopes.copy()
        total[ids] += coef
        ids = union(total.nonzero()[0], ids)
        coef = total[ids]
    predictor = design.predictor(ids, coef, regression.effects)
    predict = design.probability(predictor) if plan.family == "logit" else predictor
    return describe.equation(design, regression.residual, predict, regression.effects)


def _collinear(design: Design, target: int, partners: Index) -> str:
    name, sample, column = design.names[target], design.sample, np.array([target])
    if not np.ptp(design.unweighted(column)):
        return f"{name!r} is constant on the rows used."
    if sample.effects and not sample.absorbed.sweep(sample.dense(column), COLLINEAR).any():
        return f"{name!r} is absorbed by the fixed effects: it does not vary within them."
    others = design.label(without(partners[partners >= 0], sample.intercept)) or ["the constant"]
    return (
        f"{name!r} is a copy or an exact combination of {listing(others)}, so it has no "
        "variation of its own. Remove those terms."
        + (" If a factor is far from zero, centre it." if ":" in name else "")
    )
