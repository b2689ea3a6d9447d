"""What a table may say of the outcomes: their means, also among the untreated rows."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.data.design import Design
from hdmpy.effects.aipw.recipe import AverageEffect
from hdmpy.effects.fit import EffectFit
from hdmpy.rows.sums import Largest

MOST_ARMS = 50  # Columns among which untreated rows are sought.


@dataclass(frozen=True, eq=False)
class Means:
    """For the outcome and then each endogenous variable. `spreads` are their sums of squares."""

    overall: Array
    untreated: Array
    spreads: Array

    @classmethod
    def of(cls, fit: EffectFit) -> "Means":
        design = fit.reported.design if fit.reported.design and not fit.learned else fit.design
        sample, read = design.sample, design.sample.unweighted.dense
        values, choices = read(np.append(design.outcome, design.endogenous)), _assignments(fit)
        weights, assignment = (
            sample.sqrt_weights * sample.sqrt_weights,
            read(np.concatenate(choices)),
        )
        sums, negative_least, greatest = sample.rows.sum(_first_sums, weights, values, assignment)
        overall, ends = sums / sample.total_weight, np.cumsum([len(own) for own in choices])
        spreads, others, by_choice = sample.rows.sum(
            _second_sums,
            weights,
            values - overall * sample.has_constant,
            assignment,
            (-negative_least, greatest),
            ends,
        )
        for is_binary, (weight, *totals) in zip(
            np.split(others == 0, ends), by_choice, strict=False
        ):
            if len(is_binary) and is_binary.all() and weight:
                return cls(overall, overall * sample.has_constant + totals / weight, spreads)
        return cls(overall, overall * np.nan, spreads)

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
    return [own if len(own) <= MOST_ARMS else own[:0] for own in sets]


def _main_effects(design: Design, ids: Index) -> Index:
    return ids[[column not in design.parents for column in ids.tolist()]]


def _first_sums(weights: Array, values: Array, assignment: Array) -> tuple[Array, Largest, Largest]:
    return weights @ values, Largest(-assignment.min(axis=0)), Largest(assignment.max(axis=0))


def _second_sums(
    weights: Array, values: Array, assignment: Array, bounds: tuple[Array, Array], ends: Index
) -> tuple[Array, Array, Array]:
    """The squares, each column's rows with a third value, and each set's untreated sums."""
    is_low = assignment == bounds[0]
    others = np.count_nonzero(~is_low & (assignment < bounds[1]), axis=0)
    untreated = np.array([weights * own.all(axis=1) for own in np.split(is_low, ends[:-1], axis=1)])
    return weights @ values**2, others, np.column_stack([untreated.sum(axis=1), untreated @ values])
