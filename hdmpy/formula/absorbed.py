"""Fixed effects in fixest's syntax."""

from collections.abc import Callable
from dataclasses import dataclass

from hdmpy.formula.syntax import split, split_subscript
from hdmpy.formula.terms import Term, Terms, key, label


@dataclass(frozen=True)
class Absorbed:
    """`id` is an intercept for each level, `id[t]` adds a slope, and `id[[t]]` is that alone."""

    term: Term
    slopes: tuple[str, ...] = ()
    has_intercept: bool = True

    def __str__(self) -> str:
        if not self.slopes:
            return label(self.term)
        inside = ", ".join(self.slopes)
        return label(self.term) + (f"[{inside}]" if self.has_intercept else f"[[{inside}]]")

    @property
    def labels(self) -> list[str]:
        """A name for each set of coefficients, as fixest gives them."""
        slopes = [f"{label(self.term)}[[{slope}]]" for slope in self.slopes]
        return [label(self.term), *slopes] if self.has_intercept else slopes


def parse_effects(
    text: str, groups_of: Callable[[str], Terms], column_of: Callable[[str], str]
) -> list[Absorbed]:
    """What follows |. `groups_of` expands a sum of groupings, and `column_of` reads one slope."""
    plain, sloped = [], []
    for _, summand in split(text, "+"):
        groups, inside = split_subscript(summand)
        if inside is None:
            plain.append(summand)
            continue
        is_slope_only = inside.startswith("[") and inside.endswith("]")
        variables = split(inside[1:-1] if is_slope_only else inside, ",")
        slopes = tuple(column_of(variable) for _, variable in variables)
        sloped += [Absorbed(t, slopes, not is_slope_only) for t in groups_of(groups).values()]

    merged = {k: Absorbed(term) for k, term in groups_of(" + ".join(plain)).items()}
    for effect in sloped:  # One factor's intercepts and slopes are eliminated together.
        known = merged.get(key(effect.term), effect)
        slopes = tuple(dict.fromkeys(known.slopes + effect.slopes))
        has_intercept = known.has_intercept or effect.has_intercept
        merged[key(effect.term)] = Absorbed(known.term, slopes, has_intercept)
    return list(merged.values())
