"""The safeguard of `didlasso`. docs/did.md gives its rule and its evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import union, without
from hdmpy.data.rollout import Rollout
from hdmpy.effects.aipw.arms import LEAST_ARM
from hdmpy.effects.did.averages import GroupTimeEffects
from hdmpy.effects.did.cells import Comparison
from hdmpy.effects.did.estimation import Estimation
from hdmpy.effects.did.groups import TwoGroups
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.selection import Controls, all_fit
from hdmpy.effects.estimate import Estimate
from hdmpy.effects.safeguards.floor import FILL, THRESHOLD, may_fit, moves
from hdmpy.effects.safeguards.ladder import Ladder, Top
from hdmpy.inference.covariance import Covariance
from hdmpy.learners.problem import LassoProblem


@dataclass(frozen=True, eq=False, kw_only=True)
class CellCheck:
    """What a check of the controls found.

    Attributes
    ----------
    longer : the estimation with more controls, if any cell has room for them.
    with_all : the number of its cells that have all the candidates.
    move : the most that any estimate moves to it, in published standard errors.
    ladder : the largest test statistic of the cohorts' ladders, if any could be climbed.
    """

    longer: Estimation | None = None
    with_all: int = 0
    move: float = 0.0
    ladder: float | None = None
    by_ladder: bool = False

    @property
    def is_triggered(self) -> bool:
        return self.longer is not None and (self.by_ladder or self.move > THRESHOLD)


def check_cells(
    rollout: Rollout,
    options: DiDOptions,
    plan: list[Comparison],
    controls: Controls,
    published: Estimation,
    refit: Callable[[Controls], Estimation],
) -> CellCheck:
    """Compare with the estimates on all candidates where they fit, and climb ladders elsewhere."""
    candidates = rollout.design.controls
    tops = [
        top
        for own in _longest(plan, published)
        if (top := _ladder(rollout, options, own, controls))
    ]
    added = without(union(*(top.controls for top in tops if top.has_moved)), controls.selected)
    check = CellCheck(ladder=max((top.move or 0.0 for top in tops), default=None))
    most_rows = max(_untreated_rows(rollout, own) for own in plan)
    if not (len(added) or may_fit(len(candidates), most_rows)):
        return check

    longer = refit(replace(controls, ranked=np.append(controls.ranked, added), takes_all=True))
    with_all = sum(
        all(len(ids) == len(candidates) for ids in own.controls) for own in longer.found.values()
    )
    if longer.found.keys() != published.found.keys() or not (with_all or len(added)):
        return check
    move = _largest_move(published.effects, longer.effects)
    return replace(check, longer=longer, with_all=with_all, move=move, by_ladder=len(added) > 0)


def _untreated_rows(rollout: Rollout, comparison: Comparison) -> int:
    is_untreated = comparison.members(rollout) & (rollout.cohort_of != comparison.cohort)
    return int((is_untreated @ rollout.sizes[:, comparison.periods]).min())


def _largest_move(published: GroupTimeEffects, longer: GroupTimeEffects) -> float:
    """Over the overall effect, the cells and all their averages."""

    def estimates(effects: GroupTimeEffects) -> list[Estimate]:
        effects = replace(effects, welch=None)
        kinds = effects.by_event_time(), effects.by_cohort(), effects.by_period()
        averages = (own for kind in kinds for own in (kind.parts, kind.overall))
        return [effects.estimate(own) for own in (effects.overall, effects.cells, *averages)]

    return float(max(map(np.max, map(moves, estimates(published), estimates(longer), strict=True))))


def _longest(plan: list[Comparison], published: Estimation) -> list[Comparison]:
    """Each cohort's last cell, in which an omitted trend has had longest to grow."""
    last = {cell.cohort: cell for cell in published.found}.values()
    return [replace(own, cells=[cell]) for own in plan for cell in last if cell in own.cells]


def _ladder(
    rollout: Rollout, options: DiDOptions, comparison: Comparison, controls: Controls
) -> Top | None:
    """On the regression of a panel's changes on being in the cohort, unless all candidates fit."""
    design = rollout.design
    if not rollout.is_panel:
        return None
    groups = TwoGroups.of(rollout, comparison)
    sample, (wave,) = groups.sample, groups.waves
    if groups.fewest_rows < LEAST_ARM or all_fit(wave.untreated, design.controls):
        return None
    errors = sample.score_variance
    if errors.clusters and errors.units < LEAST_ARM:
        return None
    problem = LassoProblem.of(sample, len(design.controls))
    selected = controls.fitting(wave.untreated)
    treated = sample.adopt((sample.sqrt_weights * groups.is_treated)[:, None], 1)
    ladder = Ladder(
        rule=options.lassos.plug_in(design),
        problem=problem,
        names=design.names,
        allowed=np.ones(problem.size, dtype=bool),
        outcome=wave.variables(sample),
        targets=treated,
        instruments=treated,
        covariance=Covariance.for_design(replace(design, sample=sample), prefers_hc3=False),
        most=int(FILL * wave.untreated.unpenalised.df_resid),
    )
    top = ladder.climb(selected, sample.controlling(selected))
    return None if top.move is None else top
