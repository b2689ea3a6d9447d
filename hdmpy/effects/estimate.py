"""What every estimator gives: estimates with their influence functions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hdmpy.arrays import Array, reciprocal
from hdmpy.data.design import Design
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.influence import Influence
from hdmpy.inference.regression import Regression
from hdmpy.inference.sandwich import Precision
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import Column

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
    design : the rows behind the estimates, if a logit may have set some aside.
    """

    coef: Array
    cov: Array
    df_resid: int
    influence: Influence | None = None
    precision: Precision | None = None
    regressions: tuple[Regression, ...] = ()
    partialled_out: PartialledOut | None = None
    design: Design | None = None
    is_cross_fitted: bool = False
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

    @property
    def is_identified(self) -> bool:
        return not np.isnan(self.coef).any()

    @property
    def degrees(self) -> Degrees | None:
        """Each target's degrees of freedom, if they are not the usual ones."""
        return self.precision.degrees if self.precision else None


def side_by_side(estimates: Sequence[Estimate], score_variance: ScoreVariance) -> Estimate:
    """Estimates of one target each, correlated as their influence functions are."""
    influence = Influence.side_by_side([own.influence for own in estimates if own.influence])
    variances = np.concatenate([own.cov.diagonal() for own in estimates])
    return Estimate(
        coef=np.concatenate([own.coef for own in estimates]),
        cov=_with_variances(influence.covariance(score_variance), variances),
        df_resid=min(own.df_resid for own in estimates),
        influence=influence,
        precision=_joined(estimates),
        regressions=tuple(regression for own in estimates for regression in own.regressions),
    )


def _joined(estimates: Sequence[Estimate]) -> Precision:
    found = [own.precision for own in estimates if own.precision]
    degrees = None
    if any(own.degrees for own in found):
        each = [own.degrees.each if own.degrees else [own.df_resid] for own in estimates]
        degrees = Degrees(np.concatenate(each))
    effective = [own.effective for own in found if own.effective is not None]
    return Precision(
        kind=" and ".join(sorted({own.kind for own in found})),
        degrees=degrees,
        effective=np.concatenate(effective) if effective else None,
        lone=np.array([own.lone is not None and own.lone.any() for own in found]),
        borrowed=any(own.borrowed for own in found),
        repaired=any(own.repaired for own in found),
    )


def median_over_splits(splits: Sequence[Estimate]) -> Estimate:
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
    return replace(nearest, coef=coef, cov=cov, is_cross_fitted=True)


def _with_variances(cov: Array, variances: Array) -> Array:
    """The covariance with these variances and the correlations of `cov`."""
    scale = np.sqrt(variances * reciprocal(cov.diagonal()))
    return cov * scale * scale[:, None]
