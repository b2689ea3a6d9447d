"""Which covariance is reported, and its degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array, Index, renumber
from hdmpy.inference.few_periods import FEW_DEGREES, MOST_PERIODS, correction
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import Errors, is_nested

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "cluster", "CR1", "CR2", "CR3")
CLUSTERED = ("cluster", "HC0", "HC1", "CR1", "CR2", "CR3")
SLIGHT = 0.02  # Controls that take less than this share of the rows leave residuals near enough.
SATURATED = 1e-9  # A row is fitted exactly if its leverage is this close to one.


@dataclass(frozen=True, eq=False)
class Covariance:
    """An error structure with its finite-sample conventions.

    Attributes
    ----------
    absorbed : the rank of the fixed effects.
    singletons : rows that the fixed effects fit exactly. They count in no degrees of freedom.
    uncharged : the part of `absorbed` that singletons and nesting in clusters excuse.
    clusters : the fewest clusters in any clustering, singletons apart.
    kept : the span of the fixed effects and kept terms.
    adapts : whether `kind` is only the default, which may give way to one that suits the design.
    period_factor, period_degrees : what few periods would do to Driscoll and Kraay's errors, if
        they were independent.
    fits_persistence : whether each tested coefficient also allows for that of its own scores.
    """

    kind: str
    errors: Errors
    small_sample: bool
    absorbed: int
    singletons: int
    uncharged: int
    clusters: int
    kept: Span
    adapts: bool = False
    period_factor: float = 1.0
    period_degrees: float | None = None
    fits_persistence: bool = True

    @classmethod
    def of(
        cls, sample: Sample, kind: str, small_sample: bool, adapts: bool = False
    ) -> "Covariance":
        errors = sample.errors
        absorbed = sample.absorbed.rank if sample.effects else 0
        effects = [effect.codes for effect in sample.effects if effect.has_intercept]
        counted = _without_singletons(effects, sample.nobs)
        singletons = sample.nobs - len(counted)
        if not len(counted):
            raise ValueError("The fixed effects fit every row exactly. Absorb coarser ones.")
        nested = [
            FixedEffect(renumber(codes[counted]))
            for codes in effects
            if any(is_nested(codes[counted], groups[counted]) for groups in errors.clusters)
        ]
        # As in reghdfe and fixest, nested intercepts cost only what one would; slopes count.
        excused = Absorber(nested, sample.root[counted]).rank - 1 if nested else 0
        sizes = [int(np.count_nonzero(np.bincount(groups[counted]))) for groups in errors.clusters]
        if min(sizes, default=2) < 2:
            raise ValueError("There is only one cluster. Clustered inference needs many.")
        factor, degrees = 1.0, np.inf
        if 1 < errors.periods <= MOST_PERIODS and small_sample:
            factor, degrees = correction(errors)
        return cls(
            kind=kind,
            errors=errors,
            small_sample=small_sample,
            absorbed=absorbed,
            singletons=singletons,
            uncharged=singletons + excused,
            clusters=min(sizes or [0]),
            kept=sample.span,
            adapts=adapts,
            period_factor=factor if degrees < FEW_DEGREES else 1.0,
            period_degrees=degrees if degrees < FEW_DEGREES else None,
        )

    def on(self, sample: Sample) -> "Covariance":
        """The same conventions on other rows."""
        return Covariance.of(sample, self.kind, self.small_sample, self.adapts)

    def for_many_controls(self, span: Span) -> "Covariance":
        """The default for a long regression: HC2 or CR2, which stay unbiased where HC3 is wide."""
        if not self.adapts or not span.exact_leverage:
            return self
        if not self.clusters:
            return replace(self, kind="HC2")
        share = (span.rank - self.kept.rank) / (len(span.root) - self.kept.rank)
        return replace(self, kind="CR2") if share > SLIGHT else self

    def degrees(self, rank: int, nobs: int) -> int:
        """The residual degrees of freedom."""
        return self.clusters - 1 if self.clusters else nobs - rank

    def uses_t(self, linear: bool) -> bool:
        """Student's law is for linear models, and for few clusters or periods."""
        return self.small_sample and (linear or bool(self.clusters or self.period_degrees))

    def absorption(self, nobs: int) -> float:
        """How much absorbed effects shrink the variance that unclustered residuals show.

        This is no small-sample matter: it stays however many short panels there are.
        """
        return 1 if self.clusters else nobs / (nobs - self.absorbed)

    def inflation(self, rank: int, nobs: int) -> float:
        """The usual degrees-of-freedom factor for a regression of this rank."""
        rows = nobs - self.singletons
        if self.clusters:
            spare = rows - rank + self.uncharged
            return self.clusters / (self.clusters - 1) * (rows - 1) / max(spare, 1)
        counted = nobs if self.kind == "nonrobust" else rows
        return self.period_factor * counted / max(nobs - rank, 1)

    def scale(self, residual: Array, span: Span) -> Array:
        """Residuals rescaled so that their plain sandwich is this covariance."""
        nobs = len(residual)
        if self.kind in ("HC2", "HC3"):
            if not span.exact_leverage:
                raise ValueError(
                    f"{self.kind} needs leverages, and so fewer fixed effects. Use HC1."
                )
            spare = 1 - span.leverage
            power = 0.5 if self.kind == "HC2" else 1
            # A row with leverage one shows nothing of its own error: give it the average.
            typical = np.sqrt(residual @ residual / (nobs - span.rank))
            return np.where(
                spare > SATURATED, residual / np.maximum(spare, SATURATED) ** power, typical
            )
        if not self.small_sample and self.kind != "CR1":
            return residual * np.sqrt(self.absorption(nobs))
        return residual * np.sqrt(1 if self.kind == "HC0" else self.inflation(span.rank, nobs))


def _without_singletons(effects: Sequence[Index], nobs: int) -> Index:
    """The rows left once rows alone in a level are removed, again and again (Correia, 2015)."""
    rows = np.arange(nobs)
    while len(rows):
        alone = np.zeros(len(rows), dtype=bool)
        for codes in effects:
            alone |= np.bincount(codes[rows])[codes[rows]] == 1
        if not alone.any():
            break
        rows = rows[~alone]
    return rows
