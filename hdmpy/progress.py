"""A progress bar for long loops."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
PATIENCE = 1.0  # Seconds of work before a bar appears.


def progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, with a bar in a terminal or notebook once the work proves long."""
    start = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - start > PATIENCE:
            from tqdm.auto import tqdm

            # None silences a pipe; a notebook is no terminal, yet should show the bar.
            disable = False if "ipykernel" in sys.modules else None
            yield from tqdm(items[done:], label, len(items), False, initial=done, disable=disable)
            return
        yield item
