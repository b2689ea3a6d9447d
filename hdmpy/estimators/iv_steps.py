"""The steps that `ivlasso`'s methods are made of."""

from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, union, without
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.partialling import Partialling, fitted, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.formula.design import Design
from hdmpy.inference.instruments import FirstStage, first_stages, is_identified, overidentification
from hdmpy.inference.many_instruments import Jackknife, jackknife, k_class
from hdmpy.inference.regression import first_stage_fit, regress, with_targets
from hdmpy.inference.sup_score import SupScore
from hdmpy.matrix.span import Span
from hdmpy.messages import counted
from hdmpy.results import describe
from hdmpy.selection.workspace import Selection, Workspace

MOST_COLUMNS = 10_000  # For a regression on all instruments.
WEAK = 10  # The first-stage F below which Staiger and Stock (1997) call instruments weak.


class Variables:
    """The outcome, targets and kept instruments, and the Lassos that concern them.

    Attributes
    ----------
    combine_instruments : whether partialling out uses the first stage's fit as its instrument,
        or else each kept instrument on its own.
    """

    def __init__(self, design: Design, plan: Plan, combine_instruments: bool = False) -> None:
        self.design, self.plan = design, plan
        self.covariance = design.covariance(least_squares=False)
        self.combine_instruments = combine_instruments or bool(len(design.instruments))
        self.count = len(design.endogenous)
        self.targets = np.concatenate([design.endogenous, design.treatments])
        # Exogenous treatments stay in the first stage, or instruments could stand in for them.
        self.unpenalised = np.concatenate([design.treatments, design.kept_instruments])
        self.ids = self.targets
        if len(design.controls) and not len(design.instruments):
            self.ids = np.concatenate([self.targets, design.kept_instruments])
        self.values = np.column_stack([design.response, design.sample.dense(self.ids)])
        self.outcome, self.endogenous = self.values[:, 0], self.values[:, 1 : 1 + self.count]
        self.regressors = self.values[:, 1 : 1 + len(self.targets)]

    def _on_controls(self, work: Workspace, responses: Array) -> list[Selection]:
        allowed = np.arange(work.size) < len(self.design.controls)
        return self.plan.rule(self.design)(
            work, responses, np.tile(allowed, (responses.shape[1], 1)).T
        )

    def select(self, work: Workspace, rows: Index | slice = slice(None)) -> dict[str, Selection]:
        """Each variable's Lasso on the controls, then each endogenous one's on all candidates."""
        design, values = self.design, self.values[rows]
        names = [str(design.roles.outcome), *design.label(self.ids)]
        lassos = dict(zip(names, self._on_controls(work, values), strict=True))
        everything = np.ones((work.size, self.count), dtype=bool)
        first = self.plan.rule(design)(
            work.keeping(self.unpenalised), self.endogenous[rows], everything
        )
        return lassos | {
            f"{name} (first stage)": s for name, s in zip(names[1:], first, strict=False)
        }

    def _slopes(self, work: Workspace, lassos: dict[str, Selection], rows: Index | slice) -> Array:
        """What to subtract from the outcome, the targets and the instruments.

        The combined instrument is the first stage's fit less that fit's own Lasso on the controls.
        The same Lasso's fit is subtracted from the endogenous variable.
        """
        design, sample, post, count = self.design, work.sample, self.plan.post, self.count
        controls, steps = without(design.included, design.instruments), list(lassos.values())
        pairs = zip(self.values[rows].T, steps, strict=False)
        fits = np.column_stack([slopes(sample, *pair, post, controls) for pair in pairs])
        if not self.combine_instruments:
            if len(self.ids) > len(self.targets):
                return fits
            return np.hstack([fits, np.zeros((len(fits), len(design.kept_instruments)))])
        wider = sample.keeping(self.unpenalised)
        pairs = zip(self.endogenous[rows].T, steps[-count:], strict=True)
        first = np.column_stack([slopes(wider, *pair, post, design.included) for pair in pairs])
        predicted = fitted(sample, first)
        seconds = self._on_controls(work, predicted)
        lassos |= {
            f"{n} (fitted)": s
            for n, s in zip(design.label(design.endogenous), seconds, strict=True)
        }
        pairs = zip(predicted.T, seconds, strict=True)
        fits[:, 1 : 1 + count] = np.column_stack(
            [slopes(sample, *p, post, controls) for p in pairs]
        )
        return np.hstack([fits[:, : 1 + len(self.targets)], fits[:, 1 : 1 + count] - first])

    @cached_property
    def _partialling(self) -> Partialling:
        design = self.design
        if self.combine_instruments:
            instruments = np.zeros_like(self.endogenous)
        else:
            instruments = design.sample.dense(design.kept_instruments)
        variables = np.column_stack([self.outcome, self.regressors, instruments])
        return Partialling(design, self.covariance, self.targets, variables, self.count)

    def partial_out(self, work: Workspace, lassos: dict[str, Selection]) -> Effect:
        """The orthogonal estimator. Its further Lassos are added to `lassos`."""
        return self._partialling.in_sample(self._slopes(work, lassos, slice(None)))

    def cross_fit(self, work: Workspace) -> Effect:
        def learn(fold: Workspace, rows: Index) -> Array:
            return self._slopes(fold, self.select(fold, rows), rows)

        return self._partialling.cross_fit(work, self.plan, learn)


