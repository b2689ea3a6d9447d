"""The largest design that is attempted."""

from contextlib import suppress
from pathlib import Path

MOST_COLUMNS = 1_000_000
MEMORY_SHARE = 1 / 3  # A fit with its safeguard can need two and a half times the matrix.
REGRESSION_COPIES = 14  # Of their Gram matrix, that a regression on many columns holds at once.
TABLE_COPIES = 4  # Of a table by level or cluster, that a pass holds at once.
ALWAYS_FITS = 2**26  # Bytes. For less, asking the system costs more than it can save.
GROUPS, GROUP_FOLDER = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _too_large(rows: int, columns: int, limit: str) -> ValueError:
    size = f" on {rows:,} rows, or {8 * rows * columns / 1e9:,.1f} GB as a dense matrix"
    return ValueError(
        f"The formula has {columns:,} columns{size if rows else ''}. The limit is {limit}. Offer "
        "fewer interactions, or absorb large categoricals as fixed effects after |."
    )


def check_width(columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS:
        raise _too_large(rows, columns, f"{MOST_COLUMNS:,} columns")


def check_memory(columns: int, rows: int) -> None:
    size = 8 * rows * columns
    if size > ALWAYS_FITS and size > (limit := MEMORY_SHARE * usable_memory()):
        share = f"{MEMORY_SHARE:.0%} of the memory that this process may use"
        raise _too_large(rows, columns, f"{limit / 1e9:.1f} GB, or {share}")


def check_regression(columns: int, copies: int = REGRESSION_COPIES) -> None:
    """A regression's square matrices must fit in the memory that the data may not take."""
    size = 8 * copies * columns**2
    if size > ALWAYS_FITS and size > (limit := (1 - MEMORY_SHARE) * usable_memory()):
        raise ValueError(
            f"A regression on {columns:,} columns needs about {size / 1e9:,.1f} GB, and this "
            f"process can spare {limit / 1e9:,.1f} GB. Offer fewer candidates. If it is the "
            "safeguard's regression on all of them, safeguard=False leaves it out."
        )


def check_table(levels: int, columns: int, what: str) -> None:
    """A table of units or clusters by periods or cells must fit, wherever the rows are."""
    if 8 * levels * columns > ALWAYS_FITS and levels > most_levels(columns):
        raise ValueError(
            f"A table of {levels:,} units or clusters by {columns:,} {what} is past the limit of "
            f"{most_levels(columns):,} in this process's memory. Use fewer or longer periods."
        )


def most_levels(columns: int) -> int:
    """How many rows a table of this many columns can have, for data that is not in memory."""
    return int(MEMORY_SHARE * usable_memory()) // (8 * TABLE_COPIES * max(columns, 1))


def usable_memory() -> int:
    """The least of the machine's memory, ulimit's limits and a container's or batch job's."""
    import psutil

    limits = [psutil.virtual_memory().total, *_control_group_limits()]
    if psutil.LINUX:
        process = psutil.Process()
        limits += [process.rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def _control_group_limits() -> list[int]:
    """The limits of this process's Linux control groups and their parents, in both versions."""
    limits = []
    for line in GROUPS.read_text().splitlines() if GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # No such file, or "max".
                limits.append(int((GROUP_FOLDER / controllers / folder / file).read_text()))
    return limits
