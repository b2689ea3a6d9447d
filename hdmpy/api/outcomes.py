"""From a model to its result, or to one for each of its outcomes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from hdmpy.data.build import open_dataset
from hdmpy.data.design import Design
from hdmpy.data.model import Model
from hdmpy.data.outcomes import AllRows, designs
from hdmpy.effects.fit import EffectFit
from hdmpy.inference.influence import Influence
from hdmpy.results.effect import EffectResult
from hdmpy.results.label_effects import collinearity_named
from hdmpy.results.outcomes import OutcomeResults
from hdmpy.rows.column import ONES, Column, stack


def for_each_outcome[OwnFit: EffectFit, OwnResult: EffectResult](
    model: Model,
    data: Any,
    caller: Mapping[str, Any] | None,
    estimate: Callable[[Sequence[Design]], Sequence[OwnFit]],
    label: Callable[[OwnFit], OwnResult],
) -> OwnResult | OutcomeResults:
    """`estimate` is given the designs of outcomes that have the same rows."""
    results: dict[str, EffectResult] = {}
    scores: dict[str, Column] = {}
    with ExitStack() as held:
        common: AllRows | None = None
        for shared in designs(model, data, caller):
            with ExitStack() as own:
                roles = own.enter_context(shared).roles
                with collinearity_named(shared):
                    fits = estimate(list(map(shared.for_outcome, roles.outcomes)))
                if len(roles.named_outcomes) == 1:
                    return label(fits[0])

                if roles.outcomes == roles.named_outcomes:
                    held.push(own.pop_all())
                    common = AllRows(shared.dataset, shared.sample.score_variance)
                elif common is None:
                    dataset = open_dataset(data, caller)
                    held.callback(dataset.release)
                    common = AllRows.of(model, dataset)
                for outcome, fit in zip(roles.outcomes, fits, strict=True):
                    results[outcome], scores[outcome] = label(fit), _scores(fit, common)

        assert common
        results = {outcome: results[outcome] for outcome in roles.named_outcomes}
        count = sum(len(result.params) for result in results.values())
        influence = Influence.of_scores(stack(*(scores[outcome] for outcome in results)), count)
        return OutcomeResults.of(results, influence.covariance(common.score_variance.robust))


def _scores(fit: EffectFit, common: AllRows) -> Column:
    """Rows × targets, on the rows that all outcomes share."""
    estimate, design = fit.reported, fit.reported.design or fit.design
    if estimate.influence is None:
        return stack(*[0 * ONES] * len(fit.targets))
    scores = estimate.influence.scores
    if fit.is_linear and len(estimate.regressions) == 1 and estimate.influence.extra is None:
        # Correlations need no leverages, which would cost as much as each sandwich did.
        scores = estimate.influence.weights * estimate.regressions[0].residual[:, None]
    if design.sample.rows is common.score_variance.rows:
        return scores
    return common.dataset.carried_over(design.dataset, design.sample.rows, scores)
