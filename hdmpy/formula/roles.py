"""Which terms play which part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hdmpy.formula.absorbed import Absorbed, parse_effects
from hdmpy.formula.expressions import Code, normalise
from hdmpy.formula.schema import Scope
from hdmpy.formula.syntax import Parts, outer_signs, split
from hdmpy.formula.terms import Expander, Term, Terms, key, label, written
from hdmpy.messages import listing

type Fragment = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Roles:
    """The terms of each role. `controls` and `instruments` are the penalised ones.

    Attributes
    ----------
    outcome, outcomes, named_outcomes : the one in hand; those that a row must have; and all that
        the formula names.
    dummied : the fixed effects that stand among the kept terms, as dummies.
    moderators, subgroups : what a follow-up lets the effects vary with. No Lasso sees them.
    columns : the single columns that keywords name, by keyword.
    left_out : the columns that `.` passed over because a target or instrument is made from them.
    ratios : the factors on both sides of each / among the targets.
    """

    outcome: str
    outcomes: list[str]
    named_outcomes: list[str]
    controls: Terms
    instruments: Terms
    treatments: Terms
    endogenous: Terms
    kept_instruments: Terms
    kept: Terms
    included: Terms
    intercept: bool
    effects: list[Absorbed]
    clusters: list[Term]
    columns: dict[str, str]
    left_out: list[str]
    ratios: list[tuple[Term, Term]]
    moderators: list[Term]
    subgroups: list[Term]
    dummied: Sequence[Absorbed] = ()

    @property
    def regressors(self) -> list[list[Term]]:
        """The terms that make columns, in the order in which those are numbered."""
        unpenalised = [self.treatments, self.endogenous, self.kept_instruments, self.kept]
        roles = [self.controls, self.instruments, *unpenalised]
        return [*(list(terms.values()) for terms in roles), [()] if self.intercept else []]

    def offers(self, term: Term) -> bool:
        return term in self.controls or term in self.instruments

    @property
    def unpenalised_terms(self) -> list[Term]:
        return [term for terms in self.regressors[2:] for term in terms]

    @property
    def all_effects(self) -> list[Absorbed]:
        """The fixed effects, whether absorbed or dummied."""
        return [*self.effects, *self.dummied]

    @property
    def grouping_terms(self) -> list[Term]:
        """All that a row needs besides its regressors. One without a cohort is never treated."""
        absorbed = [effect.term + effect.slopes for effect in self.effects]
        single = (*self.outcomes, *(own for word, own in self.columns.items() if word != "cohort"))
        return [single, *absorbed, *self.clusters, *self.moderators, *self.subgroups]


class _Reader:
    """Reads the formula's parts and the keywords. `.` is whatever is not yet taken."""

    def __init__(self, factors: Scope) -> None:
        self.factors, self.table = factors, factors.table
        self.taken: set[str] = set()
        self.expand = Expander(self.table, self._dot)

    def _dot(self) -> list[str]:
        names = [name for name in self.table.names if name not in self.taken]
        self.factors.swept.update(names)
        return names

    def terms(self, keyword: str, fragment: object, grouping: bool = False) -> Terms:
        terms: Terms = {}
        for text in _fragments(keyword, fragment, self.table.nobs):
            if text in self.table:
                terms[text,] = (text,)
            elif text.strip() not in ("", "0", "1"):
                terms |= self.expand.keyword(text, grouping)
        return terms

    def single(self, keyword: str, fragment: object) -> str:
        """One column. The outcome, the weights and the exposure may be plain arithmetic."""
        texts = _fragments(keyword, fragment, self.table.nobs)
        if len(texts) == 1 and texts[0] not in self.table and (signs := outer_signs(texts[0])):
            # A sum of outcomes, or of panels, may well mean several.
            if keyword in ("weights", "exposure") or (
                keyword == "outcome" and not signs & {"+", ":"}
            ):
                return normalise(f"I({texts[0]})")
        elif len(terms := list(self.terms(keyword, texts))) == 1 and len(terms[0]) == 1:
            return terms[0][0]
        raise ValueError(
            f"The {keyword} must be one column or expression, not {fragment!r}. "
            "Put arithmetic inside I(...)."
        )

    def outcomes(self, text: str) -> list[str]:
        """The columns or calls that + joins, or else the one outcome."""
        texts = [own for _, own in split(text, "+")]
        if text in self.table or len(texts) == 1 or any(map(outer_signs, texts)):
            return [self.single("outcome", text)]
        outcomes = [self.single("outcome", own) for own in texts]
        if len(set(outcomes)) < len(outcomes):
            raise ValueError(f"An outcome is named twice in {text!r}.")
        return outcomes

    def variables(self, terms: Iterable[Term]) -> set[str]:
        plain, found = self.table.plain, set()
        for term in terms:
            for factor in term:
                is_plain = type(factor) is str and factor in plain
                found.update([factor] if is_plain else self.factors.variables(factor))
        return found

    def own_variables(self, terms: Terms) -> set[str]:
        """The variables of targets or instruments, but not those that only moderate them."""
        mains = self.variables(term for term in terms if len(term) == 1)
        return mains | self.variables(term for term in terms if not self.variables([term]) & mains)


