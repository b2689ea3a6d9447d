"""How the errors depend on each other, from the columns that the keywords name."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hdmpy.arrays import Index
from hdmpy.data.factors import Factors
from hdmpy.data.grouping import Grouping, grouping
from hdmpy.data.model import Model
from hdmpy.data.periods import periods
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import label
from hdmpy.linalg.score_variance import Errors, autocorrelated, clustered, independent
from hdmpy.messages import counted


@dataclass(frozen=True, eq=False)
class Dependence:
    """The error structure, and what it was made from.

    Attributes
    ----------
    codes : each row's cluster in each clustering, or its period and its panel.
    lags : HAC errors in words.
    """

    errors: Errors
    clusterings: list[Grouping]
    codes: list[Index]
    lags: str = ""

    def take(self, rows: Index) -> "Dependence":
        return replace(self, errors=self.errors.take(rows), codes=[c[rows] for c in self.codes])

    def __str__(self) -> str:
        sizes = [
            f"{label(clustering.term)} ({np.count_nonzero(np.bincount(codes)):,})"
            for clustering, codes in zip(self.clusterings, self.codes, strict=False)
        ]
        return "clustered by " + " and ".join(sizes) if sizes else self.lags


def dependence(model: Model, roles: Roles, factors: Factors) -> Dependence:
    if roles.clusters:
        return _clustered(roles, factors)
    if model.is_serial:
        return _autocorrelated(model, roles, factors)
    return Dependence(independent(factors.nobs, model.cov_type != "nonrobust"), [], [])


def _clustered(roles: Roles, factors: Factors) -> Dependence:
    if len(roles.clusters) > 2:
        raise ValueError("cluster= takes one or two columns.")
    clusterings, codes = zip(*(grouping(factors, term) for term in roles.clusters), strict=True)
    for clustering in clusterings:
        if len(clustering.index) == 1:
            name = label(clustering.term)
            raise ValueError(f"There is only one cluster in {name}. Inference needs many.")
    return Dependence(clustered(codes), list(clusterings), list(codes))


def _autocorrelated(model: Model, roles: Roles, factors: Factors) -> Dependence:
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
    errors = autocorrelated(period, units, bandwidth, model.kernel)
    if bandwidth and not errors.parts[-1].kernel.nnz:
        raise ValueError(
            f"No two rows of a series are within {counted(bandwidth, 'period')} of each other, so "
            "the HAC errors would have no lags. Check time= and panel=."
        )
    return Dependence(errors, [], [period, units], text)
