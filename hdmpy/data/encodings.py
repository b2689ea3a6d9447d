"""What a factor can be: numbers, levels, or a mark of gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts
from scipy import sparse

from hdmpy.arrays import Array, Index
from hdmpy.messages import listing


class Gap(str):
    """The factor that marks the rows which lack `source`: a variable, or a `column` of it."""

    source: str
    variable: str
    column: int | None

    @classmethod
    def of(cls, source: str, variable: str, column: int | None) -> Gap:
        gap = cls(f"missing({source})")
        gap.source, gap.variable, gap.column = source, variable, column
        return gap


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric factor: one vector for each label, or one sparse matrix."""

    labels: list[str]
    values: Any

    @property
    def vectors(self) -> list[Array]:
        """One dense vector for each label."""
        return list(self.values.toarray().T) if sparse.issparse(self.values) else self.values


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical factor. The code -1 marks a gap."""

    name: str
    codes: Index
    levels: pd.Index
    contrasts: Any = None

    def encode(self, reduced: bool) -> Numbers:
        """Dummies for all levels, or contrasts that leave out the constant."""
        present = self.codes >= 0
        entries = (np.ones(present.sum()), self.codes[present], np.append(0, present.cumsum()))
        dummies = sparse.csr_array(entries, (len(present), len(self.levels)))
        if not reduced:
            return Numbers([f"{self.name}[{level_text(level)}]" for level in self.levels], dummies)
        if self.contrasts is None:
            return Numbers(
                [f"{self.name}[T.{level_text(v)}]" for v in self.levels[1:]], dummies[:, 1:]
            )
        levels = self.levels.tolist()
        try:
            contrasts = self.contrasts() if isinstance(self.contrasts, type) else self.contrasts
            if not isinstance(contrasts, Contrasts):
                contrasts = CustomContrasts(contrasts)
            coding = contrasts.get_coding_matrix(levels, reduced_rank=True)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(
                f"The contrast in {self.name} does not suit its levels, which are "
                f"{listing([repr(level) for level in levels])}."
            ) from error
        form = contrasts.get_factor_format(levels, reduced_rank=True)
        labels = [
            form.format(name=self.name, field=level_text(column)) for column in coding.columns
        ]
        return Numbers(labels, dummies @ sparse.csr_array(coding.to_numpy(dtype=float)))


def level_text(level: object) -> str:
    """A level's label, the same whether whole numbers are stored as integers or floats."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
