"""The plug-in and tuned Lassos as learners."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmpy.arrays import Array, Index, union
from hdmpy.learners.plug_in import PlugIn
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.learners.responses import Responses
from hdmpy.learners.tuned import Tuned
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import Column


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Some variables' fits.

    Attributes
    ----------
    sample : all the rows, on which it predicts.
    coefficients : the design's columns × variables.
    """

    sample: Sample
    coefficients: Array

    @cached_property
    def fitted(self) -> Variables:
        return Responses.fitted(self.coefficients).on(self.sample)

    @property
    def predictions(self) -> Column:
        """Weighted, and net of the fixed effects and kept terms, which are fitted on all rows."""
        return self.sample.unpenalised.residual(self.fitted).values


@dataclass(frozen=True, eq=False, kw_only=True)
class LassoLearner:
    """A Lasso of each of some columns, refitted by least squares if `post`.

    Attributes
    ----------
    responses : what the Lassos predict: an invertible mix of those columns.
    allowed : candidates × responses: whether each Lasso may select each candidate.
    included : the candidates that every refit contains.
    """

    sample: Sample
    rule: PlugIn | Tuned
    responses: Responses
    allowed: Array
    post: bool
    included: Index

    def select(self, training: LassoProblem) -> list[Selection]:
        return self.rule.select(training, self.responses, self.allowed)

    def fit(self, training: LassoProblem) -> LinearFit:
        return self.fit_selected(training.sample, self.select(training))

    def fit_selected(self, training: Sample, selections: Sequence[Selection]) -> LinearFit:
        of_responses = slopes(training, self.responses, selections, self.post, self.included)
        return LinearFit(self.sample, of_responses @ np.linalg.inv(self.responses.mix))


def slopes(
    sample: Sample,
    responses: Responses,
    selections: Sequence[Selection],
    post: bool,
    included: Index,
) -> Array:
    """The design's columns × responses: each one's coefficients, with the unpenalised ones."""
    coefficients = np.zeros((sample.width, len(selections)))
    is_known = np.zeros(len(selections), dtype=bool)
    for k, selection in enumerate(selections):
        known = selection.refitted if post else selection.coefficients
        refitted = sample.with_indicators(union(selection.chosen, included))
        if known is None or (post and len(refitted) > len(selection.chosen)):
            regressors = sample.controlling(refitted)
            found, _ = regressors.fit(responses[k : k + 1].on(sample))
            coefficients[regressors.ids, k] = found[:, 0]
        else:
            coefficients[selection.chosen, k], is_known[k] = known, True

    if is_known.any():  # The unpenalised columns fit what those slopes leave.
        net = -coefficients[:, is_known]
        np.add.at(net, responses.ids, responses.mix[:, is_known])
        found, _ = sample.unpenalised.fit(Responses.fitted(net).on(sample))
        coefficients[np.ix_(sample.unpenalised.ids, is_known)] = found
    return coefficients
