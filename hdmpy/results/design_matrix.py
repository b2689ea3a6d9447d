"""A regression's columns as a DataFrame, for other libraries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdmpy.arrays import Index
from hdmpy.data.design import Design
from hdmpy.formula.terms import label
from hdmpy.linalg.index import LinearIndex
from hdmpy.rows.column import Column, derive, stack
from hdmpy.tolerances import UNSEPARATED


def design_matrix(
    ids: Index, certainties: Sequence[LinearIndex], design: Design, complete: bool
) -> Any:
    """The columns `ids`, on the rows that no certainty of a logit sets aside."""
    rows, read = design.sample.rows, design.sample.unweighted
    for direction in certainties:
        rows = rows.where(abs(direction.on(design.sample)) < UNSEPARATED)
    names = design.label(ids)
    others = {k: own for k, own in _others(design).items() if k not in names} if complete else {}
    matrix = stack(read.dense(ids), *others.values())
    return design.dataset.per_row(rows, matrix).frame([*names, *others])


def _others(design: Design) -> dict[str, Column]:
    """The outcome, exposure, weights and absorbed slopes, and the codes of effects and clusters."""
    roles, sample = design.roles, design.sample
    columns = {roles.outcome: design.observed}
    if design.offset:
        columns[roles.columns["exposure"]] = derive(np.exp, design.offset)
    if "weights" in roles.columns:
        columns[roles.columns["weights"]] = sample.sqrt_weights * sample.sqrt_weights
    for absorbed, effect in zip(roles.effects, sample.effects, strict=True):
        columns |= dict(zip(absorbed.slopes, effect.slopes, strict=True))
    for absorbed, effect in zip(roles.effects, sample.effects, strict=True):
        columns.setdefault(label(absorbed.term), effect.groups.codes)
    for term, groups in zip(roles.clusters, design.dependence.clusters, strict=True):
        columns.setdefault(label(term), groups.codes)
    return {str(name): column for name, column in columns.items()}
