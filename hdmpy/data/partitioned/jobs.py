"""Handles on their way to the partitions, where each becomes a handle to local rows.

They travel as a pickle. What differs between partitions is left out of it and supplied on arrival.
"""

import io
import operator
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from hdmpy.arrays import CACHE, NOTHING, Array, Index
from hdmpy.data.memory import Memory
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Kept
from hdmpy.data.partitioned.source import PartitionedSource
from hdmpy.linalg.reads import columns_read
from hdmpy.rows.column import BLOCK, ONES, ROW_NUMBERS, Column, derive

POSITIONS = derive(operator.getitem, None, BLOCK)  # Each row's place among all that were given.
SPECIAL = {"block": BLOCK, "ones": ONES, "numbers": ROW_NUMBERS, "positions": POSITIONS}


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in each partition that has any of the rows on which it was computed.

    Attributes
    ----------
    filler : one row, which stands for all those of any other partition.
    """

    kept: Kept
    filler: Array

    @property
    def column(self) -> Column:
        return derive(operator.getitem, self, BLOCK, width=self.filler.size)


@dataclass(frozen=True, eq=False)
class Job:
    """Some handles, with all that they need but the rows.

    Attributes
    ----------
    shared : large tables, which the tasks of one worker share, and the sources.
    reads : by place in `shared`, the columns that are read of a source.
    fillers : those of the stored arrays.
    """

    pickled: bytes
    shared: list[Any]
    reads: dict[int, Index]
    fillers: list[Array]
    memory: Memory

    @classmethod
    def of(cls, columns: Sequence[Column | None], memory: Memory) -> tuple[Job, list[Kept]]:
        """The job, and the arrays that a part must bring to it."""
        packer = _Packer(file := io.BytesIO())
        packer.dump(columns)
        shared, stored = list(packer.shared.values()), list(packer.stored.values())
        read = columns_read(PartitionedSource, *filter(None, columns))
        reads = {
            k: read.get(item, NOTHING)
            for k, item in enumerate(shared)
            if isinstance(item, PartitionedSource)
        }
        job = cls(file.getvalue(), shared, reads, [own.filler for own in stored], memory)
        return job, [own.kept for own in stored]

    @property
    def factors(self) -> set[str]:
        """Those that it reads."""
        return {own for k, ids in self.reads.items() for own in self.shared[k].factors_of(ids)}

    def filled(self, part: Part) -> dict[Any, Array]:
        """The part's arrays, with none absent."""
        return part.arrays | {
            k: np.broadcast_to(filler, (part.nobs, *filler.shape))
            for k, filler in enumerate(self.fillers)
            if part.arrays[k] is None
        }

    def on(self, part: Part) -> list[Any]:
        """The handles, for `LocalRows` of this part."""
        return _Unpacker(self, part).load()


class _Unpacker(pickle.Unpickler):
    def __init__(self, job: Job, part: Part) -> None:
        super().__init__(io.BytesIO(job.pickled))
        self._job, self._part, self._arrays = job, part, job.filled(part)
        self._supplied: dict[tuple[str, Any], Any] = {}

    def persistent_load(self, key: tuple[str, Any]) -> Any:
        if key not in self._supplied:
            self._supplied[key] = self._supply(*key)
        return self._supplied[key]

    def _supply(self, kind: str, name: Any) -> Any:
        job = self._job
        if kind == "stored":
            return self._arrays[name]
        if kind == "special" and name in self._arrays:
            return derive(operator.getitem, self._arrays[name], BLOCK)
        if kind == "special":
            return SPECIAL[name]
        if name in job.reads:
            return job.shared[name].on(self._part.factors(job.memory), job.reads[name])
        return job.shared[name]


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: dict[int, Any] = {}
        self.stored: dict[int, Stored] = {}
        self._special = {id(column): name for name, column in SPECIAL.items()}

    def persistent_id(self, item: Any) -> tuple[str, Any] | None:
        if id(item) in self._special:
            return "special", self._special[id(item)]
        if isinstance(item, Stored):
            return "stored", _place(self.stored, item)
        is_table = isinstance(item, np.ndarray) and item.ndim > 1 and item.size > CACHE
        if is_table or isinstance(item, PartitionedSource):
            return "shared", _place(self.shared, item)
        return None


def _place(known: dict[int, Any], item: Any) -> int:
    known.setdefault(id(item), item)
    return list(known).index(id(item))
