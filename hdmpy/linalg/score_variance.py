"""The error structure: how the variance of a sum of scores is estimated.

Penalty loadings, sandwiches, sup-score tests, multiplier draws and folds all ask this object.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, blocks, renumber, squares

KERNELS: dict[str, Callable[[Array], Array]] = {
    "bartlett": lambda x: 1 - x,
    "parzen": lambda x: np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3),
    "truncated": np.ones_like,
}


@dataclass(frozen=True, eq=False)
class Part:
    """One term, weight · u′Ku, of a variance, where u adds up the scores within groups."""

    weight: float = 1.0
    groups: Index | None = None  # None: each row is its own group.
    kernel: Sparse = None  # None: K is the identity.

    def summer(self, residual: Array) -> Sparse:
        """The matrix that turns columns into the group sums of their scores."""
        rows = np.arange(len(residual) + 1)
        return sparse.csc_array((residual, rows[:-1] if self.groups is None else self.groups, rows))

    def smooth(self, sums: Array | Sparse) -> Array | Sparse:
        return sums if self.kernel is None else self.kernel @ sums

    def covariance(self, columns: Array | Sparse, mix: Array, residual: Array) -> Array:
        """This term for the scores of ``columns @ mix``, which is never formed."""
        if self.groups is None and isinstance(columns, np.ndarray):
            meat = np.zeros((len(mix), len(mix)))
            for rows in blocks(len(columns), len(mix), 2**18):
                scores = columns[rows] * residual[rows, None]
                meat += scores.T @ scores
            return mix.T @ meat @ mix
        sums = self.summer(residual) @ columns
        if sums.shape[0] < sums.shape[1]:
            return (sums @ mix).T @ self.smooth(sums @ mix)
        return mix.T @ ((sums.T @ self.smooth(sums)) @ mix)


class Scored(Protocol):
    """What the error structure needs of a matrix with unit columns."""

    norms: Array

    def inner(self, values: Array) -> Array: ...
    def score_variances(self, residuals: Array, part: Part) -> Array: ...


@dataclass(frozen=True, eq=False)
class Errors:
    """Homoskedastic, robust, clustered (one or two ways) or autocorrelated errors.

    Attributes
    ----------
    units : the number of independent observations.
    parts : the terms of the variance. If there are several, the last can make it negative.
    take : builds the same structure on some of the rows.
    clusters : the codes of each clustering, the one with fewest clusters first.
    periods : under Driscoll and Kraay's errors, the number of periods.
    """

    kind: Literal["homoskedastic", "robust", "cluster", "hac"]
    units: float
    parts: tuple[Part, ...]
    take: Callable[[Index], "Errors"]
    clusters: Sequence[Index] = ()
    windows: Callable[[], Sparse] | None = field(default=None, repr=False)
    periods: int = 0

    @property
    def dependent(self) -> bool:
        return self.kind in ("cluster", "hac")

    def pooled(self, residual: Array) -> Array:
        """The residuals; under homoskedasticity, their root mean square on every row."""
        if self.kind != "homoskedastic":
            return residual
        return np.full(len(residual), np.sqrt(np.mean(residual**2)))

    def terms(self, matrix: Scored, residuals: Array, center: bool = False) -> Array:
        """The terms of each column's score variance: parts × columns × residuals."""
        if self.kind == "homoskedastic":
            return np.outer(matrix.norms > 0, squares(residuals) / len(residuals))[None]
        terms = np.stack([matrix.score_variances(residuals, part) for part in self.parts])
        if center:
            total = matrix.inner(residuals)
            for term, part in zip(terms, self.parts, strict=True):
                summer = part.summer(np.ones(len(residuals)))
                reach = part.smooth(np.ones(summer.shape[0]))
                mean = total / len(reach)
                reached = matrix.inner((summer.T @ reach)[:, None] * residuals)
                term += mean * (mean * reach.sum() - 2 * reached)
        return terms * np.array([part.weight for part in self.parts])[:, None, None]

    def variances(self, matrix: Scored, residuals: Array, center: bool = False) -> Array:
        """The variance of each column's summed score, against each column of residuals.

        Where it comes out negative the last part counts half, as in Stata's rlasso, and failing
        that not at all.
        """
        terms = self.terms(matrix, residuals, center)
        variances = terms.sum(axis=0)
        for _ in range(2 * (len(terms) > 1)):
            variances = np.where(variances < 0, variances - terms[-1] / 2, variances)
        return np.maximum(variances, 0)

    def covariance(
        self, columns: Array | Sparse, mix: Array, residual: Array, definite: bool = False
    ) -> Array:
        """The covariance of the summed scores of ``columns @ mix``.

        With `definite`, the part that can make it indefinite is left out.
        """
        residual = self.pooled(residual)
        parts = self.parts[:-1] if definite and len(self.parts) > 1 else self.parts
        return np.sum([part.weight * part.covariance(columns, mix, residual) for part in parts], 0)

    def joint_covariance(self, columns: Array, residuals: Array) -> Array:
        """The covariance of summed scores when each column has residuals of its own."""
        if self.kind == "homoskedastic":
            return (columns.T @ columns) * (residuals.T @ residuals) / len(columns)
        scores, identity, ones = (
            columns * residuals,
            np.eye(columns.shape[1]),
            np.ones(len(columns)),
        )
        covariance = self.covariance(scores, identity, ones)
        negative = (covariance.diagonal() < 0).any()
        return self.covariance(scores, identity, ones, definite=True) if negative else covariance

    def multipliers(self, order: Index, draws: int, seed: int) -> Iterator[Array]:
        """Blocks of Gaussian multipliers, rows × draws, that depend as the errors do.

        Two clusterings get the sum of one draw each, and autocorrelated errors a moving sum.
        """
        rng = np.random.default_rng(seed)
        groupings = [ranked(codes, order) for codes in self.clusters or [np.arange(len(order))]]
        windows = self.windows() if self.windows else None
        for part in blocks(draws, len(order), 2**22, least=16):
            size = part.stop - part.start
            if windows is not None:
                yield windows @ rng.standard_normal((windows.shape[1], size))
            else:
                first, *second = (rng.standard_normal((g.max() + 1, size))[g] for g in groupings)
                yield sum(second, first)


