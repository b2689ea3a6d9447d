"""How the errors depend on each other, from the columns that the keywords name."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hdmpy.arrays import Index, renumber
from hdmpy.data.factors import Factors
from hdmpy.data.grouping import Grouping, grouping
from hdmpy.data.model import Model
from hdmpy.data.periods import periods
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import label
from hdmpy.linalg.autocorrelation import Lags, has_pairs
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.messages import counted
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows


@dataclass(frozen=True, eq=False)
class Dependence:
    """The score variance, and what it was made from.

    Attributes
    ----------
    clusters : each clustering's groups, in the order of `clusterings`.
    codes : each row's cluster in each clustering, or its period and its panel.
    lags : HAC errors in words.
    """

    score_variance: ScoreVariance
    clusterings: list[Grouping] = field(default_factory=list)
    clusters: list[Groups] = field(default_factory=list)
    codes: list[Index] = field(default_factory=list)
    lags: str = ""

    def on(self, rows: Rows) -> "Dependence":
        return replace(self, clusters=[groups.on(rows) for groups in self.clusters])

    def __str__(self) -> str:
        sizes = [
            f"{label(clustering.term)} ({groups.count:,})"
            for clustering, groups in zip(self.clusterings, self.clusters, strict=True)
        ]
        return "clustered by " + " and ".join(sizes) if sizes else self.lags


def dependence(model: Model, roles: Roles, factors: Factors, rows: Rows) -> Dependence:
    if roles.clusters:
        return _clustered(roles, factors, rows)
    if model.is_serial:
        return _autocorrelated(model, roles, factors, rows)
    return Dependence(ScoreVariance.independent(rows, robust=model.cov_type != "nonrobust"))


def _clustered(roles: Roles, factors: Factors, rows: Rows) -> Dependence:
    if len(roles.clusters) > 2:
        raise ValueError("cluster= takes one or two columns.")
    clusterings, codes = zip(*(grouping(factors, term) for term in roles.clusters), strict=True)
    for clustering in clusterings:
        if len(clustering.index) == 1:
            name = label(clustering.term)
            raise ValueError(f"There is only one cluster in {name}. Inference needs many.")
    clusters = [Groups.of(rows, renumber(own)) for own in codes]
    score_variance = ScoreVariance.clustered(rows, clusters)
    return Dependence(score_variance, list(clusterings), clusters, list(codes))


def _autocorrelated(model: Model, roles: Roles, factors: Factors, rows: Rows) -> Dependence:
    time, panel = roles.columns.get("time"), roles.columns.get("panel")
    units = np.zeros(factors.nobs, dtype=np.intp)
    is_within_panels = panel is not None and model.cov_type == "HAC"
    if panel is not None and is_within_panels:
        units = grouping(factors, (panel,))[1]
    if time is None:
        period = np.arange(factors.nobs) if factors.rows is None else factors.rows
    else:
        period = periods(time, factors.series(time), units if is_within_panels else None)
    length = len(pd.unique(period))
    # The rule of Newey and West (1994).
    bandwidth = int(4 * (length / 100) ** (2 / 9)) if model.bandwidth is None else model.bandwidth
    text = f"HAC, {model.kernel} kernel, {counted(bandwidth, 'lag')} of {time or 'row order'}"
    if is_within_panels:
        text += f" within {panel}"
    elif length < factors.nobs:
        text += ", summed by period"
    panels = Groups.of(rows, units) if is_within_panels else None
    lags = Lags.of(rows.attach(period), int(period.max()) + 1, panels, bandwidth, model.kernel)
    score_variance = ScoreVariance.autocorrelated(rows, lags)
    if bandwidth and not has_pairs(score_variance.parts[-1]):
        raise ValueError(
            f"No two rows of a series are within {counted(bandwidth, 'period')} of each other, so "
            "the HAC errors would have no lags. Check time= and panel=."
        )
    return Dependence(score_variance, codes=[period, units], lags=text)
