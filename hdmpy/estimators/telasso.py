"""Average effects of a binary treatment, by doubly robust scores."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from scipy.special import expit

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.estimators.binary import check_binary, check_no_effects, explained
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.logit_effect import EVENTS_PER_CONTROL
from hdmpy.estimators.partialling import fitted, slopes, splits_of
from hdmpy.estimators.plan import PenaltyChoice, Plan, pick
from hdmpy.estimators.report import run
from hdmpy.formula.design import Design, build
from hdmpy.formula.model import Model
from hdmpy.formula.prediction import Predictor
from hdmpy.formula.roles import Fragment
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import logit_index, with_targets
from hdmpy.inference.safeguard import check_controls
from hdmpy.messages import check_choice, counted, warn
from hdmpy.progress import progress
from hdmpy.results import describe
from hdmpy.results.effect import EffectResult, Overlap
from hdmpy.selection.logistic import select_logit
from hdmpy.selection.workspace import Selection, Workspace
from hdmpy.solver.logistic import Separation

TITLES = {
    "ate": "Average treatment effect",
    "atet": "Average treatment effect on the treated",
    "late": "Local average treatment effect",
    "latet": "Local average treatment effect on the treated",
}
LEAST_ARM = 10


def telasso(
    formula: str,
    data: Any,
    *,
    treatment: str | None = None,
    instrument: str | None = None,
    estimand: Literal["ate", "atet", "late", "latet"] = "ate",
    keep: Fragment = None,
    include: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    small_sample: bool = True,
    missing: str = "drop",
    penalty: PenaltyChoice = None,
    post: bool = True,
    method: Literal["partialling_out", "cross_fit"] = "partialling_out",
    trim: float = 0.01,
    safeguard: bool = True,
    folds: int = 5,
    repeats: int = 5,
    seed: int = 0,
) -> EffectResult:
    """The average effect of a binary treatment, which may differ from row to row.

    Let z be the instrument, or else the treatment. Lassos fit the outcome in each arm, g₁ and g₀,
    and the propensity m. The ATE is the mean of g₁ − g₀ + z(y − g₁)/m − (1 − z)(y − g₀)/(1 − m).
    Each estimand is such a mean for the outcome over the same mean for the treatment, and its
    standard error comes from the delta method.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates"``.
    treatment : str
        A term with two values.
    instrument : str, optional
        A term with two values. It turns the ATE into the LATE and the ATET into the LATET.
    estimand : {"ate", "atet", "late", "latet"}
    penalty : Penalty or dict, optional
        One for all steps, or one each for "outcome", "treatment" (take-up) and "propensity".
    method : {"partialling_out", "cross_fit"}
        Fit on all rows, or predict each row from Lassos that did not see it.
    trim : float
        Propensities are clipped to [trim, 1 − trim]. No row is dropped.
    include, safeguard, folds, repeats
        As in `pdslasso`.
    data, keep, cluster, weights, weight_type, small_sample, missing, post, seed
        As in `rlasso`.

    Returns
    -------
    EffectResult
        Its `overlap` reports and plots the propensities.

    References
    ----------
    Belloni, Chernozhukov, Fernández-Val and Hansen (2017), Program evaluation and causal
    inference with high-dimensional data, Econometrica 85.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(2000)
    >>> formula = "earnings ~ age + earnings_1 + odds"
    >>> fit = hdmpy.telasso(formula, data, treatment="training", instrument="offer")
    >>> fit.overlap.clipped
    0
    """
    check_choice("method", method, ("partialling_out", "cross_fit"))
    plan = pick(Plan, locals(), family="logit")
    if treatment is None:
        raise ValueError('telasso needs the binary treatment, as in treatment="d".')
    if instrument is None and estimand.startswith("l"):
        raise ValueError(f"estimand={estimand!r} needs instrument=.")
    terms = [treatment] if instrument is None else [treatment, instrument]
    design = build(pick(Model, locals(), treatment=terms), data, capture_context(1))
    check_no_effects(design)
    if not len(design.sample.intercept):
        raise ValueError("telasso needs the intercept.")
    if len(design.treatments) != len(terms):
        raise ValueError(
            f"{' and '.join(map(str, terms))} must each be a different column with two values."
        )
    return run(average_effect, design, plan)


def average_effect(design: Design, plan: Plan) -> Findings:
    arms, sample = _Arms(design, plan), design.sample
    work = design.workspace(len(design.controls))
    fits = arms.fit(work, np.arange(sample.nobs), design.included)
    controls = union(design.included, *(step.chosen for step in fits.steps.values()))
    span = sample.widen(sample.span, controls)
    with_targets(span, arms.weighted[:, -1:], design.treatments[-1:])
    effect, propensity = arms.estimate(work, fits, design.included)

    estimand = ("l" + plan.estimand.removeprefix("l")) if arms.local else plan.estimand
    title = TITLES[estimand] + ", cross-fitted" * (plan.method == "cross_fit")
    findings = Findings(title, design.treatments[:1], effect, arms.covariance, fits.steps, controls)
    if plan.safeguard:  # On the linear model of the same variables.
        most = int(min(arms.assigned.sum(), (1 - arms.assigned).sum())) // EVENTS_PER_CONTROL
        verdict = check_controls(
            plan.plug_in(design),
            work,
            np.ones(work.size, dtype=bool),
            controls,
            span,
            design.response,
            arms.weighted[:, :1],
            arms.weighted[:, -1:],
            arms.covariance,
            most,
        )
        findings.reason = verdict.reason(len(controls))
        if verdict.triggered:
            fits = arms.fit(work, np.arange(sample.nobs), verdict.controls)
            effect, propensity = arms.estimate(work, fits, verdict.controls)
            findings.added = without(verdict.controls, controls)
            findings.switch(effect, title, findings.reason)
    arms.describe(findings, fits, propensity)
    return findings


@dataclass(frozen=True, eq=False)
class _Fits:
    """The Lassos, the outcome's coefficients in each arm, and g₀, g₁, r₀, r₁, m on all rows."""

    steps: dict[str, Selection]
    coefficients: Array
    predictions: Array


