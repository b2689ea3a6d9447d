"""The ladder: a check for confounders that are too weak to select, where not all candidates fit.

The procedure is this package's own. docs/safeguards.md gives its rule and its evidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from hdmpy.arrays import Array, Index, reciprocal, squares, union
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.hidden import novelties
from hdmpy.inference.regression import COLLINEAR
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import independent
from hdmpy.solvers.lasso import solve_lasso

SHARES = (0.7, 0.5, 0.25, 0.125)  # Of the plug-in penalty.
MOST_CONTROLS = 1000
LEVELS = (0.055, 0.005)  # Of the tests of the weighted move and of the whole move.
MATERIAL = 0.5  # The estimate must also move by this many of its standard errors.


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


def check_controls(
    rule: PlugIn,
    work: Workspace,
    names: Sequence[str],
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
    for share, wider in _ladder(rule, work, names, allowed, controls, instruments, left, most):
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
    names: Sequence[str],
    allowed: Array,
    controls: Index,
    instruments: Array,
    left: Array,
    most: int,
) -> Iterator[tuple[float, Index]]:
    """Growing control sets: all that the instruments' Lassos select at each share of the penalty.

    `left` is what the selected controls leave of the outcome, the targets and the instruments.
    """
    residuals = left[:, -instruments.shape[1] :]
    lassos = _Lassos(rule, work, allowed, instruments, residuals)
    hidden, hidden_lassos = novelties(work, names, allowed), None
    if hidden:  # First, double selection once more, on what powers and products add.
        everything = np.ones(hidden.work.size, dtype=bool)
        both = np.column_stack([left[:, 0], residuals])
        found = _Lassos(rule, hidden.work, everything, both, both, lassos.level).at(1, most)
        wider = work.sample.with_indicators(union(controls, hidden.columns(found)))
        if len(controls) < len(wider) <= most:
            controls = wider
            yield 1, controls
        hidden_lassos = _Lassos(rule, hidden.work, everything, residuals, residuals, lassos.level)
    for share in SHARES:
        controls = union(controls, lassos.at(share, most))
        if hidden and hidden_lassos:
            controls = union(controls, hidden.columns(hidden_lassos.at(share, most)))
        controls = work.sample.with_indicators(controls)
        if len(controls) > most:
            return
        yield share, controls


class _Lassos:
    """Some responses' Lassos, with loadings that stay fixed as the penalty falls."""

    def __init__(
        self,
        rule: PlugIn,
        work: Workspace,
        allowed: Array,
        responses: Array,
        residuals: Array,
        level: float | None = None,
    ) -> None:
        noise = rule.noise(work, residuals)
        self.level = level or rule.level(work, residuals[:, 0], noise[:, 0], allowed)
        thresholds = noise.T * self.level / (2 * np.sqrt(len(residuals)))
        self._gram, self._thresholds = work.gram, np.where(allowed, thresholds, np.inf)
        self._moments = work.matrix.inner(work.matrix.span.residual(responses)).T
        self._coefs = np.zeros(self._moments.shape)

    def at(self, share: float, most: int) -> Index:
        """What any of them selects at a share of the penalty; it may stop once past `most`."""
        for k, coef in enumerate(self._coefs):
            thresholds = share * self._thresholds[k]
            coef[:] = solve_lasso(self._gram, self._moments[k], thresholds, coef, most=most)
            if self._coefs.any(axis=0).sum() > most:
                break
        return np.flatnonzero(self._coefs.any(axis=0))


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
