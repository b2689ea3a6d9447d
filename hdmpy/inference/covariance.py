"""Which covariance is reported, and its finite-sample conventions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.inference.few_periods import FEW_DEGREES, correction
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.hat import Hat
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column, derive, look_up
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows
from hdmpy.tolerances import SINGULAR

SLIGHT = 0.02  # Controls that take less than this share of the rows leave residuals near enough.


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariance:
    """A score variance with its finite-sample conventions.

    Attributes
    ----------
    absorbed : the rank of the fixed effects.
    singletons : rows that the fixed effects fit exactly. They count in no degrees of freedom.
    uncharged : the part of `absorbed` that singletons and nesting in clusters excuse.
    clusters : the fewest clusters in any clustering, singletons apart.
    unpenalised : the projection on the fixed effects and kept terms.
    adapts : whether `kind` is only the default, which may give way to one that suits the design.
    period_factor, period_degrees : what few periods would do to Driscoll and Kraay's errors, if
        they were independent.
    fits_persistence : whether each tested coefficient also allows for that of its own scores.
    """

    kind: str
    score_variance: ScoreVariance
    small_sample: bool
    absorbed: int
    singletons: int
    uncharged: int
    clusters: int
    unpenalised: Projection
    adapts: bool = False
    period_factor: float = 1.0
    period_degrees: float | None = None
    fits_persistence: bool = True

    @classmethod
    def for_design(cls, design: Design, prefers_hc3: bool) -> Covariance:
        """The user's choice, or the default: CR1 with clusters, and else HC1.

        Least squares and Poisson regression prefer HC3, which they get without fixed effects.
        """
        model, sample = design.model, design.sample
        kind = "HAC" if model.is_serial else model.cov_type
        if not model.small_sample:
            kind = "HC0" if kind in (None, "cluster") else kind
        elif sample.score_variance.clusters and kind in (None, "cluster", "HC1"):
            kind = "CR1"
        elif kind is None:
            kind = "HC3" if prefers_hc3 and not sample.effects else "HC1"
        adapts = model.cov_type is None and model.small_sample
        return cls._of(sample, str(kind), model.small_sample, adapts)

    @classmethod
    def _of(cls, sample: Sample, kind: str, small_sample: bool, adapts: bool) -> Covariance:
        score_variance = sample.score_variance
        effects = [effect.groups for effect in sample.effects if effect.has_intercept]
        counted = _without_singletons(sample.rows, effects)
        singletons = sample.nobs - counted.count
        clusters = list(score_variance.clusters)
        if singletons:
            effects = [groups.on(counted) for groups in effects]
            clusters = [groups.on(counted) for groups in clusters]
        if any(groups.count < 2 for groups in clusters):
            raise ValueError("There is only one cluster. Clustered inference needs many.")

        # As in reghdfe and fixest, nested intercepts cost only what one would; slopes count.
        nested = [
            groups
            for groups in effects
            if any(groups.lie_within(counted, outer) for outer in clusters)
        ]
        excused = _rank(counted, nested, sample.sqrt_weights) - 1 if nested else 0

        period_factor, period_degrees = 1.0, None
        if score_variance.by_period and small_sample:
            factor, degrees = correction(score_variance.by_period)
            if degrees < FEW_DEGREES:
                period_factor, period_degrees = factor, degrees
        return cls(
            kind=kind,
            score_variance=score_variance,
            small_sample=small_sample,
            absorbed=sample.absorbed.rank if sample.effects else 0,
            singletons=singletons,
            uncharged=singletons + excused,
            clusters=min((groups.count for groups in clusters), default=0),
            unpenalised=sample.unpenalised,
            adapts=adapts,
            period_factor=period_factor,
            period_degrees=period_degrees,
        )

    def on(self, sample: Sample) -> Covariance:
        """The same conventions on other rows."""
        return self._of(sample, self.kind, self.small_sample, self.adapts)

    @property
    def nobs(self) -> int:
        return self.score_variance.rows.count

    def for_many_controls(self, controls: Projection) -> Covariance:
        """The default for a long regression: HC2 or CR2, which stay unbiased where HC3 is wide."""
        if not self.adapts or not controls.has_leverages:
            return self
        if not self.clusters:
            return replace(self, kind="HC2")
        share = (controls.rank - self.unpenalised.rank) / self.unpenalised.df_resid
        return replace(self, kind="CR2") if share > SLIGHT else self

    def df_resid(self, rank: int) -> int:
        """The residual degrees of freedom of a regression of this rank."""
        return self.clusters - 1 if self.clusters else self.nobs - rank

    def uses_t(self, is_linear: bool) -> bool:
        """Student's law is for linear models, and for few clusters or periods."""
        return self.small_sample and (is_linear or bool(self.clusters or self.period_degrees))

    @property
    def absorption(self) -> float:
        """How much absorbed effects shrink the variance that unclustered residuals show.

        This is no small-sample matter: it stays however many short panels there are.
        """
        return 1 if self.clusters else self.nobs / (self.nobs - self.absorbed)

    def inflation(self, rank: int) -> float:
        """The usual degrees-of-freedom factor for a regression of this rank."""
        rows = self.nobs - self.singletons
        if self.clusters:
            spare = rows - rank + self.uncharged
            return self.clusters / (self.clusters - 1) * (rows - 1) / max(spare, 1)
        counted = self.nobs if self.kind == "nonrobust" else rows
        return self.period_factor * counted / max(self.nobs - rank, 1)

    def factor(self, rank: int) -> float:
        """What multiplies the plain sandwich, unless leverages correct it row by row."""
        if not self.small_sample and self.kind != "CR1":
            return self.absorption
        return 1 if self.kind == "HC0" else self.inflation(rank)

    def rescaled(self, residual: Column, rss: float, hat: Hat) -> Column:
        """Residuals whose plain sandwich is this covariance. `rss` is their sum of squares."""
        if self.kind not in ("HC2", "HC3"):
            return residual * np.sqrt(self.factor(hat.rank))
        if not hat.has_leverages:
            raise ValueError(f"{self.kind} needs leverages, and so fewer fixed effects. Use HC1.")
        power = 0.5 if self.kind == "HC2" else 1
        typical = np.sqrt(rss / (self.nobs - hat.rank))
        return derive(_corrected_for_leverage, residual, hat.leverage, power, typical)


def _corrected_for_leverage(
    residual: Array, leverage: Array, power: float, typical: float
) -> Array:
    """A row with leverage one shows nothing of its own error, so it gets the typical one."""
    spare = 1 - leverage
    return np.where(spare > SINGULAR, residual / np.maximum(spare, SINGULAR) ** power, typical)


def _rank(rows: Rows, factors: Sequence[Groups], sqrt_weights: Column) -> int:
    if len(factors) == 1:
        return factors[0].count
    return Absorber(rows, [FixedEffect(groups) for groups in factors], sqrt_weights).rank


def _without_singletons(rows: Rows, factors: Sequence[Groups]) -> Rows:
    """The rows left once rows alone in a level are removed, again and again (Correia, 2015)."""
    sizes = [groups.sizes for groups in factors]
    left = rows
    while any((own == 1).any() for own in sizes):
        shares_levels = look_up(sizes[0] > 1, factors[0].codes)
        for own, groups in zip(sizes[1:], factors[1:], strict=True):
            shares_levels &= look_up(own > 1, groups.codes)
        left = left.where(shares_levels)
        if not left.count:
            raise ValueError("The fixed effects fit every row exactly. Absorb coarser ones.")
        sizes = [groups.sizes_on(left) for groups in factors]
    return left
