"""What a check of the controls found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from hdmpy.arrays import NOTHING, Index
from hdmpy.effects.estimate import Estimate
from hdmpy.linalg.projection import Projection

# The estimate with some controls. If the flag is false, only the targets need be reported.
Refit = Callable[[Projection, bool], Estimate]


class Basis(Enum):
    """What the check of the controls rests on."""

    FLOOR = auto()  # The regression on all candidates.
    ALL = auto()  # The estimator uses them all anyway.
    LADDER = auto()
    SHARED = auto()  # Both arms' regressions on all that any Lasso selected.
    UNCHECKED = auto()


@dataclass(frozen=True, eq=False)
class Replacement:
    """The estimate that is reported in place of the published one, and its controls."""

    estimate: Estimate
    controls: Index


@dataclass(frozen=True, eq=False, kw_only=True)
class Check:
    """A check of the controls.

    Attributes
    ----------
    move : the floor's, in standard errors, or the ladder's test statistic.
    threshold : what the floor's move exceeded, if it triggered.
    controls, estimate : the most controls that were tried, and the estimate with them.
    replacement : None unless the check triggered.
    triggered_for, unchecked_for : where each target has a ladder of its own, those targets.
    """

    basis: Basis
    controls: Index
    estimate: Estimate | None = None
    move: float = 0.0
    threshold: float = 0.0
    replacement: Replacement | None = None
    triggered_for: Index = field(default_factory=NOTHING.copy)
    unchecked_for: Index = field(default_factory=NOTHING.copy)
