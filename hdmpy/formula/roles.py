"""Which terms play which part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from hdmpy.formula.expressions import Code, compiled, looks_back
from hdmpy.formula.factors import Factors
from hdmpy.formula.syntax import Parts
from hdmpy.formula.terms import Expander, Term, Terms, key, label
from hdmpy.messages import listing, warn

Fragment: TypeAlias = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Roles:
    """The terms of each role. `controls` and `instruments` are the penalised ones.

    Attributes
    ----------
    columns : the single columns that keywords name, by keyword.
    """

    outcome: str
    controls: Terms
    instruments: Terms
    treatments: Terms
    endogenous: Terms
    kept_instruments: Terms
    kept: Terms
    included: Terms
    intercept: bool
    effects: list[Term]
    clusters: list[Term]
    columns: dict[str, str]

    @property
    def regressors(self) -> list[Terms]:
        """The terms that make columns, in the order in which those are numbered."""
        unpenalised = [self.treatments, self.endogenous, self.kept_instruments, self.kept]
        return [self.controls, self.instruments, *unpenalised, {(): ()} if self.intercept else {}]

    def reduced(self) -> dict[Term, frozenset[str]]:
        """For unpenalised terms, the factors whose base level another term already covers.

        A penalised categorical always offers all of its levels.
        """
        constant: Terms = {(): ()} if self.intercept or self.effects else {}
        always = (self.kept | self.treatments | self.endogenous | constant).keys()
        reduced = {}
        for terms, others in (
            (self.kept, {}),
            (self.kept_instruments, self.kept_instruments),
            (self.treatments | self.endogenous, self.controls),
        ):
            for term in terms.values():
                margins = {factor: key(tuple(f for f in term if f != factor)) for factor in term}
                reduced[term] = frozenset(
                    f for f, m in margins.items() if m in always or m in others
                )
        return reduced


def assign(
    parts: Parts,
    factors: Factors,
    treatment: Fragment,
    keep: Fragment,
    include: Fragment,
    cluster: Fragment,
    columns: dict[str, str | None],
) -> Roles:
    """Give each term its role, and `.` the columns that have none."""
    table = factors.table
    taken: set[str] = set()

    def dot() -> list[str]:
        names = [name for name in table.names if name not in taken]
        factors.swept.update(names)
        return names

    expand = Expander(table.nobs, dot)

    def terms_of(keyword: str, fragment: object) -> Terms:
        terms: Terms = {}
        for text in _fragments(keyword, fragment, table.nobs):
            terms |= {(text,): (text,)} if text in table else expand(text)
        terms.pop((), None)
        return terms

    def single(keyword: str, fragment: object) -> str:
        terms = list(terms_of(keyword, fragment))
        if len(terms) != 1 or len(terms[0]) != 1:
            raise ValueError(f"The {keyword} must be one column or expression, not {fragment!r}.")
        return terms[0][0]

    def variables(terms: Iterable[Term]) -> set[str]:
        return {name for term in terms for factor in term for name in factors.variables(factor)}

    def own_variables(terms: Terms) -> set[str]:
        """The variables of targets or instruments, but not those that only moderate them."""
        mains = variables(term for term in terms if len(term) == 1)
        return mains | variables(term for term in terms if not variables([term]) & mains)

    outcome = single("outcome", parts.outcome)
    named = {
        keyword: single(keyword, text) for keyword, text in columns.items() if text is not None
    }
    effects, clusters = terms_of("effects", parts.effects or None), terms_of("cluster", cluster)
    treatments = terms_of("treatment", treatment)
    endogenous = terms_of("endogenous", parts.endogenous or None)
    taken |= variables([(outcome, *named.values()), *effects, *clusters])
    taken |= own_variables(treatments) | own_variables(endogenous)

    instruments = terms_of("instruments", parts.instruments or None)
    instruments_dotted = bool(parts.instruments) and expand.dotted
    if not instruments_dotted:
        taken |= own_variables(instruments)
    kept, included = terms_of("keep", keep), terms_of("include", include)
    controls = expand(parts.controls)
    intercept = controls.pop((), None) is not None and not effects
    if instruments_dotted:
        if expand.dotted:
            raise ValueError("Use . for the controls or for the instruments, not for both.")
        taken |= variables(controls)
        instruments = terms_of("instruments", parts.instruments)
    elif expand.dotted:  # A column that the formula marks as categorical is not offered twice.
        marked = [term[0] for term in (controls | kept) if len(term) == 1 and type(term[0]) is Code]
        for name in {name for code in marked for name in compiled(code).labels.values()}:
            controls.pop((name,), None)
    variables(expand.removed)

    for first, second, what in (
        (endogenous, instruments, "endogenous and its own instrument"),
        (endogenous, treatments, "endogenous and an exogenous treatment"),
        (instruments, treatments, "an instrument and a treatment"),
        (instruments, controls, "an instrument and a control"),
        (kept | included, treatments | endogenous, "a target and a control in keep= or include="),
    ):
        if both := [label(term) for term in first if term in second]:
            raise ValueError(f"{listing(both)} cannot be both {what}. Give each term one role.")

    kept_instruments = {k: term for k, term in instruments.items() if k in kept}
    controls |= {k: term for k, term in included.items() if k not in instruments}
    for term in kept | treatments | endogenous:
        controls.pop(term, None)
        instruments.pop(term, None)
    kept = {k: term for k, term in kept.items() if k not in kept_instruments}
    return Roles(
        outcome,
        controls,
        instruments,
        treatments,
        endogenous,
        kept_instruments,
        kept,
        included,
        intercept,
        list(effects.values()),
        list(clusters.values()),
        named,
    )


def check_overlaps(roles: Roles, factors: Factors, compound: list[Term]) -> list[str]:
    """Refuse or point out terms that are made from the outcome or a target. Returns notes.

    `compound` holds at least the terms that are not plain columns.
    """
    read = [] if looks_back(roles.outcome) else factors.variables(roles.outcome)
    own = set(read if len(read) == 1 and read[0] not in factors.table.matrices else [])
    guilty = [
        name
        for name in {roles.outcome, *own}
        if any((name,) in terms for terms in roles.regressors)
    ]
    if guilty := list(dict.fromkeys(guilty + factors.reading(compound, own))):
        raise ValueError(
            f"The outcome {roles.outcome!r} is among the regressors: remove {listing(guilty)}."
        )

    def made_from(targets: Terms, among: Terms) -> list[str]:
        names = {term[0] for term in targets if len(term) == 1}
        return (
            factors.reading((term for term in compound if key(term) in among), names)
            if names
            else []
        )

    if invalid := made_from(roles.endogenous, roles.instruments | roles.kept_instruments):
        raise ValueError(
            f"The instruments {listing(invalid)} are made from an endogenous variable."
        )
    if mixed := made_from(roles.treatments | roles.endogenous, roles.controls):
        note = (
            f"The candidates {listing(mixed, 3)} are made from a target, so its coefficient is not "
            "an average effect. Make them targets too, or leave them out."
        )
        warn(note)
        return [note]
    return []


def _fragments(keyword: str, value: object, nobs: int) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str | int | np.integer):
        return [str(value)]
    if not isinstance(value, list | tuple | set | pd.Index | np.ndarray) or (
        # With as many items as rows, only distinct texts can be names.
        len(value) == nobs and len({item for item in value if isinstance(item, str)}) < nobs
    ):
        raise TypeError(
            f"{keyword}= takes column names or formula text, not the values themselves. "
            "Add them to the data and pass the name."
        )
    return [str(item) for item in (sorted(value) if isinstance(value, set) else value)]
