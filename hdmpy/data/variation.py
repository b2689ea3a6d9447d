"""One look at the values of the outcomes, the targets and the kept terms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdmpy.arrays import NOTHING, Index
from hdmpy.data import moments
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset
from hdmpy.data.text import holdings
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, label
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import derive
from hdmpy.rows.summaries import Bounds
from hdmpy.rows.sums import block_extremes, together


def check_variation(
    roles: Roles, columns: Columns, dataset: Dataset, sample: Sample
) -> dict[int, tuple[float, float]]:
    """Refuse an outcome, target or kept term that is constant.

    Returns the values of those targets that have just two, by column.
    """
    terms = [term for term in roles.unpenalised_terms if _may_be_constant(term, columns, dataset)]
    outcomes = len(columns.names) + np.arange(len(roles.outcomes))
    checked = np.concatenate([outcomes, _first_columns(terms, columns)])
    main_effects = [
        term for term in (roles.endogenous | roles.treatments).values() if len(term) == 1
    ]
    targets = _first_columns(main_effects, columns)

    read = sample.unweighted.dense
    (negative_least, greatest), bounds = sample.rows.sum(
        together, derive(block_extremes, read(checked)), derive(Bounds.of, read(targets))
    )

    ranges = zip(-negative_least, greatest, strict=True)
    for outcome in roles.outcomes:
        least, greatest = next(ranges)
        if least == greatest:
            raise ValueError(f"The outcome {outcome!r} is constant on the rows used.")
    for term in terms:
        least, greatest = next(ranges) if len(columns.ids([term])) else (0, 0)
        if least == greatest:
            _check_constant(term, least, roles, dataset, sample)
    has_two = np.flatnonzero(np.isnan(bounds.between))
    return {int(targets[k]): (bounds.least[k], bounds.greatest[k]) for k in has_two}


def _may_be_constant(term: Term, columns: Columns, dataset: Dataset) -> bool:
    if not term:
        return False
    if len(columns.ids([term])) <= 1:
        return True
    return len(term) > 1 and not all(dataset.sum(moments.count_nonzero, own) for own in term)


def _first_columns(terms: Sequence[Term], columns: Columns) -> Index:
    return np.concatenate([NOTHING, *(columns.ids([term])[:1] for term in terms)])


def _check_constant(
    term: Term, value: float, roles: Roles, dataset: Dataset, sample: Sample
) -> None:
    """Unless it stands for the intercept, a constant term is usually a mistaken comparison."""
    factors = dataset.factors
    if value and not sample.has_constant:
        return
    # A list of controls from another program often brings its own column of ones.
    is_ones = label(term) in factors.table.plain and value == 1
    if is_ones and term in roles.kept and len(roles.kept) > 1:
        return
    names = factors.read_by(term).intersection(factors.table.position)
    labelled = sorted(names - factors.table.plain)
    shown = [holdings(name, pd.Series(dataset.sum(moments.labels, name))) for name in labelled]
    raise ValueError(" ".join([f"{label(term)!r} is constant on the rows used.", *shown]))
