"""Instruments built from many weak ones without their overfitting: jackknife and k-class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from hdmpy.arrays import Array, Index, Sparse, reciprocal, squares
from hdmpy.matrix.errors import Errors
from hdmpy.matrix.sample import Sample
from hdmpy.matrix.span import Span

SATURATED = 1e-7  # A direction with a leverage this close to one cannot be left out.
BATCH = 48  # Rows of small clusters that are handled together.


@dataclass(frozen=True, eq=False)
class Jackknife:
    """UJIVE's instruments.

    Attributes
    ----------
    stuck : columns for what the instruments fit exactly, such as a judge's only case. Adding them
        to the controls drops those rows.
    by_cluster : whether whole clusters were left out.
    strength : each endogenous variable's first-stage signal, in standard errors.
    """

    instruments: Array
    stuck: Sparse
    by_cluster: bool
    strength: Array


def jackknife(sample: Sample, controls: Span, whole: Span, endogenous: Array) -> Jackknife:
    """The unbiased jackknife instrument M_W d − M_W,gg (M_X,gg)⁻¹ M_X d of Kolesár (2013).

    W is the controls, X adds the instruments, and g is a row or its cluster. The instrument of a
    group never depends on the group's own first-stage errors. Where every instrument lives inside
    one cluster, nothing would be left, and single rows are left out instead.
    """
    if not whole.exact_leverage:
        raise ValueError("UJIVE needs leverages, and so fewer fixed effects. Absorb fewer.")
    errors = sample.errors
    unexplained = whole.residual(endogenous)
    for by_cluster in (True, False) if errors.clusters else (False,):
        groups = errors.clusters[0] if by_cluster else None
        inflated, stuck = _leave_out(whole, controls, unexplained, groups)
        if not by_cluster or stuck.shape[1] < (whole.rank - controls.rank) / 2:
            break
    if stuck.shape[1]:
        controls = sample.widen(controls, controls.ids[:0], stuck)
    if groups is None:
        own = (1 - controls.leverage)[:, None] * inflated
    else:
        own = inflated.copy()
        for rows, vectors, leverages in _blocks(controls, groups):
            own[rows] -= vectors @ (leverages[:, None] * (vectors.T @ inflated[rows]))
    purged = controls.residual(endogenous)
    instruments = purged - own
    instruments *= squares(instruments) > 1e-14 * squares(purged)
    return Jackknife(instruments, stuck, by_cluster, _strength(errors, instruments, purged))


def _strength(errors: Errors, instruments: Array, endogenous: Array) -> Array:
    """Without a first stage this is standard normal (as in Mikusheva and Sun, 2022).

    Each pair of rows enters the sum twice, hence the factor of two.
    """
    variances = errors.joint_covariance(instruments, endogenous).diagonal()
    return np.vecdot(instruments, endogenous, axis=0) * reciprocal(np.sqrt(2 * variances))


def _leave_out(
    whole: Span, controls: Span, residuals: Array, groups: Index | None
) -> tuple[Array, Sparse]:
    """Residuals when each group is left out, and the directions in which only instruments can't."""
    nobs = len(residuals)
    if groups is None:
        spare = 1 - whole.leverage
        stuck = np.flatnonzero((spare <= SATURATED) & (1 - controls.leverage > SATURATED))
        units = sparse.csc_array(
            (np.ones(len(stuck)), stuck, np.arange(len(stuck) + 1)), (nobs, len(stuck))
        )
        return residuals * reciprocal(spare * (spare > SATURATED))[:, None], units

    inflated, directions = residuals.copy(), [sparse.csc_array((nobs, 0))]
    for rows, vectors, leverages in _blocks(whole, groups):
        spare = 1 - leverages
        gain = reciprocal(spare * (spare > SATURATED)) - 1
        inflated[rows] += vectors @ (gain[:, None] * (vectors.T @ residuals[rows]))
        exact = vectors[:, spare <= SATURATED]
        if exact.size:
            side, middle = controls.hat(rows)
            shared, turn = np.linalg.eigh((exact.T @ side) @ middle @ (side.T @ exact))
            new = sparse.csc_array(exact @ turn[:, shared < 1 - SATURATED])
            directions.append(
                sparse.csc_array((new.data, rows[new.indices], new.indptr), (nobs, new.shape[1]))
            )
    return inflated, sparse.hstack(directions, format="csc")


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
    purged, left = controls.residual(both), whole.residual(both)
    scale = reciprocal(np.sqrt(squares(purged)))
    purged, unit_left = purged * scale, left * scale
    kappa = 1 / linalg.eigh(unit_left.T @ unit_left, purged.T @ purged, eigvals_only=True).max()
    kappa -= fuller / (len(outcome) - whole.rank)
    return endogenous - kappa * left[:, 1:]
