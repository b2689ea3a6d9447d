"""One partition, or some rows of several, as a task sees them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from hdmpy.arrays import Array, Index
from hdmpy.data.evaluation import Whole
from hdmpy.data.factors import Factors
from hdmpy.data.memory import Memory
from hdmpy.data.table import Table
from hdmpy.data.values import on_data, take
from hdmpy.formula.expressions import Categorical


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of some of the user's columns, with what is known about those rows.

    Attributes
    ----------
    lagged : the calls that read other periods, on all of the frame's rows.
    rows : the frame's rows that are in the sample, if not all.
    arrays : further values, on those rows alone.
    digest : tells whether a frame that is read again has the same rows in the same order.
    """

    frame: pd.DataFrame
    lagged: dict[str, Whole] = field(default_factory=dict)
    rows: Index | None = None
    arrays: dict[Any, Array] = field(default_factory=dict)
    digest: int = 0

    @property
    def nobs(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    @property
    def positions(self) -> Index:
        """Where the sample's rows stand in the frame."""
        return np.arange(self.nobs) if self.rows is None else self.rows

    def factors(self, memory: Memory) -> Factors:
        """The factors on these rows. Tasks may be threads, so each gets a memory of its own."""
        own = replace(memory, states=deepcopy(memory.states), levels=deepcopy(memory.levels))
        if memory.numbering is not None:
            own.numbering = memory.numbering.set_axis(memory.numbering.index.copy(deep=True))
        own.fitted = True
        factors = Factors(Table(self.frame, memory.is_numeric), own, memory.context)
        factors.rows = self.rows
        factors.evaluator.wholes |= self.lagged
        return factors

    def take(self, places: Index) -> Part:
        """Some of the sample's rows, and no others."""
        rows = self.positions[places]
        return Part(
            frame=self.frame.iloc[rows],
            lagged={
                text: Whole(take(whole.values, rows), whole.missing[rows])
                for text, whole in self.lagged.items()
            },
            arrays={key: values[places] for key, values in self.arrays.items()},
        )

    def split(self, receivers: Index, places: Index, sender: int) -> dict[int, Part]:
        """Some of the sample's rows by receiver. Each notes where it came from."""
        origin = np.column_stack([np.full(self.nobs, sender), np.arange(self.nobs)])
        noted = replace(self, arrays={"origin": origin} | self.arrays)
        by_receiver = pd.Series(receivers).groupby(receivers).indices
        return {int(receiver): noted.take(places[own]) for receiver, own in by_receiver.items()}

    def returned(self) -> dict[int, Part]:
        """The rows, by the partition that `split` took them from."""
        return self.split(self.arrays["origin"][:, 0], np.arange(self.nobs), 0)

    @classmethod
    def joined(cls, parts: Sequence[Part]) -> Part:
        """Parts that `take` made, one after another."""
        if not parts:
            return cls(pd.DataFrame())
        return cls(
            frame=pd.concat([part.frame for part in parts]),
            lagged={
                text: _joined([part.lagged[text] for part in parts]) for text in parts[0].lagged
            },
            arrays={
                key: np.concatenate([part.arrays[key] for part in parts]) for key in parts[0].arrays
            },
        )


def _joined(wholes: list[Whole]) -> Whole:
    each = [
        own.values.data if isinstance(own.values, Categorical) else own.values for own in wholes
    ]
    if isinstance(each[0], np.ndarray):
        values = np.concatenate(each)
    else:
        values = pd.concat(each, ignore_index=True)
    missing = np.concatenate([own.missing for own in wholes])
    return Whole(on_data(wholes[0].values, lambda _: values), missing)


@sizeof.register(Part)
def _size(part: Part) -> int:
    """Dask places and spills tasks' results by this."""
    lagged = [whole.values for whole in part.lagged.values()]
    return sum(map(sizeof, [part.frame, part.rows, *lagged, *part.arrays.values()]))
