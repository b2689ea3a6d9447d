"""What an effect estimator found, still as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, reciprocal, without
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.instruments import FirstStage, Test
from hdmpy.inference.regression import Regression
from hdmpy.inference.safeguard import Verdict
from hdmpy.inference.sup_score import SupScore
from hdmpy.results.base import Equation
from hdmpy.results.effect import Overlap
from hdmpy.selection.workspace import Selection


@dataclass(frozen=True, eq=False)
class Effect:
    """The targets' estimates.

    Attributes
    ----------
    regressions : the final regression, or one for each target; none if not identified.
    slopes : coefficients on all columns that were partialled out before that regression.
    design : the rows behind the estimates, if a logit may have set some aside.
    """

    coef: Array
    cov: Array
    df_resid: int
    regressions: tuple[Regression, ...] = ()
    slopes: Array | None = None
    design: Design | None = None

    @classmethod
    def of(cls, regression: Regression, slopes: Array | None = None) -> "Effect":
        last = regression.targets
        coef, cov = regression.coef[last], regression.cov[last, last]
        return cls(coef, cov, regression.df_resid, (regression,), slopes)

    @classmethod
    def unidentified(cls, count: int) -> "Effect":
        return cls(np.full(count, np.nan), np.full((count, count), np.nan), 1)

    @classmethod
    def side_by_side(cls, effects: list["Effect"], covariance: Covariance) -> "Effect":
        """Effects from separate regressions, correlated as their scores are."""
        regressions = tuple(effect.regressions[0] for effect in effects)
        scores = covariance.errors.joint_covariance(
            np.hstack([regression.weights for regression in regressions]),
            np.column_stack([regression.scaled for regression in regressions]),
        )
        return cls(
            np.concatenate([effect.coef for effect in effects]),
            _rescaled(scores, np.concatenate([effect.cov.diagonal() for effect in effects])),
            min(effect.df_resid for effect in effects),
            regressions,
        )

    @classmethod
    def median(cls, splits: list["Effect"]) -> "Effect":
        """The median over random splits, with their spread added to the variance.

        See Chernozhukov and others (2018), Double/debiased machine learning, section 3.4.
        """
        coefs = np.array([split.coef for split in splits])
        coef = np.median(coefs, axis=0)
        covs = np.array([s.cov + np.outer(s.coef - coef, s.coef - coef) for s in splits])
        variances = np.median(np.einsum("sjj->sj", covs), axis=0)
        central = splits[int(((coefs - coef) ** 2 @ reciprocal(variances)).argmin())]
        return replace(central, coef=coef, cov=_rescaled(covs.mean(axis=0), variances))


def _rescaled(cov: Array, variances: Array) -> Array:
    scale = np.sqrt(variances * reciprocal(cov.diagonal()))
    return cov * scale * scale[:, None]


@dataclass(eq=False)
class Findings:
    """An estimator fills this in as it goes.

    Attributes
    ----------
    steps : each Lasso, by name.
    controls, instruments : the candidates that were selected or included.
    published : the estimate that the safeguard replaced, if it did.
    added, added_instruments : the controls and instruments that the safeguard added.
    reason : the safeguard's verdict in words.
    lines : further labelled lines for the summary.
    """

    title: str
    targets: Index
    effect: Effect
    covariance: Covariance
    steps: dict[str, Selection]
    controls: Index
    instruments: Index = field(default_factory=NOTHING.copy)
    published: Effect | None = None
    added: Index = field(default_factory=NOTHING.copy)
    added_instruments: Index = field(default_factory=NOTHING.copy)
    reason: str = "off"
    first_stages: list[FirstStage] = field(default_factory=list)
    overidentification: Test | None = None
    sup_score: SupScore | None = None
    overlap: Overlap | None = None
    equation: Equation | None = None
    lines: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def identified(self) -> bool:
        return not np.isnan(self.effect.coef).any()

    def use_t(self, plan: Plan) -> bool:
        return self.covariance.uses_t(linear=plan.family == "gaussian")

    def follow(self, verdict: Verdict, refit: Callable[[], Effect]) -> None:
        """Record the check of the controls, and refit with the added ones if it triggered."""
        self.reason = verdict.reason(len(self.controls))
        if verdict.triggered:
            self.added = without(verdict.controls, self.controls)
            self.switch(refit(), f"{self.title}, safeguarded", self.reason)

    def switch(self, effect: Effect, title: str, reason: str) -> None:
        """Let the safeguard's estimate replace the published one."""
        self.published, self.effect = self.effect, effect
        self.title, self.reason = title, reason
