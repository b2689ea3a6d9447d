"""The largest design that is attempted."""

MOST_COLUMNS = 1_000_000
MEMORY_SHARE = 1 / 3  # A fit with its safeguard can need two and a half times the matrix.


def _too_large(rows: int, columns: int, limit: str) -> ValueError:
    size = f" on {rows:,} rows, or {8 * rows * columns / 1e9:,.1f} GB as a dense matrix" * bool(
        rows
    )
    return ValueError(
        f"The formula has {columns:,} columns{size}. The limit is {limit}. Offer fewer "
        "interactions, or absorb large categoricals as fixed effects after |."
    )


def check_width(columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS:
        raise _too_large(rows, columns, f"{MOST_COLUMNS:,} columns")


def check_memory(columns: int, rows: int) -> None:
    if 8 * rows * columns > 2**28:
        import psutil

        limit = MEMORY_SHARE * psutil.virtual_memory().total
        if 8 * rows * columns > limit:
            raise _too_large(
                rows, columns, f"{limit / 1e9:.1f} GB, or {MEMORY_SHARE:.0%} of memory"
            )
