"""The final regression: least squares or two-stage least squares."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, dots, without
from hdmpy.inference.covariance import Covariance
from hdmpy.matrix.span import Span

COLLINEAR = 1e-6  # A target needs this share of its spread left: single precision leaves less.


class Collinear(ValueError):
    """A target has no variation of its own."""

    def __init__(self, target: int, partners: Index) -> None:
        super().__init__(target, partners)
        self.target, self.partners = target, partners


class Saturated(ValueError):
    """There are no more rows than coefficients."""


@dataclass(frozen=True, eq=False)
class Regression:
    """Coefficients on the columns `ids`, of which any targets come last.

    Attributes
    ----------
    residual : multiplied, like all rows, by the square roots of the weights.
    effects : the coefficients of each absorbed factor.
    weights, scaled : the targets' errors are Σᵢ weightsᵢ × the errors that `scaled` estimates.
    repaired : whether a negative variance forced the conservative form of the covariance.
    """

    ids: Index
    coef: Array
    cov: Array
    residual: Array
    effects: list[Array]
    df_resid: int
    weights: Array
    scaled: Array
    repaired: bool = False

    @property
    def targets(self) -> slice:
        return slice(len(self.ids) - self.weights.shape[1], None)


def with_targets(controls: Span, targets: Array, ids: Index) -> Span:
    """The span with the targets last, each of which must add to it."""
    span = controls.extended(targets, ids, COLLINEAR)
    lost = without(ids, span.ids)
    if len(lost):
        column = targets[:, ids.tolist().index(lost[0])]
        place = span.positions(span.ids)
        # Standardised by their own sampling noise, the partners' coefficients dwarf the others.
        columns, mix = span.influence(span.ids)
        noise = np.sqrt(dots(mix, (columns.T @ columns) @ mix))
        size = np.abs(span.fit(column)[0][place]) / noise
        raise Collinear(int(lost[0]), span.ids[size > 1e-5 * size.max(initial=0)])
    if np.array_equal(span.ids[len(controls.ids) :], ids):
        return span
    for k in range(len(ids)):  # Nearly collinear targets were reordered.
        controls = controls.extended(targets[:, [k]], ids[[k]], 0)
    return controls


def first_stage_fit(controls: Span, endogenous: Array, instruments: Array) -> Array:
    """The endogenous columns' least-squares fit on the controls and a few dense instruments."""
    span = controls.extended(instruments, -1 - np.arange(instruments.shape[1]))
    return endogenous - span.residual(endogenous)


def regress(
    outcome: Array,
    controls: Span,
    covariance: Covariance,
    targets: Array | None = None,
    ids: Index = NOTHING,
    fitted: Array | None = None,
) -> Regression:
    """Regress on controls and targets; given the targets' first-stage fit, this is 2SLS."""
    nobs = len(outcome)
    if controls.rank + len(ids) >= nobs:
        raise Saturated(
            f"The final regression has {controls.rank + len(ids):,} coefficients and only "
            f"{nobs:,} rows, so nothing is left to estimate the errors. Keep fewer terms."
        )
    span = controls
    if targets is not None:
        span = with_targets(controls, targets if fitted is None else fitted, ids)
    coef, residual = span.fit(outcome)
    if targets is not None and fitted is not None:
        residual -= (targets - fitted) @ coef[len(coef) - len(ids) :]
    return summarise(span, coef, residual, covariance.scale(residual, span), covariance, ids)


def summarise(
    span: Span, coef: Array, residual: Array, scaled: Array, covariance: Covariance, ids: Index
) -> Regression:
    influence = span.influence(span.ids)
    cov = covariance.errors.covariance(*influence, scaled)
    repaired = bool((cov.diagonal()[-len(ids) :] < 0).any()) and len(covariance.errors.parts) > 1
    if repaired:
        cov = covariance.errors.covariance(*influence, scaled, definite=True)
    columns, mix = span.influence(ids)
    return Regression(
        span.ids,
        coef[len(coef) - len(span.ids) :],
        (cov + cov.T) / 2,
        residual,
        effects_of(span, coef),
        covariance.degrees(span.rank, len(residual)),
        columns @ mix,
        scaled,
        repaired,
    )


def effects_of(span: Span, coef: Array) -> list[Array]:
    return span.absorber.levels(coef) if span.absorber and span.absorber.effects else []
