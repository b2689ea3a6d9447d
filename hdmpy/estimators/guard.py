"""The check of the controls: the floor where all candidates fit, and the ladder elsewhere."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hdmpy.arrays import Index
from hdmpy.estimators.findings import Basis, Check, Effect
from hdmpy.inference.floor import THRESHOLD, moves
from hdmpy.inference.logit import Separation
from hdmpy.inference.regression import Collinear, Saturated
from hdmpy.inference.safeguard import Verdict
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.projection import Span

# The estimate on a span of controls. If the flag is false, only the targets need be reported.
Refit = Callable[[Span, bool], Effect]


def live(work: Workspace, count: int) -> Index:
    """Those of the first `count` candidates that the kept terms and fixed effects do not absorb."""
    return np.flatnonzero(work.matrix.norms[:count] > 0)


def floor(published: Effect, span: Span | None, candidates: Index, refit: Refit) -> Check | None:
    """Compare with the estimate on all candidates, whose `span` is None if they do not fit."""
    if span is None:
        return None
    try:
        long = refit(span, False)
    except (Collinear, Saturated):  # Together the candidates leave a target no variation.
        return None
    if np.isnan(long.coef).any():
        return None
    move = float(moves(published.coef, published.cov, long.coef).max())
    triggered = move > THRESHOLD
    controls = candidates[np.isin(candidates, span.ids)]
    if triggered and long.regressions and len(long.regressions[0].ids) == len(long.coef):
        long = refit(span, True)
    return Check(Basis.FLOOR, triggered, move, controls, long)


def ladder(verdict: Verdict, refit: Refit) -> Check:
    """The ladder's verdict, with the estimate on the most controls that it tried."""
    if not verdict.checked:
        return Check(Basis.UNCHECKED, False, 0.0, verdict.controls, None)
    widest = None
    if verdict.triggered:
        widest = refit(verdict.span, True)
    else:
        with suppress(Collinear, Saturated, Separation):  # It would only be shown.
            widest = refit(verdict.span, False)
    return Check(Basis.LADDER, verdict.triggered, verdict.move, verdict.controls, widest)
