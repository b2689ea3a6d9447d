"""What an effect estimator found, still as arrays."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, reciprocal, without
from hdmpy.data.design import Design
from hdmpy.estimators.plan import Plan
from hdmpy.inference.anderson_rubin import AndersonRubin
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.instruments import FirstStage, Test
from hdmpy.inference.regression import Regression
from hdmpy.inference.sandwich import Precision
from hdmpy.inference.sup_score import SupScore
from hdmpy.learners.problem import Selection
from hdmpy.results.base import Equation
from hdmpy.results.effect import Overlap
from hdmpy.results.estimates import Estimates


@dataclass(frozen=True, eq=False)
class Effect:
    """The targets' estimates.

    Attributes
    ----------
    regressions : the final regression, or one for each target; none if not identified.
    slopes : coefficients on all columns that were partialled out before that regression.
    precision : how their errors were found.
    design : the rows behind the estimates, if a logit may have set some aside.
    """

    coef: Array
    cov: Array
    df_resid: int
    regressions: tuple[Regression, ...] = ()
    slopes: Array | None = None
    precision: Precision | None = None
    design: Design | None = None
    is_cross_fitted: bool = False
    is_firth: bool = False

    @classmethod
    def of(cls, regression: Regression, slopes: Array | None = None) -> "Effect":
        last = regression.targets
        coef, cov = regression.coef[last], regression.cov[last, last]
        return cls(coef, cov, regression.df_resid, (regression,), slopes, regression.precision)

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
            precision=_gathered(regressions),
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
        cov = _rescaled(covs.mean(axis=0), variances)
        return replace(central, coef=coef, cov=cov, is_cross_fitted=True)


def _gathered(regressions: tuple[Regression, ...]) -> Precision:
    """The precisions of regressions that have one target each."""
    found = [regression.precision for regression in regressions]
    each = [
        p.degrees.each if p.degrees else [r.df_resid]
        for p, r in zip(found, regressions, strict=True)
    ]
    effective = [p.effective for p in found if p.effective is not None]
    lone = [np.zeros(1, dtype=bool) if p.lone is None else p.lone for p in found]
    return Precision(
        kind=" and ".join(sorted({p.kind for p in found})),
        degrees=Degrees(np.concatenate(each)) if any(p.degrees for p in found) else None,
        effective=np.concatenate(effective) if effective else None,
        lone=np.concatenate(lone),
        borrowed=any(p.borrowed for p in found),
        repaired=any(p.repaired for p in found),
    )


def _rescaled(cov: Array, variances: Array) -> Array:
    scale = np.sqrt(variances * reciprocal(cov.diagonal()))
    return cov * scale * scale[:, None]


class Basis(Enum):
    """What the check of the controls rests on."""

    FLOOR = auto()  # The regression on all candidates.
    ALL = auto()  # The estimator uses them all anyway.
    LADDER = auto()
    SHARED = auto()  # Both arms' regressions on all that any Lasso selected.
    UNCHECKED = auto()


@dataclass(frozen=True, eq=False)
class Check:
    """What the check of the controls found.

    Attributes
    ----------
    move : the floor's, in standard errors, or the ladder's test statistic.
    controls, effect : the most controls that were tried, and the estimate with them.
    targets : where each target has a ladder of its own, those for which it triggered.
    """

    basis: Basis
    triggered: bool
    move: float
    controls: Index
    effect: Effect | None
    targets: tuple[str, ...] = ()


@dataclass(eq=False)
class Findings:
    """An estimator fills this in as it goes.

    Attributes
    ----------
    steps : each Lasso, by name.
    controls, instruments : the candidates that were selected or included.
    published : the estimate that the safeguard replaced, if it did.
    added, added_instruments : the controls and instruments that the safeguard added.
    check, instrument_verdict : what it found about the controls, and about the instruments.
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
    check: Check | None = None
    instrument_verdict: str = ""
    first_stages: list[FirstStage] = field(default_factory=list)
    overidentification: Test | None = None
    sup_score: SupScore | None = None
    anderson_rubin: AndersonRubin | None = None
    overlap: Overlap | None = None
    equation: Equation | None = None
    lines: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def identified(self) -> bool:
        return not np.isnan(self.effect.coef).any()

    @property
    def robust_inference(self) -> str:
        """What the summary shows that is valid with weak instruments."""
        if self.anderson_rubin:
            return "Anderson-Rubin set"
        is_single = self.sup_score is not None and len(self.sup_score.scale) == 2
        return "sup-score set" if is_single else "sup-score test"

    def use_t(self, plan: Plan) -> bool:
        return self.covariance.uses_t(linear=plan.family == "gaussian")

    def estimates(self, effect: Effect, names: list[str], plan: Plan) -> Estimates:
        """The targets' estimates, with the law of their tests."""
        degrees = effect.precision.degrees if effect.precision else None
        use_t = self.use_t(plan) or degrees is not None
        return Estimates(names, effect.coef, effect.cov, effect.df_resid, use_t, _degrees=degrees)

    def follow(self, check: Check, title: str | None = None) -> None:
        """Record the check of the controls, and report its estimate if it triggered."""
        self.check = check
        if check.triggered and check.effect:
            self.added = without(check.controls, self.controls)
            self.switch(check.effect, f"{title or self.title}, safeguarded")

    def switch(self, effect: Effect, title: str) -> None:
        """Let the safeguard's estimate replace the published one."""
        self.published, self.effect, self.title = self.effect, effect, title
