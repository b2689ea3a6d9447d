"""The keywords that say how Lassos are penalised."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hdmpy.data.design import Design
from hdmpy.learners.criteria import CRITERIA
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.tuned import Tuned
from hdmpy.messages import check_between, check_choice, check_count, check_flags

type PenaltyChoice = Penalty | Mapping[str, Penalty] | str | None
DEFAULT = Penalty()


@dataclass(frozen=True, kw_only=True)
class LassoOptions:
    """The penalty, and whether a selection is refitted.

    Attributes
    ----------
    glm_steps : if some Lassos are not linear, the names of the steps. Each can then have a plug-in
        penalty of its own, and none can be tuned.
    multiple : scales every plug-in penalty, for sensitivity analysis.
    """

    penalty: PenaltyChoice = None
    post: bool = True
    sqrt: bool = False
    seed: int = 0
    glm_steps: Sequence[str] = ()
    multiple: float = 1.0

    def __post_init__(self) -> None:
        check_flags(post=self.post, sqrt=self.sqrt)
        check_count("seed", self.seed, 0)
        check_between("multiples", self.multiple, 0, float("inf"))
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ("cv", *CRITERIA))
            if self.glm_steps:
                raise ValueError("Logistic and Poisson Lassos take only a plug-in hdmpy.Penalty.")
        elif isinstance(self.penalty, Mapping) and self.glm_steps:
            for step, penalty in self.penalty.items():
                check_choice("penalty step", step, self.glm_steps)
                if not isinstance(penalty, Penalty):
                    raise TypeError(
                        f"The {step} penalty must be an hdmpy.Penalty, not {penalty!r}."
                    )
        elif not isinstance(self.penalty, Penalty | None):
            raise TypeError(
                f"penalty= takes an hdmpy.Penalty, not {self.penalty!r}. For a λ of your own, "
                "use hdmpy.lasso(..., lam=) or hdmpy.Penalty(lambda0=)."
            )

    @property
    def is_tuned(self) -> bool:
        return isinstance(self.penalty, str)

    @property
    def is_simulated(self) -> bool:
        penalties = self.penalty.values() if isinstance(self.penalty, Mapping) else [self.penalty]
        return any(isinstance(own, Penalty) and own.quantile == "simulated" for own in penalties)

    @property
    def needs_memory(self) -> str | None:
        """As in `Model`."""
        if self.is_simulated:
            return (
                "A simulated quantile draws a multiplier for each row, from a sort of all of them"
            )
        return None

    def plug_in(self, design: Design, step: str = "outcome") -> PlugIn:
        penalty = self.penalty.get(step) if isinstance(self.penalty, Mapping) else self.penalty
        penalty = penalty if isinstance(penalty, Penalty) else DEFAULT
        if design.model.weight_type == "probability":
            penalty = replace(penalty, loadings="robust")
        if self.multiple != 1:
            fixed = penalty.lambda0 and penalty.lambda0 * self.multiple
            penalty = replace(penalty, c=penalty.c * self.multiple, lambda0=fixed)
        return PlugIn(penalty, self.sqrt, self.seed)

    def rule(self, design: Design) -> PlugIn | Tuned:
        if isinstance(self.penalty, str):
            return Tuned(self.penalty, self.sqrt, self.seed)
        return self.plug_in(design)
