"""Checks and messages for variables of zeros and ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hdmpy.arrays import NOTHING, Array
from hdmpy.data.design import Design
from hdmpy.inference.glm import GLM, Separation
from hdmpy.messages import counted, listing
from hdmpy.rows.column import Column, derive
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import extremes
from hdmpy.solvers.families import LOGIT

EVENTS_PER_CONTROL = 10  # Below this a logit's own bias outweighs that of omitted controls.


def as_binary(rows: Rows, role: str, name: str, values: Column) -> tuple[Column, float]:
    """A variable with two values as zeros and ones, and the larger value, which is the one."""
    low, high = extremes(rows, values)
    if others := rows.sum(_first_other, values, low, high):
        raise ValueError(
            f"The {role} {name!r} must have two values, but has {low:g}, {others[0]:g} and "
            f"{high:g}. Write, for instance, I({name} > 0)."
        )
    return derive(np.asarray, values.equals(high), float), float(high)


def _first_other(values: Array, low: float, high: float) -> list[float]:
    return values[(values != low) & (values != high)][:1].tolist()


def check_no_effects(design: Design) -> None:
    if design.sample.effects:
        raise ValueError(
            "A logit cannot absorb fixed effects: with few rows in each, it is inconsistent. "
            'For a few large groups write keep="C(group)".'
        )


def for_logit(design: Design) -> tuple[Design, GLM]:
    """Check the outcome, and set aside the rows that the kept terms predict perfectly."""
    name, rows = design.roles.outcome, design.sample.rows
    if others := rows.sum(_first_other, design.observed, 0, 1):
        raise ValueError(
            f"The outcome {name!r} must be 0 or 1, but takes values such as {others[0]:g}. "
            f"Write, for instance, I({name} == {extremes(rows, design.observed)[1]:g})."
        )
    check_no_effects(design)
    model = GLM(LOGIT, design.sample, design.observed)
    if len(design.sample.kept):
        _, separated = model.fit(NOTHING)
        with explained(design, "the outcome"):
            if separated.count == rows.count:
                raise Separation(separated)
        design = design.set_aside(separated)
    return design, model.on(design.sample)


@contextmanager
def explained(design: Design, what: str) -> Iterator[None]:
    """Turn separation into a message that names the terms behind it."""
    try:
        yield
    except Separation as error:
        separated = error.separated
        names = design.label(np.array(list(dict.fromkeys(separated.culprits)), dtype=np.intp))
        raise ValueError(
            f"Separation: {listing(names)} can predict {what} perfectly on "
            f"{counted(separated.count, 'row')}, so there is no finite estimate. "
            "Leave out those terms or those rows."
        ) from None
