"""Terms that are made from the outcome or from a target."""

from collections.abc import Iterable

from hdmpy.data.factors import Factors
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term, Terms, key, label, written
from hdmpy.messages import listing, warn


class Endogeneity:
    """Tells which factors are made from an endogenous variable on their own row."""

    def __init__(self, roles: Roles, factors: Factors) -> None:
        self._roles, self._factors = roles, factors
        exogenous = roles.instruments | roles.kept_instruments | roles.treatments
        exogenous = exogenous | roles.kept | roles.controls if roles.endogenous else {}
        self.factors = {term[0] for term in roles.endogenous if len(term) == 1}
        products = [term for term in roles.endogenous if len(term) > 1]
        # In [d:post ~ z:post], the factor that appears nowhere else is the endogenous one.
        elsewhere = {factor for term in exogenous for factor in term} if products else set()
        for term in products:
            if self.factors.isdisjoint(term):
                self.factors |= (set(term) - elsewhere) or set(term)
        self._columns = [self._reads([factor]) for factor in self.factors]

    def _reads(self, term: Iterable[str]) -> set[str]:
        return {name for factor in term for name in self._factors.variables(factor, lagged=False)}

    def taints(self, term: Term) -> bool:
        """For I(d / pop) to taint a term, that must read both columns: pop alone is exogenous."""
        reads = self._reads(term)
        return bool(self.factors & set(term)) or any(c and c <= reads for c in self._columns)

    def bracket_with(self, terms: list[Term]) -> str:
        """The bracket in which these terms are endogenous too."""
        roles = self._roles
        instruments = list((roles.kept_instruments | roles.instruments).values())[:3]
        moderators = [tuple(f for f in term if not self.taints((f,))) for term in terms]
        instruments += [tuple(dict.fromkeys(instruments[0] + m)) for m in moderators]
        left = " + ".join(dict.fromkeys(map(written, [*roles.endogenous.values(), *terms])))
        return f"[{left} ~ {' + '.join(dict.fromkeys(map(written, instruments)))}]"


def check_overlaps(roles: Roles, factors: Factors, compound: list[Term]) -> list[str]:
    """Refuse or point out terms that are made from the outcome or a target. Returns notes.

    `compound` holds at least the terms that are not plain columns.
    """
    for outcome in roles.outcomes:
        _check_outcome(outcome, roles, factors, compound)
    _check_moderators(roles, factors)
    if roles.endogenous:
        _check_endogenous(roles, factors, compound)
    targets = {term[0] for term in roles.treatments if len(term) == 1}
    candidates = [term for term in compound if key(term) in roles.controls]
    if mixed := _reading(factors, candidates, targets):
        note = (
            f"The candidates {listing(mixed, 3)} are made from a target, so its coefficient is not "
            "an average effect. Make them targets too, or leave them out."
        )
        warn(note)
        return [note]
    return []


def _reading(factors: Factors, terms: Iterable[Term], names: set[str]) -> list[str]:
    """The labels of the terms that read any of these columns on their own row."""
    terms = list(terms) if names else []
    distinct = {factor for term in terms for factor in term}
    readers = {f for f in distinct if names.intersection(factors.variables(f, lagged=False))}
    return [label(term) for term in terms if not readers.isdisjoint(term)]


def _check_moderators(roles: Roles, factors: Factors) -> None:
    if not (terms := roles.moderators + roles.subgroups):
        return
    results = [roles.outcome, *(t[0] for t in roles.treatments | roles.endogenous if len(t) == 1)]
    read = [factors.variables(factor, lagged=False) for factor in results]
    if guilty := _reading(factors, terms, {names[0] for names in read if len(names) == 1}):
        raise ValueError(
            f"{listing(guilty)} is made from the outcome or a target. Effects can be compared "
            "only by what the treatment cannot change."
        )


def _check_outcome(outcome: str, roles: Roles, factors: Factors, compound: list[Term]) -> None:
    read = factors.variables(outcome, lagged=False)
    own = set(read if len(read) == 1 and read[0] not in factors.table.matrices else [])
    regressors = [roles.controls, roles.instruments, roles.kept, roles.kept_instruments]
    regressors += [roles.treatments, roles.endogenous]
    guilty = [name for name in {outcome, *own} if any((name,) in t for t in regressors)]
    absorbed = [effect.term + effect.slopes for effect in roles.effects]
    if guilty := list(dict.fromkeys(guilty + _reading(factors, compound + absorbed, own))):
        raise ValueError(
            f"The outcome {outcome!r} is among the regressors: remove {listing(guilty)}."
        )


def _check_endogenous(roles: Roles, factors: Factors, compound: list[Term]) -> None:
    endogeneity = Endogeneity(roles, factors)
    bare = [(name,) for factor in endogeneity.factors for name in factors.variables(factor)]

    def tainted(role: Terms) -> list[Term]:
        suspects = dict.fromkeys(term for term in compound + bare if key(term) in role)
        return [term for term in suspects if endogeneity.taints(term)]

    if invalid := tainted(roles.instruments) + tainted(roles.kept_instruments):
        names = listing([label(term) for term in invalid])
        raise ValueError(f"The instruments {names} are made from an endogenous variable.")
    if invalid := tainted(roles.treatments) + tainted(roles.kept) + tainted(roles.controls):
        raise ValueError(
            f"{listing([label(term) for term in invalid])} is made from an endogenous variable, so "
            f"it is endogenous too. Leave it out, or write {endogeneity.bracket_with(invalid[:3])}"
            ", with an instrument for each."
        )
    slopes = [(slope,) for effect in roles.effects for slope in effect.slopes]
    if invalid := [term for term in slopes if endogeneity.taints(term)]:
        raise ValueError(
            f"The slopes on {label(invalid[0])} are endogenous: it cannot be absorbed."
        )
