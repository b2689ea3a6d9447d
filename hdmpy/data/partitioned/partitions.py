"""A Dask DataFrame as lists of tasks, one for each partition. Dask schedules, holds and spills."""

import pickle
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from distributed import futures_of

from hdmpy.progress import counter
from hdmpy.rows.sums import merged

Tasks = list[Delayed]
BRANCHES = 8  # Results that one task adds up.
MOST_PAIRS = 64  # Of partitions that exchange rows directly, beside those of neighbours.
SETTINGS = {
    # Otherwise Dask merges small partitions, by a rule that depends on the columns that are read.
    "optimization.tune.active": False,
    # Pieces of partitions travel as bytes, which are not text.
    "dataframe.convert-string": False,
}


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Tables by level go out with the tasks. Scattered, as Dask advises, they could be lost."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


class Kept:
    """A value for each partition. Once Dask no longer holds them, they are computed when needed."""

    def __init__(self, make: Callable[[], Tasks]) -> None:
        self._make = make
        self._tasks: Tasks = []

    @property
    def tasks(self) -> Tasks:
        if not self._tasks:
            self._tasks = self._make()
        return self._tasks

    def hold(self, tasks: Tasks | None = None) -> None:
        with _large_graphs():
            self._tasks = list(dask.persist(*(tasks or self._make())))

    def release(self) -> None:
        for future in futures_of(self._tasks):  # A traceback could otherwise keep them for ever.
            future.release()
        self._tasks = []


class Partitions:
    """The partitions of some of a frame's columns, which are named as text.

    Attributes
    ----------
    is_reordered : whether Dask shuffles the frame, so that the order of its rows means nothing.
    """

    def __init__(self, frame: dd.DataFrame, names: Collection[str]) -> None:
        self._columns = {str(name): name for name in frame.columns if str(name) in names}
        self._frame = frame[list(self._columns.values())]
        with dask.config.set(SETTINGS):
            plan = self._frame.optimize()
            keys = (str(key).lower() for key in plan.dask)
            self.is_reordered = any("shuffle" in key or "p2p" in key for key in keys)
            if self.is_reordered:
                self._frame = plan.map_partitions(_in_fixed_order, plan.known_divisions)
        self.count: int = plan.npartitions
        self.divisions = plan.divisions
        self.meta: pd.DataFrame = dd.dispatch.make_meta(self._frame)
        self._reads: dict[frozenset[str], Tasks] = {}
        self._kept: WeakSet[Kept] = WeakSet()
        self._progress = counter("Passes over the partitions")

    def read(self, names: Iterable[str]) -> Tasks:
        """Each partition's frame of some columns. Of a Parquet file no others are read."""
        names = frozenset(names)
        if names not in self._reads:
            columns = [column for name, column in self._columns.items() if name in names]
            with dask.config.set(SETTINGS):
                self._reads[names] = self._frame[columns].to_delayed()
            if len(self._reads[names]) != self.count:
                raise unstable()
        return self._reads[names]

    def map(self, function: Callable[..., Any], *each: Sequence[Any], shared: Any = None) -> Tasks:
        """A function of each partition's items, and then of what all share, if anything.

        No item should be a list of tasks, since Dask would optimise all of their graph for it.
        """
        if shared is not None:
            each = (*each, self.for_each(shared))
        return [delayed(function)(*items) for items in zip(*each, strict=True)]

    def for_each(self, shared: Any) -> Tasks:
        """One item for all the partitions, which is sent once to each worker."""
        return [delayed(shared, traverse=False)] * self.count

    def sum(self, tasks: Tasks) -> Any:
        """Run the tasks, and merge their results in an order that no scheduler changes."""
        try:
            while len(tasks) > 1:
                groups = (tasks[k : k + BRANCHES] for k in range(0, len(tasks), BRANCHES))
                tasks = [delayed(_merged)(*group) for group in groups]
            with _large_graphs():
                (total,) = dask.compute(*tasks, optimize_graph=False)
        finally:
            self._progress.update()
        return total

    def keep(self, make: Callable[[], Tasks], tasks: Tasks | None = None) -> Kept:
        """Have Dask hold what `make`'s tasks give, or what these tasks do in their place."""
        kept = Kept(make)
        self._kept.add(kept)
        kept.hold(tasks)
        return kept

    def exchange(self, pieces: Tasks, pairs: Sequence[tuple[int, int]] | None = None) -> Tasks:
        """From each partition's pieces by receiver, each receiver's pieces in the senders' order.

        `pairs` are the only senders and receivers, if those are known to be few.
        """
        everyone = range(self.count)
        if pairs is None and self.count**2 > MOST_PAIRS:
            with dask.config.set(SETTINGS):
                parcels = dd.from_delayed(self.map(_packed, pieces, everyone), _packed({}, 0))
                divisions = [*everyone, self.count - 1]
                received = parcels.set_index("receiver", divisions=divisions).to_delayed()
            return self.map(_unpacked, received)

        inboxes: list[Tasks] = [[] for _ in everyone]
        for sender, receiver in sorted(pairs or np.ndindex(self.count, self.count)):
            inboxes[receiver].append(delayed(_piece_for)(pieces[sender], receiver))
        return [delayed(_present)(*inbox) for inbox in inboxes]

    def release(self) -> None:
        for kept in self._kept:
            kept.release()
        self._progress.close()


def unstable() -> ValueError:
    return ValueError(
        "The Dask DataFrame gives other rows, or another order, each time that it is computed. "
        "Write it to Parquet and read that, or call its persist()."
    )


def _in_fixed_order(frame: pd.DataFrame, is_indexed: bool) -> pd.DataFrame:
    """A shuffle or a merge leaves a partition's rows in the order in which they happen to come."""
    frame = frame.iloc[pd.util.hash_pandas_object(frame, index=False).to_numpy().argsort()]
    return frame.sort_index(kind="stable") if is_indexed else frame


def _merged(*results: Any) -> Any:
    return merged(results)


def _piece_for(pieces: dict[int, Any] | None, receiver: int) -> Any:
    return pieces.get(receiver) if pieces else None


def _packed(pieces: dict[int, Any] | None, sender: int) -> pd.DataFrame:
    pieces = pieces or {}
    return pd.DataFrame(
        {
            "receiver": np.array(list(pieces), dtype=np.int64),
            "sender": np.full(len(pieces), sender),
            "piece": pd.Series(list(map(pickle.dumps, pieces.values())), dtype=object),
        }
    )


def _unpacked(parcels: pd.DataFrame) -> list[Any]:
    return list(map(pickle.loads, parcels.sort_values("sender")["piece"]))


def _present(*pieces: Any) -> list[Any]:
    return [piece for piece in pieces if piece is not None]
