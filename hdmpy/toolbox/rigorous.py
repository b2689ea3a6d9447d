"""One Lasso with the plug-in penalty, and the test that it has nothing to find."""

import numpy as np

from hdmpy.arrays import NOTHING, reciprocal
from hdmpy.data.design import Design
from hdmpy.effects.binary import explained, for_glm
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.sup_score import SupScoreTest, critical_value
from hdmpy.learners.glm_lasso import select_glm
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.plug_in import Residuals
from hdmpy.learners.problem import LassoProblem
from hdmpy.learners.responses import Responses
from hdmpy.messages import check_between, check_count
from hdmpy.solvers.families import Family
from hdmpy.toolbox.refit import PenalisedFit, glm_fit, linear_fit


def plug_in_lasso(design: Design, options: LassoOptions) -> PenalisedFit:
    problem = LassoProblem.of(design.sample, len(design.controls))
    allowed = np.ones((problem.size, 1), dtype=bool)
    (selection,) = options.plug_in(design).select(problem, Responses.plain(design.outcome), allowed)
    return linear_fit(design, selection, options.post)


def plug_in_glm(design: Design, options: LassoOptions, family: Family) -> PenalisedFit:
    design, model = for_glm(design, family)
    problem = LassoProblem.of(design.sample, len(design.controls), is_for_glm=True)
    selection, linear_predictor = select_glm(options.plug_in(design), problem, model)
    with explained(design, "the outcome"):
        return glm_fit(design, model, selection, linear_predictor, options.post)


def sup_score(
    options: LassoOptions,
    family: Family | None,
    design: Design,
    alpha: float,
    draws: int,
    seed: int,
) -> SupScoreTest:
    """Test that every candidate's coefficient is zero."""
    check_between("alpha", alpha, 0, 1)
    check_count("draws", draws, 100)
    sample, outcome = design.sample, None
    if family:
        design, model = for_glm(design, family)
        sample = design.sample
    if family and family.has_units:  # Its scores are those of the reweighted regression.
        linear_predictor, _ = model.fit(NOTHING)
        sample = sample.reweighted(model.sd(linear_predictor))
        outcome = sample.adopt(model.standardised(linear_predictor)[:, None], 1)
    rule, problem = options.plug_in(design), LassoProblem.of(sample, len(design.controls))
    purged = sample.unpenalised.residual(outcome or sample.variables(design.outcome))
    residual = Residuals.of(purged)
    score_sd = rule.score_sd(problem, residual)[:, 0]
    scores = np.abs(problem.candidates.xty(purged)[:, 0]) * reciprocal(score_sd)
    absorption = Covariance.for_design(design, prefers_hc3=True).absorption
    statistic = float(scores.max(initial=0) / np.sqrt(absorption))

    null = rule.null_scores(problem, residual, score_sd, draws, seed)
    pvalue = float((1 + (null >= statistic).sum()) / (1 + draws)) if residual.rss[0] else 1.0
    return SupScoreTest(statistic, critical_value(rule.penalty.c, alpha, problem.size), pvalue)
