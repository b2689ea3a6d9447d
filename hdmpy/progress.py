"""A progress bar for long loops."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

PATIENCE = 1.0  # Seconds of work before a bar appears.


def progress[Item](items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, with a bar in a terminal or notebook once the work proves long."""
    start = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - start > PATIENCE:
            from tqdm.auto import tqdm

            yield from tqdm(
                items[done:], label, len(items), False, initial=done, disable=_disable()
            )
            return
        yield item


def counter(label: str) -> Any:
    """The same for steps whose number is not known. Call its `update`, and at last its `close`."""
    from tqdm.auto import tqdm

    form = "{desc}: {n} [{elapsed}]"
    return tqdm(desc=label, leave=False, delay=PATIENCE, bar_format=form, disable=_disable())


def _disable() -> bool | None:
    """None silences a pipe. A notebook is no terminal, yet should show the bar."""
    return False if "ipykernel" in sys.modules else None
