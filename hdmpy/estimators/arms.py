"""The outcome, take-up and propensity models behind `telasso`."""

from dataclasses import dataclass

import numpy as np
import scipy

from hdmpy.arrays import NOTHING, Array, Index, union, without
from hdmpy.data.design import Design
from hdmpy.estimators.binary import as_binary, rarer_rows
from hdmpy.estimators.partialling import fitted, slopes
from hdmpy.estimators.plan import Plan
from hdmpy.inference.floor import FILL
from hdmpy.inference.logit import Separated, Separation, log_odds
from hdmpy.learners.logistic import select_logit
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample

LEAST_ARM = 10
STEADY = 20  # Rarer rows for each control, below which a full logit's inverse weights are noisy.
SMALL_ARM = 100  # Below this many rows, the standard error allows for the arm's own fit.


@dataclass(frozen=True, eq=False)
class Fits:
    """The Lassos, the outcome's coefficients in each arm, and g₀, g₁, r₀, r₁, m on all rows.

    `controls` are those of each arm's regression.
    """

    steps: dict[str, Selection]
    coefficients: Array
    predictions: Array
    controls: list[Index]


class Arms:
    """A design whose targets are the treatment and, if there is one, the instrument.

    Attributes
    ----------
    assigned : the instrument, or else the treatment. Its two values are the arms.
    assigned_value : the value that stands for assignment in the data.
    weighted : the targets, weighted as the sample's columns are.
    """

    def __init__(self, design: Design, plan: Plan) -> None:
        self.design, self.plan = design, plan
        self.covariance = design.covariance(least_squares=False)
        self.names, self.local = design.label(design.treatments), len(design.treatments) == 2
        coded = design.unweighted(design.treatments)
        self.treated = as_binary("treatment", self.names[0], coded[:, 0])
        self.assigned = as_binary("instrument", self.names[-1], coded[:, -1])
        self.assigned_value = float(coded[:, -1].max())
        self.weighted = np.column_stack([self.treated, self.assigned]) * design.sample.root[:, None]
        self.on_treated = plan.estimand.endswith("t")
        self.is_small = design.model.small_sample and rarer_rows(self.assigned) < SMALL_ARM
        if rarer_rows(self.assigned) < LEAST_ARM:
            raise ValueError(f"Each value of {self.names[-1]!r} needs at least {LEAST_ARM} rows.")

    def _predict(self, coefficients: Array) -> Array:
        return fitted(self.design.sample, coefficients)[:, 0] / self.design.sample.root

    def _certainty(self, separated: Separated) -> Array:
        """On all rows: one or zero where separation makes that certain, and otherwise NaN."""
        certain = np.full(len(self.treated), np.nan)
        for direction in reversed(separated.directions):
            side = self._predict(direction[:, None])
            certain = np.where(np.abs(side) > 1e-6, side > 0, certain)
        return certain

    def _logit(
        self, work: Workspace, outcome: Array, step: str, included: Index
    ) -> tuple[Selection, Array, list[Separated]]:
        """A logistic Lasso, its probabilities on all of the design's rows, and what it separates.

        The kept terms' separation comes first, and the selected ones' is of the rows left.
        """
        separations = []
        if len(work.sample.kept) and (separated := log_odds(work.sample, outcome, NOTHING)[1]):
            if separated.rows.all():
                raise Separation(separated)
            separations.append(separated)
            work, outcome = work.take(np.flatnonzero(~separated.rows)), outcome[~separated.rows]
        sample, rule = work.sample, self.plan.plug_in(self.design, step)
        selection = select_logit(rule, work, outcome, np.ones(work.size, dtype=bool))
        index = np.asarray(selection.index)
        chosen = sample.with_indicators(union(selection.chosen, included))
        if self.plan.post:
            refitted, separated = log_odds(sample, outcome, chosen)
            # Take-up keeps its shrunk fit if the refit separates: that does it no harm.
            if not separated or (step == "propensity" and not separated.rows.all()):
                rows = np.flatnonzero(~separated.rows)
                sample, index = sample.take(rows) if separated else sample, refitted[rows]
            if separated and step == "propensity":
                separations.append(separated)
        coefficients = slopes(sample, (sample.root * index)[:, None], [selection], True, included)
        probability = scipy.special.expit(self._predict(coefficients))
        for separated in reversed(separations):
            certain = self._certainty(separated)
            probability = np.where(np.isnan(certain), probability, certain)
        return selection, probability, separations

    def _unseen(self, part: Sample) -> Array:
        """The rows whose kept terms a fit on `part` cannot predict, such as a level it lacks."""
        absent = without(self.design.sample.span.ids, part.span.ids)
        blend = np.zeros((len(self.design.names), 1))
        if len(absent):
            blend[absent, 0] = np.random.default_rng(0).uniform(1, 2, len(absent))
            known = part.span.fit(fitted(part, blend))[0]
            blend[part.span.ids] -= known[part.span.positions(part.span.ids)]
        gap = np.abs(self._predict(blend))
        return gap > 1e-6 * gap.max()

    def fit(self, work: Workspace, rows: Index, included: Index, whole: Fits | None = None) -> Fits:
        """Fit on some rows, of which `work` is the workspace, and predict all.

        A fold takes from the `whole` sample's fits what it cannot know, such as the propensity in
        a rare category whose only treated row is held out.
        """
        design, plan, steps = self.design, self.plan, {}
        coefficients, controls, predictions = [], [], np.empty((len(self.treated), 5))
        for arm in (0, 1):
            inside = np.flatnonzero(self.assigned[rows] == arm)
            if len(inside) < 3:
                raise ValueError(
                    f"A fold leaves too few rows with {self.names[-1]} = {arm}. Use more folds."
                )
            part, here = work.take(inside), rows[inside]
            response, treated = design.response[here], self.treated[here]
            (lasso,) = plan.plug_in(design)(part, response[:, None], np.ones((work.size, 1), bool))
            steps[f"{design.roles.outcome} ({self.names[-1]} = {arm})"] = lasso
            coefficients.append(
                slopes(part.sample, response[:, None], [lasso], plan.post, included)
            )
            controls.append(design.sample.with_indicators(union(lasso.chosen, included)))
            predictions[:, arm] = self._predict(coefficients[arm])
            predictions[:, 2 + arm] = treated[0]
            if treated.min() < treated.max():
                lasso, predictions[:, 2 + arm], _ = self._logit(
                    part, treated, "treatment", included
                )
                steps[f"{self.names[0]} ({self.names[-1]} = {arm})"] = lasso
            if whole and len(design.sample.kept):
                unseen = np.ix_(self._unseen(part.sample), np.array([arm, 2 + arm]))
                predictions[unseen] = whole.predictions[unseen]

        steps[self.names[-1]], predictions[:, 4], separations = self._logit(
            work, self.assigned[rows], "propensity", included
        )
        for separated in separations:
            if not whole:
                raise Separation(separated)
            is_certain = ~np.isnan(self._certainty(separated))
            predictions[is_certain, 4] = whole.predictions[is_certain, 4]
        return Fits(steps, np.hstack(coefficients).T, predictions, controls)

    def fit_all(self, selected: Fits, controls: Index) -> Fits:
        """Each arm's least squares on the same controls, which no omitted one can bias.

        The logits take them too if they can bear so many. If not, the propensity stays as it was
        selected, and take-up is fitted by least squares. An arm that is too small for the controls
        borrows the other's slopes, and refits its own selection on what those leave.
        """
        design, predictions = self.design, selected.predictions.copy()
        coefficients, used = np.zeros(selected.coefficients.shape), [controls, controls]
        larger = int(self.assigned.mean() > 0.5)
        for arm in (larger, 1 - larger):
            rows = np.flatnonzero(self.assigned == arm)
            part, treated = design.sample.take(rows), self.treated[rows]
            span = part.widen(part.span, controls)
            if arm != larger and span.rank - part.span.rank > FILL * len(rows):
                coefficients[arm], used[arm] = coefficients[larger], selected.controls[arm]
                span = part.widen(part.span, used[arm])
            outcome = design.response[rows] - fitted(part, coefficients[arm][:, None])[:, 0]
            slopes = self._slopes(span, np.column_stack([outcome, part.root * treated]))
            coefficients[arm] += slopes[:, 0]
            predictions[:, arm] = self._predict(coefficients[arm][:, None])
            if treated.min() < treated.max():
                take_up = self._plain_logit(part, treated, used[arm])
                linear = self._predict(slopes[:, 1:])
                predictions[:, 2 + arm] = linear if take_up is None else take_up
        if (propensity := self._plain_logit(design.sample, self.assigned, controls)) is not None:
            predictions[:, 4] = propensity
        return Fits(selected.steps, coefficients, predictions, used)

    def _slopes(self, span: Span, responses: Array) -> Array:
        """Least squares on a span, as coefficients on all of the design's columns."""
        slopes = np.zeros((len(self.design.names), responses.shape[1]))
        slopes[span.ids] = span.fit(responses)[0][span.positions(span.ids)]
        return slopes

    def _plain_logit(self, part: Sample, outcome: Array, controls: Index) -> Array | None:
        if STEADY * len(controls) > rarer_rows(outcome):
            return None
        index, separated = log_odds(part, outcome, controls)
        if separated:
            return None
        slopes = self._slopes(part.widen(part.span, controls), (part.root * index)[:, None])
        return scipy.special.expit(self._predict(slopes))
