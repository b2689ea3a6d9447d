"""First-stage strength and overidentification."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Array, Index, reciprocal, squares, without
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.degrees import hotelling
from hdmpy.inference.regression import COLLINEAR, Regression, regress
from hdmpy.linalg.cholesky import independent_cholesky, invert_lower
from hdmpy.linalg.projection import Span

MOST_TESTED = 50  # Instruments for which few clusters set the degrees of freedom.
WEAK = 10  # The first-stage F below which Staiger and Stock (1997) call instruments weak.


@dataclass(frozen=True)
class Test:
    """A test's statistic, p-value and degrees of freedom."""

    statistic: float
    pvalue: float
    df: int


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One endogenous variable's regression on the instruments and controls."""

    regression: Regression
    f: Test
    df_denom: float
    conditional_f: float
    classical_f: float
    partial_rsquared: float


def is_identified(controls: Span, endogenous: Array, fitted: Array) -> bool:
    """Whether the instruments move each endogenous variable in a direction of its own."""
    moved = controls.residual(fitted) * reciprocal(np.sqrt(squares(controls.residual(endogenous))))
    return bool(np.linalg.svd(moved, compute_uv=False).min() > 10 * COLLINEAR * controls.slack)


def _whitener(cov: Array) -> Array | None:
    """W with W cov W′ = I, unless the covariance is singular, as it is with few clusters."""
    if np.isnan(cov).any():
        return None
    scale = np.sqrt(reciprocal(cov.diagonal().clip(0)))
    independent, factor = independent_cholesky(cov * scale * scale[:, None], 1e-10)
    return invert_lower(factor) * scale if len(independent) == len(cov) else None


def first_stages(
    controls: Span, whole: Span, endogenous: Array, covariance: Covariance
) -> list[FirstStage]:
    """F is the instruments' Wald statistic over their number, under the model's errors.

    The conditional F (Sanderson and Windmeijer, 2016) tests what the instruments explain of one
    endogenous variable beyond their fit of the others.
    """
    kind = "HC1" if covariance.kind == "HC0" else covariance.kind
    covariance = replace(covariance, kind=kind, small_sample=True)
    excluded = ~np.isin(whole.ids, controls.ids)
    tested = whole.ids[excluded] if excluded.sum() <= MOST_TESTED else NOTHING
    if not len(tested) and covariance.adapts:  # So many have no degrees of freedom of their own.
        covariance = replace(covariance, kind="CR1" if covariance.clusters else kind, adapts=False)
    count = whole.rank - controls.rank

    def wald(regression: Regression) -> float:
        whitener = _whitener(regression.cov[np.ix_(excluded, excluded)])
        return np.nan if whitener is None else float(squares(whitener @ regression.coef[excluded]))

    purged = controls.residual(endogenous)
    moved = purged - whole.residual(endogenous)
    stages = []
    for k, column in enumerate(endogenous.T):
        regression = regress(column, whole, covariance, tested=tested)
        f = conditional = wald(regression) / count
        others = np.arange(endogenous.shape[1]) != k
        if others.any():
            scale = np.sqrt(squares(moved[:, others]))
            slopes = np.linalg.lstsq(moved[:, others] / scale, purged[:, k])[0] / scale
            left = regress(
                column - endogenous[:, others] @ slopes, whole, covariance, tested=tested
            )
            conditional = wald(left) / (count - others.sum()) if count > others.sum() else 0
        factor, df_denom = 1.0, float(regression.df_resid)
        if (degrees := regression.precision.degrees) and len(tested):
            factor, df_denom = hotelling(degrees.of(np.eye(len(tested))), count)
        test = Test(f, float(scipy.special.fdtrc(count, df_denom, factor * f)), count)
        share = float(squares(moved[:, k]) / squares(purged[:, k]))
        classical = share / (1 - share) * (len(column) - whole.rank) / count
        stages.append(FirstStage(regression, test, df_denom, float(conditional), classical, share))
    return stages


def overidentification(
    controls: Span, whole: Span, endogenous: Array, residual: Array, covariance: Covariance
) -> Test | None:
    """Hansen's J, which under homoskedastic errors is Sargan's statistic.

    It is the least distance, over effects, between the reduced form and the first stage.
    """
    instruments: Index = without(whole.ids, controls.ids)
    spare = len(instruments) - endogenous.shape[1]
    if spare < 1:
        return None
    scaled = residual * np.sqrt(covariance.absorption(len(residual)))
    whitener = _whitener(covariance.errors.covariance(*whole.influence(instruments), scaled))
    if whitener is None:
        return None
    slopes = whole.fit(np.column_stack([residual, endogenous]))[0][whole.positions(instruments)]
    reduced = whitener @ slopes
    basis = np.linalg.qr(reduced[:, 1:])[0]
    statistic = float(squares(reduced[:, 0] - basis @ (reduced[:, 0] @ basis)))
    return Test(statistic, float(scipy.special.chdtrc(spare, statistic)), spare)
