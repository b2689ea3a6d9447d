"""Cross-validation: each fold's prediction error along a path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import BATCH, Array, Index, cross, reciprocal, slices, squares
from hdmpy.learners.folds import Folds
from hdmpy.learners.objective import LeastSquares, Objective, Penalised
from hdmpy.learners.problem import LassoProblem
from hdmpy.learners.responses import Responses
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.cross_products import CrossProducts
from hdmpy.linalg.fixed_effects import matrix_of
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.progress import progress
from hdmpy.rows.column import Column, derive, look_up
from hdmpy.rows.interface import Rows
from hdmpy.solvers.gram import Gram

TIED = 1e-12  # Errors that differ by less than this share are equal.
UNSEEN = 1e-10  # A direction of the unpenalised columns with less on the training rows has none.
VANISHED = 1e-11  # Likewise for a candidate, whose training squares are a difference.


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The folds' mean error at each level, and its standard error.

    Attributes
    ----------
    best, sparser : the place of the least error, and of the first level within one standard error.
    """

    mean: Array
    se: Array
    best: int
    sparser: int

    @classmethod
    def of(cls, errors: Array) -> ErrorCurve:
        mean = errors.mean(axis=0)
        se = errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
        best = int((mean <= mean.min() * (1 + TIED)).argmax())
        worse = np.flatnonzero(mean[:best] > mean[best] + se[best])
        return cls(mean, se, best, int(worse.max(initial=-1)) + 1)


@dataclass(frozen=True, eq=False)
class Split:
    """A fold's training problem, and the held-out mean squared error along any path of it."""

    training: LeastSquares
    errors: Callable[[Index, Array], Array]


def fold_errors(
    problem: LassoProblem,
    response: Responses,
    whole: LeastSquares,
    grids: Sequence[tuple[Objective, Array]],
    folds: Folds,
) -> list[Array]:
    """For each objective and its levels, the mean squared errors as folds × levels."""
    sample, free, unpenalised = problem.sample, grids[0][0].free, problem.candidates.unpenalised
    is_plain = len(sample.intercept) and not len(free) and unpenalised.absorber is None
    can_subtract = is_plain and folds.period is None and not sample.source.is_sparse.any()
    purged = unpenalised.residual(response.on(sample))

    errors = [np.empty((folds.count, len(levels))) for _, levels in grids]
    pending = list(range(len(grids)))
    if can_subtract and folds.count == sample.nobs:
        for k, (objective, levels) in enumerate(grids):
            if objective.l1_ratio == 0 and levels.all():
                each_row = _ridge_leave_one_out(
                    problem, purged, Penalised(whole, objective), levels
                )
                errors[k][sample.rows.collect(folds.labels)] = sample.rows.collect(each_row)
                pending.remove(k)

    for fold in progress(range(folds.count if pending else 0), "Cross-validating"):
        if can_subtract and not problem.is_wide:
            split = _subtracted(problem, purged, whole, folds, fold)
        else:
            split = _refitted(problem, response, free, folds.train(fold), folds.test(fold))
        for k in pending:
            objective, levels = grids[k]
            errors[k][fold] = split.errors(*Penalised(split.training, objective).path(levels))
    return errors


def _subtracted(
    problem: LassoProblem, response: Variables, whole: LeastSquares, folds: Folds, fold: int
) -> Split:
    """Training inner products as the whole sample's less the fold's, with no pass over the rest."""
    sample, test = problem.sample, folds.test(fold)
    x, y = problem.candidates.columns(np.arange(problem.size)), response.vector
    basis = problem.candidates.unpenalised.basis.values
    btb, btx, bty, x_squares, xty, yty, test_weight = test.sum(
        _held_out_sums, basis, x, y, sample.sqrt_weights
    )

    # The unpenalised columns are refitted on the training rows, which adds a few rows to subtract.
    values, vectors = np.linalg.eigh(np.eye(len(btb)) - btb)
    whitener = vectors[:, values > UNSEEN] / np.sqrt(values[values > UNSEEN])
    extra_x, extra_y = whitener.T @ btx, bty @ whitener
    left = (whole.norms > 0) - x_squares - squares(extra_x)
    lengths = np.sqrt(np.where(left > VANISHED, left, 0))
    scale = reciprocal(lengths)

    def gram_rows(chosen: Index) -> Array:
        gram = whole.gram.rows(chosen)
        gram -= test.sum(cross, x if len(chosen) == problem.size else x[:, chosen], x)
        gram -= extra_x[:, chosen].T @ extra_x
        gram *= scale
        gram *= scale[chosen, None]
        return gram

    def columns(chosen: Index) -> Array:
        refitted = x[:, chosen] + basis @ (whitener @ extra_x[:, chosen])
        return folds.train(fold).collect(refitted) * scale[chosen]

    def errors(used: Index, coef: Array) -> Array:
        slopes = np.zeros((problem.size, len(coef)))
        slopes[used] = coef.T * scale[used, None]
        loads = whitener @ (extra_x @ slopes - extra_y[:, None])
        return test.sum(_squared_errors, x, slopes, basis, loads, y) / test_weight

    total_weight = whole.total_weight - test_weight
    training = LeastSquares(
        gram=Gram(gram_rows, problem.size, sample.nobs - test.count),
        xty=scale * (whole.xty - xty - extra_y @ extra_x),
        total=max(whole.total - yty - extra_y @ extra_y, 0.0),
        norms=whole.norms * lengths,
        sd=whole.norms * lengths / np.sqrt(total_weight),
        total_weight=total_weight,
        share=total_weight / sample.nobs,
        df_resid=whole.df_resid - test.count,
        columns=columns,
    )
    return Split(training, errors)


