"""`didlasso` beside diff-diff, which keeps every control, and DoubleML, which selects."""

from functools import partial
from time import perf_counter

import diff_diff
import numpy as np
from doubleml.data import DoubleMLPanelData
from doubleml.did import DoubleMLDIDMulti
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, LogisticRegressionCV

import hdmpy
from tests.benchmarks import designs
from tests.benchmarks.measure import header, row, seconds

NAMES = {"panel": "unit", "time": "t", "cohort": "cohort"}
KEPT = [(20_000, 10, 10), (1000, 10, 10), (100_000, 6, 5), (5000, 30, 20)]
SELECTED = [(500, 5, 100), (2000, 5, 100)]


def didlasso():
    columns = "Units × periods × controls", "Controls", "Peer", "Peer (s)", "Speed-up"
    header("`didlasso`", *columns)
    for changing in (False, True):
        for n, periods, p in KEPT[: 2 if changing else None]:
            data, names = designs.rollout(n, p, periods, changing), [f"x{j}" for j in range(p)]
            ours = partial(hdmpy.didlasso, "y ~ 1", data, keep=names, **NAMES)
            peer = partial(with_all, data, names)
            assert_allclose(ours().params["ATT"], peer(), 1e-3)
            mine, theirs = seconds(ours, peer)
            kind = "kept; they change over time" if changing else "kept"
            shape = f"{n:,} × {periods} × {p}"
            row(shape, kind, "diff-diff", f"{theirs:.3g}", f"{theirs / mine:.1f}×")
    for n, periods, p in SELECTED:
        data = designs.rollout(n, p, periods)
        ours = partial(hdmpy.didlasso, "y ~ .", data, **NAMES)
        start = perf_counter()
        estimate = with_lassos(data, [f"x{j}" for j in range(p)])
        theirs = perf_counter() - start
        overall = ours().aggregate("cohort").overall
        assert abs(overall.params["ATT"] - estimate) < 3 * overall.bse["ATT"]
        (mine,) = seconds(ours)
        shape = f"{n:,} × {periods} × {p}"
        row(shape, "selected", "DoubleML", f"{theirs:.3g}", f"{theirs / mine:.0f}×")


def with_all(data, controls):
    names = {"outcome": "y", "unit": "unit", "time": "t", "first_treat": "cohort"}
    model = diff_diff.CallawaySantAnna(estimation_method="dr")
    return model.fit(data, covariates=controls, **names).overall_att


def with_lassos(data, controls):
    data = data.assign(cohort=np.where(data.cohort > 0, data.cohort, np.inf))
    panel = DoubleMLPanelData(data, "y", "cohort", "t", "unit", controls)
    logit = LogisticRegressionCV(l1_ratios=[1], solver="liblinear", scoring="neg_log_loss")
    return DoubleMLDIDMulti(panel, LassoCV(), logit).fit().aggregate().overall_summary.coef.item()
