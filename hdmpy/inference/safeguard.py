"""A check for confounders that are too weak to select, yet strong enough to bias.

The procedure is this package's own. docs/safeguards.md gives its rule and its evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from hdmpy.arrays import Array, Index, reciprocal, squares, union
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import COLLINEAR
from hdmpy.matrix.errors import independent
from hdmpy.matrix.span import Span
from hdmpy.messages import counted
from hdmpy.selection.plug_in import PlugIn
from hdmpy.selection.workspace import Workspace
from hdmpy.solver.lasso import solve_lasso

SHARES = (0.7, 0.5, 0.25, 0.125)  # Of the plug-in penalty.
MOST_CONTROLS = 1000
LEVELS = (0.055, 0.005)  # Of the tests of the weighted move and of the whole move.
MATERIAL = 0.5  # The estimate must also move by this many of its standard errors.
UNCHECKED = "could not check: a lower penalty selects too many controls for these rows"


@dataclass(frozen=True, eq=False)
class Verdict:
    """The largest control set tried, and whether the estimate moved on the way to it.

    Attributes
    ----------
    move : the larger test statistic.
    checked : false if even the first enlargement was too large to fit.
    """

    triggered: bool
    controls: Index
    span: Span
    move: float
    checked: bool

    def reason(self, before: int) -> str:
        """The verdict in words, given the number of controls that were selected."""
        if self.triggered:
            return (
                "TRIGGERED. Controls that were too weak to select still confound: adding them "
                f"moved the estimate by more than chance would (z = {self.move:.1f}). The result "
                f"above uses {len(self.controls):,} controls instead of {before:,}."
            )
        if not self.checked:
            return UNCHECKED
        return f"not triggered: no clear move with up to {counted(len(self.controls), 'control')}"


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
    most = max(min(most, (sample.nobs - work.matrix.span.rank) // 2), len(controls))
    errors = sample.errors if sample.errors.dependent else independent(sample.nobs)

    def spread(scores: Array) -> Array:
        variances = errors.covariance(scores, np.eye(count), np.ones(len(scores)), definite=True)
        return np.sqrt(variances.diagonal().clip(0))

    left = span.residual(np.column_stack([outcome, targets, instruments]))
    first = last = _Fit(left, span, covariance)
    drift, scores, farthest = np.zeros(count), np.zeros((sample.nobs, count)), np.zeros(count)
    checked = False
    for share, wider in _ladder(rule, work, allowed, controls, instruments, left[:, -count:], most):
        checked = True
        if len(wider) == len(controls):
            continue
        wider_span = sample.widen(span, wider)
        narrower, left = left, wider_span.residual(left)
        if (squares(left[:, 1:]) <= COLLINEAR**2 * squares(narrower[:, 1:])).any():
            break
        controls, span, before, last = wider, wider_span, last, _Fit(left, wider_span, covariance)
        # Early steps add the likeliest confounders and the least noise, so they count most.
        drift += share**2 * (last.estimate - before.estimate)
        scores += share**2 * (last.weights - before.weights) * last.residual
        farthest = np.maximum(farthest, np.abs(last.estimate - first.estimate))

    whole, whole_scores = (
        last.estimate - first.estimate,
        (last.weights - first.weights) * last.residual,
    )
    moves = np.abs([drift * reciprocal(spread(scores)), whole * reciprocal(spread(whole_scores))])
    error = spread(first.weights * first.residual)
    moves *= (farthest > MATERIAL * error) & (error > 1e-9 * np.abs(first.estimate))
    bounds = -scipy.special.ndtri(np.array(LEVELS) / (2 * count))
    return Verdict(bool((bounds < moves.T).any()), controls, span, float(moves.max()), checked)


def _ladder(
    rule: PlugIn,
    work: Workspace,
    allowed: Array,
    controls: Index,
    responses: Array,
    residuals: Array,
    most: int,
) -> Iterator[tuple[float, Index]]:
    """Growing control sets: all that the responses' Lassos select at each share of the penalty."""
    noise = rule.noise(work, residuals)
    levels = [rule.level(work, *pair, allowed) for pair in zip(residuals.T, noise.T, strict=True)]
    thresholds = np.where(allowed, (noise * levels).T / (2 * np.sqrt(len(residuals))), np.inf)
    moments = work.matrix.inner(work.matrix.span.residual(responses)).T
    coefs, everything = np.zeros(moments.shape), np.count_nonzero(allowed & (work.matrix.norms > 0))
    for share in SHARES:
        for k in range(len(coefs)):
            if len(controls) < everything:
                coefs[k] = solve_lasso(
                    work.gram, moments[k], share * thresholds[k], coefs[k], most=most
                )
                controls = work.sample.with_indicators(union(controls, coefs[k].nonzero()[0]))
            if len(controls) > most:
                return
        yield share, controls


class _Fit:
    """An estimate, its weights on the outcome, and residuals corrected for leverage.

    `left` is what the span leaves of the outcome, the targets and as many instruments.
    """

    def __init__(self, left: Array, span: Span, covariance: Covariance) -> None:
        count = left.shape[1] // 2
        outcome, targets = left[:, 0], left[:, 1 : 1 + count]
        basis = Span.of(span.root).extended(left[:, 1 + count :], np.arange(count), 0).basis
        self.weights = basis @ np.linalg.pinv(targets.T @ basis, rcond=0)
        self.estimate = outcome @ self.weights
        residual = (outcome - targets @ self.estimate)[:, None]
        if covariance.clusters or covariance.absorbed:
            self.residual = residual * np.sqrt(covariance.inflation(span.rank + count, len(left)))
        else:
            spare = 1 - span.leverage - np.einsum("ij,ij->i", basis, basis)
            self.residual = residual / spare.clip(1e-6)[:, None]
