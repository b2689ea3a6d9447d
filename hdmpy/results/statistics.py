"""What a table may say of the outcomes: their means, also among the untreated rows."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.data.design import Design
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.fit import EffectFit
from hdmpy.rows.column import derive
from hdmpy.rows.summaries import Bounds, Moments
from hdmpy.rows.sums import together

MOST_ARMS = 50  # Columns among which untreated rows are sought.


@dataclass(frozen=True, eq=False)
class Means:
    """For the outcome and then each endogenous variable. `spreads` are their sums of squares."""

    overall: Array
    untreated: Array
    spreads: Array

    @classmethod
    def of(cls, fit: EffectFit) -> Means:
        design = fit.reported.design if fit.reported.design and not fit.learned else fit.design
        sample, read = design.sample, design.sample.unweighted.dense
        vectors = sample.sqrt_weights, read(np.append(design.outcome, design.endogenous))
        by_choice = [derive(_Untreated.of, *vectors, read(ids)) for ids in _assignments(fit)]
        overall, *found = sample.rows.sum(together, derive(Moments.of, *vectors), *by_choice)
        binary = (own.moments.means for own in found if own.bounds.are_all and own.moments.weight)
        untreated = next(binary, overall.means * np.nan)
        return cls(overall.means, untreated, overall.squares(centred=sample.has_constant))

    def of_column(self, place: int) -> dict[str, float]:
        return {"outcome_mean": self.overall[place], "control_mean": self.untreated[place]}


def _assignments(fit: EffectFit) -> list[Index]:
    """Sets of columns. The first whose columns all have two values tells who is untreated."""
    design = fit.design
    if isinstance(fit, AverageEffect):
        return [fit.arms.assignment]
    sets = [_main_effects(design, fit.targets)]
    if len(design.kept_instruments) and not len(design.instruments):
        sets.insert(0, _main_effects(design, design.kept_instruments))
    return [own for own in sets if 0 < len(own) <= MOST_ARMS]


def _main_effects(design: Design, ids: Index) -> Index:
    return ids[[column not in design.parents for column in ids.tolist()]]


@dataclass(frozen=True, eq=False)
class _Untreated:
    """Some assignments' bounds, and the moments of the rows on which all are at their least."""

    bounds: Bounds
    moments: Moments

    @classmethod
    def of(cls, sqrt_weights: Array, values: Array, assignment: Array) -> _Untreated:
        bounds = Bounds.of(assignment)
        is_untreated = (assignment == bounds.least).all(axis=1)
        return cls(bounds, Moments.of(sqrt_weights * is_untreated, values))

    def __add__(self, other: _Untreated) -> _Untreated:
        bounds = self.bounds + other.bounds
        lowest = (own for own in (self, other) if np.array_equal(own.bounds.least, bounds.least))
        return _Untreated(bounds, sum((own.moments for own in lowest), Moments(0, 0, 0)))
