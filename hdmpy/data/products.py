"""Unpenalised terms made whole: full rank, and the lower-order terms that a target needs.

The coefficient of d:m is an interaction only if d and m are in the regression too. A Lasso cannot
be trusted to select them, so they are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from hdmpy.data import moments
from hdmpy.data.columns import Columns
from hdmpy.data.dataset import Dataset
from hdmpy.data.encodings import Levels
from hdmpy.data.factors import Factors
from hdmpy.data.overlaps import Endogeneity
from hdmpy.formula.coding import Block, Coding, blocks_of, codings_of
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, Terms, key, label, written
from hdmpy.linalg.fixed_effects import FixedEffect
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.row_order import RowOrder
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.linalg.source import Reader, Source
from hdmpy.rows.column import ONES
from hdmpy.rows.interface import Rows
from hdmpy.tolerances import ABSORBED

CONSTANT: Block = frozenset()
LEAST_SLACK = 1e-5  # Below this, what is left of a product would be rounding.


@dataclass(frozen=True, eq=False)
class Coded:
    """The roles once lower-order terms and lone instruments are kept.

    Attributes
    ----------
    codings : the columns of each unpenalised term.
    lower_order : the terms that were kept because a target is their product.
    parents : for a target or kept instrument, the others that span its lower-order terms.
    """

    roles: Roles
    codings: dict[Term, list[Coding]]
    lower_order: list[Term]
    parents: dict[Term, list[Term]]


def code_terms(roles: Roles, dataset: Dataset, effects: Sequence[FixedEffect]) -> Coded:
    factors = dataset.factors
    _check_ratios(roles, factors)
    coder = _Coder(roles, dataset, effects)
    targets = roles.treatments | roles.endogenous
    for term in sorted((roles.kept | targets).values(), key=len):
        coder.add(term, coder.target_blocks(term) if key(term) in targets else coder.blocks(term))

    lower = _lower_order_terms(targets, roles.kept)
    added = coder.keep_unspanned(lower)
    _check_exogenous(added, roles, factors)
    roles = replace(
        roles,
        kept=roles.kept | added,
        controls=_without(roles.controls, lower),
        included=_without(roles.included, lower),
        instruments=_without(roles.instruments, added),
        kept_instruments=_without(roles.kept_instruments, added),
    )

    for term in roles.kept_instruments.values():
        coder.add(term, coder.blocks(term))
    # With no instrument to spare there is nothing to select, and selection could only lose one.
    needed = sum(map(coder.width, roles.endogenous.values()))
    stays_penalised = not roles.included.keys().isdisjoint(roles.instruments)
    if 0 < len(roles.instruments) <= needed and not stays_penalised:
        for term in roles.instruments.values():
            coder.add(term, coder.blocks(term))
        instruments = roles.kept_instruments | roles.instruments
        if sum(map(coder.width, instruments.values())) <= needed:
            roles = replace(roles, instruments={}, kept_instruments=instruments)

    codings = {term: coder.codings[term] for term in roles.unpenalised_terms if term}
    parents = coder.parents(targets) | coder.parents(roles.kept_instruments)
    return Coded(roles, codings, list(added.values()), parents)


def product_slack(targets: list[Term], dataset: Dataset) -> float:
    """The share of a product target that is its own, if its factors lie far from zero.

    The rest is a blend of its lower-order terms, which must not be taken for collinearity.
    """

    def share(factor: str) -> float:
        value = dataset.factors[factor]
        if isinstance(value, Levels) or len(value.labels) != 1:
            return 1.0
        total, squares = dataset.sum(moments.sums, factor)
        return float(np.sqrt(max(1 - total**2 / (dataset.nobs * squares), 0))) if squares else 1.0

    shares = [prod(map(share, term)) for term in targets if len(term) > 1]
    return max(min(shares, default=1.0), LEAST_SLACK)


class _Coder:
    """Hands out blocks to terms, one after another."""

    def __init__(self, roles: Roles, dataset: Dataset, effects: Sequence[FixedEffect]) -> None:
        self._roles, self._factors = roles, dataset.factors
        self._dataset, self._effects = dataset, effects
        self.codings: dict[Term, list[Coding]] = {}
        self._blocks: dict[Term, list[Block]] = {}
        has_constant = roles.intercept or any(effect.has_intercept for effect in effects)
        self._taken = {CONSTANT} if has_constant else set()

    def _contrasted(self, term: Term) -> list[str]:
        """The factors for which the user chose a base level or another contrast."""
        return [factor for factor in term if self._factors.has_contrast(factor)]

    def blocks(self, term: Term) -> list[Block]:
        """The term's blocks that neither an earlier term nor the fixed effects span."""
        *lower, whole = blocks_of(term, self._factors.is_categorical)
        lower = [block for block in lower if block not in self._taken]
        if CONSTANT in lower and self._contrasted(term):
            raise ValueError(
                f"The contrast in {label(term)} needs the intercept. Leave out the contrast, or -1."
            )
        if self._effects:
            lower = [b for b in lower if not self._is_spanned(self._coded(term, [b]), self._fixed)]
        return [*lower, whole]

    def target_blocks(self, term: Term) -> list[Block]:
        """d:g is one slope for each level of g. Beside d, or the target g, it is differences."""
        numeric = blocks_of(term, self._factors.is_categorical)[0]
        is_moderated = any((factor,) in self._roles.treatments for factor in set(term) - numeric)
        is_beside = numeric in self._taken or key(tuple(numeric)) in self._roles.controls
        if is_beside or (numeric and is_moderated):
            return [frozenset(term)]
        return [block for block in self.blocks(term) if block.issuperset(self._contrasted(term))]

    def _coded(self, term: Term, blocks: list[Block]) -> dict[Term, list[Coding]]:
        return {term: codings_of(term, blocks, self._contrasted(term))}

    def add(self, term: Term, blocks: list[Block]) -> None:
        self.codings |= self._coded(term, blocks)
        self._blocks[term] = blocks
        self._taken.update(blocks)

    def keep_unspanned(self, terms: Terms) -> Terms:
        """Add those of the terms that the targets, kept terms and fixed effects do not span."""
        terms = {k: term for k, term in terms.items() if frozenset(term) not in self._taken}
        if not terms:
            return {}
        spanning, added = self._projection(self.codings), {}
        for k, term in terms.items():
            blocks = self.blocks(term)
            if not self._is_spanned(self._coded(term, blocks), by=spanning):
                self.add(term, blocks)
                added[k] = term
        return added

    def _columns(self, groups: list[list[Term]], codings: dict[Term, list[Coding]]) -> Source:
        return self._dataset.source(Columns(groups, self._factors), groups, codings)

    @cached_property
    def _rows(self) -> Rows:
        return self._dataset.rows(width=sum(map(len, self._roles.regressors)))

    def _projection(self, codings: dict[Term, list[Coding]]) -> Projection:
        """The projection on the fixed effects, the intercept and these terms, without weights."""
        constant: list[Term] = [()] if self._roles.intercept else []
        columns = self._columns([constant, list(codings)], codings)
        sample = Sample(
            rows=self._rows,
            source=columns,
            score_variance=ScoreVariance.independent(self._rows),
            order=RowOrder(self._rows, columns, ONES),
            effects=self._effects,
            intercept=np.arange(len(constant)),
        )
        return sample.controlling(np.arange(sample.width))

    @cached_property
    def _fixed(self) -> Projection:
        return self._projection({})

    def _is_spanned(self, codings: dict[Term, list[Coding]], by: Projection) -> bool:
        """One random blend of the columns stands for all of them."""
        columns = self._columns([list(codings)], codings)
        mix = np.random.default_rng(0).uniform(1, 2, (len(columns.is_sparse), 1))
        blend = by.purge(Reader(columns).combine(mix), 1)
        return bool(blend.norms[0] <= ABSORBED * blend.spreads[0])

    def width(self, term: Term) -> int:
        def count(factor: str, reduced: bool) -> int:
            value = self._factors[factor]
            return len(value.levels) - reduced if isinstance(value, Levels) else len(value.labels)

        return sum(prod(count(*item) for item in coding.items()) for coding in self.codings[term])

    def parents(self, terms: Terms) -> dict[Term, list[Term]]:
        order = [term for term in self._blocks if key(term) in terms]
        return {
            term: found
            for k, term in enumerate(order)
            if len(term) > 1
            and (found := [t for t in order[:k] if any(b < set(term) for b in self._blocks[t])])
        }


