"""An effect estimator's findings as a labelled result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.follow_up import Recipe, compare, sensitivity
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import COLLINEAR, Collinear, Regression
from hdmpy.messages import listing, warn
from hdmpy.results import describe
from hdmpy.results.base import Equation, Result
from hdmpy.results.effect import EffectResult, Safeguard
from hdmpy.results.estimates import Estimates
from hdmpy.results.origin import Origin

MOST_STEPS = 12  # Lassos listed in a summary.
NOT_IDENTIFIED = (
    "The effects are not identified: too few instruments predict the endogenous variables once "
    "the controls are held fixed. The sup-score set is still valid. keep= uses an instrument "
    "whether or not it is selected."
)


def run(
    recipe: Recipe, design: Design, plan: Plan, benchmarks: Callable | None = None
) -> EffectResult:
    """Follow a recipe, and label what it finds."""
    try:
        findings = recipe(design, plan)
    except Collinear as error:
        raise ValueError(_collinear(design, error.target, error.partners)) from None
    if not findings.identified:
        findings.notes.insert(0, NOT_IDENTIFIED)
        warn(NOT_IDENTIFIED)

    names, effect, covariance = design.label(findings.targets), findings.effect, findings.covariance
    use_t = findings.use_t(plan)
    if effect.design and effect.design.sample.nobs < design.sample.nobs:
        design = effect.design
        covariance = Covariance.of(design.sample, covariance.kind, covariance.small_sample)

    def targets(found: Effect) -> Estimates:
        return Estimates(names, found.coef, found.cov, found.df_resid, use_t)

    def whole(found: Regression, outcome: str, title: str) -> Result:
        shown = found.ids >= 0  # The others stand for rows that were left out.
        cov = found.cov if shown.all() else found.cov[np.ix_(shown, shown)]
        facts = [("Outcome", outcome), *account.facts[1:]]
        own = replace(account, title=title, outcome=outcome, facts=facts, findings=[], notes=[])
        labels, nobs = design.label(found.ids[shown]), design.sample.nobs
        return Result(labels, found.coef[shown], cov, found.df_resid, use_t, nobs, own, None)

    published = targets(findings.published or effect)
    stages = dict(zip(names, findings.first_stages, strict=False))
    selected = len(findings.controls) + len(without(findings.instruments, design.kept_instruments))
    selected += len(findings.added) + len(findings.added_instruments)
    lines, notes = _lines(design, findings, published), _notes(findings)
    account = describe.account(
        design, findings.title, covariance, selected, plan.describe(design), lines, notes
    )
    regressions: list[Estimates] = [
        whole(regression, account.outcome, "The final regression")
        for regression in effect.regressions
    ]
    regressions *= len(names) if len(regressions) == 1 else 1
    return EffectResult(
        names,
        effect.coef,
        effect.cov,
        effect.df_resid,
        use_t,
        design.sample.nobs,
        account,
        findings.equation or _equation(design, effect, plan),
        design.label(findings.controls),
        design.label(findings.instruments),
        {name: design.label(step.chosen) for name, step in findings.steps.items()},
        dict(zip(names, regressions, strict=False)),
        Safeguard(
            findings.published is not None,
            findings.reason,
            published,
            design.label(findings.added),
            design.label(findings.added_instruments),
        ),
        findings.identified,
        {name: whole(stage.regression, name, "First stage") for name, stage in stages.items()},
        findings.overidentification,
        findings.overlap,
        {
            name: {
                "F": stage.f.statistic,
                "p_value": stage.f.pvalue,
                "df_num": stage.f.df,
                "df_denom": stage.regression.df_resid,
                "conditional_F": stage.conditional_f,
                "partial_rsquared": stage.partial_rsquared,
            }
            for name, stage in stages.items()
        },
        {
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
        findings.sup_score,
        Origin.of(
            design,
            sensitivity=partial(sensitivity, recipe, plan),
            **({"compare": partial(compare, recipe, benchmarks, plan)} if benchmarks else {}),
        ),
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


def _lines(design: Design, findings: Findings, published: Estimates) -> list[tuple[str, str]]:
    lines = [
        (
            f"Lasso of {name}",
            f"{len(step.chosen):,} of {step.candidates:,} (lambda = {step.lambda_:.4g})"
            + f": {describe.names(design, step.chosen)}" * bool(len(step.chosen)),
        )
        for name, step in list(findings.steps.items())[:MOST_STEPS]
        if step.candidates
    ]
    if len(findings.steps) > MOST_STEPS:
        lines.append(("Other Lassos", f"{len(findings.steps) - MOST_STEPS:,}; see selections"))
    lines += findings.lines
    for name, stage in zip(design.label(findings.targets), findings.first_stages, strict=False):
        text = f"F({stage.f.df:,}, {stage.regression.df_resid:,}) = {stage.f.statistic:.2f}, "
        text = text if np.isfinite(stage.f.statistic) else "too few clusters for an F statistic, "
        text += f"conditional F = {stage.conditional_f:.2f}, " * (len(findings.first_stages) > 1)
        lines.append(
            ("First stage", f"{name}: {text}partial R-squared = {stage.partial_rsquared:.3f}")
        )
    if test := findings.overidentification:
        lines.append(
            ("Overidentification", f"J({test.df}) = {test.statistic:.2f}, p = {test.pvalue:.3f}")
        )
    if (scores := findings.sup_score) and len(design.endogenous) == 1:
        lines.append(
            ("Sup-score 95% set", f"{scores.confidence_set(0.05)}; valid with weak instruments")
        )
    elif scores:
        pvalue = scores.test(np.zeros(len(design.endogenous)), 0.05).pvalue
        lines.append(("Sup-score test", f"p = {pvalue:.3f} that every endogenous effect is zero"))
    lines.append(("Safeguard", findings.reason))
    if findings.published is not None:
        rows = published.tidy().itertuples()
        texts = [
            f"{r[0]} = {r[1]:.4g} (se {r[2]:.4g}, 95% interval {r[5]:.4g} to {r[6]:.4g})"
            for r in rows
        ]
        known = not np.isnan(findings.published.coef).any()
        lines.append(("Without it", listing(texts, MOST_STEPS) if known else "not identified"))
    return lines


def _notes(findings: Findings) -> list[str]:
    notes = [*findings.notes, *describe.iteration_notes(findings.steps)]
    if any(regression.repaired for regression in findings.effect.regressions):
        notes.append("The usual variance was negative, so a conservative one is reported.")
    return notes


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
