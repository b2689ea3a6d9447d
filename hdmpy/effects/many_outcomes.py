"""Double selection for several outcomes on the same rows, which share their passes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hdmpy.arrays import union
from hdmpy.data.design import Design
from hdmpy.effects.interactions import net_of_parents
from hdmpy.effects.partially_linear import (
    LinearEffects,
    LinearOptions,
    check_floor,
    check_ladder,
    final_step,
    lasso_problem,
    lassos_for,
    with_all_candidates,
)
from hdmpy.effects.recipes import linear
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import Collinear, with_targets


def each_outcome(designs: Sequence[Design], options: LinearOptions) -> list[LinearEffects]:
    """The same fits as one call of `linear` for each."""
    # Random draws follow the order of each outcome's values, so those Lassos cannot be shared.
    is_random = options.lassos.is_tuned or options.lassos.needs_memory
    if len(designs) == 1 or is_random or options.learners or options.selection == "separate":
        return [linear(design, options) for design in designs]

    first, sample, targets = designs[0], designs[0].sample, designs[0].treatments
    outcomes = np.concatenate([design.outcome for design in designs])
    problem = lasso_problem(first, len(first.controls), options)
    responses = net_of_parents(first, sample, np.concatenate([outcomes, targets]))
    allowed = np.ones((problem.size, len(responses)), dtype=bool)
    selections = options.lassos.rule(first).select(problem, responses, allowed)
    sample.prefetch(union(*(own.chosen for own in selections)))

    covariance, of_targets = Covariance.for_design(first, is_ols=True), selections[len(designs) :]
    problems = [replace(problem, sample=design.sample) for design in designs]
    learners = [lassos_for(design, options, targets, allowed[:, 0]) for design in designs]
    fits = [
        final_step(
            design, options, problems[k], learners[k], [selections[k], *of_targets], covariance
        )
        for k, design in enumerate(designs)
    ]
    if not options.safeguard:
        return fits

    candidates = problem.live(problem.size)
    everything = with_all_candidates(fits[0], candidates)
    if everything:
        with suppress(Collinear):  # There is then no floor.
            regressors = with_targets(everything, sample.variables(targets), targets)
            each = [sample.variables(design.outcome) for design in designs]
            regressors.store(each, targets, with_leverages=not covariance.clusters)
    for k, fit in enumerate(fits):
        check = check_floor(fit, candidates, everything)
        fits[k] = replace(fit, check=check or check_ladder(fit, problems[k], learners[k]))
    return fits
