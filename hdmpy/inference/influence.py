"""Influence functions: what each row adds to the error of some estimates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array
from hdmpy.linalg.score_variance import ScoreVariance
from hdmpy.rows.column import ONES, Column, stack


@dataclass(frozen=True, eq=False)
class Influence:
    """The estimates less their true values are about Σᵢ (weightsᵢ × residualsᵢ + extraᵢ).

    Attributes
    ----------
    count : the number of estimates.
    weights : rows × estimates.
    residuals : rows × 1, or rows × estimates. They include any finite-sample correction.
    extra : rows × estimates: what does not come through the residuals, such as the spread of
        effects that are averaged.
    """

    count: int
    weights: Column
    residuals: Column
    extra: Column | None = None

    @classmethod
    def of_scores(cls, scores: Column, count: int) -> Influence:
        return cls(count, scores, ONES[:, None])

    @classmethod
    def side_by_side(cls, parts: Sequence[Influence]) -> Influence:
        """Those of several estimators on the same rows, as one."""
        extra = None
        if any(part.extra is not None for part in parts):
            extra = stack(*(part.extra or 0 * part.weights for part in parts))
        return cls(
            count=sum(part.count for part in parts),
            weights=stack(*(part.weights for part in parts)),
            residuals=stack(*(part.residuals * np.ones(part.count) for part in parts)),
            extra=extra,
        )

    def __getitem__(self, k: int) -> Influence:
        """That of one estimate."""
        if self.count == 1:
            return self
        residuals = self.residuals * np.ones(self.count)
        extra = self.extra and self.extra[:, [k]]
        return Influence(1, self.weights[:, [k]], residuals[:, [k]], extra)

    @property
    def scores(self) -> Column:
        """Rows × estimates."""
        scores = self.weights * self.residuals
        return scores if self.extra is None else scores + self.extra

    def covariance(self, score_variance: ScoreVariance) -> Array:
        """The estimates' covariance."""
        if score_variance.kind != "homoskedastic":
            return score_variance.covariance(self.scores, self.count)
        rows = score_variance.rows
        of_weights, of_residuals = rows.sum(_grams, self.weights, self.residuals)
        return of_weights * of_residuals / rows.count


def _grams(weights: Array, residuals: Array) -> tuple[Array, Array]:
    return weights.T @ weights, residuals.T @ residuals
