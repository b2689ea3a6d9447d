"""How the variance of a sum of scores is estimated.

Penalty loadings, sandwiches, sup-score tests, multiplier draws and folds all ask this object.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse, squares
from hdmpy.rows.column import ONES, Column, Factored, look_up
from hdmpy.rows.groups import Groups, by_level, group_sums
from hdmpy.rows.interface import Rows
from hdmpy.rows.sums import Scattered, level_sums

KERNELS: dict[str, Callable[[Array], Array]] = {
    "bartlett": lambda x: 1 - x,
    "parzen": lambda x: np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3),
    "truncated": np.ones_like,
}


@dataclass(frozen=True, eq=False)
class Part:
    """One term, weight · u′Ku, of a variance, where u adds up the scores within groups."""

    weight: float = 1.0
    groups: Groups | None = None  # None: each row is its own group.
    kernel: Sparse = None  # None: K is the identity.

    def smooth(self, sums: Array | Sparse) -> Array | Sparse:
        """K u."""
        return sums if self.kernel is None else self.kernel @ sums

    def covariance(self, rows: Rows, weights: Factored, residual: Column) -> Array:
        """This term, without its weight, for the scores weights × residual."""
        columns, mix = weights.columns, weights.mix
        if 2 * mix.shape[1] <= mix.shape[0]:
            columns, mix = weights.values, np.eye(mix.shape[1])
        if self.groups is None:
            return mix.T @ (rows.sum(_meat, columns, residual) @ mix)
        sums = rows.sum(_summed_scores, columns, residual, self.groups.codes, self.groups.count)
        if sums.shape[0] < sums.shape[1]:
            return (sums @ mix).T @ self.smooth(sums @ mix)
        return mix.T @ ((sums.T @ self.smooth(sums)) @ mix)


def _meat(columns: Array | Sparse, residual: Array) -> Array | Sparse:
    if isinstance(columns, np.ndarray):
        scores = columns * residual[:, None]
    else:
        scores = sparse.diags_array(residual) @ columns
    return scores.T @ scores


def _summed_scores(
    columns: Array | Sparse, residual: Array, codes: Index, count: int
) -> Array | Sparse | Scattered:
    if not isinstance(columns, np.ndarray):
        return by_level(codes, count, residual[:, None]).T @ columns
    if columns.shape[1] == 1:
        return group_sums(codes, count, columns * residual[:, None])
    return level_sums(by_level(codes, count, residual[:, None]), columns)


class Scored(Protocol):
    """What a score variance needs of a matrix with unit columns."""

    norms: Array

    def cross(self, values: Column) -> Array: ...
    def score_variances(self, residuals: Column, count: int, part: Part) -> Array: ...


@dataclass(frozen=True, eq=False)
class Lags:
    """Cells of rows that share a panel and a period, and how far their errors are correlated.

    Attributes
    ----------
    periods, panels : of each cell. Cells are sorted by panel, and then by period.
    """

    cells: Groups
    periods: Index
    panels: Index
    bandwidth: int
    kernel: str

    @property
    def stamps(self) -> Index:
        """Each cell's place on one time line, on which no lag reaches another panel."""
        return self.panels * (self.periods.max() + self.bandwidth + 1) + self.periods

    def weights(self) -> Sparse:
        """Cells × cells: the kernel's weight for each pair of different cells."""
        stamps, cells = self.stamps, np.arange(self.cells.count)
        by_lag = KERNELS[self.kernel](np.arange(self.bandwidth + 1) / (self.bandwidth + 1))
        # Each cell is paired with the later ones that lie within the bandwidth.
        counts = stamps.searchsorted(stamps + self.bandwidth, side="right") - cells - 1
        starts = np.append(0, counts.cumsum())
        later = np.arange(starts[-1]) + np.repeat(cells + 1 - starts[:-1], counts)
        lags = stamps[later] - np.repeat(stamps, counts)
        forward = sparse.csr_array((by_lag[lags], later, starts), (len(cells), len(cells)))
        return forward + forward.T

    def on(self, rows: Rows) -> "Lags":
        sizes = self.cells.sizes_on(rows)
        return replace(
            self,
            cells=self.cells.shrunk_to(sizes),
            periods=self.periods[sizes > 0],
            panels=self.panels[sizes > 0],
        )


