"""Partialling out, on the whole sample or by cross-fitting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index, union
from hdmpy.data.design import Design
from hdmpy.estimators.findings import Effect
from hdmpy.estimators.plan import Plan
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import first_stage_fit, regress
from hdmpy.learners.folds import Folds, random_folds
from hdmpy.learners.problem import Selection, Workspace
from hdmpy.linalg.sample import Sample
from hdmpy.progress import progress


def slopes(
    sample: Sample, responses: Array, lassos: Sequence[Selection], post: bool, included: Index
) -> Array:
    """Each response's fit as a column of coefficients on all of the design's columns."""
    coefficients = np.zeros((len(sample.source.is_sparse), len(lassos)))
    for response, lasso, column in zip(responses.T, lassos, coefficients.T, strict=True):
        known = lasso.refitted if post else lasso.coefficients
        refitted = sample.with_indicators(union(lasso.chosen, included))
        if known is None or (post and len(refitted) > len(lasso.chosen)):
            span = sample.widen(sample.span, refitted)
        else:
            span, column[lasso.chosen] = sample.span, known
            response = response - sample.combine(lasso.chosen, known)
        column[span.ids] = span.fit(response)[0][span.positions(span.ids)]
    return coefficients


def fitted(sample: Sample, coefficients: Array) -> Array:
    """The sample's columns times coefficients on all of them."""
    used = np.flatnonzero(coefficients.any(axis=1))
    return sample.combine(used, coefficients[used])


@dataclass(frozen=True, eq=False)
class Partialling:
    """Regress the outcome's residual on the targets' residuals.

    Attributes
    ----------
    variables : the outcome, the targets, and then any excluded instruments, from which the
        Lassos' fits are subtracted.
    endogenous : how many of the targets, which come first, are instrumented.
    """

    design: Design
    covariance: Covariance
    targets: Index
    variables: Array
    endogenous: int = 0

    def _selected(self, coefficients: Array) -> Array:
        """Without the kept terms, which the final regression fits anyway."""
        coefficients[self.design.sample.kept] = 0
        return coefficients

    def in_sample(self, coefficients: Array) -> Effect:
        coefficients = self._selected(coefficients)
        return self._regress(
            self.variables - fitted(self.design.sample, coefficients), coefficients
        )

    def cross_fit(
        self, work: Workspace, plan: Plan, learn: Callable[[Workspace, Index], Array]
    ) -> Effect:
        """Each row's fits come from Lassos that never saw its fold.

        Fixed effects and kept terms are not selected, so they are estimated on all rows.
        """
        sample, splits = self.design.sample, []
        for folds in progress(splits_of(self.design, plan), "Cross-fitting"):
            held_out, learned = np.empty_like(self.variables), []
            for fold in range(len(folds)):
                train, test = folds.train(fold), folds.test(fold)
                learned.append(self._selected(learn(work.take(train), train)))
                held_out[test] = sample.span.residual(self.variables - fitted(sample, learned[-1]))[
                    test
                ]
            average = np.mean(learned, axis=0)
            left = self.variables - fitted(sample, average)
            splits.append(self._regress(held_out + left - sample.span.residual(left), average))
        return Effect.median(splits)

    def _regress(self, left: Array, coefficients: Array) -> Effect:
        span, count, first_stage = self.design.sample.span, len(self.targets), None
        outcome, targets = left[:, 0], left[:, 1 : 1 + count]
        if self.endogenous:
            instruments = np.hstack([targets[:, self.endogenous :], left[:, 1 + count :]])
            first_stage = first_stage_fit(span, targets, instruments)
        regression = regress(outcome, span, self.covariance, targets, self.targets, first_stage)
        effects = regression.coef[regression.targets]
        return Effect.of(regression, coefficients[:, 0] - coefficients[:, 1 : 1 + count] @ effects)


def splits_of(design: Design, plan: Plan, strata: Array | None = None) -> list[Folds]:
    rng = np.random.default_rng(plan.seed)
    errors = design.sample.errors
    return [
        random_folds(errors, design.order, plan.folds, rng, strata) for _ in range(plan.repeats)
    ]
