"""How the errors depend on each other, from the columns that the keywords name."""

from dataclasses import dataclass, field, replace

import pandas as pd

from hdmpy.data.dataset import Dataset
from hdmpy.data.grouping import Grouping
from hdmpy.data.model import Model
from hdmpy.data.timeline import Timeline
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
    lags : HAC errors in words.
    """

    score_variance: ScoreVariance
    clusterings: list[Grouping] = field(default_factory=list)
    clusters: list[Groups] = field(default_factory=list)
    lags: str = ""

    def on(self, rows: Rows) -> Dependence:
        return replace(self, clusters=[groups.on(rows) for groups in self.clusters])

    def __str__(self) -> str:
        sizes = [
            f"{label(clustering.term)} ({groups.count:,})"
            for clustering, groups in zip(self.clusterings, self.clusters, strict=True)
        ]
        return "clustered by " + " and ".join(sizes) if sizes else self.lags


def dependence(model: Model, roles: Roles, dataset: Dataset, rows: Rows) -> Dependence:
    if roles.clusters:
        return _clustered(roles, dataset, rows)
    if model.is_serial:
        return _autocorrelated(model, roles, dataset, rows)
    return Dependence(ScoreVariance.independent(rows, robust=model.cov_type != "nonrobust"))


def _clustered(roles: Roles, dataset: Dataset, rows: Rows) -> Dependence:
    if len(roles.clusters) > 2:
        raise ValueError("cluster= takes one or two columns.")
    clusterings, clusters = zip(*map(dataset.grouping, roles.clusters), strict=True)
    for clustering in clusterings:
        if len(clustering.index) == 1:
            name = label(clustering.term)
            raise ValueError(f"There is only one cluster in {name}. Inference needs many.")
    return Dependence(ScoreVariance.clustered(rows, clusters), list(clusterings), list(clusters))


def _autocorrelated(model: Model, roles: Roles, dataset: Dataset, rows: Rows) -> Dependence:
    time, panel = roles.columns.get("time"), roles.columns.get("panel")
    units = dataset.grouping((panel,))[1] if panel and model.cov_type == "HAC" else None
    if time is None:
        period, reach, length = dataset.positions(), dataset.given_rows, rows.count
    else:
        timeline = Timeline.of(dataset, rows, time, units)
        period, reach = timeline.period, int(timeline.periods.max()) + 1
        length = len(pd.unique(timeline.periods))
    # The rule of Newey and West (1994).
    bandwidth = int(4 * (length / 100) ** (2 / 9)) if model.bandwidth is None else model.bandwidth
    text = f"HAC, {model.kernel} kernel, {counted(bandwidth, 'lag')} of {time or 'row order'}"
    if units:
        text += f" within {panel}"
    elif length < rows.count:
        text += ", summed by period"
    lags = Lags.of(period, reach, units, bandwidth, model.kernel)
    score_variance = ScoreVariance.autocorrelated(rows, lags)
    if bandwidth and not has_pairs(score_variance.parts[-1]):
        raise ValueError(
            f"No two rows of a series are within {counted(bandwidth, 'period')} of each other, so "
            "the HAC errors would have no lags. Check time= and panel=."
        )
    return Dependence(score_variance, lags=text)
