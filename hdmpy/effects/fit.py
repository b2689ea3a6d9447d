"""What the fits of all effect estimators have in common."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.data.design import Design
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.safeguards.check import Check, Replacement
from hdmpy.inference.covariance import Covariance
from hdmpy.learners.problem import Selection


@dataclass(frozen=True)
class LearnerFit:
    """An outside learner's name, and how well it predicts rows that it did not see."""

    learner: str
    rmse: float
    rsquared: float


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectFit:
    """The published estimator's result, and what the safeguard made of it.

    Attributes
    ----------
    lassos : each selection, by the name of what it predicts.
    selected : the controls that were selected or included.
    check : None if the safeguard is off.
    learned : if outside learners take the Lassos' place, their fits by what they predict.
    """

    is_linear: ClassVar[bool] = True

    design: Design
    targets: Index
    covariance: Covariance
    lassos: dict[str, Selection]
    selected: Index
    published: Estimate
    check: Check | None = None
    learned: dict[str, LearnerFit] = field(default_factory=dict)

    @property
    def replacement(self) -> Replacement | None:
        return self.check.replacement if self.check else None

    @property
    def reported(self) -> Estimate:
        return self.replacement.estimate if self.replacement else self.published

    @property
    def added(self) -> Index:
        """The controls that the safeguard added."""
        return without(self.replacement.controls, self.selected) if self.replacement else NOTHING

    @property
    def controls(self) -> Index:
        """The candidate controls behind the reported estimate."""
        return union(self.selected, self.added)

    @property
    def instruments(self) -> Index:
        """The instruments behind the reported estimate."""
        return NOTHING

    @property
    def is_unconfounded(self) -> bool:
        """Whether it is a linear effect of treatments that are exogenous given the controls."""
        return self.is_linear and not len(self.design.endogenous)

    def uses_t(self, estimate: Estimate) -> bool:
        return self.covariance.uses_t(self.is_linear) or estimate.degrees is not None

    def df_t(self, estimate: Estimate) -> Array | float:
        """The degrees of freedom of the targets' tests, which are infinite for the normal law."""
        if estimate.degrees:
            return estimate.degrees.each
        return estimate.df_resid if self.uses_t(estimate) else np.inf
