"""Cross-validation: each fold's prediction error along a path."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from hdmpy.arrays import NOTHING, Array, Index, blocks, reciprocal, squares
from hdmpy.learners.folds import Folds
from hdmpy.learners.objective import Objective, Penalised, Problem
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.absorber import Absorber
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.progress import progress
from hdmpy.solvers.gram import Gram

# A fold's training problem, and the held-out sum of squares at each level of a path.
Split = tuple[Problem, Callable[[Index, Array], Array]]


def fold_errors(
    work: Workspace,
    response: Array,
    whole: Problem,
    grids: Sequence[tuple[Objective, Array]],
    folds: Folds,
) -> list[Array]:
    """For each objective and its levels, the mean squared errors as folds × levels."""
    sample, free = work.sample, grids[0][0].free
    plain = len(sample.intercept) and not len(free) and work.matrix.span.absorber is None
    subtractable = plain and folds.period is None and not sample.source.is_sparse.any()
    projected = work.matrix.span.residual(response)
    errors = [np.empty((len(folds), len(levels))) for _, levels in grids]
    pending = list(range(len(grids)))
    if subtractable and len(folds) == sample.nobs:
        for k in [k for k in pending if grids[k][0].l1_ratio == 0 and grids[k][1].all()]:
            errors[k][folds.labels] = _ridge_leave_one_out(work, projected, whole, *grids[k])
            pending.remove(k)
    for fold in progress(range(len(folds) if pending else 0), "Cross-validating"):
        test = folds.test(fold)
        if subtractable and not work.is_wide:
            problem, held_out = _subtracted(work, projected, whole, test)
        else:
            problem, held_out = _refitted(work, response, free, folds.train(fold), test)
        for k in pending:
            objective, levels = grids[k]
            path = Penalised(problem, objective).path(levels)
            errors[k][fold] = held_out(*path) / squares(sample.root[test])
    return errors


def choose(errors: Array) -> tuple[Array, Array, int, int]:
    """The mean error, its standard error, the best level, and the first within one of those."""
    mean = errors.mean(axis=0)
    spread = errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
    best = int((mean <= mean.min() * (1 + 1e-12)).argmax())
    worse = np.flatnonzero(mean[:best] > mean[best] + spread[best])
    return mean, spread, best, int(worse.max(initial=-1)) + 1


def _subtracted(work: Workspace, response: Array, whole: Problem, test: Index) -> Split:
    """Training inner products as the whole sample's less the fold's, with no pass over the rest."""
    rows = work.matrix.columns(np.arange(work.size), test)
    target, basis = response[test], work.matrix.span.basis[test]
    # The unpenalised columns are refitted on the training rows, which adds a few rows to subtract.
    values, vectors = np.linalg.eigh(np.eye(basis.shape[1]) - basis.T @ basis)
    whitener = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    refit = basis @ whitener
    extra, extra_target = refit.T @ rows, refit.T @ target

    left = (whole.norms > 0) - squares(rows) - squares(extra)
    kept = np.sqrt(np.where(left > 1e-11, left, 0))
    scale = reciprocal(kept)

    def compute(chosen: Index) -> Array:
        everything = len(chosen) == work.size
        gram = whole.gram.rows(chosen)
        gram -= (rows if everything else rows[:, chosen]).T @ rows
        gram -= extra[:, chosen].T @ extra
        gram *= scale
        gram *= scale[chosen, None]
        return gram

    def columns(chosen: Index) -> Array:
        shift = work.matrix.span.basis @ (whitener @ extra[:, chosen])
        return np.delete(work.matrix.columns(chosen) + shift, test, axis=0) * scale[chosen]

    def held_out(used: Index, coef: Array) -> Array:
        weights = np.zeros((work.size, len(coef)))
        weights[used] = coef.T * scale[used, None]
        shift, errors = extra @ weights - extra_target[:, None], np.zeros(len(coef))
        for part in blocks(len(test), len(coef)):
            residuals = weights.T @ rows[part].T - target[part] + shift.T @ refit[part].T
            errors += squares(residuals.T)
        return errors

    mass = whole.mass - float(squares(work.sample.root[test]))
    problem = Problem(
        Gram(compute, work.size, work.sample.nobs - len(test)),
        scale * (whole.moments - target @ rows - extra_target @ extra),
        max(whole.total - target @ target - extra_target @ extra_target, 0.0),
        whole.norms * kept,
        whole.norms * kept / np.sqrt(mass),
        mass,
        mass / work.sample.nobs,
        whole.room - len(test),
        columns,
    )
    return problem, held_out


def _refitted(work: Workspace, response: Array, free: Index, train: Index, test: Index) -> Split:
    """Fixed effects and scaling from the training rows alone."""
    fitted = work.take(train)
    problem = Problem.of(fitted, response[train], free, work.sample.nobs)
    span = fitted.sample.widen(fitted.sample.span, free)
    tested = work.sample.take(test)
    predict, unseen = _effects_on(work.sample, span, train, test)

    def held_out(used: Index, coef: Array) -> Array:
        slopes = coef.T * reciprocal(problem.norms[used])[:, None]
        errors = []
        for part in blocks(len(coef), len(train), 2**24):
            rest = span.fit(response[train, None] - fitted.sample.combine(used, slopes[:, part]))[0]
            residuals = response[test, None] - tested.combine(used, slopes[:, part]) - predict(rest)
            residuals -= tested.combine(span.ids, rest[span.positions(span.ids)])
            errors.append(squares(unseen.residual(residuals)))
        return np.concatenate(errors)

    return problem, held_out


def _effects_on(
    sample: Sample, span: Span, train: Index, test: Index
) -> tuple[Callable[[Array], Array | float], Span]:
    """The fitted effects on the test rows, and the span of levels that training never saw.

    No fit can predict such a level, so errors are measured within it.
    """
    root, known, whole, partly = sample.root[test], [], [], []
    for effect in sample.effects:
        seen = np.bincount(effect.codes[train], minlength=effect.shape[0]) > 0
        here, tested = seen[effect.codes[test]], effect.take(test)
        trained_codes = np.maximum(seen.cumsum() - 1, 0)[effect.codes[test]]
        known.append((replace(tested, codes=trained_codes), root * here))
        if not here.any():
            whole.append(tested)
        elif not here.all():
            partly.append(tested.basis(root * ~here)[0])
    absorber = None
    if whole or partly:
        absorber = Absorber(whole, root, sparse.hstack(partly) if partly else None)

    def predict(coefficients: Array) -> Array | float:
        levels = span.absorber.levels(coefficients) if span.absorber and known else []
        fits = zip(known, levels, strict=True)
        return sum(scale[:, None] * effect.fitted(values) for (effect, scale), values in fits)

    return predict, Span.of(root, absorber, NOTHING)


def _ridge_leave_one_out(
    work: Workspace, response: Array, whole: Problem, objective: Objective, levels: Array
) -> Array:
    """Each row's squared error, eᵢ²/(1 − hᵢ)², with the columns scaled on the whole sample."""
    live, values, vectors = Penalised(whole, objective).spectrum
    components = work.matrix.combine(live, vectors)
    shrink = 1 / (values[:, None] + levels * (1 - 1 / len(response)))
    residuals = response[:, None] - components @ (shrink * (response @ components)[:, None])
    spare = 1 - work.matrix.span.leverage[:, None] - components**2 @ shrink
    return (residuals / np.maximum(spare, 1e-10) / work.sample.root[:, None]) ** 2
