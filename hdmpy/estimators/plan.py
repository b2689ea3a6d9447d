"""The keywords that say how to estimate, as opposed to what."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias, TypeVar

from hdmpy.data.design import Design
from hdmpy.learners.criteria import CRITERIA
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.tuned import Tuned
from hdmpy.messages import check_between, check_choice, check_count, check_flags, check_used
from hdmpy.results.describe import penalty_text

Settings = TypeVar("Settings")
PenaltyChoice: TypeAlias = Penalty | Mapping[str, Penalty] | str | None


def pick(kind: type[Settings], arguments: Mapping[str, Any], **more: Any) -> Settings:
    """A dataclass from those of a public function's arguments that are its fields."""
    wanted = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in arguments.items() if name in wanted} | more)


@dataclass(frozen=True)
class Plan:
    """How to estimate.

    Attributes
    ----------
    multiple : scales every plug-in penalty, for sensitivity analysis.
    steps : the Lassos that can each have a penalty of their own.
    """

    penalty: PenaltyChoice = None
    post: bool = True
    sqrt: bool = False
    method: str = "double_selection"
    selection: str = "joint"
    family: str = "gaussian"
    safeguard: bool = True
    folds: int = 5
    repeats: int = 5
    fuller: float = 1.0
    estimand: str = "ate"
    trim: float = 0.01
    seed: int = 0
    multiple: float = 1.0
    steps: tuple[str, ...] = ("outcome",)

    def __post_init__(self) -> None:
        check_flags(post=self.post, sqrt=self.sqrt, safeguard=self.safeguard)
        check_choice("selection", self.selection, ("joint", "separate"))
        check_choice("family", self.family, ("gaussian", "logit"))
        check_choice("estimand", self.estimand, ("ate", "atet", "late", "latet"))
        check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed, 0)
        check_between("fuller", self.fuller, 0, float("inf"))
        check_between("trim", self.trim, 0, 0.5)
        check_between("multiples", self.multiple, 0, float("inf"))
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ("cv", *CRITERIA))
            if self.family == "logit":
                raise ValueError("Logistic Lassos take only a plug-in hdmpy.Penalty.")
        elif isinstance(self.penalty, Mapping) and self.family == "logit":
            for step, penalty in self.penalty.items():
                check_choice("penalty step", step, self.steps)
                if not isinstance(penalty, Penalty):
                    raise TypeError(
                        f"The {step} penalty must be an hdmpy.Penalty, not {penalty!r}."
                    )
        elif not isinstance(self.penalty, Penalty | None):
            raise TypeError(
                f"penalty= takes an hdmpy.Penalty, not {self.penalty!r}. For a λ of your own, "
                "use hdmpy.lasso(..., lam=) or hdmpy.Penalty(lambda0=)."
            )

    def check_keywords(self, refits: bool = False) -> None:
        """Refuse what the method would ignore. `refits` says that every method can be shrunk."""
        folds, repeats = (self.folds, Plan.folds), (self.repeats, Plan.repeats)
        check_used(self.method == "cross_fit", 'method="cross_fit"', folds=folds, repeats=repeats)
        check_used(self.method == "fuller", 'method="fuller"', fuller=(self.fuller, Plan.fuller))
        is_shrunk = refits or self.method in ("partialling_out", "cross_fit")
        check_used(is_shrunk, 'method="partialling_out" or "cross_fit"', post=(self.post, True))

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

    def describe(self, design: Design) -> str:
        if isinstance(self.penalty, str):
            return (
                "10-fold cross-validation"
                if self.penalty == "cv"
                else f"least {self.penalty.upper()}"
            )
        if isinstance(self.penalty, Mapping):
            texts = (
                penalty_text(self.plug_in(design, s).penalty, design, False) for s in self.penalty
            )
            return "; ".join(map("{}: {}".format, self.penalty, texts)) or "plug-in"
        return penalty_text(self.plug_in(design).penalty, design, self.sqrt)


DEFAULT = Penalty()