def assign(
    parts: Parts,
    factors: Scope,
    treatment: Fragment,
    keep: Fragment,
    include: Fragment,
    cluster: Fragment,
    columns: dict[str, str | None],
    moderators: str | None = None,
    subgroups: Fragment = None,
) -> Roles:
    """Give each term its role, and `.` the columns that have none."""
    read = _Reader(factors)
    expand = read.expand
    outcomes = read.outcomes(parts.outcome)
    named = {word: read.single(word, text) for word, text in columns.items() if text is not None}
    read.taken |= read.variables([(*outcomes, *named.values())])
    effects = parse_effects(
        parts.effects,
        groups_of=lambda text: read.terms("effects", text, grouping=True),
        column_of=lambda text: read.single("slope variable", text),
    )
    clusters = read.terms("cluster", cluster, grouping=True)
    if cluster is not None and not clusters and _fragments("cluster", cluster, 0):
        raise ValueError(f"cluster= takes one or two columns, not {cluster!r}.")
    read.taken |= read.variables([*(effect.term + effect.slopes for effect in effects), *clusters])

    expand.nested.clear()
    treatments = read.terms("treatment", treatment)
    endogenous = read.terms("endogenous", parts.endogenous)
    ratios = list(expand.nested)
    sources = read.own_variables(treatments) | read.own_variables(endogenous)
    passed_over = sources - read.taken
    read.taken |= sources

    expand.dotted = False
    instruments = read.terms("instruments", parts.instruments)
    instruments_dotted, expand.dotted = expand.dotted, False
    if not instruments_dotted:
        passed_over |= read.own_variables(instruments) - read.taken
        read.taken |= passed_over
    kept, included = read.terms("keep", keep), read.terms("include", include)
    controls = expand.formula(parts.controls)
    has_intercept = controls.pop((), None) is not None
    if instruments_dotted:
        if expand.dotted:
            raise ValueError("Use . for the controls or for the instruments, not for both.")
        # No column that has a role, even as part of a term, is an excluded instrument by default.
        read.taken |= read.variables([*controls, *kept, *included, *treatments, *endogenous])
        instruments = read.terms("instruments", parts.instruments)
    _offer_once(instruments if instruments_dotted else controls, kept, factors)
    read.variables(expand.removed)

    if parts.endogenous and not (endogenous and instruments):
        raise ValueError("The bracket needs terms on both sides, as in [d ~ z1 + z2].")
    _check_one_role(endogenous, instruments, "endogenous and its own instrument")
    _check_one_role(endogenous, treatments, "endogenous and an exogenous treatment")
    _check_one_role(instruments, treatments, "an instrument and a treatment")
    _check_one_role(instruments, controls, "an instrument and a control")
    targets = treatments | endogenous
    _check_one_role(kept | included, targets, "a target and a control in keep= or include=")

    kept_instruments = {k: term for k, term in instruments.items() if k in kept}
    controls |= {k: term for k, term in included.items() if k not in instruments}
    for term in kept | targets:
        controls.pop(term, None)
        instruments.pop(term, None)
    return Roles(
        outcome=outcomes[0],
        outcomes=outcomes,
        named_outcomes=outcomes,
        controls=controls,
        instruments=instruments,
        treatments=treatments,
        endogenous=endogenous,
        kept_instruments=kept_instruments,
        kept={k: term for k, term in kept.items() if k not in kept_instruments},
        included=included,
        intercept=has_intercept and not any(effect.has_intercept for effect in effects),
        effects=effects,
        clusters=list(clusters.values()),
        columns=named,
        left_out=sorted(passed_over) if factors.swept else [],
        ratios=ratios,
        moderators=list(expand.formula(moderators).values()) if moderators else [],
        subgroups=list(read.terms("groups", subgroups, grouping=True).values()),
    )


def with_dummies(roles: Roles) -> Roles:
    """The same model, with its fixed effects kept as dummies and not absorbed."""
    kept = dict(roles.kept)
    for effect in roles.effects:
        dummies = tuple(normalise(f"C({written((factor,))})") for factor in effect.term)
        terms = [dummies] if effect.has_intercept else []
        kept |= {key(term): term for term in [*terms, *((*dummies, own) for own in effect.slopes)]}
    controls = {k: term for k, term in roles.controls.items() if k not in kept}
    intercept = roles.intercept or any(effect.has_intercept for effect in roles.effects)
    return replace(
        roles, controls=controls, kept=kept, intercept=intercept, effects=[], dummied=roles.effects
    )


def _offer_once(candidates: Terms, kept: Terms, factors: Scope) -> None:
    """Where `.` brought in a column that is also marked C(), leave only the dummies."""
    if not factors.swept:
        return
    for term in [term for term in candidates | kept if len(term) == 1 and type(term[0]) is Code]:
        for name in factors.categorised(term[0]):
            candidates.pop((name,), None)


def _check_one_role(first: Terms, second: Terms, what: str) -> None:
    if both := [label(term) for term in first if term in second]:
        raise ValueError(f"{listing(both)} cannot be both {what}. Give each term one role.")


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
