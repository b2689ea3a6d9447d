"""Effects by group, and along moderators."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.data.factors import Factors
from hdmpy.data.moderators import Moderators, moderators, subgroups
from hdmpy.data.prediction import Predictor
from hdmpy.data.table import Table
from hdmpy.effects.comparison import Recipe
from hdmpy.effects.fit import EffectFit
from hdmpy.effects.generalised_linear import GLMEffects
from hdmpy.effects.heterogeneity import effect_names, varying_effects
from hdmpy.inference import student
from hdmpy.inference.joint import largest_along
from hdmpy.messages import check_between, check_count, listing, warn
from hdmpy.report import facts, verdicts
from hdmpy.report.account import Lines
from hdmpy.report.plots import plot_curves
from hdmpy.results.base import Result
from hdmpy.results.estimates import labelled
from hdmpy.rows.sums import extremes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS = 100  # On a plotted curve.
TAIL = 0.01  # It leaves out this share of the rows at each end, where bands dwarf the rest.
BINS = 2**14  # Those ends are found from a histogram, which needs no sort.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConditionalEffect(Result):
    """The best linear predictor B′β of the effect, with `params` as β."""

    _targets: list[str]
    _basis: Predictor
    _variables: list[str]
    _range: tuple[str, float, float] | None

    def _contrasts(self, new: Any, term: str | None) -> tuple[Array, pd.Index]:
        """Rows × coefficients: what turns those into each row's effect."""
        if new is None or is_dask_dataframe(new):
            raise ValueError("Pass the moderators' values as a DataFrame in memory.")
        values, index = self._basis.values(new)
        is_wanted = np.arange(len(self._targets)) == target_place(self._targets, term)
        return np.kron(is_wanted, values), index

    def predict(self, new: Any = None, term: str | None = None) -> pd.Series:
        """The effect at each row of `new`. With several targets, `term` names one."""
        contrasts, index = self._contrasts(new, term)
        return pd.Series(contrasts @ self._coef, index)

    def bands(
        self,
        new: Any,
        alpha: float = 0.05,
        term: str | None = None,
        draws: int = 50_000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The effect at each row of `new`, its interval, and a band that covers all the rows."""
        check_between("alpha", alpha, 0, 1)
        check_count("draws", draws, 100)
        (contrasts, index), cov, df = self._contrasts(new, term), self._testable(), self._df.min()
        estimate = contrasts @ self._coef
        error = np.sqrt(np.einsum("ij,ij->i", contrasts @ cov, contrasts).clip(0))
        largest = largest_along(contrasts[error > 0], cov, df, draws, seed)
        pointwise = student.critical(df, alpha / 2)
        uniform = max(np.quantile(largest, 1 - alpha), pointwise)
        columns = {
            "estimate": estimate,
            "std_error": error,
            "conf_low": estimate - pointwise * error,
            "conf_high": estimate + pointwise * error,
            "band_low": estimate - uniform * error,
            "band_high": estimate + uniform * error,
        }
        return pd.DataFrame(columns, index)

    def plot(  # type: ignore[override]
        self, new: Any = None, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the effect against a moderator, with its intervals and its uniform band.

        The curve runs from its 1st to its 99th percentile, or over `new`. With several moderators,
        pass `new`, in which one of them varies. Without it, their coefficients are plotted.
        """
        if new is None and self._range is None:
            return self.coefplot(alpha, ax, terms=self._names, joint=True)
        if new is None and self._range:
            new = {self._range[0]: np.linspace(*self._range[1:], POINTS)}
        table = Table(new)
        varying = [name for name in self._variables if table.labels(name).nunique() > 1]
        if len(varying) != 1:
            raise ValueError(f"Just one moderator must vary in the new data, not {len(varying)}.")
        x = table.labels(varying[0]).rename(varying[0])
        curves = {term: self.bands(new, alpha, term) for term in self._targets}
        return plot_curves(x, curves, alpha, ax)


def target_place(targets: list[str], term: str | None) -> int:
    if term is None and len(targets) == 1:
        return 0
    if term not in targets:
        raise ValueError(f"Name one target as term=. They are {listing(targets)}.")
    return targets.index(term)


def group_effects(recipe: Recipe, options: Any, design: Design) -> Result:
    basis = subgroups(design)
    result = Result(**_fields(recipe(design, options), basis, "Effects by group"))
    assert basis.groups
    sizes = [
        f"{name}: {size:,}" for name, size in zip(basis.names, basis.groups.sizes, strict=True)
    ]
    lines = [("Group sizes", listing(sizes, facts.MOST_LISTED))]
    differences = np.diff(np.eye(len(sizes)), axis=0)
    restrictions = np.kron(np.eye(len(result.params) // len(sizes)), differences)
    return _with_test(result, lines, restrictions, "all groups have the same effect")


def conditional_effect(recipe: Recipe, options: Any, design: Design) -> ConditionalEffect:
    basis, fit = moderators(design), recipe(design, options)
    variables = sorted(design.dataset.factors.read_by(*design.roles.moderators))
    assert basis.predictor
    result = ConditionalEffect(
        **_fields(fit, basis, "Best linear predictor of the effect"),
        _targets=design.label(fit.targets),
        _basis=basis.predictor,
        _variables=variables,
        _range=_range(design, variables),
    )
    is_slope = np.tile([name != "Intercept" for name in basis.names], len(fit.targets))
    if is_slope.all() or not is_slope.any():
        return result
    return _with_test(result, [], np.eye(len(is_slope))[is_slope], "the effect is constant")


def _range(design: Design, variables: list[str]) -> tuple[str, float, float] | None:
    """That of the moderator without its tails, if there is only one and it is a number."""
    factors = design.dataset.factors
    is_categorical = any(
        factors.is_categorical(f) for term in design.roles.moderators for f in term
    )
    if len(variables) != 1 or is_categorical or variables[0] not in factors.table.plain:
        return None
    column = design.dataset.column(Factors.vector, variables[0], "moderator")
    least, greatest = extremes(design.sample.rows, column)
    edges = np.linspace(least, greatest, BINS + 1)
    shares = design.sample.rows.sum(_counts, column, edges).cumsum() / design.sample.nobs
    first, last = shares.searchsorted([TAIL, 1 - TAIL])
    return variables[0], edges[first], edges[last + 1]


def _counts(values: Array, edges: Array) -> Array:
    return np.histogram(values, edges)[0]


def _fields(fit: EffectFit, basis: Moderators, title: str) -> dict[str, Any]:
    if not fit.reported.is_identified:
        raise ValueError("The overall effect is not identified, so nor is how it varies.")
    estimate, names = varying_effects(fit, basis), effect_names(fit, basis)
    design = fit.design if fit.learned else estimate.design or fit.design
    notes, warnings = verdicts.precision_notes(estimate, names, fit.covariance)
    for warning in warnings:
        warn(warning)
    account = facts.account(
        design,
        title=f"{title}: {listing(design.label(fit.targets), 2)}",
        facts=facts.describe_design(design, "", fit.covariance.singletons),
        selected=len(fit.controls),
        instruments=len(fit.instruments),
        covariance=fit.covariance,
        precision=estimate.precision,
        notes=notes,
    )
    if isinstance(fit, GLMEffects):
        account = replace(account, ratio=facts.RATIOS[fit.model.family.name])
    fields = labelled(names, estimate, fit.uses_t(estimate))
    return fields | {"nobs": design.sample.nobs, "_account": account, "_equation": None}


def _with_test[OwnResult: Result](
    result: OwnResult, lines: Lines, restrictions: Array, null: str
) -> OwnResult:
    try:
        text = f"p = {result.wald_test(restrictions).pvalue:.3f} that {null}"
    except ValueError:
        text = "too few clusters to test it"
    return replace(
        result, _account=replace(result._account, findings=[*lines, ("Heterogeneity", text)])
    )
