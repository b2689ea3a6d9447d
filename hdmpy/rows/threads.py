"""Threads over blocks. numpy's own threads serve only large matrix products."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCKS_PER_THREAD = 4  # With fewer, the blocks in hand would be a large share of the data.
_LIMITING = Lock()  # The limit on BLAS is the whole process's, so one pass sets it at a time.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def for_each(
    work: Callable[[Item], Result], items: Sequence[Item], use: Callable[[Item, Result], None]
) -> None:
    """Do the work on as many threads as BLAS may use, and use the results in order."""
    allowed = min((library.num_threads for library in _blas().lib_controllers), default=1)
    threads = min(allowed, max(len(items) // BLOCKS_PER_THREAD, 2), len(items))
    if threads < 2:
        for item in items:
            use(item, work(item))
        return

    with _LIMITING, _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        pending: deque[tuple[Item, Future[Result]]] = deque()
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > threads + 1:  # Results that wait take memory.
                done, future = pending.popleft()
                use(done, future.result())
        for done, future in pending:
            use(done, future.result())