class Stages:
    """Both stages on given controls and instruments.

    Attributes
    ----------
    included, exogenous, whole : the spans of the controls; with the exogenous treatments; and
        with the instruments too.
    many : whether these are all instruments, rather than a selection.
    """

    def __init__(
        self, variables: Variables, controls: Index, instruments: Index, many: bool = False
    ) -> None:
        design, sample = variables.design, variables.design.sample
        self.variables, self.controls, self.many = variables, controls, many
        self.included = sample.widen(sample.span, controls)
        with_targets(self.included, variables.regressors, variables.targets)
        self.exogenous = sample.widen(self.included, design.treatments)
        self.whole = sample.widen(self.exogenous, instruments)
        self.instruments = instruments[np.isin(instruments, self.whole.ids)]
        self.by_cluster = True
        for k in range(variables.count):  # An instrument that copies it would make this OLS.
            with_targets(self.whole, variables.endogenous[:, [k]], design.endogenous[[k]])

    @cached_property
    def first_stage_fit(self) -> Array:
        return self.variables.endogenous - self.whole.residual(self.variables.endogenous)

    @cached_property
    def identified(self) -> bool:
        return is_identified(self.exogenous, self.variables.endogenous, self.first_stage_fit)

    @cached_property
    def first_stages(self) -> list[FirstStage]:
        if self.whole.rank == self.exogenous.rank:
            return []
        variables = self.variables
        return first_stages(self.exogenous, self.whole, variables.endogenous, variables.covariance)

    def _second_stage(self, instruments: Array, controls: Span) -> Effect:
        """IV with one constructed instrument for each endogenous variable."""
        variables = self.variables
        treatments = variables.regressors[:, variables.count :]
        exogenous = controls.extended(treatments, variables.design.treatments)
        fit = first_stage_fit(exogenous, variables.endogenous, instruments)
        if not (self.identified and is_identified(exogenous, variables.endogenous, fit)):
            return Effect.unidentified(len(variables.targets))
        outcome, covariance = variables.outcome, variables.covariance
        fit = np.hstack([fit, treatments])
        return Effect.of(
            regress(outcome, controls, covariance, variables.regressors, variables.targets, fit)
        )

    def two_stage(self) -> Effect:
        return self._second_stage(self.first_stage_fit, self.included)

    def k_class(self) -> Effect:
        variables, plan = self.variables, self.variables.plan
        fuller = plan.fuller if plan.method == "fuller" else 0
        instruments = k_class(
            self.exogenous, self.whole, variables.outcome, variables.endogenous, fuller
        )
        return self._second_stage(instruments, self.included)

    def ujive(self) -> tuple[Effect, Jackknife]:
        sample = self.variables.design.sample
        left_out = jackknife(sample, self.exogenous, self.whole, self.variables.endogenous)
        self.by_cluster = left_out.by_cluster
        stuck = left_out.stuck if left_out.stuck.shape[1] else None
        controls = sample.widen(self.included, self.controls, stuck)
        return self._second_stage(left_out.instruments, controls), left_out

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
                f"the limit is {MOST_COLUMNS:,} columns, and fewer than the rows. Let the Lasso select."
            )
        instruments = union(design.instruments, design.kept_instruments)
        return Stages(self.variables, controls, instruments, many=True)

    def diagnose(self, findings: Findings, work: Workspace) -> None:
        """Add the first stage, the overidentification test and the sup-score set."""
        variables, design = self.variables, self.variables.design
        covariance, effect, notes = variables.covariance, findings.effect, findings.notes
        findings.first_stages = self.first_stages
        findings.sup_score = self._sup_score(work)
        if self.many:
            used = f"all {len(self.instruments):,} independent ones, with {counted(len(self.controls), 'control')}"
            findings.lines.append(("Instruments", used))
            if covariance.clusters and not self.by_cluster:
                notes.append(
                    "Most instruments lie within one cluster, so UJIVE leaves out rows and not "
                    "clusters. Errors that are correlated within a cluster can bias it."
                )
            return
        findings.lines.append(("Instruments", describe.names(design, self.instruments)))
        if not findings.identified:
            return
        left = self.exogenous.residual(variables.outcome - variables.regressors @ effect.coef)
        findings.overidentification = overidentification(
            self.exogenous, self.whole, variables.endogenous, left, covariance
        )
        if len(without(self.instruments, design.kept_instruments)):
            notes.append(
                "The first-stage F is optimistic: the instruments were selected for their fit."
            )
        if any(stage.conditional_f < WEAK for stage in self.first_stages):
            notes.append("The instruments are weak, so trust the sup-score set over the interval.")

    def _sup_score(self, work: Workspace) -> SupScore:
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
