"""A difference-in-differences as a labelled result."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import without
from hdmpy.effects.did.cells import Cell
from hdmpy.effects.did.estimation import Estimation
from hdmpy.effects.did.pretest import pretest
from hdmpy.effects.did.recipe import DiDEffects
from hdmpy.messages import warn
from hdmpy.report import did as wording
from hdmpy.results.did import DiDResult, GroupTimeResult, Timing
from hdmpy.results.effect import Safeguard
from hdmpy.results.estimates import labelled


def did_result(fit: DiDEffects) -> DiDResult:
    rollout, design, reported = fit.rollout, fit.rollout.design, fit.reported
    notes, warnings = wording.notes_and_warnings(fit)
    for warning in warnings:
        warn(warning)
    fields = _fields(fit, reported, wording.title(fit))
    account = fields["_account"]
    findings = wording.findings(fit, pretest(reported.effects, fit.options.anticipation))
    fields["_account"] = replace(account, findings=findings, notes=account.notes + notes)

    def labels(cell: Cell) -> tuple[Any, Any]:
        return rollout.clock.label(rollout.starts[cell.cohort]), rollout.clock.labels[cell.period]

    reasons, lacking = wording.reasons_left_out(fit, reported), sorted(reported.lacking)
    is_listed = (reasons != "") & rollout.is_panel
    controls = fit.selected if fit.learned else reported.controls
    return DiDResult(
        **fields,
        controls=design.label(np.concatenate([design.sample.kept, controls])),
        selected_controls=design.label(fit.selected),
        selections={
            labels(cell): {
                "outcome": design.label(own.for_outcome),
                "propensity": design.label(own.for_propensity),
            }
            for cell, own in sorted({} if fit.learned else fit.chosen.items())
        },
        safeguard=_safeguard(fit, GroupTimeResult(**fields | {"_account": account})),
        _units_left_out=pd.Series(reasons[is_listed], rollout.names[is_listed], name="reason"),
        _cells_left_out=pd.Series(
            [wording.why_lacking(rollout, reported.lacking[cell]) for cell in lacking],
            pd.MultiIndex.from_tuples(list(map(labels, lacking)), names=["cohort", "period"]),
            dtype=object,
            name="reason",
        ),
        _learners=pd.DataFrame(list(map(asdict, fit.learned.values())), list(fit.learned)),
    )


def _fields(fit: DiDEffects, estimation: Estimation, title: str) -> dict[str, Any]:
    """Those of a `GroupTimeResult`."""
    rollout, effects, clock = fit.rollout, estimation.effects, fit.rollout.clock
    bases = {clock.ticks[cell.base] - rollout.starts[cell.cohort] for cell in estimation.found}
    is_common = len(bases) == 1 and not bases & set(effects.event_times.tolist())
    timing = Timing(
        cohorts={own: clock.label(rollout.starts[own]) for own in effects.cohorts.tolist()},
        periods=clock.labels,
        anticipation=fit.options.anticipation,
        reference=int(bases.pop()) if is_common else None,
        axis=f"Time since adoption ({clock.name if clock.has_own_units else 'periods'})",
    )
    return labelled(["ATT"], effects.estimate(effects.overall), effects.welch is not None) | {
        "nobs": wording.rows_used(rollout, estimation),
        "_account": wording.account(fit, estimation, title),
        "_equation": None,
        "_effects": effects,
        "_timing": timing,
    }


def _safeguard(fit: DiDEffects, reported: GroupTimeResult) -> Safeguard:
    check, design = fit.check, fit.rollout.design

    def result(estimation: Estimation, title: str) -> GroupTimeResult:
        if estimation is fit.reported:
            return reported
        return GroupTimeResult(**_fields(fit, estimation, title))

    all_controls = None
    if check and check.longer and check.with_all == len(check.longer.found):
        all_controls = result(check.longer, "With all candidate controls")
    return Safeguard(
        triggered=fit.reported is not fit.published,
        reason=wording.reason(fit),
        promise=wording.promise(fit),
        published=result(fit.published, "Without the safeguard"),
        all_controls=all_controls,
        added_controls=design.label(without(fit.reported.controls, fit.selected)),
        added_instruments=[],
    )
