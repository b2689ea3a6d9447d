"""The partitions once the sample is fixed, and tasks that are each given one as a `Part`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index, hashed
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Kept, Partitions, Tasks, unstable

CHECKED_ROWS = 2**14  # Of a partition, evenly spread.


def order_digest(frame: pd.DataFrame, anchor: Collection[str]) -> int:
    """A number that changes if the rows of a few columns are changed or reordered."""
    places = [k for k, name in enumerate(frame.columns.tolist()) if str(name) in anchor]
    some = frame.iloc[:: len(frame) // CHECKED_ROWS + 1].take(places, axis=1)
    hashes = pd.util.hash_pandas_object(some, index=False).to_numpy()
    return len(frame) + int(hashes @ hashed(np.arange(len(some)), seed=0))


@dataclass(frozen=True, eq=False)
class Sampled:
    """Passes over the sample's rows.

    Attributes
    ----------
    chosen : each partition's `Part`, with only the `narrow` columns. Many passes need no others.
    anchor : the columns that every reading of the data includes, to check its order.
    starts : partitions × 2: the rows before each, of all that were given and of the sample.
    """

    partitions: Partitions
    chosen: Kept
    narrow: frozenset[str]
    anchor: frozenset[str]
    starts: Index

    def map(
        self,
        function: Callable[..., Any],
        names: Iterable[str],
        kept: Sequence[Kept],
        *arguments: Any,
    ) -> Tasks:
        """A function of each part and the arguments, or None where the sample has no rows.

        A part has the named columns. Its arrays are the kept ones by their place here, its rows'
        "numbers" in the sample, their "positions" in the data, and its "partition".
        """
        names, count = frozenset(names), self.partitions.count
        frames = (
            [None] * count if names <= self.narrow else self.partitions.read(names | self.anchor)
        )
        call = self.partitions.for_each(_Call(function, arguments, self.anchor, self.starts))
        arrays = (own.tasks for own in kept)
        return self.partitions.map(_run, call, range(count), self.chosen.tasks, frames, *arrays)

    def sum(self, function: Callable[..., Any], names: Iterable[str], *arguments: Any) -> Any:
        return self.partitions.sum(self.map(function, names, (), *arguments))


@dataclass(frozen=True, eq=False)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    anchor: frozenset[str]
    starts: Index


def _run(
    call: _Call, partition: int, part: Part, frame: pd.DataFrame | None, *kept: Array | None
) -> Any:
    if not part.nobs:
        return None
    if frame is not None:
        if order_digest(frame, call.anchor) != part.digest:
            raise unstable()
        part = replace(part, frame=frame)
    first_position, first_number = call.starts[partition]
    arrays: dict[Any, Any] = {
        "partition": np.broadcast_to(partition, part.nobs),
        "positions": first_position + part.positions,
        "numbers": first_number + np.arange(part.nobs),
    }
    arrays.update(enumerate(kept))
    return call.function(replace(part, arrays=arrays), *call.arguments)
