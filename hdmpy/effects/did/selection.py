"""The Lassos of each cell, and the controls that they give to all."""

from dataclasses import dataclass, field

import numpy as np

from hdmpy.arrays import NOTHING, Index, union, without
from hdmpy.data.design import Design
from hdmpy.effects.aipw.arms import LEAST_ARM
from hdmpy.effects.aipw.nuisances import LogisticLasso
from hdmpy.effects.aipw.safeguard import STEADY
from hdmpy.effects.did.cells import Cell
from hdmpy.effects.did.groups import TwoGroups, Wave
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.safeguards.floor import FILL, all_controls, fits_in_clusters
from hdmpy.inference.glm import Separation
from hdmpy.learners.problem import LassoProblem
from hdmpy.linalg.sample import Sample
from hdmpy.solvers.reweighting import Diverged


@dataclass(frozen=True, eq=False)
class Chosen:
    """The candidates that a cell's Lassos select."""

    for_outcome: Index = field(default_factory=NOTHING.copy)
    for_propensity: Index = field(default_factory=NOTHING.copy)


def select(design: Design, options: DiDOptions, groups: TwoGroups) -> dict[Cell, Chosen]:
    """Lassos of the outcome among the untreated, and a logistic Lasso of being in the cohort."""
    by_wave = [_for_outcomes(design, options, wave) for wave in groups.waves]
    for_propensity = _for_propensity(design, options, groups)
    return {
        cell: Chosen(union(*chosen), for_propensity)
        for cell, *chosen in zip(groups.comparison.cells, *by_wave, strict=True)
    }


def _for_outcomes(design: Design, options: DiDOptions, wave: Wave) -> list[Index]:
    sample = wave.untreated
    if sample.nobs < LEAST_ARM:
        return [NOTHING] * wave.count
    problem = LassoProblem.of(sample, len(design.controls))
    allowed = np.ones((problem.size, wave.count), dtype=bool)
    found = options.lassos.plug_in(design).select_for(problem, wave.variables(sample), allowed)
    return [selection.chosen for selection in found]


def _for_propensity(design: Design, options: DiDOptions, groups: TwoGroups) -> Index:
    if groups.fewest_rows < LEAST_ARM:
        return NOTHING
    lasso = LogisticLasso(
        sample=groups.sample,
        outcome=groups.is_treated,
        rule=options.lassos.plug_in(design, "propensity"),
        included=design.included,
        post=False,  # The refit comes later, with the other cells' controls.
    )
    problem = LassoProblem.of(groups.sample, len(design.controls), is_for_glm=True)
    try:
        return lasso.fit(problem).selection.chosen
    except Separation, Diverged:  # By the kept terms, which that refit will find too.
        return NOTHING


@dataclass(frozen=True, eq=False)
class Controls:
    """The candidates that every cell is offered.

    A control that shapes one period's trend will shape others, where it may be too weak to select.

    Attributes
    ----------
    chosen : each cell's own.
    ranked : those that any Lasso selected, the most often selected first.
    takes_all : whether a cell takes all the candidates instead, if they fit.
    """

    design: Design
    chosen: dict[Cell, Chosen]
    ranked: Index
    takes_all: bool = False

    @classmethod
    def pooled(cls, design: Design, chosen: dict[Cell, Chosen]) -> Controls:
        each = (ids for own in chosen.values() for ids in (own.for_outcome, own.for_propensity))
        votes = np.bincount(np.concatenate([NOTHING, *each]))
        ranked = (-votes).argsort(kind="stable")[: np.count_nonzero(votes)]
        return cls(design, chosen, without(ranked, design.included))

    @property
    def selected(self) -> Index:
        return self.with_included(self.ranked)

    def with_included(self, ids: Index) -> Index:
        return self.design.sample.with_indicators(union(self.design.included, ids))

    def for_logit(self, groups: TwoGroups, in_regressions: Index) -> list[Index]:
        """Sets to try in turn: the common ones if it can bear so many, and then its own."""
        common = [own for own in (in_regressions, self.selected) if len(own)]
        own = self.chosen.get(groups.comparison.cells[0], Chosen()).for_propensity
        steady = [ids for ids in common if STEADY * len(ids) <= groups.fewest_rows]
        return [*steady, self.with_included(own)]

    def fitting(self, sample: Sample) -> Index:
        """As many as a regression on some rows has room for."""
        if self.takes_all and all_fit(sample, self.design.controls):
            return self.design.controls
        if not len(self.ranked):
            return self.selected
        room = int(FILL * sample.unpenalised.df_resid) - len(self.design.included)
        return self.with_included(self.ranked[: max(room, 0)])


def all_fit(sample: Sample, controls: Index) -> bool:
    """Whether some controls fit in a sample's rows, and in its clusters."""
    everything = all_controls(sample, controls, NOTHING)
    clusterings = sample.score_variance.clusters
    return everything is not None and all(
        fits_in_clusters(sample, everything, groups) for groups in clusterings
    )
