"""The treated and the untreated rows of one comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hdmpy.arrays import Array, Index
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.cells import Comparison, Lack, NotEstimable
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.progress import progress
from hdmpy.rows.column import ONES, Column, derive, look_up
from hdmpy.rows.interface import Rows


@dataclass(frozen=True, eq=False)
class Wave:
    """Rows on which the cohort's values are set against those of the untreated.

    A panel has one wave, whose values are the units' changes. Cross-sections have two, whose
    effects are added with their signs.

    Attributes
    ----------
    values, count : rows × cells, and the number of cells.
    is_treated, is_untreated : ones on the wave's two kinds of rows, and zeros elsewhere.
    """

    sign: int
    values: Column
    count: int
    is_treated: Column
    is_untreated: Column
    treated: Sample
    untreated: Sample

    def variables(self, sample: Sample, values: Column | None = None) -> Variables:
        """Its values, or as many others, for regressions on some rows."""
        return sample.adopt(sample.sqrt_weights[:, None] * (values or self.values), self.count)


@dataclass(frozen=True, eq=False)
class TwoGroups:
    """A comparison's sample. `is_treated` is one on the cohort's rows, and zero on the others."""

    comparison: Comparison
    sample: Sample
    is_treated: Column
    waves: list[Wave]

    @classmethod
    def of(cls, rollout: Rollout, comparison: Comparison) -> TwoGroups:
        is_member, is_own = comparison.members(rollout), rollout.cohort_of == comparison.cohort
        is_observed = rollout.sizes[:, comparison.periods].T > 0
        for is_wanted, lack in ((is_own, Lack.TREATED), (~is_own, Lack.UNTREATED)):
            if not (is_observed & is_member & is_wanted).any(axis=1).all():
                raise NotEstimable(lack)

        sample = rollout.design.sample.where(rollout.among(is_member, comparison.periods))
        is_treated = look_up(is_own.astype(float), rollout.groups.codes)

        def wave(sign: int, is_inside: Column, values: Column) -> Wave:
            sides = is_inside * is_treated, is_inside * (1 - is_treated)
            treated, untreated = (sample.where(side > 0) for side in sides)
            return Wave(sign, values, len(comparison.cells), *sides, treated, untreated)

        if rollout.is_panel:
            periods, bases = zip(*((own.period, own.base) for own in comparison.cells), strict=True)
            changes = derive(_changes, rollout.outcomes, rollout.groups.codes, periods, bases)
            return cls(comparison, sample, is_treated, [wave(1, ONES, sample.rows.store(changes))])
        outcome = rollout.design.observed[:, None]
        waves = [
            wave(sign, rollout.clock.period.equals(period), outcome)
            for sign, period in zip((1, -1), comparison.periods, strict=True)
        ]
        return cls(comparison, sample, is_treated, waves)

    def on(self, rows: Rows) -> TwoGroups:
        """The same on fewer rows."""
        sample = self.sample.on(rows)
        waves = [
            replace(
                wave,
                treated=sample.where(wave.is_treated > 0),
                untreated=sample.where(wave.is_untreated > 0),
            )
            for wave in self.waves
        ]
        return replace(self, sample=sample, waves=waves)

    @property
    def treated_rows(self) -> int:
        return sum(wave.treated.nobs for wave in self.waves)

    @property
    def fewest_rows(self) -> int:
        """Of the treated or of the untreated."""
        return min(self.treated_rows, self.sample.nobs - self.treated_rows)


def each_comparison(rollout: Rollout, plan: list[Comparison], label: str) -> Iterator[TwoGroups]:
    """One at a time, so that only one is in memory. Those that lack a side are passed over."""
    for comparison in progress(plan, label):
        try:
            groups = TwoGroups.of(rollout, comparison)
        except NotEstimable:
            continue
        yield groups


def _changes(outcomes: Array, units: Index, periods: Sequence[int], bases: Sequence[int]) -> Array:
    own = outcomes.take(units, axis=0).T
    return (own.take(periods, axis=0) - own.take(bases, axis=0)).T
