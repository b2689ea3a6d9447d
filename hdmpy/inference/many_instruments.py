"""Instruments built from many weak ones without their overfitting: jackknife and k-class."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, dots, reciprocal, squares
from hdmpy.linalg.projection import Span
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.score_variance import independent

SATURATED = 1e-7  # A direction with a leverage this close to one cannot be left out.
BATCH = 48  # Rows of small clusters that are handled together.


class Jackknife:
    """The unbiased jackknife instrument G d = M_W d − M_W,gg (M_X,gg)⁻¹ M_X d of Kolesár (2013).

    W is the controls, X adds the instruments, and g is a row or its cluster. The instrument of a
    group never depends on the group's own first-stage errors. Where most instruments live inside
    one cluster, little would be left, and single rows are left out instead.

    Attributes
    ----------
    controls : their span, with `stuck`.
    by_cluster : whether whole clusters were left out.
    stuck : columns for what the instruments fit exactly, such as a judge's only case. Adding them
        to the controls drops those rows.
    strength : each endogenous variable's first-stage signal, standard normal if there is none
        (as in Mikusheva and Sun, 2022).
    """

    def __init__(self, sample: Sample, controls: Span, whole: Span, endogenous: Array) -> None:
        if not whole.exact_leverage:
            raise ValueError("UJIVE needs leverages, and so fewer fixed effects. Absorb fewer.")
        errors = sample.errors
        for groups in [*errors.clusters[:1], None]:
            self._whole = _OwnFit(whole, groups)
            self.stuck = self._whole.exact_beyond(controls)
            if self.stuck.shape[1] < (whole.rank - controls.rank) / 2:
                break
        self.by_cluster = groups is not None
        if self.stuck.shape[1]:
            controls = sample.widen(controls, controls.ids[:0], self.stuck)
        self.controls, self._controls = controls, _OwnFit(controls, groups)
        self._unexplained, purged = whole.residual(endogenous), controls.residual(endogenous)
        self.instruments = purged - self._controls.shrink(self._whole.inflate(self._unexplained))
        self.instruments *= squares(self.instruments) > 1e-14 * squares(purged)
        # Each pair of rows enters the signal twice, hence the factor of two.
        noise = np.sqrt(2 * errors.joint_covariance(self.instruments, purged).diagonal())
        self.strength = dots(self.instruments, purged) * reciprocal(noise)

    def first_stage_scores(self, residual: Array) -> Array:
        """What noise in the instruments adds to the scores (Evdokimov and Kolesár, 2018).

        It matters when instruments are many, or when they identify different effects.
        """
        own = self._whole.inflate(self._controls.shrink(residual[:, None]))
        reverse = self.controls.residual(residual[:, None]) - self._whole.span.residual(own)
        return reverse * self._unexplained


class _OwnFit:
    """The blocks of I − H that belong to single rows, or to clusters."""

    def __init__(self, span: Span, groups: Index | None) -> None:
        self.span = span
        self._blocks = None if groups is None else list(_blocks(span, groups))

    def _apply(self, function: Callable[[Array], Array], values: Array) -> Array:
        if self._blocks is None:
            return function(1 - self.span.leverage)[:, None] * values
        result = values.copy()
        for rows, vectors, leverages in self._blocks:
            gain = function(1 - leverages) - 1
            result[rows] += vectors @ (gain[:, None] * (vectors.T @ values[rows]))
        return result

    def shrink(self, values: Array) -> Array:
        return self._apply(lambda spare: spare, values)

    def inflate(self, values: Array) -> Array:
        """Turns residuals into those of fits that leave each group out."""
        return self._apply(lambda spare: reciprocal(spare * (spare > SATURATED)), values)

    def exact_beyond(self, controls: Span) -> Sparse:
        """The directions within groups that this span fits exactly and the controls do not."""
        nobs = len(self.span.root)
        if self._blocks is None:
            exact = (1 - self.span.leverage <= SATURATED) & (1 - controls.leverage > SATURATED)
            return sparse.eye_array(nobs, format="csc")[:, exact]
        directions = [sparse.csc_array((nobs, 0))]
        for rows, vectors, leverages in self._blocks:
            exact = vectors[:, 1 - leverages <= SATURATED]
            if exact.size:
                side, middle = controls.hat(rows)
                shared, turn = np.linalg.eigh((exact.T @ side) @ middle @ (side.T @ exact))
                new = sparse.csc_array(exact @ turn[:, shared < 1 - SATURATED])
                entries = (new.data, rows[new.indices], new.indptr)
                directions.append(sparse.csc_array(entries, (nobs, new.shape[1])))
        return sparse.hstack(directions, format="csc")


def _blocks(span: Span, groups: Index) -> Iterator[tuple[Index, Array, Array]]:
    """Rows, eigenvectors and eigenvalues of the hat matrix's within-cluster blocks."""
    order, sizes = groups.argsort(kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes
    large = sizes > BATCH
    cuts = np.diff(starts // BATCH, prepend=-1).astype(bool) | large
    for rows in np.split(order, starts[cuts][1:]):
        side, middle = span.hat(rows)
        if groups[rows[0]] == groups[rows[-1]] and len(rows) > side.shape[1]:
            basis, triangle = np.linalg.qr(side)
            values, vectors = np.linalg.eigh(triangle @ middle @ triangle.T)
            yield rows, basis @ vectors, values
        else:
            within = groups[rows] == groups[rows, None]
            values, vectors = np.linalg.eigh(side @ middle @ side.T * within)
            yield rows, vectors, values


def k_class(controls: Span, whole: Span, outcome: Array, endogenous: Array, fuller: float) -> Array:
    """The instruments (I − κM)d of LIML or Fuller's (1977) estimator."""
    both = np.column_stack([outcome, endogenous])
    # 1/κ is the most of any blend of these columns that the instruments leave unexplained.
    blends = Span.of(whole.root).extended(controls.residual(both), np.arange(both.shape[1]), 1e-7)
    exact = blends.rank < both.shape[1]  # Then every κ gives the same estimate.
    kappa = 1 if exact else 1 / np.linalg.norm(whole.residual(blends.basis), 2) ** 2
    kappa -= fuller / (len(outcome) - whole.rank)
    return endogenous - kappa * whole.residual(endogenous)


def bekker(controls: Span, whole: Span, regressors: Array, residual: Array) -> Array:
    """The classical covariance of LIML or Fuller, allowing for many instruments.

    It is Bekker's (1994), in the form of Hansen, Hausman and Newey (2008).
    """
    regressors = controls.residual(regressors)
    total = residual @ residual
    if not total:
        return np.zeros((regressors.shape[1],) * 2)
    share = 1 - squares(whole.residual(residual)) / total
    purged = regressors - np.outer(residual, residual @ regressors / total)
    unexplained = whole.residual(purged)
    explained, fitted = purged - unexplained, regressors - whole.residual(regressors)
    meat = (1 - share) ** 2 * explained.T @ explained + share**2 * unexplained.T @ unexplained
    bread = np.linalg.inv(fitted.T @ fitted - share * regressors.T @ regressors)
    spare = len(residual) - controls.rank - regressors.shape[1]
    return total / spare * bread @ meat @ bread


def random_effects_variance(controls: Span, whole: Span, both: Array, effect: float) -> float:
    """The classical variance of LIML for y and one d, or NaN if the instruments show no signal.

    It is the inverse Hessian of Kolesár's (2018) random-effects likelihood.
    """
    nobs, unexplained = len(both), whole.residual(both)
    explained = controls.residual(both) - unexplained
    k, room = (whole.rank - controls.rank) / nobs, 1 - controls.rank / nobs
    noise = unexplained.T @ unexplained / (nobs - whole.rank)
    if not noise.diagonal().prod() * (1 - 1e-12) > noise[0, 1] ** 2:
        return np.nan
    moments = explained.T @ explained / nobs
    signal = np.linalg.eigvals(np.linalg.solve(noise, moments)).real.max() - k
    a, b = np.array([effect, 1]), np.array([1, -effect])
    systematic = signal * np.outer(a, a) / (a @ np.linalg.solve(noise, a))
    omega = ((room - k) * noise + moments - systematic) / room
    misfit = b @ moments @ b / (b @ omega @ b)
    c = signal * misfit / (room * (k + signal))
    curvature = moments[1, 1] - misfit * omega[1, 1]
    curvature -= c / (1 - c) * misfit / (a @ np.linalg.solve(omega, a))
    if signal <= 0 or curvature <= 0:
        return np.nan
    return float(b @ omega @ b * (signal + k) / (nobs * signal * curvature))


def published_ujive(
    sample: Sample, controls: Span, whole: Span, outcome: Array, endogenous: Array
) -> tuple[Array, Array]:
    """UJIVE as the R package ManyIV computes it: the estimates, and each row's scores.

    It is (Gd)′y/(Gd)′d with single rows left out. Gd is not orthogonal to the controls unless their
    leverages are equal, so this estimate changes when a constant is added to the outcome.
    """
    left_out = Jackknife(
        replace(sample, errors=independent(sample.nobs)), controls, whole, endogenous
    )
    bread = np.linalg.inv(left_out.instruments.T @ endogenous)
    coef = bread @ (outcome @ left_out.instruments)
    residual = outcome - endogenous @ coef
    scores = left_out.instruments * left_out.controls.residual(residual)[:, None]
    return coef, (scores + left_out.first_stage_scores(residual)) @ bread.T
