"""Several outcomes, each on its own rows. Those with the same rows share a design."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hdmpy.data.build import build, open_dataset, read_roles
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset
from hdmpy.data.dependence import dependence
from hdmpy.data.design import Design
from hdmpy.data.model import Model
from hdmpy.formula.syntax import parse
from hdmpy.linalg.score_variance import ScoreVariance


def designs(model: Model, data: Any, caller: Mapping[str, Any] | None) -> Iterator[Design]:
    """A design for each set of outcomes with the same rows. Each is the caller's to release."""
    try:
        design = build(model, data, caller)
    except ValueError:
        # The rows that have every outcome may be too few. Any other error comes again.
        sets = [[place] for place in model.outcomes or range(_count_outcomes(model, data, caller))]
        if len(sets) == 1:
            raise
    else:
        if all(count == design.sample.nobs for count in design.alone.values()):
            yield design
            return
        design.dataset.release()
        sets = _likely_sets(design)
    for places in sets:
        yield from designs(replace(model, outcomes=tuple(places)), data, caller)


def _count_outcomes(model: Model, data: Any, caller: Mapping[str, Any] | None) -> int:
    try:
        return len(read_roles(model, parse(model.formula), open_dataset(data, caller)).outcomes)
    except ValueError:
        return 1


def _likely_sets(design: Design) -> list[list[int]]:
    """Outcomes with as many rows probably have the same ones, as after attrition."""
    by_count: dict[int, list[int]] = {}
    for outcome in design.roles.outcomes:
        place = design.roles.named_outcomes.index(outcome)
        by_count.setdefault(design.alone[outcome], []).append(place)
    first, *others = by_count.values()
    return [first, *others] if others else [[place] for place in first]


@dataclass(frozen=True, eq=False)
class AllRows:
    """The rows that any outcome may have, on which their estimates' errors are compared."""

    dataset: Dataset
    score_variance: ScoreVariance

    @classmethod
    def of(cls, model: Model, dataset: Dataset) -> AllRows:
        roles = read_roles(replace(model, outcomes=()), parse(model.formula), dataset)
        dataset.fix_sample(model, roles, Columns(roles.regressors, dataset.factors))
        errors = dependence(model, roles, dataset, dataset.rows(len(roles.named_outcomes)))
        return cls(dataset, errors.score_variance)
