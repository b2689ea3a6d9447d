"""`telasso`'s keywords, and the two arms that it compares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.data.design import Design
from hdmpy.effects.binary import as_binary
from hdmpy.inference.covariance import Covariance
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions
from hdmpy.linalg.sample import Sample
from hdmpy.messages import check_between, check_choice, check_flags
from hdmpy.rows.column import Column, derive
from hdmpy.rows.sums import total

LEAST_ARM = 10  # With fewer rows, no interval for an arm's mean can be trusted.
SMALL_ARM = 100  # Below this many rows, the standard error allows for the arm's own fit.


@dataclass(frozen=True, kw_only=True)
class AIPWOptions:
    """Which average is wanted, and how its models are fitted."""

    lassos: LassoOptions
    method: str
    estimand: str
    trim: float
    cross_fitting: CrossFitting
    safeguard: bool

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("partialling_out", "double_selection", "cross_fit"))
        check_choice("estimand", self.estimand, ("ate", "atet", "late", "latet"))
        check_between("trim", self.trim, 0, 0.5)
        check_flags(safeguard=self.safeguard)

    @property
    def on_treated(self) -> bool:
        return self.estimand in ("atet", "latet")

    @property
    def propensity_bounds(self) -> tuple[float, float]:
        """An effect on the treated never divides by a small propensity."""
        return 0 if self.on_treated else self.trim, 1 - self.trim


class Arms:
    """A design whose targets are the treatment and, if there is one, the instrument.

    Attributes
    ----------
    treated, assigned : the treatment; and the instrument, or else the treatment again. Both are
        zeros and ones, and the values of `assigned` are the arms.
    assigned_value : the value that stands for assignment in the data.
    sizes : each arm's number of rows.
    """

    def __init__(self, design: Design, options: AIPWOptions) -> None:
        self.design, self.options, self.sample = design, options, design.sample
        self.covariance = Covariance.for_design(design, is_ols=False)
        names, rows = design.label(design.treatments), design.sample.rows
        self.treatment_name, self.assignment_name = names[0], names[-1]
        self.is_local = len(names) == 2

        coded = design.sample.unweighted.dense(design.treatments)
        self.treated, _ = as_binary(rows, "treatment", names[0], coded[:, 0])
        self.assigned, self.assigned_value = as_binary(rows, "instrument", names[-1], coded[:, -1])
        assigned_rows = int(total(rows, self.assigned))
        self.sizes = rows.count - assigned_rows, assigned_rows
        if min(self.sizes) < LEAST_ARM:
            raise ValueError(f"Each value of {names[-1]!r} needs at least {LEAST_ARM} rows.")
        self.is_small = design.model.small_sample and min(self.sizes) < SMALL_ARM

    @cached_property
    def samples(self) -> list[Sample]:
        """Each arm's rows."""
        return [self.sample.where(self.assigned.equals(arm)) for arm in (0, 1)]

    def clipped(self, propensity: Column) -> Column:
        return derive(np.clip, propensity, *self.options.propensity_bounds)
