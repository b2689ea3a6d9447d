"""From a model's terms to a fixed sample, and to factors that know all they need of the rows."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import pandas as pd

from hdmpy.data.columns import Columns
from hdmpy.data.factors import Factors
from hdmpy.data.mask import Mask, check_enough_rows, mask_of
from hdmpy.data.memory import TRIAL, Memory
from hdmpy.data.model import Model
from hdmpy.data.partitioned import lags, questions
from hdmpy.data.partitioned.findings import Findings, Listening, Use
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Kept, Partitions, Tasks
from hdmpy.data.partitioned.sampled import Sampled
from hdmpy.data.partitioned.survey import Plan, Report, survey
from hdmpy.data.table import Table
from hdmpy.data.text import Reading, needs_reading
from hdmpy.formula.expressions import Code
from hdmpy.formula.roles import Roles
from hdmpy.rows.sums import Largest

MOST_NARROW = 4  # Columns of the targets that are kept beside the outcome's and the groups'.


@dataclass(frozen=True, eq=False)
class Learned:
    """`factors` are those of one row, with all that was learned."""

    sampled: Sampled
    factors: Factors
    mask: Mask
    report: Report


def for_tasks(memory: Memory) -> Memory:
    """Without the levels of groups and the periods, which are long and which few tasks need."""
    levels = {use: own for use, own in memory.levels.items() if not use[1]}
    return replace(memory, levels=levels, times=None)


def learn(
    partitions: Partitions,
    model: Model,
    roles: Roles,
    columns: Columns,
    factors: Factors,
    most: int,
) -> Learned:
    """`columns` and `factors` are those of no rows. No factor may have over `most` levels."""
    memory, fill = factors.memory, model.missing == "indicator"
    memory.ask = questions.ask
    uses = _uses(model, roles, columns)

    # 1. What the columns of text hold, and the lags.
    memory.is_numeric = _read_text(partitions)
    codes = [factor for factor, _ in uses if isinstance(factor, Code)]
    with_lags = lags.reading(factors, codes)
    model.check_time_is_used(bool(with_lags))
    if partitions.is_reordered and model.time is None and (with_lags or model.is_serial):
        raise ValueError(
            "This Dask DataFrame is sorted, merged or shuffled, so its rows have no fixed order. "
            "Name the periods with time=."
        )
    lagged = lags.lagged(partitions, factors, with_lags, most) if with_lags else None

    # 2. The rows, and the levels of most factors.
    anchor = frozenset(factors.variables(roles.outcome))
    targets = factors.read_by(*roles.treatments.values(), *roles.endogenous.values())
    narrow = anchor | factors.read_by(*roles.grouping_terms, roles.columns.values())
    narrow |= set(sorted(targets)[:MOST_NARROW])
    plan = Plan(
        roles=roles,
        memory=memory,
        fill=fill,
        uses=uses,
        narrow=narrow,
        anchor=anchor,
        numeric=[str(name) for name, kind in partitions.meta.dtypes.items() if kind.kind in "fiub"],
        most_levels=most,
    )
    report, chosen = _survey(partitions, lagged, plan)
    if report.example is None or report.tally is None:
        check_enough_rows(0, report.tally.lacking if report.tally else {})
    assert report.example and report.tally and report.order is not None
    starts = np.cumsum([[0, 0], *report.sizes[:-1]], axis=0)
    sampled = Sampled(partitions, chosen, narrow, anchor, starts)
    report.findings.teach(factors)

    example = Factors(Table(report.example.frame, memory.is_numeric), memory, memory.context)
    example.evaluator.wholes |= report.example.lagged
    example.evaluator.uses_time = bool(with_lags)
    sources = {
        name: report.tally.sources[name] for name in report.order if name in report.tally.sources
    }
    memory.fitted = True
    mask = mask_of(replace(report.tally, sources=sources), roles, example, fill)

    # 3. The transforms' states and the means that fill gaps, in passes over their own columns.
    filled = [(name, False) for name in columns.bulk_labels() if name in memory.filled]
    filled += [use for use in uses if not memory.filled.isdisjoint(example.needs(use[0]))]
    pending = [use for use in uses if use in report.findings.unfinished]
    weights = roles.columns.get("weights") if filled else None
    pending = list(dict.fromkeys(pending + filled))
    memory.fitted = False
    while pending:
        names = factors.read_by([factor for factor, _ in pending], [weights] if weights else [])
        findings = sampled.sum(_listen, names, for_tasks(memory), pending, weights, most)
        findings.teach(factors)
        pending = [use for use in pending if use in findings.unfinished]
    memory.fitted = True
    for factor, is_grouping in uses:  # This turns the answers into states that prediction can use.
        example.read(factor, is_grouping)
    return Learned(sampled, example, mask, report)


def _uses(model: Model, roles: Roles, columns: Columns) -> list[Use]:
    named = roles.columns
    numbers = [*roles.outcomes, *filter(None, map(named.get, ["weights", "exposure"]))]
    numbers += [slope for effect in roles.effects for slope in effect.slopes]
    numbers += [factor for term in columns.other_terms + roles.moderators for factor in term]
    groups = [factor for effect in roles.all_effects for factor in effect.term]
    groups += [factor for term in roles.clusters + roles.subgroups for factor in term]
    keywords = ["folds", "time"] if model.is_serial else ["folds"]
    keywords += ["panel"] if model.cov_type == "HAC" else []
    keywords += ["time", "panel", "treatment"] if model.is_staggered else []
    groups += [named[keyword] for keyword in keywords if keyword in named]
    return list(dict.fromkeys([*((f, False) for f in numbers), *((f, True) for f in groups)]))


def _read_text(partitions: Partitions) -> dict[str, bool]:
    names = [str(name) for name, kind in partitions.meta.dtypes.items() if needs_reading(kind)]
    if not names:
        return {}
    readings = partitions.sum(
        partitions.map(_readings, partitions.read(names), shared=tuple(names))
    )
    return {name: Reading(own).is_numeric for name, own in zip(names, readings.values, strict=True)}


def _survey(partitions: Partitions, lagged: Kept | None, plan: Plan) -> tuple[Report, Kept]:
    """It is repeated only if the choice of rows depends on a summary, as in x.fillna(x.mean())."""

    def both() -> Tasks:
        frames = partitions.read(map(str, partitions.meta.columns))
        lags = lagged.tasks if lagged else [None] * partitions.count
        return partitions.map(survey, frames, lags, shared=replace(plan, memory=memory))

    def chosen() -> Tasks:
        return partitions.map(itemgetter(1), both())

    while True:
        memory = for_tasks(plan.memory)
        surveyed = partitions.keep(both)
        kept = partitions.keep(chosen, partitions.map(itemgetter(1), surveyed.tasks))
        report = partitions.sum(partitions.map(itemgetter(0), surveyed.tasks))
        surveyed.release()
        if not report.is_stuck:
            return report, kept
        report.findings.check_rows()
        for path, total in report.findings.shares.items():
            if path[0] == TRIAL:  # Any other lacks the shares of the partitions that were stuck.
                questions.answer(plan.memory.states, path, total)


# The rest runs in tasks.


def _readings(frame: pd.DataFrame, names: tuple[str, ...]) -> Largest:
    table, found = Table(frame), []
    for name in names:
        labels = table.labels(name).dropna()
        if needs_reading(labels.dtype) or not len(labels):
            found.append(Reading.of(pd.Index(pd.unique(labels), dtype=object)))
        else:
            found.append(Reading.NUMBERS if labels.dtype.kind in "fiubm" else Reading.LABELS)
    return Largest(np.array(found))


def _listen(
    part: Part, memory: Memory, uses: list[Use], weights: str | None, most: int
) -> Findings:
    return Listening(part.factors(memory), most).listen(uses, weights)
