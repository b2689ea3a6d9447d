"""The Lasso and logistic Lasso with the plug-in penalty."""

from typing import Any

from formulaic.utils.context import capture_context

from hdmpy.data.build import build
from hdmpy.data.model import Model
from hdmpy.formula.roles import Fragment
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.penalty import Penalty
from hdmpy.results.label_penalised import plug_in_result
from hdmpy.results.lasso import LassoResult
from hdmpy.solvers.families import LOGIT, POISSON
from hdmpy.toolbox.rigorous import plug_in_glm, plug_in_lasso


def rlasso(
    formula: str,
    data: Any,
    *,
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
    penalty: Penalty | None = None,
    post: bool = True,
    sqrt: bool = False,
    seed: int = 0,
) -> LassoResult:
    """The Lasso with a penalty set by theory, and OLS on what it selects.

    Minimises RSS + λ Σ ψⱼ|bⱼ| with λ = 2cσ̂√n Φ⁻¹(1 − γ/2p). σ̂ and the loadings ψ are iterated
    from post-Lasso residuals.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``. ``.`` is every column without another role.
    data : DataFrame or mapping
        A pandas, polars, pyarrow or Dask frame, or names mapped to vectors and to matrices, which
        may be sparse.
    keep : str or list of str, optional
        Terms that are never penalised.
    include : str or list of str, optional
        Candidates that stay penalised but always enter the final regression.
    cluster : str or list of str, optional
        One or two columns. They act on the loadings and on the covariance.
    weights : str, optional
        The column of weights.
    weight_type : {"analytic", "probability"}
        Probability weights always get robust loadings and standard errors.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3", "HAC", "DK"}, optional
        By default HC3, or HC1 with fixed effects. Given `cluster` it is Stata's CR1, or CR2 if
        fewer than 50 clusters inform a target. "HAC" is within panels, and "DK" is Driscoll and
        Kraay's, which sums all rows of a period first.
    small_sample : bool
        False drops degrees-of-freedom factors and uses the normal law, as Stata does. Absorbed
        effects still count, since leaving them out is wrong in any sample.
    bandwidth : int, optional
        For HAC, the number of lags. By default ⌊4(T/100)^(2/9)⌋.
    kernel : {"bartlett", "parzen", "truncated"}
        For HAC.
    time, panel : str, optional
        The columns of periods and of units, for ``lag()`` and for HAC errors. Without `time`, rows
        are in time order.
    missing : {"drop", "indicator"}
        Drop incomplete rows, or fill gaps in candidate controls with their means. An indicator
        of the gaps then accompanies each such control.
    penalty : Penalty, optional
        The rule's settings.
    post : bool
        Whether the refit or the shrunk coefficients serve for `params`, residuals and prediction.
    sqrt : bool
        Minimise √(RSS/n) + (λ/n) Σ ψⱼ|bⱼ| instead, with λ = c√n Φ⁻¹(1 − γ/2p).
    seed : int
        For the simulated penalty.

    Returns
    -------
    LassoResult

    References
    ----------
    Belloni, Chen, Chernozhukov and Hansen (2012), Sparse models and methods for optimal
    instruments with an application to eminent domain, Econometrica 80.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> fit = hdmpy.rlasso("earnings ~ prize + age + male + earnings_1 + I(age**2)", data)
    >>> "prize" in fit.selected
    True
    """
    options = LassoOptions(penalty=penalty, post=post, sqrt=sqrt, seed=seed)
    if options.is_tuned:
        raise ValueError(
            "rlasso takes an hdmpy.Penalty. For other rules use cvlasso or lasso_path."
        )
    model = Model(
        formula,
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
        needs_memory=options.needs_memory,
    )
    model.check_errors_are_used(post, in_selection=True)
    with build(model, data, capture_context(1)) as design:
        return plug_in_result(plug_in_lasso(design, options), options)


def rlassologit(
    formula: str,
    data: Any,
    *,
    keep: Fragment = None,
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
    penalty: Penalty | None = None,
    post: bool = True,
    seed: int = 0,
) -> LassoResult:
    """The logistic Lasso with a penalty set by theory, and a logit on what it selects.

    Minimises the deviance + λ Σ sd(xⱼ)|bⱼ| with λ = c√n Φ⁻¹(1 − γ/2p): `rlasso`'s rule at σ = ½,
    which bounds any binary outcome's. R hdm uses half of this, which is ``Penalty(c=0.55)``.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``, with an outcome of zeros and ones.
    data, keep, cluster, weights, weight_type, cov_type, small_sample, missing, penalty, post, seed
        As in `rlasso`. The default covariance is HC1.
    bandwidth, kernel, time, panel
        As in `rlasso`.

    Returns
    -------
    LassoResult
        Its fitted values and predictions are probabilities.

    References
    ----------
    Belloni, Chernozhukov and Wei (2016), Post-selection inference for generalized linear models
    with many controls, Journal of Business & Economic Statistics 34.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(1000)
    >>> hdmpy.rlassologit("training ~ offer + age + male + tickets", data).selected
    ['offer']
    """
    options = LassoOptions(penalty=penalty, post=post, seed=seed, glm_steps=["outcome"])
    model = Model(
        formula,
        keep=keep,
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
        needs_memory=options.needs_memory,
    )
    model.check_errors_are_used(post, in_selection=True)
    with build(model, data, capture_context(1)) as design:
        return plug_in_result(plug_in_glm(design, options, LOGIT), options)


def rlassopoisson(
    formula: str,
    data: Any,
    *,
    exposure: str | None = None,
    keep: Fragment = None,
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
    penalty: Penalty | None = None,
    post: bool = True,
    seed: int = 0,
) -> LassoResult:
    """The Poisson Lasso with a penalty set by theory, and a Poisson regression on what it selects.

    Minimises the deviance + λ Σ ψⱼ|bⱼ| with λ = 2c√n Φ⁻¹(1 − γ/2p). Here nψⱼ² is the variance of
    Σ x̃ⱼ(y − μ) at the last refit, with x̃ net of the fixed effects under the weights μ. So it allows
    for overdispersion, and the selection does not depend on the outcome's units.

    Parameters
    ----------
    formula : str
        ``"y ~ candidates | fixed effects"``, with an outcome of zero or more.
    exposure : str, optional
        The column of time or population at risk, in levels.
    data, keep, cluster, weights, weight_type, cov_type, small_sample, missing, penalty, post, seed
        As in `rlasso`.
    bandwidth, kernel, time, panel
        As in `rlasso`.

    Returns
    -------
    LassoResult
        Its fitted values and predictions are means.

    References
    ----------
    Breinlich, Corradi, Rocha, Ruta, Santos Silva and Zylkin (2021), Machine learning in
    international trade research: evaluating the impact of trade agreements, World Bank Policy
    Research Working Paper 9629.

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(2000)
    >>> hdmpy.rlassopoisson("prize ~ male + tickets + college + odds", data).selected
    ['male', 'tickets']
    """
    options = LassoOptions(penalty=penalty, post=post, seed=seed, glm_steps=["outcome"])
    model = Model(
        formula,
        keep=keep,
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
        extra={"exposure": exposure},
        needs_memory=options.needs_memory,
    )
    model.check_errors_are_used(post, in_selection=True)
    with build(model, data, capture_context(1)) as design:
        return plug_in_result(plug_in_glm(design, options, POISSON), options)
