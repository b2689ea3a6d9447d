"""The Lassos of `ivlasso`, and partialling out with them."""

import numpy as np

from hdmpy.arrays import Array, without
from hdmpy.data.design import Design
from hdmpy.effects.interactions import net_of_parents
from hdmpy.effects.partialling import Partialling
from hdmpy.inference.covariance import Covariance
from hdmpy.learners.linear import LinearFit, slopes
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.problem import LassoProblem, Selection
from hdmpy.learners.responses import Responses
from hdmpy.linalg.variables import Variables


class IVLearner:
    """A learner of the outcome, the targets and the instruments.

    Parameters
    ----------
    combine_instruments : whether partialling out uses the first stage's fit as its instrument, or
        else each kept instrument on its own. It must if some instruments are to be selected.
    """

    def __init__(
        self, design: Design, options: LassoOptions, combine_instruments: bool = False
    ) -> None:
        self._design, self._post, self._rule = design, options.post, options.rule(design)
        self._combines = combine_instruments or bool(len(design.instruments))
        self._targets = np.concatenate([design.endogenous, design.treatments])
        # Exogenous treatments stay in the first stage, or instruments could stand in for them.
        self._in_first_stage = np.concatenate([design.treatments, design.kept_instruments])

        ids = np.concatenate([design.outcome, self._targets])
        if len(design.controls) and not len(design.instruments):
            ids = np.concatenate([ids, design.kept_instruments])
        self._responses = net_of_parents(design, design.sample, ids)
        self._endogenous = slice(1, 1 + len(design.endogenous))

    def _allowed(self, problem: LassoProblem, on_controls: int, on_all: int) -> Array:
        """Candidates × responses, for some that take only controls and then some that take any."""
        allowed = np.ones((problem.size, on_controls + on_all), dtype=bool)
        allowed[len(self._design.controls) :, :on_controls] = False
        return allowed

    def select(self, problem: LassoProblem) -> dict[str, Selection]:
        """Each variable's Lasso on the controls, then each endogenous one's on all candidates."""
        design, responses = self._design, self._responses
        count, endogenous = len(design.endogenous), np.arange(len(responses))[self._endogenous]
        if len(self._in_first_stage):
            found = self._rule.select(problem, responses, self._allowed(problem, len(responses), 0))
            first_stage = problem.keeping(self._in_first_stage)
            found += self._rule.select(
                first_stage, responses[endogenous], self._allowed(problem, 0, count)
            )
        else:  # All of them can share their passes.
            both = responses[np.concatenate([np.arange(len(responses)), endogenous])]
            found = self._rule.select(problem, both, self._allowed(problem, len(responses), count))
        names = [str(design.roles.outcome), *design.label(responses.ids[1:])]
        names += [f"{name} (first stage)" for name in design.label(design.endogenous)]
        return dict(zip(names, found, strict=True))

    def fit(self, training: LassoProblem) -> LinearFit:
        return self.fit_selected(training, self.select(training))[0]

    def fit_selected(
        self, training: LassoProblem, lassos: dict[str, Selection]
    ) -> tuple[LinearFit, dict[str, Selection]]:
        """What to subtract from the variables of `partialling`, and the further Lassos behind it.

        The combined instrument is the first stage's fit less that fit's own Lasso on the controls.
        The same Lasso's fit is subtracted from the endogenous variable.
        """
        design, sample, count = self._design, training.sample, len(self._design.endogenous)
        included = without(design.included, design.instruments)
        selections, unmix = list(lassos.values()), np.linalg.inv(self._responses.mix)
        fits = slopes(sample, self._responses, selections[:-count], self._post, included)
        if not self._combines:
            width = 1 + len(self._targets) + len(design.kept_instruments)
            fits = np.pad(fits @ unmix, [(0, 0), (0, width - len(unmix))])
            return LinearFit(design.sample, fits), {}

        first_stage = slopes(
            sample.keeping(self._in_first_stage),
            self._responses[self._endogenous],
            selections[-count:],
            self._post,
            design.included,
        )
        fitted = Responses.fitted(first_stage)
        of_fitted = self._rule.select(training, fitted, self._allowed(training, count, 0))
        fits[:, self._endogenous] = slopes(sample, fitted, of_fitted, self._post, included)
        of_regressors = (fits @ unmix)[:, : 1 + len(self._targets)]
        of_instruments = fits[:, self._endogenous] - first_stage
        names = [f"{name} (fitted)" for name in design.label(design.endogenous)]
        fit = LinearFit(design.sample, np.hstack([of_regressors, of_instruments]))
        return fit, dict(zip(names, of_fitted, strict=True))

    def partialling(self, covariance: Covariance) -> Partialling:
        """The orthogonal estimator of Chernozhukov, Hansen and Spindler (2015)."""
        design, sample = self._design, self._design.sample
        instruments = sample.variables(design.kept_instruments)
        if self._combines:  # The instrument is then wholly in what is subtracted.
            instruments = sample.variables(design.endogenous) * 0
        regressors = sample.variables(np.concatenate([design.outcome, self._targets]))
        return Partialling(
            sample=sample,
            covariance=covariance,
            targets=self._targets,
            variables=Variables.side_by_side([regressors, instruments]),
            endogenous=len(design.endogenous),
        )
