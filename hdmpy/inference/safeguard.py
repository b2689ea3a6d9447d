"""A check for confounders that are too weak to select, yet strong enough to bias.

The procedure is this package's own. docs/safeguards.md gives its rule and its evidence.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from hdmpy.arrays import Array, Index, reciprocal, squares, union
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import COLLINEAR
from hdmpy.matrix.span import Span
from hdmpy.selection.plug_in import PlugIn
from hdmpy.selection.workspace import Workspace
from hdmpy.solver.lasso import solve_lasso

SHARES = (1 / 2, 1 / 4, 1 / 8)  # Of the plug-in penalty.
MOST_CONTROLS = 1000
SIGNIFICANT = 2.576  # A gap must exceed this many of its own standard errors,
MATERIAL = 0.5  # and this many of the estimate's.
DEBUG = []


@dataclass(frozen=True, eq=False)
class Verdict:
    """The largest control set tried, and whether the estimate moved on the way to it.

    Attributes
    ----------
    gap : the largest material move, in its own standard errors.
    checked : false if even the first enlargement was too large to fit.
    """

    triggered: bool
    controls: Index
    span: Span
    gap: float
    checked: bool = True

    def reason(self, before: int) -> str:
        """The verdict in words, given the number of controls that were selected."""
        if self.triggered:
            return (
                "TRIGGERED. Controls that were too weak to select still confound: adding them "
                f"moved the estimate by {self.gap:.1f} times what chance would. The result above "
                f"uses {len(self.controls):,} controls instead of {before:,}."
            )
        if not self.checked:
            return "could not check: a lower penalty selects too many controls for these rows"
        return f"not triggered: the estimate is stable with up to {len(self.controls):,} controls"


def check_controls(
    rule: PlugIn,
    work: Workspace,
    allowed: Array,
    controls: Index,
    span: Span,
    outcome: Array,
    targets: Array,
    instruments: Array,
    covariance: Covariance,
    most: int = MOST_CONTROLS,
) -> Verdict:
    """Lower the penalty on the instruments' Lasso, and see whether the estimate moves.

    `span` is that of the selected `controls`. Exogenous targets are their own instruments.
    """
    sample, count = work.sample, targets.shape[1]
    most = min(most, (sample.nobs - work.matrix.span.rank) // 2)
    left = span.residual(np.column_stack([outcome, targets, instruments]))
    weights, estimate, residual = _fit(left, span, covariance)
    error = np.sqrt(
        covariance.errors.covariance(weights, np.eye(count), residual).diagonal().clip(0)
    )

    noise = rule.noise(work, left[:, -count:])
    levels = [rule.level(work, left[:, k - count], noise[:, k], allowed) for k in range(count)]
    thresholds = np.where(allowed[:, None], noise * levels / (2 * np.sqrt(sample.nobs)), np.inf)
    moments = work.matrix.inner(work.matrix.span.residual(instruments))
    coefs = np.zeros((count, work.size))
    available = np.count_nonzero(allowed & (work.matrix.norms > 0))

    largest, checked = 0.0, False
    DEBUG.append([(estimate[0], error[0], 0, len(controls))])
    for share in SHARES:
        wider = controls
        for k in range(count):
            if len(wider) >= available or len(wider) > most:
                break
            coefs[k] = solve_lasso(work.gram, moments[:, k], share * thresholds[:, k], coefs[k])
            wider = union(wider, coefs[k].nonzero()[0])
        if len(wider) > max(most, len(controls)):
            break
        checked = True
        if len(wider) == len(controls):
            continue
        wider_span = sample.widen(span, wider)
        narrower, left = left, wider_span.residual(left)
        if (squares(left[:, 1:]) <= COLLINEAR**2 * squares(narrower[:, 1:])).any():
            break
        controls, span = wider, wider_span
        new_weights, new_estimate, residual = _fit(left, span, covariance)
        variance = covariance.errors.covariance(
            weights - new_weights, np.eye(count), residual, True
        )
        gap = np.abs(estimate - new_estimate)
        gaps = gap * np.sqrt(reciprocal(variance.diagonal())) * (gap > MATERIAL * error)
        DEBUG[-1].append(
            (
                new_estimate[0],
                np.sqrt(covariance.errors.covariance(new_weights, np.eye(count), residual)[0, 0]),
                np.sqrt(variance[0, 0]),
                len(controls),
            )
        )
        largest = max(largest, float(gaps.max()) if (error > 1e-10 * np.abs(estimate)).all() else 0)
    bound = -ndtri(ndtr(-SIGNIFICANT) / count)
    return Verdict(bool(largest > bound), controls, span, largest, checked)


def _fit(left: Array, span: Span, covariance: Covariance) -> tuple[Array, Array, Array]:
    """The estimate's weights on the outcome, the estimate, and residuals on the errors' scale.

    `left` is what the span leaves of the outcome, the targets and as many instruments.
    """
    count = left.shape[1] // 2
    outcome, targets = left[:, 0], left[:, 1 : 1 + count]
    basis = np.linalg.qr(left[:, 1 + count :])[0]
    weights = basis @ np.linalg.inv(targets.T @ basis)
    estimate = outcome @ weights
    residual = outcome - targets @ estimate
    if covariance.clusters:
        return (
            weights,
            estimate,
            residual * np.sqrt(covariance.inflation(span.rank + count, len(left))),
        )
    spare = 1 - span.leverage - np.vecdot(basis, basis)
    return weights, estimate, residual / np.sqrt(spare.clip(1e-9))
