"""What every estimator gives: estimates with their influence functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from hdmpy.arrays import Array, reciprocal
from hdmpy.data.design import Design
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.influence import Influence
from hdmpy.inference.regression import Regression
from hdmpy.inference.sandwich import Precision
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column
from hdmpy.tolerances import SINGULAR

TIED = 1e-6  # Of an even number of splits two are equally near the median, but for rounding.


@dataclass(frozen=True, eq=False)
class PartialledOut:
    """What was subtracted from the outcome before the final regression, net of the targets' part.

    Attributes
    ----------
    slopes : coefficients on all of the design's columns.
    held_out : after cross-fitting, the folds' weighted residuals, which shift the fixed effects.
    """

    slopes: Array
    held_out: Column | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """The targets' estimates.

    Attributes
    ----------
    influence, precision : their influence functions, and how their errors were found. Estimates
        that are not identified have neither.
    regressions : the final regression, or one for each target, if there is any.
    design : that behind the estimates, if a logit may have set rows aside or learners have been
        subtracted from its columns.
    splits, parts : the estimates of which this is the median, or which stand side by side in it.
    """

    coef: Array
    cov: Array
    df_resid: int
    influence: Influence | None = None
    precision: Precision | None = None
    regressions: tuple[Regression, ...] = ()
    partialled_out: PartialledOut | None = None
    design: Design | None = None
    splits: tuple[Estimate, ...] = ()
    parts: tuple[Estimate, ...] = ()
    is_firth: bool = False

    @classmethod
    def of(cls, regression: Regression) -> Self:
        targets = regression.targets
        return cls(
            coef=regression.coef[targets],
            cov=regression.cov[targets, targets],
            df_resid=regression.df_resid,
            influence=regression.influence,
            precision=regression.precision,
            regressions=(regression,),
        )

    @classmethod
    def unidentified(cls, count: int) -> Self:
        return cls(coef=np.full(count, np.nan), cov=np.full((count, count), np.nan), df_resid=1)

    def __getitem__(self, k: int) -> Estimate:
        """One of the estimates, with its influence function."""
        own = slice(k, k + 1)
        influence = self.influence and self.influence[k]
        return Estimate(
            coef=self.coef[own], cov=self.cov[own, own], df_resid=self.df_resid, influence=influence
        )

    @property
    def is_identified(self) -> bool:
        return not np.isnan(self.coef).any()

    @property
    def is_cross_fitted(self) -> bool:
        return any(own.splits for own in (self, *self.parts))

    @property
    def degrees(self) -> Degrees | None:
        """Each target's degrees of freedom, if they are not the usual ones."""
        return self.precision.degrees if self.precision else None

    @property
    def is_lone(self) -> Array:
        """Whether one cluster alone identifies each target."""
        if self.precision is None or self.precision.lone is None:
            return np.zeros(len(self.coef), dtype=bool)
        return self.precision.lone

    def derived(
        self, step: Callable[[Estimate], Estimate], score_variance: ScoreVariance
    ) -> Estimate:
        """What a step makes of each split and part, put together as those were."""
        if self.splits:
            return median_over_splits([own.derived(step, score_variance) for own in self.splits])
        if self.parts:
            parts = [own.derived(step, score_variance) for own in self.parts]
            return side_by_side(parts, score_variance)
        return step(self)


def side_by_side(estimates: Sequence[Estimate], score_variance: ScoreVariance) -> Estimate:
    """Estimates from different regressions, correlated as their influence functions are."""
    if len(estimates) == 1:
        return estimates[0]
    influence = Influence.side_by_side([own.influence for own in estimates if own.influence])
    return Estimate(
        coef=np.concatenate([own.coef for own in estimates]),
        cov=with_blocks(influence.covariance(score_variance), [own.cov for own in estimates]),
        df_resid=min(own.df_resid for own in estimates),
        influence=influence,
        precision=_joined(estimates),
        regressions=tuple(regression for own in estimates for regression in own.regressions),
        parts=tuple(estimates),
    )


def _joined(estimates: Sequence[Estimate]) -> Precision:
    found = [own.precision for own in estimates if own.precision]
    degrees = None
    if any(own.degrees for own in found):
        each = [
            own.degrees.each if own.degrees else np.full(len(own.coef), own.df_resid)
            for own in estimates
        ]
        degrees = Degrees(np.concatenate(each))
    effective = [own.effective for own in found if own.effective is not None]
    return Precision(
        kind=" and ".join(sorted({own.kind for own in found})),
        degrees=degrees,
        effective=np.concatenate(effective) if effective else None,
        lone=np.concatenate([own.is_lone for own in estimates]),
        borrowed=any(own.borrowed for own in found),
        repaired=any(own.repaired for own in found),
    )


def median_over_splits[OwnEstimate: Estimate](splits: Sequence[OwnEstimate]) -> OwnEstimate:
    """The median over random splits, with their spread added to the variance.

    All else is that of the first split which is nearest to the median. See Chernozhukov and others
    (2018), Double/debiased machine learning, section 3.4.
    """
    coefs = np.array([split.coef for split in splits])
    coef = np.median(coefs, axis=0)
    covs = np.array([own.cov + np.outer(own.coef - coef, own.coef - coef) for own in splits])
    variances = np.median(np.einsum("sjj->sj", covs), axis=0)
    distances = (coefs - coef) ** 2 @ reciprocal(variances)
    nearest = splits[int((~(distances > distances.min() * (1 + TIED))).argmax())]
    cov = _with_variances(covs.mean(axis=0), variances)
    return replace(nearest, coef=coef, cov=cov, splits=tuple(splits))


def _with_variances(cov: Array, variances: Array) -> Array:
    """The covariance with these variances and the correlations of `cov`."""
    scale = np.sqrt(variances * reciprocal(cov.diagonal()))
    return cov * scale * scale[:, None]


def with_blocks(cov: Array, blocks: Sequence[Array]) -> Array:
    """A covariance that has these blocks on its diagonal, and is otherwise correlated as `cov` is.

    Each set of estimates is mapped on to its block, so the result has no negative eigenvalue that
    `cov` lacks.
    """
    known = linalg.block_diag(*blocks)
    ends, maps = np.cumsum([len(block) for block in blocks]), []
    correlations, wanted = (_with_variances(own, np.ones(len(cov))) for own in (cov, known))
    for end, block in zip(ends, blocks, strict=True):
        own = (slice(end - len(block), end),) * 2
        maps.append(_power(wanted[own], 0.5) @ _power(correlations[own], -0.5))
    mapped = linalg.block_diag(*maps)
    mapped = _with_variances(mapped @ np.nan_to_num(correlations) @ mapped.T, known.diagonal())
    is_inside = linalg.block_diag(*(np.ones(block.shape) for block in blocks)) > 0
    return np.where(is_inside, known, mapped)


def _power(correlations: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(np.nan_to_num(correlations))
    is_real = values > SINGULAR
    return (vectors[:, is_real] * values[is_real] ** power) @ vectors[:, is_real].T
