"""Checks and messages for binary variables, and for the outcomes of GLMs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hdmpy.arrays import NOTHING, Index
from hdmpy.data.design import Design
from hdmpy.inference.glm import GLM, Separation
from hdmpy.inference.regression import Collinear, Regression, with_targets
from hdmpy.linalg.sample import Sample
from hdmpy.messages import counted, listing
from hdmpy.rows.column import Column, derive
from hdmpy.rows.interface import Rows
from hdmpy.rows.summaries import Bounds
from hdmpy.rows.sums import total
from hdmpy.solvers.families import Family

EVENTS_PER_CONTROL = 10  # Below this a logit's own bias outweighs that of omitted controls.
LEAST_ROWS = 5  # For each fixed effect of a logit.
LEFT_OF_BIAS = 3  # In simulations with T rows for each, the correction leaves 3/T² of itself.
MOST_BIAS = 0.5  # In standard errors. It costs three points of coverage.


def as_binary(rows: Rows, role: str, name: str, values: Column) -> tuple[Column, float]:
    """A variable with two values as zeros and ones, and the larger value, which is the one."""
    bounds = rows.sum(Bounds.of, values)
    low, high = bounds.least, bounds.greatest
    if not bounds.are_all:
        raise ValueError(
            f"The {role} {name!r} must have two values, but has {low:g}, {bounds.between:g} and "
            f"{high:g}. Write, for instance, I({name} > 0)."
        )
    return derive(np.asarray, values.equals(high), float), float(high)


def for_glm(design: Design, family: Family, targets: Index = NOTHING) -> tuple[Design, GLM]:
    """Check the outcome, and set aside the rows that the unpenalised terms predict perfectly."""
    sample = design.sample
    _check_outcome(design, family)
    model = GLM(family, sample, design.observed, design.offset)
    if not (len(sample.kept) or len(targets) or sample.effects):
        return design, model
    with_targets(sample.unpenalised, sample.variables(targets), targets)
    _, separated = model.fit(targets)
    with explained(design, "the outcome"):
        if separated.count == sample.nobs:
            raise Separation(separated)
        rest = design.set_aside(separated)
        try:
            with_targets(rest.sample.unpenalised, rest.sample.variables(targets), targets)
        except Collinear:
            raise Separation(separated) from None
    return rest, model.after_fitting(targets, rest.sample)


def _check_outcome(design: Design, family: Family) -> None:
    name, rows = design.roles.outcome, design.sample.rows
    bounds = rows.sum(Bounds.of, design.observed)
    least, greatest = bounds.least, bounds.greatest
    others = [
        own for own in (bounds.between, least, greatest) if np.isfinite(own) and own not in (0, 1)
    ]
    if not family.has_units and others:
        raise ValueError(
            f"The outcome {name!r} must be 0 or 1, but takes values such as {others[0]:g}. "
            f"Write, for instance, I({name} == {greatest:g})."
        )
    if least < 0:
        count = counted(int(total(rows, design.observed < 0)), "row")
        raise ValueError(
            f"The outcome {name!r} is negative in {count}, as low as {least:g}. A Poisson model "
            "takes it in levels, which must be zero or more."
        )


def check_group_sizes(sample: Sample, regression: Regression) -> None:
    """Refuse a logit whose fixed effects leave a bias in its targets, or else in any slope."""
    if regression.correction is None:
        return
    rows_per_effect = sample.nobs / sample.absorbed.rank
    moves = np.abs(regression.correction) / np.sqrt(regression.cov.diagonal())
    largest = (moves[regression.targets] if len(regression.tested) else moves).max(initial=0)
    if rows_per_effect < LEAST_ROWS or largest * LEFT_OF_BIAS / rows_per_effect**2 > MOST_BIAS:
        raise ValueError(
            f"With {rows_per_effect:.1f} informative rows for each fixed effect, a logit's bias "
            "is too large to correct, and its interval would mislead. Absorb coarser effects, or "
            "fit a linear probability model."
        )


@contextmanager
def explained(design: Design, what: str) -> Iterator[None]:
    """Turn separation into a message that names the terms behind it."""
    try:
        yield
    except Separation as error:
        separated = error.separated
        names = design.label(np.array(list(dict.fromkeys(separated.culprits)), dtype=np.intp))
        names += design.effect_names(separated.guilty_effects)
        raise ValueError(
            f"Separation: {listing(names)} can predict {what} perfectly on "
            f"{counted(separated.count, 'row')}, so there is no finite estimate. "
            "Leave out those terms or those rows."
        ) from None
