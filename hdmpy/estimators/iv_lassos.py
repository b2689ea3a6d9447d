"""The Lassos of `ivlasso`, and partialling out with them."""

from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, without
from hdmpy.data.design import Design
from hdmpy.estimators.findings import Effect
from hdmpy.estimators.interactions import purging
from hdmpy.estimators.partialling import Partialling, fitted, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.learners.problem import Selection, Workspace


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
        self._mix = purging(design, design.sample, np.append(-1, self.ids))
        self._responses = self.values @ self._mix if design.parents else self.values

    def beside_treatments(self, instruments: Array) -> Array:
        """One instrument for each target: exogenous treatments are their own."""
        return np.hstack([instruments, self.regressors[:, self.count :]])

    def _allowed(self, work: Workspace, on_controls: int, on_all: int = 0) -> Array:
        controls = np.arange(work.size) < len(self.design.controls)
        return np.column_stack([controls] * on_controls + [np.ones_like(controls)] * on_all)

    def select(self, work: Workspace, rows: Index | slice = slice(None)) -> dict[str, Selection]:
        """Each variable's Lasso on the controls, then each endogenous one's on all candidates."""
        design, rule = self.design, self.plan.rule(self.design)
        values = self._responses[rows]
        endogenous = values[:, 1 : 1 + self.count]
        names = [str(design.roles.outcome), *design.label(self.ids)]
        if len(self.unpenalised):
            found = rule(work, values, self._allowed(work, len(names)))
            found += rule(
                work.keeping(self.unpenalised), endogenous, self._allowed(work, 0, self.count)
            )
        else:
            found = rule(
                work, np.hstack([values, endogenous]), self._allowed(work, len(names), self.count)
            )
        names += [f"{name} (first stage)" for name in design.label(design.endogenous)]
        return dict(zip(names, found, strict=True))

    def _slopes(self, work: Workspace, lassos: dict[str, Selection], rows: Index | slice) -> Array:
        """What to subtract from the outcome, the targets and the instruments.

        The combined instrument is the first stage's fit less that fit's own Lasso on the controls.
        The same Lasso's fit is subtracted from the endogenous variable.
        """
        design, sample, post, count = self.design, work.sample, self.plan.post, self.count
        controls, steps = without(design.included, design.instruments), list(lassos.values())
        responses, unmix = self._responses[rows], np.linalg.inv(self._mix)
        fits = slopes(sample, responses, steps[:-count], post, controls)
        if not self.combine_instruments:
            fits = fits @ unmix
            if len(self.ids) > len(self.targets):
                return fits
            return np.hstack([fits, np.zeros((len(fits), len(design.kept_instruments)))])
        wider = sample.keeping(self.unpenalised)
        first = slopes(wider, responses[:, 1 : 1 + count], steps[-count:], post, design.included)
        predicted = fitted(sample, first)
        seconds = self.plan.rule(design)(work, predicted, self._allowed(work, count))
        lassos |= {
            f"{n} (fitted)": s
            for n, s in zip(design.label(design.endogenous), seconds, strict=True)
        }
        fits[:, 1 : 1 + count] = slopes(sample, predicted, seconds, post, controls)
        return np.hstack(
            [(fits @ unmix)[:, : 1 + len(self.targets)], fits[:, 1 : 1 + count] - first]
        )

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
