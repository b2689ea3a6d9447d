"""What `telasso` reports beside its effect: overlap, the first stage and the fitted equation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.prediction import Predictor
from hdmpy.estimators.arm_scores import ratio, score
from hdmpy.estimators.arms import Arms, Fits
from hdmpy.estimators.findings import Findings
from hdmpy.inference.instruments import WEAK
from hdmpy.messages import counted, warn
from hdmpy.results import describe
from hdmpy.results.effect import Overlap


def report_arms(arms: Arms, findings: Findings, fits: Fits, propensity: Array) -> None:
    """Add the overlap report and the fitted equation."""
    design, trim = arms.design, arms.plan.trim
    low = 0 if arms.on_treated else trim
    clipped = int(((propensity < low) | (propensity > 1 - trim)).sum())
    assigned = pd.Series(arms.assigned, design.index, name=arms.names[-1])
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
    if arms.local and findings.identified:
        *_, r0, r1, m = fits.predictions.T
        everyone = score(arms, arms.assigned, 0 * m, 0 * m + 1, m)
        first = ratio(arms, score(arms, arms.treated, r0, r1, m), everyone)
        move, error = first.coef[0], np.sqrt(first.cov[0, 0])
        text = f"{arms.names[1]} moves {arms.names[0]} by {move:.3f} (se {error:.3f})"
        findings.lines.append(("First stage", text))
        if move**2 < WEAK * error**2:
            findings.notes.append("The instrument is weak, so the interval is not reliable.")

    by_arm = [design.predictor(c.nonzero()[0], c[c != 0], []) for c in fits.coefficients]
    assignment = design.predictor(design.treatments[-1:], np.ones(1), [])
    predictor = _ByArm(assignment, arms.assigned_value, *by_arm)
    own = np.where(arms.assigned, fits.predictions[:, 1], fits.predictions[:, 0])
    findings.equation = describe.equation(
        design, design.sample.root * (design.outcome - own), predictor
    )


@dataclass(frozen=True)
class _ByArm:
    """Predicts each row's outcome in its own arm."""

    arm: Predictor
    treated_value: float
    untreated: Predictor
    treated: Predictor

    def __call__(self, data: Any) -> pd.Series:
        values = self.arm(data).to_numpy()
        arm = np.where(np.isnan(values), np.nan, np.isclose(values, self.treated_value))
        return (1 - arm) * self.untreated(data) + arm * self.treated(data).to_numpy()