@dataclass(frozen=True, eq=False)
class ScoreVariance:
    """Homoskedastic, robust, clustered (one or two ways) or autocorrelated errors.

    Attributes
    ----------
    units : the number of independent observations.
    parts : the terms of the variance. If there are several, the last can make it negative.
    clusters : each clustering, the one with fewest clusters first.
    periods : under Driscoll and Kraay's errors, the number of periods.
    """

    rows: Rows
    kind: Literal["homoskedastic", "robust", "cluster", "hac"]
    units: float
    parts: tuple[Part, ...] = (Part(),)
    clusters: Sequence[Groups] = ()
    lags: Lags | None = None
    periods: int = 0

    @classmethod
    def independent(cls, rows: Rows, robust: bool = True) -> "ScoreVariance":
        return cls(rows, "robust" if robust else "homoskedastic", rows.count)

    @classmethod
    def clustered(
        cls, rows: Rows, clusters: Sequence[Groups], cells: Groups | None = None
    ) -> "ScoreVariance":
        """One clustering, or two and their intersections (Cameron, Gelbach and Miller, 2011)."""
        clusters = sorted(clusters, key=lambda groups: groups.count)
        parts = [Part(1.0, groups) for groups in clusters]
        if cells:
            parts.append(Part(-1.0, cells))
        return cls(rows, "cluster", clusters[0].count, tuple(parts), clusters)

    @classmethod
    def autocorrelated(cls, rows: Rows, lags: Lags) -> "ScoreVariance":
        """Kernel-weighted autocovariances within panels.

        Rows that share a panel and a period are added up first, as in Driscoll and Kraay (1998).
        """
        count = lags.cells.count
        # The truncated kernel states a moving average, which has fewer independent stretches.
        units = count / (lags.bandwidth + 1) if lags.kernel == "truncated" else count
        at_lag_zero = Part(1.0, lags.cells if count < rows.count else None)
        parts = at_lag_zero, Part(1.0, lags.cells, lags.weights())
        is_summed_by_period = count < rows.count and not np.ptp(lags.panels)
        return cls(
            rows, "hac", units, parts, lags=lags, periods=count if is_summed_by_period else 0
        )

    def on(self, rows: Rows) -> "ScoreVariance":
        """The same structure on fewer rows."""
        if self.lags:
            return self.autocorrelated(rows, self.lags.on(rows))
        if not self.clusters:
            return self.independent(rows, robust=self.kind == "robust")
        cells = self.parts[-1].groups if len(self.clusters) == 2 else None
        clusters = [groups.on(rows) for groups in self.clusters]
        return self.clustered(rows, clusters, cells.on(rows) if cells else None)

    @property
    def is_dependent(self) -> bool:
        return self.kind in ("cluster", "hac")

    # The variance of each candidate's score.

    def terms(self, matrix: Scored, residuals: Column, rss: Array, center: bool = False) -> Array:
        """Parts × columns × residuals, given each residual's sum of squares."""
        if self.kind == "homoskedastic":
            return np.outer(matrix.norms > 0, rss / self.rows.count)[None]
        terms = []
        for part in self.parts:
            term = matrix.score_variances(residuals, len(rss), part)
            if center:
                term += self._centring(matrix, residuals, part)
            terms.append(part.weight * term)
        return np.array(terms)

    def _centring(self, matrix: Scored, residuals: Column, part: Part) -> Array:
        """What u′Ku gains when u loses its mean ū: ū² 1′K1 − 2ū 1′Ku."""
        total = matrix.cross(residuals)
        if part.groups is None:
            return -(total**2) / self.rows.count
        reach = part.smooth(np.ones(part.groups.count))
        reached = matrix.cross(look_up(reach, part.groups.codes)[:, None] * residuals)
        mean = total / part.groups.count
        return mean * (mean * reach.sum() - 2 * reached)

    def variances(
        self, matrix: Scored, residuals: Column, rss: Array, center: bool = False
    ) -> Array:
        """Columns × residuals: the variance of Σᵢ xᵢⱼeᵢ.

        Where it comes out negative the last part counts half, as in Stata's rlasso, and failing
        that not at all.
        """
        terms = self.terms(matrix, residuals, rss, center)
        variances = terms.sum(axis=0)
        if len(terms) > 1:
            for _ in range(2):
                variances = np.where(variances < 0, variances - terms[-1] / 2, variances)
        return np.maximum(variances, 0)

    # The covariance of a few sums.

    def covariance_terms(self, weights: Factored, residuals: Sequence[Column]) -> list[Array]:
        """Each part's term for the scores weights × residual, given its residual or one for all."""
        if self.kind == "homoskedastic":
            gram, rss = self.rows.sum(_gram_and_squares, weights.columns, residuals[0])
            return [weights.mix.T @ (gram @ weights.mix) * rss / self.rows.count]
        if len(residuals) == 1:
            residuals = [residuals[0]] * len(self.parts)
        return [
            part.weight * part.covariance(self.rows, weights, residual)
            for part, residual in zip(self.parts, residuals, strict=True)
        ]

    def covariance(self, scores: Column, count: int, definite: bool = False) -> Array:
        """The covariance of the sums of `count` scores.

        The part that can make it indefinite is left out if it does, or else if asked.
        """
        factored = Factored(scores, np.eye(count))
        terms = [part.weight * part.covariance(self.rows, factored, ONES) for part in self.parts]
        covariance = np.sum(terms, axis=0)
        if len(terms) > 1 and (definite or (covariance.diagonal() < 0).any()):
            return np.sum(terms[:-1], axis=0)
        return covariance


def _gram_and_squares(columns: Array | Sparse, residual: Array) -> tuple[Array | Sparse, Array]:
    return columns.T @ columns, squares(residual)
