"""An absorbed factor: an intercept for each level, a slope on some variables, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal
from hdmpy.rows.column import ONES, Column, derive, look_up, stack
from hdmpy.rows.groups import Groups, by_levels
from hdmpy.rows.interface import Rows
from hdmpy.tolerances import RESIDUE_OF_SIZE


@dataclass(frozen=True, eq=False)
class LevelBasis:
    """Weighted columns that span a factor, and are orthogonal within each level.

    Attributes
    ----------
    groups, values : each row's level, and its value in each of that level's columns. A column is
        zero where the level has too few rows for that slope.
    recipes : levels × variables × columns: the coefficients that make each column.
    rank : the number of columns that are not zero.
    """

    groups: Groups
    values: Column
    recipes: Array
    rank: int

    @property
    def width(self) -> int:
        return self.recipes.shape[0] * self.recipes.shape[1]


def matrix_of(bases: Sequence[LevelBasis]) -> Column:
    """Their columns side by side, as a sparse matrix."""
    pairs = [own for basis in bases for own in (basis.groups.codes, basis.values)]
    return derive(by_levels, [basis.groups.count for basis in bases], *pairs)


@dataclass(frozen=True, eq=False)
class FixedEffect:
    """Coefficients come as levels × variables, the intercept being the first variable.

    Attributes
    ----------
    slopes : the variables whose slopes differ by level, unweighted.
    origin : on fewer rows, the effect on all of them, and the levels of that which these are.
    """

    groups: Groups
    slopes: tuple[Column, ...] = ()
    has_intercept: bool = True
    origin: tuple[FixedEffect, Index] | None = None

    @property
    def variables(self) -> list[Column]:
        return [ONES, *self.slopes] if self.has_intercept else list(self.slopes)

    def on(self, rows: Rows) -> FixedEffect:
        sizes = self.groups.sizes_on(rows)
        whole, levels = self.origin or (self, np.arange(self.groups.count))
        return replace(self, groups=self.groups.shrunk_to(sizes), origin=(whole, levels[sizes > 0]))

    @property
    def whole(self) -> FixedEffect:
        return self.origin[0] if self.origin else self

    def widened(self, coefficients: Array, filler: float) -> Array:
        """Coefficients for the levels of `whole`."""
        if self.origin is None:
            return coefficients
        wide = np.full((self.whole.groups.count, *coefficients.shape[1:]), filler)
        wide[self.origin[1]] = coefficients
        return wide

    def fitted(self, coefficients: Array) -> Column:
        """Each row's effect, from coefficients that may have a further axis."""
        if not self.slopes:
            return look_up(coefficients[:, 0], self.groups.codes)
        own = look_up(coefficients, self.groups.codes)
        return derive(np.einsum, "ik,ik...->i...", stack(*self.variables), own)

    def basis(self, rows: Rows, sqrt_weights: Column) -> LevelBasis:
        """Gram–Schmidt within each level, so that calendar years lose no precision."""
        groups, width = self.groups, len(self.variables)
        if not self.slopes:
            return LevelBasis(
                groups, sqrt_weights[:, None], np.ones((groups.count, 1, 1)), groups.count
            )

        recipes = np.tile(np.eye(width), (groups.count, 1, 1))
        sizes = np.zeros((groups.count, width))
        columns: list[Column] = []
        for k, variable in enumerate(self.variables):
            column = variable * sqrt_weights
            before = groups.sum(rows, column * column)
            for earlier in 2 * list(range(k)):  # A second sweep removes the first one's rounding.
                slope = groups.sum(rows, column * columns[earlier]) * reciprocal(sizes[:, earlier])
                column = column - look_up(slope, groups.codes) * columns[earlier]
                recipes[:, :, k] -= slope[:, None] * recipes[:, :, earlier]
            left = groups.sum(rows, column * column)
            sizes[:, k] = np.where(left > RESIDUE_OF_SIZE**2 * before, left, 0)
            columns.append(column)
        values = stack(*columns) * look_up(sizes > 0, groups.codes)
        return LevelBasis(groups, values, recipes, int(np.count_nonzero(sizes)))
