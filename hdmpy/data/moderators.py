"""What a follow-up lets the effects vary with: groups of rows, or the columns of a formula."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index, without
from hdmpy.data.columns import Columns
from hdmpy.data.design import Design
from hdmpy.data.encodings import level_text
from hdmpy.data.prediction import Predictor, remember
from hdmpy.formula.coding import Block, blocks_of, codings_of
from hdmpy.formula.terms import label
from hdmpy.linalg.cross_products import CrossProducts
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.source import Reader
from hdmpy.linalg.variables import Variables
from hdmpy.messages import listing
from hdmpy.rows.column import Column, derive
from hdmpy.rows.groups import Groups

MOST_EFFECTS = 200  # Each takes passes over the rows, and a column in memory.


@dataclass(frozen=True, eq=False)
class Moderators:
    """A basis B, in which the effect on a row is B′β.

    Attributes
    ----------
    values : rows × names, unweighted.
    whitener : turns them into orthonormal columns, so that calendar years lose no precision.
    groups : if they are dummies, their groups.
    predictor : otherwise, what makes them from new data.
    """

    names: list[str]
    values: Column
    whitener: Array
    groups: Groups | None = None
    predictor: Predictor | None = None


def subgroups(design: Design) -> Moderators:
    """A dummy for each combination of labels that occurs."""
    term = tuple(dict.fromkeys(factor for term in design.roles.subgroups for factor in term))
    if not term:
        raise ValueError('group_effects takes the columns that hold the groups, as in "sex".')
    levels, groups = design.dataset.grouping(term)
    if not 1 < groups.count <= MOST_EFFECTS:
        raise ValueError(
            f"{label(term)} has {groups.count:,} value(s) on the rows used, and group_effects "
            f"takes from 2 to {MOST_EFFECTS}. For a continuous variable use conditional_effect."
        )
    names = [
        ":".join(map(_level, term, level if len(term) > 1 else [level], strict=True))
        for level in levels.index
    ]
    values = derive(_dummies, groups.codes, groups.count, width=groups.count)
    return Moderators(names, values, np.eye(groups.count), groups=groups)


def _level(factor: str, level: object) -> str:
    return f"{factor}[{level_text(level)}]"


def _dummies(codes: Index, count: int) -> Array:
    return np.equal.outer(np.arange(count), codes).T.astype(float)


def moderators(design: Design) -> Moderators:
    """The columns of a formula, with categoricals coded for full rank."""
    factors, terms = design.dataset.factors, sorted(design.roles.moderators, key=len)
    codings, taken = {}, set[Block]()
    for term in terms:
        blocks = [own for own in blocks_of(term, factors.is_categorical) if own not in taken]
        codings[term] = codings_of(term, blocks, list(filter(factors.has_contrast, term)))
        taken.update(blocks)
    columns = Columns([terms], factors)
    source = design.dataset.source(columns, [terms], codings)
    if not 0 < len(columns.names) <= MOST_EFFECTS:
        raise ValueError(
            f"The formula has {len(columns.names):,} columns, and conditional_effect takes from 1 "
            f"to {MOST_EFFECTS}."
        )
    values = Reader(source).dense(np.arange(len(columns.names)))
    predictor = Predictor(
        terms=terms,
        codings=codings,
        memory=remember(factors, terms),
        labels=columns.names,
        coef=np.eye(len(columns.names)),
        effects=(),
    )
    whitener = _whitener(design, values, columns.names)
    return Moderators(columns.names, values, whitener, predictor=predictor)


def _whitener(design: Design, values: Column, names: list[str]) -> Array:
    sample, ids = design.sample, np.arange(len(names))
    products = CrossProducts(sample.rows, sample.sqrt_weights)
    variables = Variables.computed(products, sample.sqrt_weights[:, None] * values, len(ids))
    spanning = Projection.of(products).extended(variables, ids)
    if len(dependent := without(ids, spanning.ids)):
        raise ValueError(
            f"{listing([names[k] for k in dependent])} is constant on the rows used, or a "
            "combination of the other terms. Leave it out."
        )
    return spanning.transform[spanning.positions(ids)]
