"""Checks and messages for models of zeros and ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hdmpy.arrays import Array, Index, squares
from hdmpy.formula.design import Design
from hdmpy.messages import listing
from hdmpy.solver.logistic import Separation

EVENTS_PER_CONTROL = 10  # Below this a logit's own bias outweighs that of omitted controls.


def most_controls(values: Array) -> int:
    """How many controls a logit of these zeros and ones can bear."""
    return int(min(values.sum(), (1 - values).sum())) // EVENTS_PER_CONTROL


def check_binary(role: str, name: str, values: Array) -> None:
    other = values[(values != 0) & (values != 1)]
    if len(other):
        raise ValueError(
            f"The {role} {name!r} must be 0 or 1, but takes values such as {other[0]:g}. "
            f"Write, for instance, I({name} > 0)."
        )
    if values.min() == values.max():
        raise ValueError(f"The {role} {name!r} is constant on the rows used.")


def check_no_effects(design: Design) -> None:
    if design.sample.effects:
        raise ValueError(
            "A logit cannot absorb fixed effects: with few rows in each, it is inconsistent. "
            'For a few large groups write keep="C(group)".'
        )


def check_logit(design: Design) -> None:
    check_binary("outcome", design.roles.outcome, design.outcome)
    check_no_effects(design)


@contextmanager
def explained(design: Design, chosen: Index, what: str) -> Iterator[None]:
    """Turn separation into a message that names the terms behind it."""
    try:
        yield
    except Separation as error:
        sample = design.sample
        span = sample.widen(sample.span, chosen)
        ids = span.ids[~np.isin(span.ids, sample.intercept)]
        if len(error.move) == sample.nobs:
            sizes = np.sqrt(squares(sample.absorbed.residual(sample.dense(ids))))
            sizes *= np.abs(span.fit(sample.root * error.move)[0][span.positions(ids)])
            ids = ids[(-sizes).argsort()[: (sizes > 1e-3 * sizes.max(initial=0)).sum()]]
        raise ValueError(
            f"Separation: {listing(design.label(ids))} can predict {what} perfectly on some rows, "
            "so the logit has no finite estimate. Leave out those terms or those rows."
        ) from None
