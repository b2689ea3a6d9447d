"""Which of a target's values are set against which."""

from dataclasses import replace

import numpy as np

from hdmpy.data.design import Design
from hdmpy.data.encodings import Levels
from hdmpy.formula.terms import Term, written
from hdmpy.report.account import Lines

UNTREATED = {"control", "placebo", "untreated"}  # Labels that the user means as the base.


def compared_values(design: Design, most: int) -> Lines:
    """For the first targets, unless they are coded 0 and 1 or are continuous."""
    lines = []
    for term in _main_effects(design)[:most]:
        if len(design.columns.ids([term])) == 1:
            if values := _two_values(design, term):
                lines.append(("Treated", f"{term[0]} = {values[1]}, against {values[0]}"))
        elif levels := _default_levels(design, term):
            lines.append(("Base level", f"{term[0]} = {levels[0]!r}"))
    return lines


def base_warnings(design: Design) -> list[str]:
    """Labels sort by the alphabet, which often does not put the control group first."""
    warnings = []
    for term in _main_effects(design):
        levels = _default_levels(design, term)
        named = [level for level in levels if str(level).strip().lower() in UNTREATED]
        if named and named[0] != levels[0]:
            column = written((design.dataset.factors.variables(term[0])[0],))
            warnings.append(
                f"The effects are measured against {levels[0]!r}, the first level of {term[0]}. "
                f"To measure them against {named[0]!r}, write "
                f"C({column}, contr.treatment({named[0]!r}))."
            )
    return warnings


def _main_effects(design: Design) -> list[Term]:
    targets = design.roles.endogenous | design.roles.treatments
    return [term for term in targets.values() if len(term) == 1]


def _default_levels(design: Design, term: Term) -> list[object]:
    """Those of a categorical whose base is its first, since the user chose none."""
    factor = design.dataset.factors[term[0]]
    if not isinstance(factor, Levels) or factor.contrasts is not None:
        return []
    return factor.levels.tolist() if design.columns.codings[term][0][term[0]] else []


def _two_values(design: Design, term: Term) -> list[str]:
    """The untreated value and the treated one."""
    factor = design.dataset.factors[term[0]]
    if isinstance(factor, Levels) and len(factor.levels) == 2:
        is_reduced = design.columns.codings[term][0][term[0]]
        coded = replace(factor, codes=np.arange(2)).encode(is_reduced).vectors[0]
        return [repr(level) for level in factor.levels[coded.argsort()].tolist()]
    values = design.two_values.get(design.columns.ids([term]).item(), ())
    return [] if values == (0, 1) else [f"{value:g}" for value in values]
