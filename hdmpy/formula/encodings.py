"""What a factor can be: numbers, levels, or a mark of gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts
from scipy import sparse

from hdmpy.arrays import Array, Index, Sparse


class Gap(str):
    """The factor that marks a column's missing rows; `column` is its place in a matrix."""

    variable: str
    column: int | None


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric factor: one vector for each label, or one sparse matrix."""

    labels: list[str]
    values: list[Array] | Sparse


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
            return Numbers([f"{self.name}[{_text(level)}]" for level in self.levels], dummies)
        if self.contrasts is None:
            return Numbers([f"{self.name}[T.{_text(v)}]" for v in self.levels[1:]], dummies[:, 1:])
        contrasts = self.contrasts() if isinstance(self.contrasts, type) else self.contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        levels = self.levels.tolist()
        coding = contrasts.get_coding_matrix(levels, reduced_rank=True)
        form = contrasts.get_factor_format(levels, reduced_rank=True)
        labels = [form.format(name=self.name, field=_text(column)) for column in coding.columns]
        return Numbers(labels, dummies @ sparse.csr_array(coding.to_numpy(dtype=float)))


def _text(level: object) -> str:
    """A level's label, the same whether whole numbers are stored as integers or floats."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
