"""The two stages of `ivlasso` on given controls and instruments, and their diagnostics."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, squares, union, without
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.iv_lassos import Variables
from hdmpy.inference.anderson_rubin import AndersonRubin
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.instruments import (
    WEAK,
    FirstStage,
    first_stages,
    is_identified,
    overidentification,
)
from hdmpy.inference.many_instruments import (
    Jackknife,
    bekker,
    k_class,
    published_ujive,
    random_effects_variance,
)
from hdmpy.inference.regression import COLLINEAR, Regression, first_stage_fit, regress, with_targets
from hdmpy.inference.sup_score import SupScore
from hdmpy.linalg.projection import Span
from hdmpy.linalg.score_variance import independent
from hdmpy.messages import counted
from hdmpy.results import describe

MOST_COLUMNS = 10_000  # For a regression on all instruments.
FEW_INSTRUMENTS = 10  # Up to this many kept ones, the summary shows the Anderson–Rubin set.
STRONG_TOGETHER = 3  # Below this the jackknife's first-stage statistic calls instruments weak.


class Stages:
    """Both stages on given controls and instruments.

    Attributes
    ----------
    included, exogenous, whole : the spans of the controls; with the exogenous treatments; and
        with the instruments too.
    many : whether these are all instruments, rather than a selection.
    is_marginal : whether the instruments barely passed, and were too many to check.
    """

    def __init__(
        self,
        variables: Variables,
        controls: Index,
        instruments: Index,
        many: bool = False,
        included: Span | None = None,
        covariance: Covariance | None = None,
    ) -> None:
        design, sample = variables.design, variables.design.sample
        self.variables, self.controls, self.many = variables, controls, many
        self.included = included or sample.widen(sample.span, controls)
        self.covariance = covariance or variables.covariance
        with_targets(self.included, variables.regressors, variables.targets)
        self.exogenous = sample.widen(self.included, design.treatments)
        self.whole = sample.widen(self.exogenous, instruments)
        unexplained = self.whole.residual(variables.endogenous)
        self.instruments = instruments[np.isin(instruments, self.whole.ids)]
        self.left_out: Jackknife | None = None
        self.is_marginal = False
        self.first_stage_fit = variables.endogenous - unexplained
        for k in np.flatnonzero(
            squares(unexplained) <= COLLINEAR**2 * squares(variables.endogenous)
        ):
            # An instrument copies this variable, which would make the estimate OLS.
            with_targets(self.whole, variables.endogenous[:, [k]], design.endogenous[[k]])

    @cached_property
    def identified(self) -> bool:
        return is_identified(self.exogenous, self.variables.endogenous, self.first_stage_fit)

    @cached_property
    def first_stages(self) -> list[FirstStage]:
        if self.whole.rank == self.exogenous.rank:
            return []
        return first_stages(self.exogenous, self.whole, self.variables.endogenous, self.covariance)

    def _second_stage(self, instruments: Array, controls: Span, whole: bool = True) -> Effect:
        """IV with one constructed instrument for each endogenous variable."""
        variables = self.variables
        treatments = variables.regressors[:, variables.count :]
        exogenous = controls.extended(treatments, variables.design.treatments)
        fit = first_stage_fit(exogenous, variables.endogenous, instruments)
        if not (self.identified and is_identified(exogenous, variables.endogenous, fit)):
            return Effect.unidentified(len(variables.targets))
        regression = regress(
            variables.outcome,
            controls,
            self.covariance,
            variables.regressors,
            variables.targets,
            variables.beside_treatments(fit),
            shown=None if whole else variables.targets,
        )
        return Effect.of(regression)

    def two_stage(self, whole: bool = True) -> Effect:
        return self._second_stage(self.first_stage_fit, self.included, whole)

    def k_class(self) -> Effect:
        """LIML or Fuller. Robust errors are linearmodels'; classical ones allow for many."""
        variables, plan = self.variables, self.variables.plan
        fuller = plan.fuller if plan.method == "fuller" else 0
        both = variables.outcome, variables.endogenous
        instruments = k_class(self.exogenous, self.whole, *both, fuller)
        effect = self._second_stage(instruments, self.included)
        if not effect.regressions:
            return effect
        (regression,) = effect.regressions
        blend = self._blend(regression, instruments, self.included)
        if self.covariance.kind == "nonrobust" and self.covariance.small_sample:
            cov = bekker(self.included, self.whole, variables.regressors, regression.residual)
            if len(cov) == 1 and not fuller:
                values, (estimate,) = variables.values[:, :2], effect.coef
                variance = random_effects_variance(self.exogenous, self.whole, values, estimate)
                cov = cov if np.isnan(variance) else np.array([[variance]])
            return _with_covariance(regression, cov)
        if self.covariance.kind == "nonrobust":
            return _with_covariance(regression, np.mean(regression.scaled**2) * blend)
        weights = self.included.residual(variables.beside_treatments(self.first_stage_fit)) @ blend
        errors = variables.covariance.errors
        return _with_covariance(
            regression, errors.joint_covariance(weights, regression.scaled[:, None])
        )

    def _blend(self, regression: Regression, instruments: Array, controls: Span) -> Array:
        """The matrix that turns the instruments, purged of the controls, into the IV weights."""
        purged = controls.residual(self.variables.beside_treatments(instruments))
        scale = np.sqrt(squares(purged))
        return np.linalg.lstsq(purged / scale, regression.weights)[0] / scale[:, None]

    def ujive(self) -> Effect:
        variables, design = self.variables, self.variables.design
        left_out = Jackknife(design.sample, self.exogenous, self.whole, variables.endogenous)
        self.left_out, stuck = left_out, left_out.stuck if left_out.stuck.shape[1] else None
        controls = design.sample.widen(self.included, self.controls, stuck)
        effect = self._second_stage(left_out.instruments, controls)
        if not effect.regressions or variables.covariance.kind == "nonrobust":
            return effect

        (regression,) = effect.regressions
        blend = self._blend(regression, left_out.instruments, controls)[: variables.count]
        scores = regression.weights * regression.scaled[:, None]
        nobs = design.sample.nobs
        inflation = np.sqrt((nobs - left_out.controls.rank) / (nobs - self.whole.rank))
        scores += inflation * left_out.first_stage_scores(regression.residual) @ blend
        cov = design.sample.errors.joint_covariance(scores, np.ones((len(scores), 1)))
        return _with_covariance(regression, cov)

    def published_ujive(self) -> Effect:
        """ManyIV's UJIVE, which has no estimate for exogenous treatments."""
        variables, sample = self.variables, self.variables.design.sample
        both = variables.outcome, variables.endogenous
        coef, scores = published_ujive(sample, self.exogenous, self.whole, *both)
        errors = sample.errors if sample.errors.dependent else independent(sample.nobs)
        effect, count = Effect.unidentified(len(variables.targets)), variables.count
        effect.coef[:count] = coef
        effect.cov[:count, :count] = errors.joint_covariance(scores, np.ones((len(scores), 1)))
        return replace(effect, df_resid=self.covariance.degrees(self.exogenous.rank, sample.nobs))

    def room(self, controls: Index) -> float:
        """The share of the rows that all instruments and these controls would take."""
        design = self.variables.design
        columns = len(controls) + len(design.instruments) + len(self.variables.unpenalised)
        spare = design.sample.nobs - design.sample.span.rank
        return columns / spare if columns <= MOST_COLUMNS else np.inf

    def on_all_instruments(self) -> "Stages":
        """All controls come too if they fit: instruments then cannot stand in for any of them."""
        design = self.variables.design
        controls = design.controls if self.room(design.controls) <= 0.5 else self.controls
        if self.room(controls) >= 1:
            raise ValueError(
                f"{counted(len(design.instruments), 'instrument')} are too many to use them all: "
                f"the limit is {MOST_COLUMNS:,} columns, and fewer than the rows. Let the Lasso "
                "select."
            )
        instruments = union(design.instruments, design.kept_instruments)
        return Stages(self.variables, controls, instruments, many=True)

    def diagnose(self, findings: Findings) -> None:
        """Add the first stage, the overidentification test and the sets for weak instruments."""
        variables, design, notes = self.variables, self.variables.design, findings.notes
        findings.first_stages = self.first_stages
        findings.sup_score = self._sup_score()
        is_few = not len(design.instruments) and 0 < len(self.instruments) <= FEW_INSTRUMENTS
        if is_few and variables.count == 1:
            findings.anderson_rubin = self.anderson_rubin()
        trust = f"trust the {findings.robust_inference} over the interval."
        if self.many:
            used = f"all {len(self.instruments):,} independent ones"
            findings.lines.append(
                ("Instruments", f"{used}, with {counted(len(self.controls), 'control')}")
            )
            if self.left_out and (stuck := self.left_out.stuck.shape[1]):
                notes.append(
                    f"UJIVE sets aside {counted(stuck, 'row')} that the instruments fit exactly."
                )
            if self.left_out and self.left_out.strength.min() < STRONG_TOGETHER:
                notes.append(f"Even together the instruments are weak, so {trust}")
            if self.left_out and self.covariance.clusters and not self.left_out.by_cluster:
                notes.append(
                    "Most instruments lie within one cluster, so UJIVE leaves out rows and not "
                    "clusters. Errors that are correlated within a cluster can bias it."
                )
            return
        findings.lines.append(("Instruments", describe.names(design, self.instruments)))
        if not findings.identified:
            return
        left = self.exogenous.residual(
            variables.outcome - variables.regressors @ findings.effect.coef
        )
        findings.overidentification = overidentification(
            self.exogenous, self.whole, variables.endogenous, left, self.covariance
        )
        if len(without(self.instruments, design.kept_instruments)):
            notes.append(
                "The first-stage F is optimistic: the instruments were selected for their fit."
            )
        if self.is_marginal:
            notes.append(
                "The selected instruments are marginal, which can bias the estimate towards OLS, "
                f"so {trust}"
            )
        elif any(stage.conditional_f < WEAK for stage in self.first_stages):
            notes.append(f"The instruments are weak, so {trust}")

    def anderson_rubin(self) -> AndersonRubin | None:
        both = self.variables.values[:, :2]
        return AndersonRubin.of(self.exogenous, self.whole, self.instruments, both, self.covariance)

    def _sup_score(self) -> SupScore:
        variables, design = self.variables, self.variables.design
        sample, covariance = design.sample, variables.covariance
        instruments = sample.matrix(
            union(design.instruments, design.kept_instruments), self.exogenous
        )
        inflation = covariance.inflation(self.exogenous.rank, sample.nobs)
        c = variables.plan.plug_in(design).penalty.c
        return SupScore.of(
            instruments, variables.values[:, : 1 + variables.count], sample.errors, inflation, c
        )


def _with_covariance(regression: Regression, targets: Array) -> Effect:
    if regression.precision.lone is not None and regression.precision.lone.any():
        return Effect.of(regression)  # Scores cannot show a lone cluster's error.
    cov = regression.cov.copy()
    cov[regression.targets, regression.targets] = (targets + targets.T) / 2
    return Effect.of(replace(regression, cov=cov))
