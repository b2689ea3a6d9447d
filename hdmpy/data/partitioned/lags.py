"""Lags in partitioned data. The few columns that they read are gathered by unit, and sent back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hdmpy.arrays import Sparse
from hdmpy.data.evaluation import Whole
from hdmpy.data.factors import Factors
from hdmpy.data.memory import Memory
from hdmpy.data.partitioned.labels import Labels
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Kept, Partitions, Tasks
from hdmpy.data.periods import distinct_times, numbering, successions
from hdmpy.formula.compiler import Reads
from hdmpy.formula.expressions import Code


def reading(factors: Factors, codes: Iterable[Code], reads: Reads = Reads.PERIODS) -> list[Code]:
    """Those of some factors that hold a lag, or another kind of call that is set apart."""
    return [code for code in codes if _calls(factors, code, reads)]


def _calls(factors: Factors, code: Code, reads: Reads = Reads.PERIODS) -> list:
    inside = factors.evaluator.expression(code).within()
    return [part for inner in inside for part in inner.parts.values() if part.reads is reads]


def time_columns(factors: Factors) -> set[str]:
    timing = factors.memory.timing
    return factors.read_by(filter(None, [timing.time, timing.panel]))


def lagged(partitions: Partitions, factors: Factors, codes: list[Code], most: int) -> Kept:
    """Each partition's `Part` that holds only the lags in these factors."""
    memory, names = factors.memory, time_columns(factors) | factors.read_by(codes)
    everyone = range(partitions.count)

    def by_unit() -> Tasks:
        frames, plan = partitions.read(names), _Plan(replace(memory), codes, partitions.count)
        pieces = partitions.map(_by_unit, frames, everyone, shared=plan)
        return partitions.map(Part.joined, partitions.exchange(pieces))

    units = partitions.keep(by_unit)
    if memory.timing.time:
        _number_periods(partitions, units, memory, most)
    plan = _Plan(replace(memory), codes, partitions.count)

    def at_home() -> Tasks:
        pieces = partitions.map(_lags, units.tasks, shared=plan)
        return partitions.map(_in_order, partitions.exchange(pieces))

    kept = partitions.keep(at_home)
    units.release()
    memory.numbering = None  # It can be long, and no other task needs it.
    return kept


def _number_periods(partitions: Partitions, units: Kept, memory: Memory, most: int) -> None:
    """Read the calendar once, from all the rows."""
    name = str(memory.timing.time)
    labels = partitions.sum(
        partitions.map(_times, units.tasks, shared=_Times(replace(memory), most))
    )
    if labels is None or not len(labels.values):
        return
    places, distinct = distinct_times(name, labels.values)
    steps = None
    if memory.timing.panel:
        plan = _Times(replace(memory, numbering=pd.Series(places, labels.values)), len(distinct))
        steps = partitions.sum(partitions.map(_successions, units.tasks, shared=plan))
    periods = numbering(name, distinct, steps, int(labels.counts.sum()))[places]
    memory.numbering = pd.Series(periods, labels.values)
    memory.times = labels.values.iloc[np.unique(periods, return_index=True)[1]]


# The rest runs in tasks.


@dataclass(frozen=True, eq=False)
class _Plan:
    memory: Memory
    codes: list[Code]
    partitions: int


@dataclass(frozen=True, eq=False)
class _Times:
    memory: Memory
    count: int


def _by_unit(frame: pd.DataFrame, sender: int, plan: _Plan) -> dict[int, Part]:
    part, receivers = Part(frame), np.zeros(len(frame), dtype=np.intp)
    if len(frame) and (panel := plan.memory.timing.panel):
        units = part.factors(plan.memory).evaluator.on_all_rows(panel)
        # One partition may hold as floats what another holds as whole numbers.
        is_number = units.dtype.kind in "iufb"
        units = units.astype(float) + 0.0 if is_number else units.astype(object).astype(str)
        hashes = pd.util.hash_pandas_object(units, index=False).to_numpy()
        receivers = (hashes % np.uint64(plan.partitions)).astype(np.intp)
    return part.split(receivers, np.arange(len(frame)), sender)


def _dated(factors: Factors) -> tuple[pd.Series, pd.Series]:
    """The times and the units of the rows that have both."""
    evaluator, timing = factors.evaluator, factors.memory.timing
    times = evaluator.on_all_rows(str(timing.time))
    units = evaluator.on_all_rows(timing.panel) if timing.panel else times
    is_dated = (times.notna() & units.notna()).to_numpy()
    return times[is_dated], units[is_dated]


def _times(part: Part, plan: _Times) -> Labels | None:
    if not part.nobs:
        return None
    times, _ = _dated(part.factors(plan.memory))
    return Labels.of(str(plan.memory.timing.time), times, plan.count)


def _successions(part: Part, plan: _Times) -> Sparse:
    if not part.nobs:
        return None
    factors = part.factors(plan.memory)
    times, units = _dated(factors)
    return successions(pd.factorize(units)[0], factors.memory.periods_of(times), plan.count)


def _lags(part: Part, plan: _Plan) -> dict[int, Part]:
    if not part.nobs:
        return {}
    factors = part.factors(plan.memory)
    calls = [call for code in plan.codes for call in _calls(factors, code)]
    found: dict[str, Whole] = {call.call.text: factors.evaluator.whole(call) for call in calls}
    return replace(part, frame=part.frame.iloc[:, :0], lagged=found).returned()


def _in_order(pieces: list[Part]) -> Part:
    part = Part.joined(pieces)
    return replace(part.take(part.arrays["origin"][:, 1].argsort()), arrays={}) if pieces else part
