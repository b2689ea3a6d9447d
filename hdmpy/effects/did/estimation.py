"""All cells' estimates and their covariance, for one choice of controls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hdmpy.arrays import Array, Index, union
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.averages import GroupTimeEffects
from hdmpy.effects.did.cells import Cell, Comparison, NotEstimable, last_untreated
from hdmpy.effects.did.errors import Errors, Strata, large_sample, small_sample
from hdmpy.effects.did.groups import TwoGroups
from hdmpy.effects.did.ledger import Ledger, ledger_for
from hdmpy.effects.did.models import Models
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.scores import doubly_robust
from hdmpy.inference.welch import Welch
from hdmpy.progress import progress
from hdmpy.rows.column import look_up


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """What is known of one cell, beside its covariance.

    Attributes
    ----------
    controls : the candidates in its regressions.
    variances, noise, is_corrected, trimmed : as in its comparison's `Errors` and `Scores`.
    """

    coef: float
    controls: list[Index]
    variances: Array | None
    noise: Array | None
    is_corrected: bool
    is_borrowed: bool
    is_cross_fitted: bool
    is_extrapolated: bool
    trimmed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimation:
    """The effects, and what became of each cell.

    Attributes
    ----------
    found, lacking : the cells that are reported, in order, and those without an estimate.
    is_used : groups × periods: whether their rows enter any cell.
    """

    effects: GroupTimeEffects
    found: dict[Cell, Found]
    lacking: dict[Cell, NotEstimable]
    is_used: Array

    @property
    def controls(self) -> Index:
        return union(*(ids for own in self.found.values() for ids in own.controls))


class NoEffects(Exception):
    """No cell after adoption has an estimate."""

    def __init__(self, lacking: dict[Cell, NotEstimable]) -> None:
        self.lacking = lacking


class Estimator:
    """The part of the work that does not depend on the controls."""

    def __init__(self, rollout: Rollout, options: DiDOptions, plan: list[Comparison]) -> None:
        self.rollout, self._options, self._plan = rollout, options, plan
        cells = sorted(cell for comparison in plan for cell in comparison.cells)
        self._places = {cell: place for place, cell in enumerate(cells)}
        self._strata = Strata(rollout) if rollout.design.model.small_sample else None

    def estimate(self, fit_models: Callable[[TwoGroups], Models]) -> Estimation:
        rollout, count = self.rollout, len(self._places) + len(self.rollout.starts)
        ledger = ledger_for(rollout, count)
        found: dict[Cell, Found] = {}
        lacking: dict[Cell, NotEstimable] = {}
        loans: dict[bytes, dict[int, Array]] = {}
        for comparison in progress(self._plan, "Cells"):
            try:
                groups = TwoGroups.of(rollout, comparison)
                own, errors = self._compare(groups, fit_models(groups))
            except NotEstimable as error:
                lacking |= dict.fromkeys(comparison.cells, error.with_traceback(None))
                continue
            found |= own
            places = np.array([self._places[cell] for cell in comparison.cells])
            ledger.enter(groups.sample.rows, _rows_of(rollout, comparison), places, errors.scores)
            for lone, scores in errors.loans.items():
                loans.setdefault(lone, {}).update(zip(places.tolist(), scores.T, strict=True))

        sizes = self._enter_sizes(ledger)
        cov = ledger.covariance()
        # A lone cluster's errors are correlated as its donors' are.
        for by_place in loans.values():
            scores = np.array(list(by_place.values()))
            cov[np.ix_(list(by_place), list(by_place))] += scores @ scores.T

        ticks, starts = rollout.clock.ticks, rollout.starts
        treated = {cell.cohort for cell in found if ticks[cell.period] >= starts[cell.cohort]}
        if not treated:
            raise NoEffects(lacking)
        found = {cell: found[cell] for cell in sorted(found) if cell.cohort in treated}
        effects = self._effects(found, sizes, cov)
        used = (_rows_of(rollout, own) for own in self._plan if own.cells[0] in found)
        is_used = reduce(np.logical_or, used)
        return Estimation(effects=effects, found=found, lacking=lacking, is_used=is_used)

    def _compare(self, groups: TwoGroups, models: Models) -> tuple[dict[Cell, Found], Errors]:
        scores = doubly_robust(groups, models, self._options.trim)
        if self._strata:
            errors = small_sample(self.rollout, self._strata, groups, scores)
        else:
            errors = large_sample(scores)
        found = {
            cell: Found(
                coef=coef,
                controls=models.controls,
                variances=errors.variances,
                noise=errors.noise,
                is_corrected=errors.is_corrected,
                is_borrowed=bool(errors.loans),
                is_cross_fitted=models.regressions is None,
                is_extrapolated=models.is_extrapolated,
                trimmed=scores.trimmed,
            )
            for cell, coef in zip(groups.comparison.cells, scores.coef, strict=True)
        }
        return found, errors

    def _enter_sizes(self, ledger: Ledger) -> Array:
        """Each cohort's weight: in a panel, that of its units in the period before they respond."""
        rollout, sample = self.rollout, self.rollout.design.sample
        cohorts, rows = np.arange(len(rollout.starts)), sample.rows
        is_counted = np.ones(rollout.sizes.shape, dtype=bool)
        if rollout.is_panel:
            base = last_untreated(rollout, self._options.anticipation)[rollout.cohort_of]
            is_counted = base[:, None] == np.arange(len(rollout.clock))
            rows = rows.where(look_up(base, rollout.groups.codes).equals(rollout.clock.period))
        weights = sample.sqrt_weights * sample.sqrt_weights
        scores = weights[:, None] * look_up(np.eye(len(cohorts)), rollout.cohorts.codes)
        if not rows.count:
            return np.zeros(len(cohorts))
        ledger.enter(rows, is_counted, len(self._places) + cohorts, scores)
        return rollout.cohorts.sum(rows, weights)

    def _effects(self, found: dict[Cell, Found], sizes: Array, cov: Array) -> GroupTimeEffects:
        rollout, each = self.rollout, list(found.values())
        cohorts, periods, bases = np.array([[c.cohort, c.period, c.base] for c in found]).T
        places = [*map(self._places.__getitem__, found), *range(len(self._places), len(cov))]
        df_resid = (rollout.clusters or rollout.design.sample.rows).count - 1
        welch = None
        if self._strata:
            signs = np.where(np.arange(self._strata.count)[:, None] == cohorts, 1, -1)
            pool_of = np.arange(self._strata.count)
            # A lone cluster's variance comes from the untreated, most of whom are the last cohort.
            pool_of[cohorts[[own.is_borrowed for own in each]]] = len(rollout.starts) - 1
            welch = Welch(
                mix=np.eye(len(found)),
                periods=np.eye(len(rollout.clock))[periods] - np.eye(len(rollout.clock))[bases],
                loads=signs * np.sqrt(np.array([own.variances for own in each]).T),
                noise=np.array([own.noise for own in each]).T,
                pools=1.0 * (np.unique(pool_of)[:, None] == pool_of),
                most=df_resid,
            )
        return GroupTimeEffects(
            cohorts=cohorts,
            periods=periods,
            event_times=(rollout.clock.ticks[periods] - rollout.starts[cohorts]).astype(np.intp),
            coef=np.array([own.coef for own in each]),
            sizes=sizes,
            cov=cov[np.ix_(places, places)],
            df_resid=df_resid,
            welch=welch,
        )


def _rows_of(rollout: Rollout, comparison: Comparison) -> Array:
    """Groups × periods: whether a comparison reads their outcomes."""
    periods = [own for cell in comparison.cells for own in (cell.period, cell.base)]
    is_read = np.zeros(rollout.sizes.shape, dtype=bool, order="F")
    is_read[:, periods] = comparison.members(rollout)[:, None]
    return is_read
