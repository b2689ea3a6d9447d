"""`telasso`'s keywords, and the arms that it compares."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.data.encodings import Levels, level_text
from hdmpy.effects.aipw.weighting import Weighting
from hdmpy.effects.binary import as_binary
from hdmpy.formula.expressions import Code
from hdmpy.formula.terms import Term
from hdmpy.inference.covariance import Covariance
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.outside import Learners
from hdmpy.linalg.sample import Sample
from hdmpy.messages import check_between, check_choice, check_flags
from hdmpy.rows.column import Column, derive
from hdmpy.rows.interface import Rows

MOST_ARMS = 20
LEAST_ARM = 10  # With fewer rows, no interval for an arm's mean can be trusted.
LEAST_TRAINING = 3  # Rows of an arm in a fold.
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
    learners: Learners | None = None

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


class SeveralValues(Exception):
    """A treatment is one column of a few numbers, which must be read again as labels."""

    def __init__(self, term: Term) -> None:
        self.term = term


class Arms:
    """A design whose targets are the treatment's dummies and, if there is one, the instrument.

    Attributes
    ----------
    assigned, codes : each row's arm, from zero, as floats and as integers. The arms are the values
        of the instrument, or else of the treatment.
    assignment, assigned_values : the columns that tell it, and their values in the later arms.
    targets : the columns that name the effects: one for each arm but the first.
    sizes : each arm's number of rows.
    """

    def __init__(self, design: Design, options: AIPWOptions) -> None:
        self.design, self.options, self.sample = design, options, design.sample
        self.covariance = Covariance.for_design(design, prefers_hc3=False)
        self.is_local = len(design.roles.treatments) == 2
        self.targets = design.treatments[:1] if self.is_local else design.treatments
        self.assignment = design.treatments[1:] if self.is_local else design.treatments
        rows, coded = design.sample.rows, design.sample.unweighted.dense(design.treatments)

        if len(self.targets) > 1:
            self.treatment_name, self.labels = _name_and_labels(design)
            self.assignment_name, self.assigned_values = (
                self.treatment_name,
                np.ones(len(self.targets)),
            )
            self.assigned = self._treated = coded @ np.arange(1.0, 1 + len(self.targets))
        else:
            names, self.labels = design.label(design.treatments), ["0", "1"]
            self.treatment_name, self.assignment_name = names[0], names[-1]
            if not self.is_local and _holds_arms(rows, coded[:, 0]):
                raise SeveralValues(*design.roles.treatments.values())
            self._treated, _ = as_binary(rows, "treatment", names[0], coded[:, 0])
            self.assigned, value = as_binary(rows, "instrument", names[-1], coded[:, -1])
            self.assigned_values = np.array([value])

        self.codes = derive(np.asarray, self.assigned, np.intp)
        self.sizes: list[int] = rows.sum(np.bincount, self.codes, None, len(self.labels)).tolist()
        if min(self.sizes) < LEAST_ARM:
            raise ValueError(
                f"Each value of {self.assignment_name!r} needs at least {LEAST_ARM} rows."
            )

    @property
    def has_nested_effects(self) -> bool:
        """Whether the levels of some fixed effect lie within clusters."""
        design, sample = self.design, self.sample
        effects = (design.dataset.grouping(own.term)[1] for own in design.roles.dummied)
        return any(
            groups.lie_within(sample.rows, clusters)
            for groups in effects
            for clusters in sample.score_variance.clusters
        )

    @property
    def count(self) -> int:
        return len(self.labels)

    def name(self, arm: int) -> str:
        return f"{self.assignment_name} = {self.labels[arm]}"

    def model_name(self, arm: int) -> str:
        """That of an arm's propensity model."""
        return self.assignment_name if self.count == 2 else self.name(arm)

    def check_training(self, arm: int, count: int) -> None:
        if count < LEAST_TRAINING:
            raise ValueError(f"A fold leaves too few rows with {self.name(arm)}. Use more folds.")

    def inside(self, arm: int) -> Column:
        """One on an arm's rows, and zero on the others."""
        return derive(np.asarray, self.assigned.equals(arm), float)

    def treated(self, arm: int = 1) -> Column:
        """Whether a row takes the treatment that an arm offers."""
        return self._treated if self.is_local else self.inside(arm)

    @cached_property
    def samples(self) -> list[Sample]:
        """Each arm's rows."""
        return [self.within(self.sample, arm) for arm in range(self.count)]

    def within(self, sample: Sample, arm: int) -> Sample:
        return sample.part(("arm", arm), lambda: sample.where(self.assigned.equals(arm)))

    def clipped(self, propensities: Column) -> Column:
        """Rows × arms, within their bounds. The first arm's mirror those of the others."""
        low, high = self.options.propensity_bounds
        others = np.ones(self.count - 1)
        bounds = np.append(1 - high, low * others), np.append(1 - low, high * others)
        return derive(np.clip, propensities, *bounds)

    def inverse_weights(self, propensities: Column, arm: int) -> Weighting:
        """Those of the first arm and of this one."""
        m = self.clipped(propensities)
        weigh = Weighting.to_the_treated if self.options.on_treated else Weighting.to_everyone
        return weigh(self.inside(0), self.inside(arm), m[:, 0], m[:, arm])


def _holds_arms(rows: Rows, values: Column) -> bool:
    return 2 < len(set(rows.sum(_few_values, values))) <= MOST_ARMS


def _few_values(values: Array) -> list[float]:
    is_binary = ((values == values.min()) | (values == values.max())).all()
    return (
        [values.min(), values.max()] if is_binary else np.unique(values)[: MOST_ARMS + 1].tolist()
    )


def _name_and_labels(design: Design) -> tuple[str, list[str]]:
    """A categorical treatment's name, and its levels with the base first."""
    ((factor,),) = design.roles.treatments.values()
    factors = design.dataset.factors
    levels = factors[factor]
    assert isinstance(levels, Levels)
    count = len(levels.levels)
    dummies = np.array(replace(levels, codes=np.arange(count)).encode(True).vectors).T
    arms = dummies @ np.arange(1, count)
    if not (np.isin(dummies, (0, 1)).all() and sorted(arms) == list(range(count))):
        raise ValueError(
            f"telasso compares each arm with a base, so {factor} takes no other contrast."
        )
    name = (factors.categorised(factor) if isinstance(factor, Code) else []) or [factor]
    return str(name[0]), list(map(level_text, levels.levels[arms.argsort()]))
