"""Checks and messages for models of zeros and ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hdmpy.arrays import NOTHING, Array
from hdmpy.data.design import Design
from hdmpy.inference.logit import Separation, log_odds
from hdmpy.messages import counted, listing

EVENTS_PER_CONTROL = 10  # Below this a logit's own bias outweighs that of omitted controls.


def rarer_rows(values: Array) -> int:
    """The number of zeros or of ones, whichever is less."""
    return int(min(values.sum(), (1 - values).sum()))


def most_controls(values: Array) -> int:
    """How many controls a logit of these zeros and ones can bear."""
    return rarer_rows(values) // EVENTS_PER_CONTROL


def as_binary(role: str, name: str, values: Array) -> Array:
    """A variable with two values as zeros and ones. The larger value is the one."""
    low, high = values.min(), values.max()
    if ((values != low) & (values != high)).any():
        raise ValueError(
            f"The {role} {name!r} must have two values, but has {len(np.unique(values)):,}. "
            f"Write, for instance, I({name} > 0)."
        )
    return (values == high).astype(float)


def check_no_effects(design: Design) -> None:
    if design.sample.effects:
        raise ValueError(
            "A logit cannot absorb fixed effects: with few rows in each, it is inconsistent. "
            'For a few large groups write keep="C(group)".'
        )


def for_logit(design: Design) -> Design:
    """Check the outcome, and set aside the rows that the kept terms predict perfectly."""
    name, outcome = design.roles.outcome, design.outcome
    if len(other := outcome[(outcome != 0) & (outcome != 1)]):
        raise ValueError(
            f"The outcome {name!r} must be 0 or 1, but takes values such as {other[0]:g}. "
            f"Write, for instance, I({name} == {outcome.max():g})."
        )
    check_no_effects(design)
    if not len(design.sample.kept):
        return design
    separated = log_odds(design.sample, outcome, NOTHING)[1]
    with explained(design, "the outcome"):
        if separated.rows.all():
            raise Separation(separated)
    return design.set_aside(separated)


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
            f"{counted(int(separated.rows.sum()), 'row')}, so there is no finite estimate. "
            "Leave out those terms or those rows."
        ) from None
