"""The final regression: least squares or two-stage least squares."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, dots, without
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.sandwich import Influence, Precision, sandwich
from hdmpy.linalg.projection import Span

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
    tested : the places of the coefficients that `weights` and `precision` are about.
    """

    ids: Index
    coef: Array
    cov: Array
    residual: Array
    effects: list[Array]
    df_resid: int
    weights: Array
    scaled: Array
    tested: Index
    precision: Precision

    @property
    def targets(self) -> slice:
        return slice(len(self.ids) - self.weights.shape[1], None)

    @property
    def degrees(self) -> Degrees | None:
        """Every coefficient's degrees of freedom, if some have their own."""
        own = self.precision.degrees
        return own.among(self.tested, len(self.ids), self.df_resid) if own else None


def with_targets(controls: Span, targets: Array, ids: Index) -> Span:
    """The span with the targets last, each of which must add to it."""
    span = controls.extended(targets, ids, COLLINEAR * controls.slack)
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
    tested: Index | None = None,
    shown: Index | None = None,
) -> Regression:
    """Regress on controls and targets; given the targets' first-stage fit, this is 2SLS.

    Inference is about the targets, or else the `tested` columns. Only the `shown` ones are
    reported, by default all.
    """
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
    tested = ids if tested is None else tested
    return summarise(span, coef, residual, residual, covariance, tested, shown, span.root)


def summarise(
    span: Span,
    coef: Array,
    residual: Array,
    standardised: Array,
    covariance: Covariance,
    tested: Index,
    shown: Index | None = None,
    root: Array | None = None,
) -> Regression:
    """A fit with its covariance. `standardised` are the residuals on the span's own scale."""
    shown = span.ids if shown is None else shown
    place = {column: k for k, column in enumerate(shown.tolist())}
    places = np.array([place[column] for column in tested.tolist()], dtype=np.intp)
    influence = Influence(*span.influence(shown), places)
    found = sandwich(span, influence, standardised, covariance, root)
    return Regression(
        ids=shown,
        coef=coef[span.positions(shown)],
        cov=found.cov,
        residual=residual,
        effects=effects_of(span, coef),
        df_resid=covariance.degrees(span.rank, len(residual)),
        weights=influence.weights,
        scaled=found.scaled,
        tested=places,
        precision=found.precision,
    )


def effects_of(span: Span, coef: Array) -> list[Array]:
    return span.absorber.levels(coef) if span.absorber and span.absorber.effects else []
