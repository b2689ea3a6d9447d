"""The first pass, which reads every column in use: it chooses the rows and hears the labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.columns import Columns
from hdmpy.data.fingerprint import row_weights
from hdmpy.data.mask import Tally, choose_rows
from hdmpy.data.memory import Memory, Unanswered
from hdmpy.data.partitioned.findings import Findings, Listening, Use
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.sampled import order_digest
from hdmpy.formula.roles import Roles
from hdmpy.messages import BadRows
from hdmpy.rows.sums import merged


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """What each partition is asked.

    Attributes
    ----------
    uses : those of all factors but the plain columns that are read in bulk.
    narrow, anchor : as in `Sampled`.
    numeric : the columns whose type is a number's.
    """

    roles: Roles
    memory: Memory
    fill: bool
    uses: list[Use]
    narrow: frozenset[str]
    anchor: frozenset[str]
    numeric: list[str]
    most_levels: int


@dataclass(frozen=True, eq=False)
class Report:
    """What the partitions say. Their reports add up.

    Attributes
    ----------
    sizes : each partition's number of rows, and of those that are used.
    is_stuck : whether the choice of rows itself waits for an answer.
    order : the labels that can have gaps, as data in memory would list them.
    sums : for the fingerprint.
    example : one row of the sample.
    """

    sizes: list[list[int]]
    findings: Findings
    is_stuck: bool = False
    tally: Tally | None = None
    order: list[str] | None = None
    sums: Array | None = None
    example: Part | None = None

    def __add__(self, other: Report) -> Report:
        return Report(
            sizes=self.sizes + other.sizes,
            findings=self.findings + other.findings,
            is_stuck=self.is_stuck or other.is_stuck,
            tally=merged([self.tally, other.tally]),
            order=self.order or other.order,
            sums=merged([self.sums, other.sums]),
            example=self.example or other.example,
        )


def survey(frame: pd.DataFrame, lags: Part | None, plan: Plan) -> tuple[Report, Part]:
    """One partition's report, and what is kept of it."""
    narrow = frame[[name for name in frame.columns if str(name) in plan.narrow]].copy()
    if not len(frame):
        return Report([[0, 0]], Findings()), Part(narrow)
    part = Part(frame, lags.lagged if lags else {})
    factors, roles = Listening(part.factors(plan.memory), plan.most_levels), plan.roles
    columns = Columns(roles.regressors, factors)
    try:
        tally = choose_rows(roles, factors, columns, plan.fill)
    except (Unanswered, BadRows) as error:
        if isinstance(error, BadRows):
            factors.note(error)
        return Report([], factors.listen([]), is_stuck=True), Part(narrow)

    part = replace(part, rows=factors.rows)
    uses = [*plan.uses, *((variable, False) for variable, _, _ in columns.suspects.values())]
    terms = [*roles.grouping_terms, *columns.other_terms]
    needs = [str(name) for term in terms for factor in term for name in factors.needs(factor)]
    report = Report(
        sizes=[[len(frame), part.nobs]],
        # A mean needs every partition, also those without gaps. So it waits for a later pass.
        findings=replace(factors.listen(uses if part.nobs else []), sums={}),
        tally=tally,
        order=list(dict.fromkeys([*needs, *columns.bulk_labels()])),
        sums=_fingerprint_sums(frame, plan),
        example=part.take(np.arange(1)) if part.nobs else None,
    )
    return report, replace(part, frame=narrow, digest=order_digest(frame, plan.anchor))


def _fingerprint_sums(frame: pd.DataFrame, plan: Plan) -> Array:
    """As `Fingerprint` takes them. A row's weights are a hash of its labels and narrow columns."""
    numbers: dict[str, Any] = {}
    key = np.zeros(len(frame), dtype=np.uint64)
    for column, values in frame.items():
        if (name := str(column)) in plan.numeric:
            numbers[name] = values.to_numpy(dtype=float, na_value=np.nan)
            values = pd.Series(numbers[name] + 0.0) if name in plan.narrow else None
        if values is not None:
            key = np.uint64(31) * key + pd.util.hash_pandas_object(values, index=False).to_numpy()
    weights = row_weights(key)
    sums = [weights.sum(axis=1)]
    for values in numbers.values():
        is_finite = np.isfinite(values)
        sums.append(weights @ (values if is_finite.all() else np.where(is_finite, values, np.pi)))
    return np.array(sums).T
