"""Unpenalised logits. Rows that are predicted perfectly are set aside, as Stata does."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Array, Index, union
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import Collinear, Regression, summarise, with_targets
from hdmpy.learners.logistic import free_columns
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.solvers.logistic import Diverged, solve_firth, solve_logit
from hdmpy.solvers.separation import separating_direction

NEGLIGIBLE = 0.2  # A bias of this many standard errors costs half a point of coverage.
CERTAIN = 15  # Log odds beyond this may be on their way to infinity.


@dataclass(frozen=True, eq=False)
class Separated:
    """The rows that a logit's columns predict perfectly.

    Attributes
    ----------
    directions : coefficients on all of the design's columns. The first of these blends that is not
        zero on a row is positive if its outcome is certainly one, and negative if it is zero.
    culprits : the columns in those blends.
    """

    rows: Array
    directions: tuple[Array, ...] = ()
    culprits: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.directions)


class Separation(ValueError):
    """Nothing is left to estimate from, once perfectly predicted rows are set aside."""

    def __init__(self, separated: Separated) -> None:
        super().__init__("The outcome is perfectly predicted (separation).")
        self.separated = separated


def log_odds(sample: Sample, outcome: Array, controls: Index) -> tuple[Array, Separated]:
    """A logit on the kept columns and some controls. Separated rows get infinite log odds."""
    separated = Separated(np.zeros(sample.nobs, dtype=bool))
    index, rest = np.where(outcome == 1, np.inf, -np.inf), sample
    while True:
        rows = np.flatnonzero(~separated.rows)
        span = rest.widen(rest.span, controls)
        found, direction = _maximise(span, outcome[rows])
        if direction is None:
            index[rows] = found
            return index, separated
        separated = _with_direction(separated, rest, span, direction)
        if separated.rows.all():
            return index, separated
        rest = sample.take(np.flatnonzero(~separated.rows))


def _maximise(span: Span, outcome: Array) -> tuple[Array, Array | None]:
    """The log odds, or else a direction in which the likelihood rises for ever.

    Newton's method only names the suspects. A linear programme decides.
    """
    columns, signs = free_columns(span), 2 * outcome - 1
    start = np.zeros(columns.shape[1])
    try:
        index = columns @ solve_logit(columns, outcome, span.root**2, start, start)
    except Diverged as error:
        index = error.index
        if (signs * index).min() > 0:
            return index, index / np.abs(index).min()
        suspects = (signs * index > CERTAIN) | (signs * error.move > 1e-6)
        for allowed in (suspects, np.ones_like(suspects)):
            if (direction := separating_direction(columns, signs * allowed)) is not None:
                return index, direction
        raise
    suspects = signs * index > CERTAIN
    return index, separating_direction(columns, signs * suspects) if suspects.any() else None


def _with_direction(known: Separated, sample: Sample, span: Span, direction: Array) -> Separated:
    """Add the rows of the remaining sample on which a direction is not zero."""
    rows = known.rows.copy()
    rows[~known.rows] = np.abs(direction) > 0.5
    places = span.positions(span.ids)
    slopes = span.fit(sample.root * direction)[0][places]
    size = np.abs(slopes) * span.sizes[places]
    matters = size > 1e-7 * size.max()
    coefficients = np.zeros(len(sample.source.is_sparse))
    coefficients[span.ids[matters]] = slopes[matters]
    culprits = [k for k in span.ids[matters].tolist() if k not in sample.intercept]
    return Separated(rows, (*known.directions, coefficients), (*known.culprits, *culprits))


def logit(
    sample: Sample, outcome: Array, controls: Index, covariance: Covariance, ids: Index = NOTHING
) -> tuple[Regression, Separated]:
    """A logit on the kept columns, controls and targets, on the rows that are not separated."""
    with_targets(sample.widen(sample.span, controls), sample.dense(ids), ids)
    index, separated = log_odds(sample, outcome, union(controls, ids))
    if not separated:
        return _regression(sample, outcome, index, controls, covariance, ids), separated
    if separated.rows.all():
        raise Separation(separated)
    rows = np.flatnonzero(~separated.rows)
    sample = sample.take(rows).normalised()
    covariance = covariance.on(sample)
    try:
        return _regression(sample, outcome[rows], index[rows], controls, covariance, ids), separated
    except Collinear:  # The target itself separates, so its coefficient is infinite.
        raise Separation(separated) from None


def _regression(
    sample: Sample,
    outcome: Array,
    index: Array,
    controls: Index,
    covariance: Covariance,
    ids: Index,
) -> Regression:
    """At its maximum a logit is a weighted regression, which gives the usual sandwiches."""
    spread = np.sqrt(scipy.special.expit(index) * scipy.special.expit(-index)).clip(1e-150)
    tilted = replace(sample, root=sample.root * spread)
    span = with_targets(tilted.widen(tilted.span, controls), tilted.dense(ids), ids)
    residual = sample.root * (outcome - scipy.special.expit(index))
    standardised = residual / spread
    if covariance.kind == "nonrobust":  # The variance is known.
        standardised, covariance = np.ones(len(outcome)), replace(covariance, small_sample=False)
    coef = span.fit(tilted.root * index)[0]
    return summarise(span, coef, residual, standardised, covariance, ids)


def reduced_bias(span: Span, outcome: Array) -> Array:
    """The log odds of Firth's (1993) logit, which are always finite."""
    return solve_firth(free_columns(span), outcome, span.root**2)


def long_logit(
    sample: Sample, outcome: Array, controls: Span, covariance: Covariance, ids: Index
) -> tuple[Regression, Separated, bool]:
    """A logit on many controls, and whether it is Firth's.

    Maximum likelihood inflates the coefficients by about the controls' share of the rows. Firth's
    correction is used unless that bias is negligible.
    """
    index = reduced_bias(with_targets(controls, sample.dense(ids), ids), outcome)
    regression = _regression(sample, outcome, index, controls.ids, covariance, ids)
    spread = np.sqrt(scipy.special.expit(index) * scipy.special.expit(-index))
    bias = (regression.residual / spread) @ regression.weights  # One Newton step to the maximum.
    if not (
        np.abs(bias) > NEGLIGIBLE * np.sqrt(regression.cov.diagonal()[regression.targets])
    ).any():
        with suppress(Separation):
            return *logit(sample, outcome, controls.ids, covariance, ids), False
    return regression, Separated(np.zeros(sample.nobs, dtype=bool)), True
