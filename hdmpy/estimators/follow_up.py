"""The same design under other plans: comparisons and sensitivity."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from hdmpy.data.design import Design
from hdmpy.estimators.findings import Effect, Findings
from hdmpy.estimators.plan import Plan
from hdmpy.inference.regression import Collinear, Saturated
from hdmpy.progress import progress

Recipe: TypeAlias = Callable[[Design, Plan], Findings]
# Further rows of a comparison, given the double-selection findings.
Benchmarks: TypeAlias = Callable[[Design, Plan, Findings], Iterator[tuple[str, Findings]]]
PUBLISHED = {
    "double selection": {"method": "double_selection", "post": True},
    "post-Lasso partialling out": {"method": "partialling_out", "post": True},
    "Lasso partialling out": {"method": "partialling_out", "post": False},
}


def _rows(design: Design, plan: Plan, findings: Findings, alpha: float) -> pd.DataFrame:
    estimates = findings.estimates(findings.effect, design.label(findings.targets), plan)
    rows = estimates.tidy(alpha).drop(columns=["statistic", "p_value"])
    rows["controls"] = len(findings.controls) + len(findings.added)
    if len(design.endogenous):
        rows["instruments"] = len(findings.instruments) + len(findings.added_instruments)
    return rows


def compare(
    recipe: Recipe, benchmarks: Benchmarks, plan: Plan, design: Design, alpha: float
) -> pd.DataFrame:
    wanted = PUBLISHED if plan.family == "gaussian" else {"double selection": {}}
    found = {
        name: recipe(design, replace(plan, safeguard=False, **changes))  # type: ignore[arg-type]
        for name, changes in wanted.items()
    }
    own = recipe(design, plan)
    if own.published is not None:
        found["with the safeguard"] = own
    elif plan.method not in ("double_selection", "partialling_out"):
        found[plan.method] = own
    found.update(benchmarks(design, plan, found["double selection"]))
    tables = {name: _rows(design, plan, findings, alpha) for name, findings in found.items()}
    return pd.concat(tables, names=["estimator"])


def sensitivity(
    recipe: Recipe, plan: Plan, design: Design, multiples: Sequence[float], alpha: float
) -> pd.DataFrame:
    if isinstance(plan.penalty, str):
        raise ValueError("sensitivity() scales the plug-in penalty. Fit with an hdmpy.Penalty.")
    plan = replace(plan, safeguard=False)
    usual, tables = recipe(design, plan), {}
    for multiple in progress(sorted(multiples), "Refitting"):
        try:
            findings = usual if multiple == 1 else recipe(design, replace(plan, multiple=multiple))
        except (Collinear, Saturated):  # So low a penalty leaves nothing to estimate from.
            findings = replace(
                usual, effect=Effect.unidentified(len(usual.targets)), controls=design.controls
            )
        tables[multiple] = _rows(design, plan, findings, alpha)
    return pd.concat(tables, names=["multiple"])
