"""The plug-in penalty's settings."""

from dataclasses import KW_ONLY, dataclass, replace
from math import inf, log, sqrt
from typing import Any, Literal

import scipy

from hdmpy.messages import check_between, check_choice, check_count, check_flags


@dataclass(frozen=True)
class Penalty:
    """Settings of the plug-in penalty λ = 2cσ̂√n Φ⁻¹(1 − γ/2p).

    The Lasso minimises RSS + λ Σ ψⱼ|bⱼ|. It is refitted, with σ̂ and the loadings ψ taken from
    the last post-Lasso residuals, until the selection repeats. The defaults are R hdm's.

    Parameters
    ----------
    c : float
        Slack over the noise in the scores.
    gamma : float, optional
        The chance that noise alone beats the penalty. By default 0.1/ln m, where m counts
        independent units: rows, or clusters.
    loadings : {"robust", "homoskedastic"}
        ψⱼ = √E[xⱼ²e²]/σ̂, or sd(xⱼ). Clusters, HAC errors and probability weights always give
        loadings that allow for them.
    max_iter : int
        The most fits.
    quantile : {"normal", "log-bound", "simulated"}
        Φ⁻¹(1 − γ/2p); its bound √(2 ln(2p/γ)); or the simulated 1 − γ quantile of the largest
        score, which is smaller when candidates are correlated.
    draws : int
        Draws for the simulated quantile.
    first_pass : float
        The first fit's share of λ.
    n_initial : int
        The first residuals are from OLS on this many of the best-correlated candidates.
    residuals : {"post", "lasso"}
        Which residuals update σ̂ and ψ.
    center : bool
        Centre the scores, or their cluster sums, in the loadings.
    cluster_factor : bool
        Multiply clustered ψ² by G/(G − 1).
    zero : float
        A coefficient counts as zero if |bⱼ| sd(xⱼ)/sd(y) is at most this.
    lambda0 : float, optional
        A fixed λ/σ̂, in place of the rule.

    References
    ----------
    Belloni, Chen, Chernozhukov and Hansen (2012), Sparse models and methods for optimal
    instruments with an application to eminent domain, Econometrica 80.

    Examples
    --------
    >>> import hdmpy
    >>> textbook = hdmpy.Penalty(gamma=0.05, loadings="homoskedastic")
    >>> round(textbook.level(nobs=100, candidates=200, units=100), 2)
    80.57
    """

    c: float = 1.1
    gamma: float | None = None
    loadings: Literal["robust", "homoskedastic"] = "robust"
    max_iter: int = 15
    _: KW_ONLY
    quantile: Literal["normal", "log-bound", "simulated"] = "normal"
    draws: int = 5000
    first_pass: float = 0.5
    n_initial: int = 5
    residuals: Literal["post", "lasso"] = "post"
    center: bool = False
    cluster_factor: bool = False
    zero: float = 0.0
    lambda0: float | None = None

    def __post_init__(self) -> None:
        check_between("c", self.c, 0, inf)
        check_between("first_pass", self.first_pass, 0, inf)
        check_between("zero", self.zero, 0, 1, closed=True)
        if self.gamma is not None:
            check_between("gamma", self.gamma, 0, 1)
        if self.lambda0 is not None:
            check_between("lambda0", self.lambda0, 0, inf)
        check_choice("loadings", self.loadings, ("robust", "homoskedastic"))
        check_choice("quantile", self.quantile, ("normal", "log-bound", "simulated"))
        check_choice("residuals", self.residuals, ("post", "lasso"))
        check_count("max_iter", self.max_iter, 1)
        check_count("draws", self.draws, 100)
        check_count("n_initial", self.n_initial, 0)
        check_flags(center=self.center, cluster_factor=self.cluster_factor)

    @classmethod
    def stata(cls, **changes: Any) -> Penalty:
        """The defaults of Stata's rlasso: homoskedastic loadings, two fits, no halved first pass.

        Examples
        --------
        >>> import hdmpy
        >>> hdmpy.Penalty.stata(loadings="robust").max_iter
        2
        """
        return replace(
            cls(loadings="homoskedastic", max_iter=2, first_pass=1, zero=1e-4), **changes
        )

    def risk(self, units: float) -> float:
        """γ for a sample of this many independent units."""
        return 0.1 / log(max(units, 2)) if self.gamma is None else self.gamma

    def level(self, nobs: int, candidates: int, units: float) -> float:
        """λ/σ̂ by formula."""
        if self.lambda0 is not None:
            return self.lambda0
        tail = self.risk(units) / (2 * max(candidates, 1))
        quantile = (
            sqrt(-2 * log(tail))
            if self.quantile == "log-bound"
            else -float(scipy.special.ndtri(tail))
        )
        return 2 * self.c * sqrt(nobs) * quantile
