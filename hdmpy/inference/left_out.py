"""Fits that leave out one row, or one cluster, at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, reciprocal
from hdmpy.linalg.hat import BlockHat, Hat
from hdmpy.rows.column import ROW_NUMBERS, Column, derive
from hdmpy.rows.groups import Groups

SATURATED = 1e-7  # A direction with a leverage this close to one cannot be left out.
TOGETHER = 48  # Rows of small clusters that are handled together.

# Some rows, and the eigenvectors and eigenvalues of the hat matrix within their clusters.
Spectrum = tuple[Index, Array, Array]
# The numbers of some rows, and directions on those rows.
Directions = tuple[Index, Sparse]


class LeftOut:
    """The blocks of a residual maker I − H that belong to single rows, or to clusters."""

    def __init__(self, hat: Hat, groups: Groups | None) -> None:
        self._hat, self._groups = hat, groups
        self._rows = groups.whole(hat.rows) if groups else hat.rows

    @cached_property
    def _spare(self) -> Column:
        """One less each row's leverage."""
        return self._rows.store(1 - self._hat.leverage)

    @cached_property
    def _spectra(self) -> Column:
        assert self._groups
        return derive(_spectra, self._hat.on_block, self._groups.codes)

    def _apply(self, function: Callable[[Array], Array], values: Column) -> Column:
        if self._groups is None:
            return derive(function, self._spare)[:, None] * values
        return self._rows.store(derive(_applied, self._spectra, function, values))

    def shrink(self, values: Column) -> Column:
        """Multiply each group's rows of a matrix by its block."""
        return self._apply(np.positive, values)

    def inflate(self, residuals: Column) -> Column:
        """Turn residuals into those of fits that leave each group out."""
        return self._apply(_inverse, residuals)

    def exact_beyond(self, narrower: LeftOut) -> tuple[Column, int]:
        """The directions within groups that this fit matches exactly and a narrower one does not.

        Returns them as sparse columns, and their number.
        """
        if self._groups is None:
            found = self._rows.sum(_exact_rows, ROW_NUMBERS, self._spare, narrower._spare)
        else:
            others = narrower._hat.on_block
            found = self._rows.sum(_exact_directions, ROW_NUMBERS, self._spectra, others)
        numbers = np.concatenate([[-1], *(own for own, _ in found)])
        blocks = [sparse.csr_array((1, 0)), *(own for _, own in found)]
        entries = sparse.block_diag(blocks, format="csr")
        order = numbers.argsort()
        return derive(_placed, ROW_NUMBERS, numbers[order], entries[order]), entries.shape[1]


def _inverse(spare: Array) -> Array:
    return reciprocal(spare * (spare > SATURATED))


def _spectra(hat: BlockHat, codes: Index) -> list[Spectrum]:
    return list(_each_spectrum(hat, codes))


def _each_spectrum(hat: BlockHat, codes: Index) -> Iterator[Spectrum]:
    order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
    sizes = sizes[sizes > 0]
    starts = sizes.cumsum() - sizes
    is_first = np.diff(starts // TOGETHER, prepend=-1).astype(bool) | (sizes > TOGETHER)
    for rows in np.split(order, starts[is_first][1:]):
        side, middle = hat.factors(rows)
        if codes[rows[0]] == codes[rows[-1]] and len(rows) > side.shape[1]:
            basis, triangle = np.linalg.qr(side)
            values, vectors = np.linalg.eigh(triangle @ middle @ triangle.T)
            yield rows, basis @ vectors, values
        else:
            within = codes[rows] == codes[rows, None]
            values, vectors = np.linalg.eigh(side @ middle @ side.T * within)
            yield rows, vectors, values


def _applied(spectra: list[Spectrum], function: Callable[[Array], Array], values: Array) -> Array:
    result = values.copy()
    for rows, vectors, leverages in spectra:
        gain = function(1 - leverages) - 1
        result[rows] += vectors @ (gain[:, None] * (vectors.T @ values[rows]))
    return result


def _exact_rows(numbers: Index, spare: Array, narrower_spare: Array) -> list[Directions]:
    numbers = numbers[(spare <= SATURATED) & (narrower_spare > SATURATED)]
    return [(numbers, sparse.eye_array(len(numbers)))] if len(numbers) else []


def _exact_directions(
    numbers: Index, spectra: list[Spectrum], narrower: BlockHat
) -> list[Directions]:
    found = []
    for rows, vectors, leverages in spectra:
        exact = vectors[:, 1 - leverages <= SATURATED]
        if exact.size:
            side, middle = narrower.factors(rows)
            shared, turn = np.linalg.eigh((exact.T @ side) @ middle @ (side.T @ exact))
            found.append((numbers[rows], sparse.csr_array(exact @ turn[:, shared < 1 - SATURATED])))
    return found


def _placed(wanted: Index, numbers: Index, entries: Sparse) -> Sparse:
    """The rows of a matrix that holds only the sorted `numbers`. Its first row is empty."""
    places = numbers.searchsorted(wanted).clip(max=len(numbers) - 1)
    return sparse.csr_array(entries)[np.where(numbers[places] == wanted, places, 0)]
