"""The outcome, take-up and propensity models behind `telasso`, and its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from hdmpy.arrays import NOTHING, Array, Index, union
from hdmpy.estimators.binary import check_binary, explained
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.partialling import fitted, slopes, splits_of
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.formula.prediction import Predictor
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.instruments import WEAK
from hdmpy.inference.regression import logit_index
from hdmpy.messages import counted, warn
from hdmpy.progress import progress
from hdmpy.results import describe
from hdmpy.results.effect import Overlap
from hdmpy.selection.logistic import select_logit
from hdmpy.selection.workspace import Selection, Workspace
from hdmpy.solver.logistic import Separation

LEAST_ARM = 10


@dataclass(frozen=True, eq=False)
class Fits:
    """The Lassos, the outcome's coefficients in each arm, and g₀, g₁, r₀, r₁, m on all rows."""

    steps: dict[str, Selection]
    coefficients: Array
    predictions: Array


class Arms:
    """A design whose targets are the treatment and, if there is one, the instrument.

    Attributes
    ----------
    assigned : the instrument, or else the treatment. Its two values are the arms.
    weighted : the targets, weighted as the sample's columns are.
    """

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
        return fitted(self.design.sample, coefficients)[:, 0] / self.design.sample.root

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
        return selection, scipy.special.expit(
            self._predict(
                slopes(sample, (sample.root * index)[:, None], [selection], True, included)
            )
        )

    def fit(self, work: Workspace, rows: Index, included: Index) -> Fits:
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
            coefficients.append(
                slopes(part.sample, response[:, None], [lasso], plan.post, included)
            )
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
        return Fits(steps, np.hstack(coefficients).T, predictions)

    def estimate(self, work: Workspace, fits: Fits, included: Index) -> tuple[Effect, Array]:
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

    def _score(self, value: Array, untreated: Array, treated: Array, propensity: Array) -> Array:
        """The doubly robust score for the effect of assignment on a value."""
        z, m = (
            self.assigned,
            propensity.clip(0 if self.on_treated else self.plan.trim, 1 - self.plan.trim),
        )
        correction = (1 - z) * (value - untreated) / (1 - m)
        if self.on_treated:
            return value - untreated - correction
        return treated - untreated + z * (value - treated) / m - correction

    def _ratio(self, above: Array, below: Array) -> Effect:
        """One mean over another, with the delta method's variance."""
        sample, covariance = self.design.sample, self.covariance
        share = sample.root**2 @ below
        if abs(share) < 1e-9 * sample.nobs:
            return Effect.unidentified(1)
        effect = sample.root**2 @ above / share
        scaled = covariance.scale(sample.root * (above - effect * below), sample.absorbed)
        cov = sample.errors.joint_covariance(sample.root[:, None] / share, scaled[:, None])
        return Effect(np.array([effect]), cov, covariance.degrees(1, sample.nobs))

    def _average(self, predictions: Array) -> Effect:
        g0, g1, r0, r1, m = predictions.T
        return self._ratio(
            self._score(self.design.outcome, g0, g1, m), self._score(self.treated, r0, r1, m)
        )

    def describe(self, findings: Findings, fits: Fits, propensity: Array) -> None:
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
            *_, r0, r1, m = fits.predictions.T
            everyone = self._score(self.assigned, 0 * m, 0 * m + 1, m)
            first = self._ratio(self._score(self.treated, r0, r1, m), everyone)
            move, error = first.coef[0], np.sqrt(first.cov[0, 0])
            text = f"{self.names[1]} moves {self.names[0]} by {move:.3f} (se {error:.3f})"
            findings.lines.append(("First stage", text))
            if move**2 < WEAK * error**2:
                findings.notes.append("The instrument is weak, so the interval is not reliable.")

        arms = [design.predictor(c.nonzero()[0], c[c != 0], []) for c in fits.coefficients]
        predictor = _ByArm(design.predictor(design.treatments[-1:], np.ones(1), []), *arms)
        own = np.where(self.assigned, fits.predictions[:, 1], fits.predictions[:, 0])
        findings.equation = describe.equation(
            design, design.sample.root * (design.outcome - own), predictor
        )


@dataclass(frozen=True)
class _ByArm:
    """Predicts each row's outcome in its own arm."""

    arm: Predictor
    untreated: Predictor
    treated: Predictor

    def __call__(self, data: Any) -> pd.Series:
        arm = self.arm(data).to_numpy()
        return (1 - arm) * self.untreated(data) + arm * self.treated(data).to_numpy()