def _lower_order_terms(targets: Terms, kept: Terms) -> Terms:
    lower = {
        key(some): some
        for term in targets.values()
        for size in range(1, len(term))
        for some in combinations(term, size)
    }
    return {k: lower[k] for k in sorted(lower, key=len) if k not in targets and k not in kept}


def _without(terms: Terms, unwanted: Terms) -> Terms:
    return {k: term for k, term in terms.items() if k not in unwanted} if unwanted else terms


def _check_exogenous(added: Terms, roles: Roles, factors: Factors) -> None:
    """A lower-order term can be kept only if it is exogenous, and no instrument is lost by it."""
    if not (added and roles.endogenous):
        return
    endogeneity = Endogeneity(roles, factors)
    if missing := [term for term in added.values() if endogeneity.taints(term)]:
        raise ValueError(
            f"The products among the targets need {label(missing[0])} beside them, and it is "
            f"endogenous. Write {endogeneity.bracket_with(missing)}, with an instrument for each, "
            "or I(a * b) for a product without its parts."
        )
    for k, term in _lower_order_terms(roles.treatments, {}).items():
        if k in added and k in roles.instruments | roles.kept_instruments:
            raise ValueError(
                f"{label(term)} cannot be both an instrument and part of a treatment. "
                "Write I(a * b) for a product without its parts."
            )


def _check_ratios(roles: Roles, factors: Factors) -> None:
    for above, below in roles.ratios:
        if not any(map(factors.is_categorical, above + below)):
            above_text, below_text = written(above), written(below)
            raise ValueError(
                f"In a formula, / nests terms. For the ratio write I({above_text} / {below_text}); "
                f"for the nesting write {above_text} + {above_text}:{below_text}."
            )