def is_nested(codes: Index, values: Array) -> bool:
    """Whether the values are the same on all rows that share a code."""
    home = np.zeros(codes.max() + 1, dtype=values.dtype)
    home[codes] = values
    return bool((home[codes] == values).all())


def ranked(codes: Index, order: Index) -> Index:
    """Group codes renumbered by first appearance when the rows are read in `order`."""
    first = np.unique(codes[order], return_index=True)[1]
    return first.argsort().argsort()[codes]


def independent(nobs: int, robust: bool = True) -> Errors:
    kind: Literal["robust", "homoskedastic"] = "robust" if robust else "homoskedastic"
    return Errors(kind, nobs, (Part(),), lambda rows: independent(len(rows), robust))


def clustered(clusters: Sequence[Index]) -> Errors:
    """One- or two-way clustering (Cameron, Gelbach and Miller, 2011)."""
    clusters = sorted(map(renumber, clusters), key=np.max)
    parts = [Part(1.0, codes) for codes in clusters]
    if len(clusters) == 2:
        cells = clusters[0] * (clusters[1].max() + 1) + clusters[1]
        parts.append(Part(-1.0, np.unique(cells, return_inverse=True)[1]))
    return Errors(
        "cluster",
        int(clusters[0].max()) + 1,
        tuple(parts),
        lambda rows: clustered([codes[rows] for codes in clusters]),
        clusters,
    )


def autocorrelated(period: Index, panel: Index, bandwidth: int, kernel: str) -> Errors:
    """Kernel-weighted autocovariances within panels, up to `bandwidth` periods apart.

    Rows that share a panel and a period are added up first, as in Driscoll and Kraay (1998).
    """
    stamp = panel * (period.max() + bandwidth + 1) + period  # No lag reaches another panel.
    stamps, cell = np.unique(stamp, return_inverse=True)
    weights = KERNELS[kernel](np.arange(bandwidth + 1) / (bandwidth + 1))
    # Each cell is paired with the later ones that lie within the bandwidth.
    cells = np.arange(len(stamps))
    counts = stamps.searchsorted(stamps + bandwidth, side="right") - cells - 1
    starts = np.append(0, counts.cumsum())
    later = np.arange(starts[-1]) + np.repeat(cells + 1 - starts[:-1], counts)
    lags = stamps[later] - np.repeat(stamps, counts)
    lagged = sparse.csr_array((weights[lags], later, starts), (len(stamps), len(stamps)))

    def windows() -> Sparse:
        shocks = np.unique(stamp[:, None] + np.arange(bandwidth + 1), return_inverse=True)[1]
        starts = np.arange(len(stamp) + 1) * (bandwidth + 1)
        return sparse.csr_array(
            (np.full(shocks.size, (bandwidth + 1) ** -0.5), shocks.ravel(), starts)
        )

    return Errors(
        "hac",
        # The truncated kernel states a moving average, which has fewer independent stretches.
        len(stamps) / (bandwidth + 1 if kernel == "truncated" else 1),
        (Part(1.0, cell), Part(1.0, cell, lagged + lagged.T)),
        lambda rows: autocorrelated(period[rows], panel[rows], bandwidth, kernel),
        windows=windows,
        periods=len(stamps) if len(stamps) < len(stamp) and not np.ptp(panel) else 0,
    )
