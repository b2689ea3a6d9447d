"""`Rows` in partitions. Each task runs a pass over its own part as `LocalRows`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.highlevelgraph import HighLevelGraph

from hdmpy.arrays import Array, Index
from hdmpy.data.factors import Factors
from hdmpy.data.memory import Memory
from hdmpy.data.partitioned.jobs import Job, Stored
from hdmpy.data.partitioned.part import Part
from hdmpy.data.partitioned.partitions import Partitions, Tasks
from hdmpy.data.partitioned.sampled import Sampled
from hdmpy.rows.column import ROW_NUMBERS, Column, Kernel, derive
from hdmpy.rows.groups import Groups
from hdmpy.rows.local import LocalRows
from hdmpy.rows.sums import add


@dataclass(eq=False)
class PartitionedRows:
    """Some of the sample's rows.

    Attributes
    ----------
    factors, memory : those of a row that stands for all, and what the tasks need to know.
    inside : whether a row is among these, if not all are.
    codes : each row's group, if blocks must hold whole groups. A pass then first moves the rows.
    """

    sampled: Sampled
    factors: Factors
    memory: Memory
    count: int
    width: int
    inside: Column | None = None
    codes: Column | None = None
    keeps_columns: bool = False
    _grouped: WeakKeyDictionary[Column, _Route] = field(
        default_factory=WeakKeyDictionary, init=False
    )
    _route: _Route | None = None

    @property
    def _partitions(self) -> Partitions:
        return self.sampled.partitions

    def _tasks(self, action: Callable[..., Any], column: Column) -> Tasks:
        """An action on the local rows of each partition, or of each receiver of whole groups."""
        job, kept = Job.of([column, self.inside, self.codes], self.memory)
        names = self.factors.read_by(job.factors)
        step = _Step(action, job, self.width)
        if self._route is None:
            return self.sampled.map(step, names, kept)
        pieces = self.sampled.map(_send, names, kept, step, self._route)
        received = self._partitions.exchange(pieces, self._route.pairs)
        return self._partitions.map(_receive, received, shared=step)

    def sum(self, kernel: Kernel, *arguments: Any) -> Any:
        return add(None, self._partitions.sum(self._tasks(_share, derive(kernel, *arguments))))

    def _values(self, column: Column) -> Tasks:
        """Each partition's places among the sample's rows, and the column's values there."""
        if self._route is None:
            return self._tasks(_collected, column)
        pieces = self._tasks(_send_back, column)
        pairs = self._route.pairs and [pair[::-1] for pair in self._route.pairs]
        return self._partitions.map(_reunited, self._partitions.exchange(pieces, pairs))

    def _stored(self, column: Column, filler: int) -> tuple[Column, int]:
        def make() -> Tasks:
            parts = self.sampled.chosen.tasks
            return self._partitions.map(_spread, parts, self._values(column), shared=filler)

        return store(self._partitions, make, filler)

    def store(self, column: Column) -> Column:
        return self._stored(column, filler=1)[0]  # On other rows, ones do no harm as divisors.

    def hold(self, column: Column) -> Column:
        return column

    def where(self, condition: Column) -> PartitionedRows:
        inside, count = self._stored(condition, filler=0)
        return replace(self, count=count, inside=inside, codes=None, _route=None)

    def grouped(self, codes: Column) -> PartitionedRows:
        if codes not in self._grouped:
            plain = replace(self, codes=None, _route=None)
            ranges = self._partitions.sum(plain._tasks(_range, codes))
            self._grouped[codes] = _Route.of(np.array(ranges), self._partitions.count)
        return replace(self, codes=codes, _route=self._grouped[codes])

    def collect(self, column: Column) -> Array:
        tasks = self._partitions.map(_listed, self._values(column))
        return np.concatenate(self._partitions.sum(tasks))

    def carried_to(self, other: Sampled, matrix: Column) -> Column:
        """A matrix for another sample of the same partitions, with zeros on the rows it lacks."""

        def make() -> Tasks:
            parts = other.chosen.tasks, self.sampled.chosen.tasks
            return other.partitions.map(_carried, *parts, self._values(matrix))

        return store(other.partitions, make, filler=0)[0]

    def series(self, vector: Column, name: str | None) -> dd.Series:
        """A lazy Series with the data's index."""
        return self._lazy(vector, pd.Series([], self._partitions.meta.index, float, name))

    def frame(self, matrix: Column, names: Sequence[Any]) -> dd.DataFrame:
        """A lazy DataFrame, likewise."""
        return self._lazy(matrix, pd.DataFrame([], self._partitions.meta.index, list(names), float))

    def _lazy(self, column: Column, meta: pd.Series | pd.DataFrame) -> Any:
        parts = self.sampled.chosen.tasks
        tasks = self._partitions.map(_labelled, parts, self._values(column), shared=meta)
        # What `dd.from_delayed` makes cannot be turned into a Dask array.
        graph, keys = HighLevelGraph.merge(*(own.dask for own in tasks)), [own.key for own in tasks]
        return dd.from_graph(graph, meta, self._partitions.divisions, keys, "rows")


