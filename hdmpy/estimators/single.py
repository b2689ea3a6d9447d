"""The result of one penalised regression, however its λ was chosen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Array, Index, reciprocal, squares, union
from hdmpy.data.design import Design
from hdmpy.inference.degrees import Degrees
from hdmpy.inference.logit import Separation, logit
from hdmpy.inference.regression import effects_of, regress
from hdmpy.inference.sup_score import SupScoreTest, critical_value
from hdmpy.learners.plug_in import PlugIn, largest_scores
from hdmpy.learners.problem import Selection
from hdmpy.linalg.projection import Span
from hdmpy.messages import check_between, check_count
from hdmpy.results import describe
from hdmpy.results.lasso import LassoResult
from hdmpy.results.origin import Origin

MOST_TESTED = 100  # Coefficients that get degrees of freedom of their own under CR2.
NAIVE = (
    "The standard errors ignore selection, so they are not valid for inference. "
    "For an effect, use pdslasso."
)


def single_result(
    design: Design,
    selection: Selection,
    post: bool,
    title: str,
    penalty: str,
    jobs: Mapping[str, Callable[..., Any]],
    free: Index = NOTHING,
    findings: Sequence[tuple[str, str]] = (),
) -> LassoResult:
    """Complete the shrunk slopes with the unpenalised terms, refit, and label both."""
    sample, binary = design.sample, selection.index is not None
    chosen = union(selection.chosen, design.included)
    if post:
        chosen = sample.with_indicators(chosen)
    slopes = np.zeros(len(chosen))
    slopes[chosen.searchsorted(selection.chosen)] = selection.coefficients
    unpenalised = sample.widen(sample.span, free)
    ids = np.concatenate([unpenalised.ids, chosen])
    target = design.response if selection.index is None else sample.root * selection.index
    rest, residual = unpenalised.fit(target - sample.combine(chosen, slopes))
    shrunk = np.concatenate([rest[unpenalised.positions(unpenalised.ids)], slopes])
    if selection.index is not None:
        residual = design.response - sample.root * scipy.special.expit(selection.index)
    coef, cov, effects = shrunk, None, effects_of(unpenalised, rest)
    df_resid = sample.nobs - unpenalised.rank - len(chosen)

    covariance = design.covariance(least_squares=not binary)
    shown, degrees = np.ones(len(ids), dtype=bool), None
    if not post:
        refitted = (
            _refit(design, unpenalised, chosen, ids, binary) if df_resid > 0 else shrunk * np.nan
        )
    else:
        if binary:
            regression, separated = logit(sample, design.outcome, chosen, covariance)
            if separated:  # As in Stata, what predicts those rows has no coefficient to show.
                design, shown = design.set_aside(separated), np.isin(ids, regression.ids)
                covariance = design.covariance(least_squares=False)
        else:
            span = sample.widen(unpenalised, chosen)
            tested = span.ids[:MOST_TESTED] if covariance.kind == "CR2" else NOTHING
            regression = regress(design.response, span, covariance, tested=tested)
        place = _places(regression.ids, ids[shown])
        coef = refitted = np.append(regression.coef, 0)[place]
        cov = np.pad(regression.cov, (0, 1))[np.ix_(place, place)]
        if own := regression.degrees:
            degrees = Degrees(np.append(own.each, regression.df_resid)[place])
        if covariance.period_degrees:
            degrees = Degrees(np.full(len(place), covariance.period_degrees))
        residual, effects, df_resid = regression.residual, regression.effects, regression.df_resid

    predictor = design.predictor(ids[shown], coef, effects)
    equation = describe.equation(
        design, residual, design.probability(predictor) if binary else predictor, effects
    )
    sigma = selection.sigma if selection.sigma >= 0 else float(np.sqrt(np.mean(residual**2)))
    fit = f"lambda = {selection.lambda_:.5g}, sigma = {sigma:.4g}, "
    fit += f"R-squared = {equation.rsquared:.3f}"
    notes = [NAIVE] * post + describe.iteration_notes({design.roles.outcome: selection})
    lines = [
        ("Selected", f"{len(selection.chosen):,} of {len(design.controls):,}"),
        ("Fit", fit),
        *findings,
    ]
    return LassoResult(
        design.label(ids[shown]),
        coef,
        cov,
        df_resid,
        covariance.uses_t(linear=not binary),
        design.sample.nobs,
        describe.account(
            design, title, covariance if post else None, len(chosen), penalty, lines, notes
        ),
        equation,
        design.label(selection.chosen),
        selection.lambda_,
        sigma,
        selection.n_iter,
        selection.converged,
        design.label(ids),
        shrunk,
        refitted,
        design.names[: len(design.controls)],
        selection.loadings,
        Origin.of(design, **jobs),
        _degrees=degrees,
    )


def _places(found: Index, wanted: Index) -> Index:
    """Where each wanted column stands; -1 for one that was dependent."""
    place = {column: k for k, column in enumerate(found.tolist())}
    return np.array([place.get(column, -1) for column in wanted.tolist()], dtype=np.intp)


def _refit(design: Design, unpenalised: Span, chosen: Index, ids: Index, binary: bool) -> Array:
    """Unpenalised coefficients alone, to show beside the shrunk ones."""
    if binary:
        try:
            regression, separated = logit(
                design.sample, design.outcome, chosen, design.covariance(False)
            )
        except Separation:
            return np.full(len(ids), np.nan)
        if separated:
            return np.full(len(ids), np.nan)
        return np.append(regression.coef, 0)[_places(regression.ids, ids)]
    span = design.sample.widen(unpenalised, chosen)
    return np.append(span.fit(design.response)[0][span.positions(span.ids)], 0)[
        _places(span.ids, ids)
    ]


def sup_score(rule: PlugIn, design: Design, alpha: float, draws: int, seed: int) -> SupScoreTest:
    """Test that every candidate's coefficient is zero."""
    check_between("alpha", alpha, 0, 1)
    check_count("draws", draws, 100)
    work = design.workspace(len(design.controls))
    residual = work.matrix.span.residual(design.response)
    noise = rule.noise(work, residual[:, None])[:, 0]
    scores = np.abs(work.matrix.inner(residual[:, None])[:, 0]) * reciprocal(noise)
    statistic = float(
        scores.max(initial=0) / np.sqrt(design.covariance().absorption(len(residual)))
    )
    null = largest_scores(work, rule.errors(work), residual, noise, draws, seed)
    pvalue = float((1 + (null >= statistic).sum()) / (1 + draws)) if squares(residual) else 1.0
    return SupScoreTest(statistic, critical_value(rule.penalty.c, alpha, work.size), pvalue)
