"""Instrumental variables with many instruments, many controls, or both."""

from functools import partial
from typing import Any, Literal

from formulaic.utils.context import capture_context

from hdmpy.api.keywords import check_method_uses, method_with, outside_learners, why_in_memory
from hdmpy.api.outcomes import for_each_outcome
from hdmpy.data.model import Model
from hdmpy.effects import many_outcomes
from hdmpy.effects.iv.options import IVOptions
from hdmpy.formula.roles import Fragment
from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions, PenaltyChoice
from hdmpy.messages import check_used
from hdmpy.results.iv import IVResult, iv_result
from hdmpy.results.outcomes import OutcomeResults


def ivlasso(
    formula: str,
    data: Any,
    *,
    treatment: Fragment = None,
    keep: Fragment = None,
    include: Fragment = None,
    cluster: Fragment = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    cov_type: str | None = None,
    small_sample: bool = True,
    bandwidth: int | None = None,
    kernel: str = "bartlett",
    time: str | None = None,
    panel: str | None = None,
    missing: str = "drop",
    penalty: PenaltyChoice = None,
    post: bool = True,
    sqrt: bool = False,
    method: Literal[
        "double_selection", "partialling_out", "cross_fit", "ujive", "liml", "fuller"
    ] = "double_selection",
    learner: Any = None,
    safeguard: bool = True,
    folds: int | str = 5,
    repeats: int = 5,
    fuller: float = 1.0,
    seed: int = 0,
) -> IVResult | OutcomeResults:
    """The effects α in y = d′α + x′β + e for endogenous d, with the Lasso choosing x and z.

    Lassos of the outcome and of each target choose controls. A Lasso of each endogenous variable
    on controls and instruments chooses the instruments. Two-stage least squares follows.

    Parameters
    ----------
    formula : str
        ``"y ~ controls + [endogenous ~ instruments] | fixed effects"``. If there are no more
        instruments than endogenous variables, they are kept. Write ``y1 + y2 ~`` for several
        outcomes.
    data : DataFrame or mapping
        A pandas, polars, pyarrow or Dask frame, or names mapped to vectors and to matrices, which
        may be sparse.
    treatment : str or list of str, optional
        Exogenous targets, reported after the endogenous ones.
    keep : str or list of str, optional
        Controls, or instruments written in the bracket, that are never penalised.
    include : str or list of str, optional
        Controls or instruments that stay penalised but always enter the final regression.
    cluster : str or list of str, optional
        One or two columns. They act on the selection and on the covariance.
    weights : str, optional
        The column of weights, or arithmetic such as ``"1/variance"``.
    weight_type : {"analytic", "probability"}
        Probability weights always get robust loadings and standard errors.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3", "HAC", "DK"}, optional
        By default HC1. Given `cluster` it is Stata's CR1, or CR2 if fewer than 50 clusters inform
        a target. "HAC" is within panels, and "DK" is Driscoll and Kraay's, which sums all rows of
        a period first.
    small_sample : bool
        False drops degrees-of-freedom factors and uses the normal law, as Stata does.
    bandwidth : int, optional
        For HAC, the number of lags. By default ⌊4(T/100)^(2/9)⌋.
    kernel : {"bartlett", "parzen", "truncated"}
        For HAC, the lags' weights.
    time, panel : str, optional
        The columns of periods and of units, for ``lag()`` and for HAC errors.
    missing : {"drop", "indicator"}
        Drop incomplete rows, or fill gaps in candidate controls with their means, beside an
        indicator. A gap in an instrument always drops the row.
    penalty : Penalty or {"cv", "aic", "aicc", "bic", "ebic", "gcv"}, optional
        The plug-in rule's settings, or another way to choose λ as a robustness check.
    post : bool
        Whether partialling out subtracts the post-Lasso fits or the shrunk ones.
    sqrt : bool
        Select with the square-root Lasso.
    method : {"double_selection", "partialling_out", "cross_fit", "ujive", "liml", "fuller"}
        2SLS on all that was selected; IV on Lasso residuals; or that with each row's residuals
        from other folds. The last three use every instrument, and every control if they fit in
        half the rows.
    learner : scikit-learn estimator or dict, optional
        Takes the Lassos' place, and is cross-fitted. A dict names one for each of the steps
        "outcome", "treatment" and "instrument"; any other step gets the plug-in Lasso.
    safeguard : bool
        Switch to UJIVE if the selected instruments are marginal while many others matter, and
        check for controls that are too weak to select. False gives the published estimator.
    folds : int or str
        The number of cross-fitting's folds, or the column that holds each row's fold.
    repeats : int
        The random splits into folds, over which it takes the median.
    fuller : float
        Fuller's constant.
    seed : int
        For folds and for the simulated penalty.

    Returns
    -------
    IVResult
        With no usable instrument it warns, `identified` is False and the estimates are NaN. For
        several outcomes, `OutcomeResults`.

    References
    ----------
    Chernozhukov, Hansen and Spindler (2015), Post-selection and post-regularization inference in
    linear models with many controls and instruments, American Economic Review 105.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(4000)
    >>> formula = "earnings ~ age + earnings_1 + [training ~ offer:C(lottery)] | lottery"
    >>> fit = hdmpy.ivlasso(formula, data)
    >>> low, high = fit.conf_int().loc["training"]
    >>> low < data.attrs["effects"]["training"] < high
    True
    """
    lassos = LassoOptions(penalty=penalty, post=post, sqrt=sqrt, seed=seed)
    steps = "outcome", "treatment", "instrument"
    learners = outside_learners(learner, steps, lassos, include=(include, None))
    method = method_with(learner, method, "double_selection")
    options = IVOptions(
        lassos=lassos,
        learners=learners,
        method=method,
        cross_fitting=CrossFitting(folds=folds, repeats=repeats, seed=seed),
        fuller=fuller,
        safeguard=safeguard,
    )
    check_method_uses(method, options.cross_fitting, post)
    check_used(method == "fuller", 'method="fuller"', fuller=(fuller, 1))
    model = Model(
        formula,
        treatment=treatment,
        keep=keep,
        include=include,
        cluster=cluster,
        weights=weights,
        weight_type=weight_type,
        cov_type=cov_type,
        small_sample=small_sample,
        bandwidth=bandwidth,
        kernel=kernel,
        time=time,
        panel=panel,
        missing=missing,
        instrumented=True,
        extra={"folds": options.cross_fitting.column},
        needs_memory=why_in_memory(lassos, learners),
    )
    estimate = partial(many_outcomes.instrumented, options=options)
    return for_each_outcome(model, data, capture_context(1), estimate, iv_result)