class _Arms:
    def __init__(self, design: Design, plan: Plan) -> None:
        self.design, self.plan = design, plan
        self.covariance = Covariance.of(design.sample, "HC1", design.model.small_sample)
        self.names, self.local = design.label(design.treatments), len(design.treatments) == 2
        self.weighted = design.sample.dense(design.treatments)
        binary = design.columns.dense(design.treatments, None)
        for role, name, values in zip(
            ("treatment", "instrument"), self.names, binary.T, strict=False
        ):
            check_binary(role, name, values)
        self.treated, self.assigned = binary[:, 0], binary[:, -1]
        self.on_treated = plan.estimand.endswith("t")
        if min(self.assigned.sum(), (1 - self.assigned).sum()) < LEAST_ARM:
            raise ValueError(f"Each value of {self.names[-1]!r} needs at least {LEAST_ARM} rows.")

    def _predict(self, coefficients: Array) -> Array:
        return fitted(self.design.sample, coefficients[:, None])[:, 0] / self.design.sample.root

    def _logit(
        self, work: Workspace, outcome: Array, step: str, included: Index
    ) -> tuple[Selection, Array]:
        """A logistic Lasso, and its probabilities on all of the design's rows."""
        sample, rule, post = work.sample, self.plan.plug_in(self.design, step), self.plan.post
        selection = select_logit(rule, work, outcome, np.ones(work.size, dtype=bool))
        index, chosen = np.asarray(selection.index), union(selection.chosen, included)
        try:
            index = logit_index(sample.widen(sample.span, chosen), outcome) if post else index
        except Separation:  # Certain take-up does no harm, but certain assignment does.
            if step == "propensity":
                with explained(self.design, chosen, f"{self.names[-1]} (there is no overlap)"):
                    raise
        return selection, expit(
            self._predict(slopes(sample, sample.root * index, selection, True, included))
        )

    def fit(self, work: Workspace, rows: Index, included: Index) -> _Fits:
        """Fit on some rows, of which `work` is the workspace, and predict all."""
        design, plan, steps = self.design, self.plan, {}
        coefficients, takeup = [], []
        for arm in (0, 1):
            inside = np.flatnonzero(self.assigned[rows] == arm)
            if len(inside) < 3:
                raise ValueError(
                    f"A fold leaves too few rows with {self.names[-1]} = {arm}. Use more folds."
                )
            part, here = work.take(inside), rows[inside]
            response, treated = design.response[here], self.treated[here]
            (lasso,) = plan.plug_in(design)(part, response[:, None], np.ones((work.size, 1), bool))
            steps[f"{design.roles.outcome} ({self.names[-1]} = {arm})"] = lasso
            coefficients.append(slopes(part.sample, response, lasso, plan.post, included))
            takeup.append(np.full(len(self.treated), treated[0]))
            if treated.min() < treated.max():
                with explained(design, NOTHING, self.names[0]):
                    lasso, takeup[arm] = self._logit(part, treated, "treatment", included)
                steps[f"{self.names[0]} ({self.names[-1]} = {arm})"] = lasso
        with explained(design, NOTHING, f"{self.names[-1]} (there is no overlap)"):
            steps[self.names[-1]], propensity = self._logit(
                work, self.assigned[rows], "propensity", included
            )
        predictions = np.column_stack([*map(self._predict, coefficients), *takeup, propensity])
        return _Fits(steps, np.array(coefficients), predictions)

    def estimate(self, work: Workspace, fits: _Fits, included: Index) -> tuple[Effect, Array]:
        """The effect and the propensities behind it."""
        if self.plan.method != "cross_fit":
            return self._average(fits.predictions), fits.predictions[:, -1]
        effects, propensities = [], []
        for folds in progress(splits_of(self.design, self.plan, self.assigned), "Cross-fitting"):
            predictions = np.empty_like(fits.predictions)
            for fold in range(len(folds)):
                train, test = folds.train(fold), folds.test(fold)
                predictions[test] = self.fit(work.take(train), train, included).predictions[test]
            effects.append(self._average(predictions))
            propensities.append(predictions[:, -1])
        return Effect.median(effects), np.median(propensities, axis=0)

    def _average(self, predictions: Array) -> Effect:
        g0, g1, r0, r1, m = predictions.T
        z, m = self.assigned, m.clip(self.plan.trim, 1 - self.plan.trim)
        m = np.minimum(predictions[:, -1], m) if self.on_treated else m  # Only 1 − m divides.

        def score(value: Array, untreated: Array, treated: Array) -> Array:
            correction = (1 - z) * (value - untreated) / (1 - m)
            if self.on_treated:
                return value - untreated - correction
            return treated - untreated + z * (value - treated) / m - correction

        sample, covariance = self.design.sample, self.covariance
        above, below = score(self.design.outcome, g0, g1), score(self.treated, r0, r1)
        share = sample.root**2 @ below
        if abs(share) < 1e-9 * sample.nobs:
            return Effect.unidentified(1)
        effect = sample.root**2 @ above / share
        scaled = covariance.scale(sample.root * (above - effect * below), sample.absorbed)
        cov = sample.errors.joint_covariance(sample.root[:, None] / share, scaled[:, None])
        return Effect(np.array([effect]), cov, covariance.degrees(1, sample.nobs))

    def describe(self, findings: Findings, fits: _Fits, propensity: Array) -> None:
        """Add the overlap report and the fitted equation."""
        design, trim = self.design, self.plan.trim
        low = 0 if self.on_treated else trim
        clipped = int(((propensity < low) | (propensity > 1 - trim)).sum())
        assigned = pd.Series(self.assigned, design.index, name=self.names[-1])
        findings.overlap = Overlap(pd.Series(propensity, design.index), assigned, trim, clipped)
        extent = f"propensities from {propensity.min():.3g} to {propensity.max():.3g}"
        findings.lines.append(
            ("Overlap", f"{extent}; {counted(clipped, 'row')} clipped to [{low:g}, {1 - trim:g}]")
        )
        if clipped > 0.01 * len(propensity):
            findings.notes.append(
                f"Overlap is poor: {counted(clipped, 'row')} have next to no counterpart in the "
                "other arm, so their effects are extrapolated. See overlap.plot()."
            )
            warn(findings.notes[-1])
        if self.local and findings.identified:
            first = self._first_stage(fits.predictions)
            findings.lines.append(
                (
                    "First stage",
                    f"{self.names[1]} moves {self.names[0]} by {first[0]:.3f} (se {first[1]:.3f})",
                )
            )
            if first[0] ** 2 < 10 * first[1] ** 2:
                findings.notes.append("The instrument is weak, so the interval is not reliable.")

        arms = [design.predictor(c.nonzero()[0], c[c != 0], []) for c in fits.coefficients]
        predictor = _ByArm(design.predictor(design.treatments[-1:], np.ones(1), []), *arms)
        own = np.where(self.assigned, fits.predictions[:, 1], fits.predictions[:, 0])
        findings.equation = describe.equation(
            design, design.sample.root * (design.outcome - own), predictor
        )

    def _first_stage(self, predictions: Array) -> tuple[float, float]:
        """The instrument's average effect on the treatment, and its standard error."""
        arms = _Arms(replace(self.design, outcome=self.treated), self.plan)
        arms.treated, ones = self.assigned, np.ones(len(predictions))
        effect = arms._average(
            np.column_stack([predictions[:, 2:4], 0 * ones, ones, predictions[:, 4]])
        )
        return float(effect.coef[0]), float(np.sqrt(effect.cov[0, 0]))


@dataclass(frozen=True)
class _ByArm:
    """Predicts each row's outcome in its own arm."""

    arm: Predictor
    untreated: Predictor
    treated: Predictor

    def __call__(self, data: Any) -> pd.Series:
        arm = self.arm(data).to_numpy()
        return (1 - arm) * self.untreated(data) + arm * self.treated(data).to_numpy()