def _held_out_sums(basis: Array, x: Array, y: Array, sqrt_weights: Array) -> tuple[Array, ...]:
    return basis.T @ basis, basis.T @ x, y @ basis, squares(x), y @ x, y @ y, squares(sqrt_weights)


def _squared_errors(x: Array, slopes: Array, basis: Array, loads: Array, y: Array) -> Array:
    errors = np.zeros(slopes.shape[1])
    for some in slices(len(x), len(errors)):
        residuals = slopes.T @ x[some].T + loads.T @ basis[some].T - y[some]
        errors += squares(residuals.T)
    return errors


def _refitted(
    problem: LassoProblem, response: Responses, free: Index, train: Rows, test: Rows
) -> Split:
    """Fixed effects and scaling from the training rows alone."""
    sample, fitted = problem.sample, problem.on(train)
    training = LeastSquares.of(fitted, response, free, sample.nobs)
    unpenalised = fitted.sample.controlling(free)
    is_seen = [effect.groups.sizes_on(train) > 0 for effect in sample.effects]
    unseen = _unseen_levels(sample, is_seen, test)
    test_weight = test.sum(squares, sample.sqrt_weights)

    def residuals(net: Array) -> Column:
        """Blends of the columns, less the unpenalised columns' fit of them in training."""
        values = sample.weighted.combine(net)
        purged = unpenalised.purge(values, net.shape[1])
        net = net.copy()
        net[unpenalised.ids] -= unpenalised.coefficients(purged)
        left = sample.weighted.combine(net)
        effects = fitted.sample.absorbed.fixed_effects(left, net.shape[1])
        for k, coefficients in enumerate(effects):
            is_known = look_up(is_seen[k], sample.effects[k].groups.codes)
            effect = fitted.sample.effects[k].fitted(coefficients)
            left = left - (sample.sqrt_weights * is_known)[:, None] * effect
        return left

    def errors(used: Index, coef: Array) -> Array:
        net = np.zeros((sample.width, len(coef)))
        net[used] = -coef.T * reciprocal(training.norms[used])[:, None]
        net[response.ids] += response.mix
        found = []
        for some in slices(len(coef), sample.nobs if train.keeps_columns else 1, 2 * BATCH):
            left = unseen.purge(residuals(net[:, some]), some.stop - some.start)
            found.append(left.norms**2)
        return np.concatenate(found) / test_weight

    return Split(training, errors)


def _unseen_levels(sample: Sample, is_seen: list[Array], test: Rows) -> Projection:
    """The projection, on the test rows, on the levels that training never saw.

    No fit can predict such a level, so errors are measured within it.
    """
    wholly, partly, count = [], [], 0
    for effect, seen in zip(sample.effects, is_seen, strict=True):
        is_tested = effect.groups.sizes_on(test) > 0
        if not seen[is_tested].any():
            wholly.append(effect.on(test))
        elif not seen[is_tested].all():
            sqrt_weights = sample.sqrt_weights * look_up(~seen, effect.groups.codes)
            basis = effect.on(test).basis(test, sqrt_weights)
            partly.append(matrix_of([basis]))
            count += basis.width
    products = CrossProducts(test, sample.sqrt_weights)
    if not (wholly or partly):
        return Projection.of(products)
    absorber = Absorber(test, wholly, sample.sqrt_weights, partly, count)
    return Projection.of(products, absorber, -1 - absorber.accepted)


def _ridge_leave_one_out(
    problem: LassoProblem, response: Variables, ridge: Penalised, levels: Array
) -> Column:
    """Rows × levels: the squared errors eᵢ²/(1 − hᵢ)², with the columns scaled on all rows."""
    sample, (live, values, vectors) = problem.sample, ridge.spectrum
    components = problem.candidates.combine(live, vectors)
    shrink = 1 / (values[:, None] + levels * (1 - 1 / sample.nobs))
    residuals = response.values - components @ (
        shrink * (ridge.problem.xty[live] @ vectors)[:, None]
    )
    leverage = (
        problem.candidates.unpenalised.hat.leverage[:, None] + (components * components) @ shrink
    )
    errors = residuals / derive(np.maximum, 1 - leverage, UNSEEN) / sample.sqrt_weights[:, None]
    return errors * errors
