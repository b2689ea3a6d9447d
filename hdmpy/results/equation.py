"""A fit on the rows used, and how to repeat it on others. Here alone rows are collected."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index, squares
from hdmpy.data.dataset import PerRow
from hdmpy.data.design import Design
from hdmpy.data.prediction import Prediction
from hdmpy.inference.glm import GLM
from hdmpy.linalg.index import LinearIndex
from hdmpy.linalg.projection import Projection
from hdmpy.rows.column import Column, stack
from hdmpy.rows.summaries import Moments
from hdmpy.solvers.families import Family

DIGITS = 14  # Of R², so that the empty model's is exactly zero.


@dataclass(frozen=True, eq=False, kw_only=True)
class Equation:
    """The fit, with the fixed effects by label.

    Attributes
    ----------
    rows : the fitted values and the residuals, both unweighted.
    """

    rows: PerRow
    rss: float
    rsquared: float
    predict: Prediction
    effects: dict[str, tuple[pd.Index, Array]]

    @classmethod
    def of(
        cls,
        design: Design,
        residual: Column,
        predict: Prediction,
        effects: Sequence[Array] = (),
        rss: float | None = None,
        tss: float | None = None,
    ) -> Equation:
        """From residuals that are weighted as the sample's rows are.

        The residual and the total sum of squares each save a pass if they are known.
        """
        sample = design.sample
        if rss is None:
            residual = sample.rows.store(residual)
            rss = float(sample.rows.sum(squares, residual))
        unweighted = residual / sample.sqrt_weights
        absorbed = zip(design.roles.effects, design.groupings, effects, strict=bool(effects))
        return cls(
            rows=design.per_row(stack(design.observed - unweighted, unweighted)),
            rss=rss,
            rsquared=float(rsquared(design, rss, tss)),
            predict=predict,
            effects={
                name: (levels.index, values)
                for effect, levels, found in absorbed
                for name, values in zip(effect.labels, found.T, strict=True)
            },
        )

    @classmethod
    def of_coefficients(
        cls,
        design: Design,
        ids: Index,
        coef: Array,
        *,
        residual: Column,
        rss: float | None = None,
        tss: float | None = None,
        absorbing: Projection | None = None,
        shift: Column | None = None,
    ) -> Equation:
        """The fixed effects take what the coefficients leave, plus any `shift`.

        `absorbing` is needed if the regression also absorbed columns that have no name.
        """
        sample, effects = design.sample, []
        if sample.effects:
            net = np.zeros((sample.width, 1))
            net[design.outcome], net[ids, 0] = 1, -coef
            found = None if absorbing or shift else sample.known_effects(net)
            if found is None:
                left = sample.weighted.combine(net)
                left = left + shift[:, None] if shift else left
                found = (absorbing or sample.absorbed).fixed_effects(left)
            effects = [own[:, :, 0] for own in found]
        return cls.of(design, residual, design.predictor(ids, coef, effects), effects, rss, tss)

    @classmethod
    def of_glm(
        cls,
        design: Design,
        family: Family,
        ids: Index,
        linear_predictor: Column,
        coef: Array | None = None,
    ) -> Equation:
        """From a linear predictor, which these columns and the fixed effects make up.

        Their coefficients, if given, save some passes.
        """
        sample, model = design.sample, GLM(family, design.sample, design.observed, design.offset)
        values = model.without_offset(linear_predictor)[:, None]
        if coef is None:
            regressors = sample.controlling(ids)
            ids, index = regressors.ids, LinearIndex.fitted(sample, regressors, values, 1, np.nan)
        else:
            known = np.zeros((sample.width, 1))
            known[ids, 0] = coef
            index = LinearIndex.completed(sample, known, values, unseen=np.nan)
        index = index.first
        linear = design.predictor(ids, index.coef[ids], index.effects)
        predict = design.mean(family.mean, linear)
        return cls.of(design, model.residual(linear_predictor), predict, index.effects)


def rsquared(design: Design, rss: Array | float, tss: float | None = None) -> Array:
    """The share of the outcome's squares that is fitted, about its mean if there is a constant."""
    if tss is None:
        sample = design.sample
        moments = sample.rows.sum(Moments.of, sample.sqrt_weights, design.observed)
        tss = moments.squares(centred=sample.has_constant)
    return np.round(1 - rss / (tss or np.nan), DIGITS) + 0.0