def store(partitions: Partitions, make: Callable[[], Tasks], filler: int) -> tuple[Column, int]:
    """Each partition's array, held as a column, and the number of its values that are not zero."""
    kept = partitions.keep(make)
    examples, count = partitions.sum(partitions.map(_described, kept.tasks))
    return Stored(kept, np.full_like(examples[0], filler)).column, count


def store_groups(partitions: Partitions, make: Callable[[], Tasks], count: int) -> Groups:
    """The same for the codes of `count` groups, whose sizes come from that pass."""
    kept = partitions.keep(make)
    sizes = partitions.sum(partitions.map(_sizes, kept.tasks, shared=count))
    codes = Stored(kept, np.zeros((), dtype=np.intp)).column
    return Groups(derive(np.asarray, codes, levels=count), sizes)


@dataclass(frozen=True, eq=False)
class _Route:
    """Which partition gets each group. Sorted ones stay where they start, and others are dealt.

    Attributes
    ----------
    receivers, last_codes : if the groups are sorted, the partitions with rows and their last codes.
    pairs : then, the senders and their receivers.
    """

    receivers: Index
    last_codes: Index | None = None
    pairs: list[tuple[int, int]] | None = None

    @classmethod
    def of(cls, ranges: Index, count: int) -> _Route:
        """From each partition's number, least code and greatest."""
        numbers, least, greatest = ranges.T
        if (least[1:] < greatest[:-1]).any():
            return cls(np.arange(count))
        senders, receivers = numbers.tolist(), numbers[greatest.searchsorted(least)].tolist()
        pairs = {*zip(senders, senders, strict=True), *zip(senders, receivers, strict=True)}
        return cls(numbers, greatest, sorted(pairs))

    def __call__(self, codes: Index) -> Index:
        if self.last_codes is None:
            return codes % len(self.receivers)
        return self.receivers[self.last_codes.searchsorted(codes)]


# The rest runs in tasks.


@dataclass(frozen=True, eq=False)
class _Step:
    """An action on a part, its local rows and a job's column. Without rows it gives None."""

    action: Callable[..., Any]
    job: Job
    width: int

    def rows(self, part: Part) -> tuple[LocalRows, Column, Column]:
        """The rows, the column, and any codes."""
        column, inside, codes = self.job.on(part)
        rows = LocalRows(part.nobs, self.width)
        return rows if inside is None else rows.where(inside), column, codes

    def __call__(self, part: Part) -> Any:
        rows, column, codes = self.rows(part)
        if not rows.count:
            return None
        return self.action(part, rows if codes is None else rows.grouped(codes), column)


def _share(part: Part, rows: LocalRows, column: Column) -> Any:
    return rows.share(column)


def _collected(part: Part, rows: LocalRows, column: Column) -> tuple[Index, Array]:
    return rows.collect(ROW_NUMBERS), rows.collect(column)


def _range(part: Part, rows: LocalRows, codes: Column) -> list[list[int]]:
    values = rows.collect(codes)
    return [[part.arrays["partition"][0], values.min(), values.max()]]


def _send(part: Part, step: _Step, route: _Route) -> dict[int, Part] | None:
    rows, _, codes = step.rows(part)
    if not rows.count:
        return None
    whole, sender = replace(part, arrays=step.job.filled(part)), part.arrays["partition"][0]
    return whole.split(route(rows.collect(codes)), rows.collect(ROW_NUMBERS), sender)


def _receive(pieces: list[Part], step: _Step) -> Any:
    return step(Part.joined(pieces)) if pieces else None


def _send_back(part: Part, rows: LocalRows, column: Column) -> dict[int, Part]:
    arrays = {"origin": part.arrays["origin"], "values": rows.collect(column)}
    return Part(pd.DataFrame(index=range(part.nobs)), arrays=arrays).returned()


def _reunited(pieces: list[Part]) -> tuple[Index, Array] | None:
    if not pieces:
        return None
    arrays = Part.joined(pieces).arrays
    order = arrays["origin"][:, 1].argsort()
    return arrays["origin"][order, 1], arrays["values"][order]


def _spread(part: Part, found: tuple[Index, Array] | None, filler: int) -> Array | None:
    if found is None:
        return None
    places, values = found
    spread = np.full((part.nobs, *values.shape[1:]), filler, values.dtype, order="F")
    spread[places] = values
    return spread


def _described(values: Array | None) -> tuple[list[Array], int] | None:
    return None if values is None else ([np.array(values[0])], int(np.count_nonzero(values)))


def _sizes(codes: Index | None, count: int) -> Index | None:
    return None if codes is None else np.bincount(codes, minlength=count)


def _listed(found: tuple[Index, Array] | None) -> list[Array] | None:
    return None if found is None else [found[1]]


def _carried(part: Part, origin: Part, found: tuple[Index, Array] | None) -> Array | None:
    if found is None:
        return None
    places, values = found
    given = np.zeros((len(part.frame), values.shape[1]))
    given[origin.positions[places]] = values
    return given[part.positions]


def _labelled(part: Part, found: tuple[Index, Array] | None, meta: Any) -> pd.Series | pd.DataFrame:
    if found is None:
        return meta
    places, values = found
    index = part.frame.index[part.positions[places]]
    if isinstance(meta, pd.Series):
        return pd.Series(values, index, float, meta.name)
    return pd.DataFrame(values, index, meta.columns, float)
