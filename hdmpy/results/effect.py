"""Results of treatment-effect estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context

from hdmpy.arrays import Array
from hdmpy.effects.comparison import Row
from hdmpy.effects.fit import LearnerFit
from hdmpy.inference.instruments import Test
from hdmpy.messages import check_between, check_used
from hdmpy.report.plots import plot_sensitivity
from hdmpy.results.base import Refittable, Result
from hdmpy.results.estimates import Estimates, labelled
from hdmpy.results.heterogeneity import ConditionalEffect, target_place
from hdmpy.results.omitted import OmittedVariableBounds
from hdmpy.results.overlap import Overlap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STRENGTHS = (1, 2, 3)


@dataclass(frozen=True, eq=False)
class Safeguard:
    """What the safeguard found.

    Attributes
    ----------
    triggered : bool
        Whether the result differs from the published estimator's.
    reason : str
        Why, or why not, in plain words.
    promise : str
        When the intervals cover: whatever the controls' effects, or only if few matter.
    published : Result
        The published estimator's result, either way.
    all_controls : Result or None
        The estimate with all candidate controls, if they fit and the safeguard is on.
    added_controls, added_instruments : list of str
        What it added to the selected ones.
    """

    triggered: bool
    reason: str
    promise: str
    published: Result
    all_controls: Result | None
    added_controls: list[str]
    added_instruments: list[str]


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The published estimator at multiples of the penalty.

    Attributes
    ----------
    table : pandas.DataFrame
        By multiple and term: the estimate, its interval and the numbers selected.
    reported : pandas.DataFrame
        By term, the fit's own estimate and interval. The safeguard may have changed them.
    """

    table: pd.DataFrame
    reported: pd.DataFrame

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each estimate and its interval against the multiple, beside the reported one."""
        return plot_sensitivity(self.table, self.reported, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table.to_html()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectResult(Refittable):
    """Treatment effects. `params` holds only the targets, since only their inference is valid.

    Attributes
    ----------
    controls : list of str
        The controls behind the reported estimate: kept, selected, or added by the safeguard.
    selected_controls, selected_instruments : list of str
        The candidates that the Lassos selected or ``include=`` named; instruments also list the
        kept ones.
    selections : dict
        What each Lasso selected.
    regressions : dict
        The whole final regression behind each target.
    safeguard : Safeguard
    identified : bool
        False if no usable instrument was found; the estimates are then NaN.
    first_stage_regressions : dict
        Each endogenous variable's regression on the instruments and controls.
    overidentification : Test or None
        Hansen's J test, or Sargan's under ``cov_type="nonrobust"``.
    overlap : Overlap or None
        For `telasso`.
    """

    controls: list[str]
    selected_controls: list[str]
    selected_instruments: list[str] = field(default_factory=list)
    selections: dict[str, list[str]]
    regressions: dict[str, Estimates]
    safeguard: Safeguard
    identified: bool
    first_stage_regressions: dict[str, Estimates] = field(default_factory=dict)
    overidentification: Test | None = None
    overlap: Overlap | None = None
    _lassos: dict[str, dict[str, Any]]
    _learners: dict[str, LearnerFit]

    @property
    def regression(self) -> Estimates | None:
        """The whole final regression, if there is just one. Its controls' tests are not valid."""
        distinct = {id(regression): regression for regression in self.regressions.values()}
        return distinct.popitem()[1] if len(distinct) == 1 else None

    @property
    def lassos(self) -> pd.DataFrame:
        """Each Lasso's candidates, selected, lambda, sigma, n_iter and converged."""
        return pd.DataFrame.from_dict(self._lassos, orient="index")

    @property
    def first_stage(self) -> pd.DataFrame | None:
        """None, unless this is an `IVResult`."""
        return None

    @property
    def learners(self) -> pd.DataFrame:
        """With ``learner=``, each one's name, and its rmse and rsquared on rows it did not see."""
        return pd.DataFrame(list(map(asdict, self._learners.values())), list(self._learners))

    def marginal_effects(self, data: Any = None) -> Result:
        """Each target's average effect on the mean of a logit or a Poisson model.

        For a binary target or a category it is the mean of μ(1) − μ(0) over the rows used, and for
        any other that of ∂μ/∂d. The errors also allow for the sampling of those rows. `data` is
        needed only after unpickling.

        References
        ----------
        Wooldridge (2010), Econometric analysis of cross section and panel data, chapter 15.

        Examples
        --------
        >>> import hdmpy
        >>> data = hdmpy.datasets.make_lottery(2000)
        >>> fit = hdmpy.pdslasso("training ~ age + male", data, treatment="offer", family="logit")
        >>> print(fit.marginal_effects().params.round(1).item())
        0.4
        """
        if "marginal" not in self._refitter.jobs:
            raise ValueError("This model is linear, so its coefficients are its marginal effects.")
        account = replace(self._account, title="Average marginal effects", findings=[], ratio="")
        fields = self._refitter.run("marginal", data)
        return Result(**fields, nobs=self.nobs, _account=account, _equation=None)

    def group_effects(self, groups: str | Sequence[str], data: Any = None) -> Result:
        """The effect within each group, on the controls of the overall fit.

        Each group's θ solves Σ z(y − dθ) = 0 over its rows, where z is what the controls leave of
        the treatment or instrument. For `telasso` that is the mean of the group's scores.

        Parameters
        ----------
        groups : str or list of str
            A column, an expression such as ``"I(age > 40)"``, or several for their combinations.
        data : optional
            Needed only after unpickling.

        Returns
        -------
        Result
            An estimate set with one effect for each group, and a test that they are equal.

        References
        ----------
        Semenova and Chernozhukov (2021), Debiased machine learning of conditional average
        treatment effects and other causal functions, Econometrics Journal 24.

        Examples
        --------
        >>> import hdmpy
        >>> data = hdmpy.datasets.make_lottery(1000)
        >>> fit = hdmpy.pdslasso("earnings ~ age + male + earnings_1", data, treatment="prize")
        >>> list(fit.group_effects("male").params.index)
        ['male[0]', 'male[1]']
        """
        return self._refitter.run_with("groups", data, capture_context(1), subgroups=groups)

    def conditional_effect(self, formula: str, data: Any = None) -> ConditionalEffect:
        """The best linear predictor B′β of the effect, given some moderators B.

        β solves Σ Bz(y − dB′β) = 0, with z as in `group_effects`, which also has the reference.

        Parameters
        ----------
        formula : str
            The moderators, as in ``"age + bs(income, df=4)"``.
        data : optional
            Needed only after unpickling.

        Returns
        -------
        ConditionalEffect
            An estimate set of β, with `predict`, `bands` and a `plot` of the curve.

        Examples
        --------
        >>> import hdmpy
        >>> data = hdmpy.datasets.make_lottery(1000)
        >>> fit = hdmpy.pdslasso("earnings ~ age + male + earnings_1", data, treatment="prize")
        >>> fit.conditional_effect("age").bands({"age": [30, 50]}).shape
        (2, 6)
        """
        if not isinstance(formula, str) or "~" in formula.split("(")[0] or not formula.strip():
            raise ValueError('conditional_effect takes only the moderators, as in "age + income".')
        return self._refitter.run_with("conditional", data, capture_context(1), moderators=formula)

    def omitted_variable_bounds(
        self,
        benchmark: str | Sequence[str] | None = None,
        strength: float | Sequence[float] = STRENGTHS,
        *,
        outcome_strength: float | Sequence[float] | None = None,
        share: float = 1.0,
        alpha: float = 0.05,
        term: str | None = None,
        data: Any = None,
    ) -> OmittedVariableBounds:
        """How strong an unobserved confounder must be to overturn the estimate.

        If it explains the shares a and b of the outcome's and the treatment's residual variance,
        the bias is at most σν√(ab/(1 − b)). Here σ² is the former variance, and ν² the mean
        square of the estimate's weights on the outcome.

        Parameters
        ----------
        benchmark : str or list of str, optional
            Columns among the controls. All terms that are made from them count together.
        strength : float or list of float
            The confounder is this many times as strong as the benchmark.
        outcome_strength : float or list of float, optional
            Its strength for the outcome, if that differs.
        share : float
            The share of the estimate that the robustness values take away.
        alpha : float
            One less the intervals' level.
        term : str, optional
            The target, if there are several.
        data : optional
            Needed only after unpickling.

        References
        ----------
        Cinelli and Hazlett (2020), Making sense of sensitivity: extending omitted variable bias,
        Journal of the Royal Statistical Society B 82. For cross-fitting and `telasso`:
        Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), Long story short: omitted
        variable bias in causal machine learning, NBER working paper 30302.

        Examples
        --------
        >>> import hdmpy
        >>> data = hdmpy.datasets.make_lottery(1000)
        >>> fit = hdmpy.pdslasso("earnings ~ age + male + earnings_1", data, treatment="prize")
        >>> list(fit.omitted_variable_bounds(benchmark="male").bounds.index)
        ['1x male', '2x male', '3x male']
        """
        if "omitted" not in self._refitter.jobs:
            raise ValueError(
                "These bounds are for a linear effect of an exogenous treatment. Make an "
                "instrument the treatment: what explains away its effect explains away the "
                "ratio. For a binary outcome use telasso, or pdslasso without family=."
            )
        check_between("alpha", alpha, 0, 1)
        check_between("share", share, 0, np.inf)
        names = [benchmark] if isinstance(benchmark, str) else list(benchmark or ())
        strengths = _strengths(strength if outcome_strength is None else outcome_strength, strength)
        check_used(
            bool(names),
            "benchmark=",
            strength=(tuple(strengths[1]), STRENGTHS),
            outcome_strength=(outcome_strength, None),
        )
        place = target_place(self._names, term)
        return OmittedVariableBounds.of(
            *self._refitter.run("omitted", data, place, names),
            term=self._names[place],
            names=names,
            strengths=strengths,
            share=share,
            alpha=alpha,
            account=self._account,
        )

    def compare(self, alpha: float = 0.05, data: Any = None) -> pd.DataFrame:
        """The published estimators side by side, and regressions on no candidates and on all.

        `data` is needed only after unpickling.
        """
        return self._table(self._refitter.run("compare", data), "estimator", alpha)

    def sensitivity(
        self,
        multiples: Sequence[float] = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0),
        alpha: float = 0.05,
        data: Any = None,
    ) -> Sensitivity:
        """The estimate and interval, without the safeguard, at multiples of the penalty.

        For sensitivity to unobserved confounders, see `omitted_variable_bounds`. `data` is needed
        only after unpickling.
        """
        table = self._table(self._refitter.run("sensitivity", data, multiples), "multiple", alpha)
        return Sensitivity(table, self.tidy(alpha).drop(columns=["statistic", "p_value"]))

    def _table(self, rows: Mapping[Any, Row], name: str, alpha: float) -> pd.DataFrame:
        """Other estimates of the same targets."""
        tables = {}
        for key, row in rows.items():
            estimates = Estimates(**labelled(self._names, row.estimate, row.uses_t))
            tables[key] = estimates.tidy(alpha).drop(columns=["statistic", "p_value"])
            tables[key] = tables[key].assign(**self._counts(row))
        return pd.concat(tables, names=[name])

    def _counts(self, row: Row) -> dict[str, int]:
        return {"controls": row.controls}


def _strengths(for_outcome: Any, for_treatment: Any) -> tuple[Array, Array]:
    each = [np.atleast_1d(own) for own in (for_outcome, for_treatment)]
    for value in each[0].tolist() + each[1].tolist():
        check_between("strength", value, 0, np.inf)
    if not all(map(len, each)) or len({len(own) for own in each} - {1}) > 1:
        raise ValueError("strength= and outcome_strength= need one value, or equally many.")
    first, second = np.broadcast_arrays(*each)
    return first.astype(float), second.astype(float)
