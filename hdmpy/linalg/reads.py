"""Which of a source's columns a pass will read, so that data on disk need give no others."""

from collections import defaultdict

from hdmpy.arrays import Index, union
from hdmpy.linalg.source import Source
from hdmpy.linalg.tiles import Tiles
from hdmpy.rows.column import Column


def columns_read(kind: type, *columns: Column) -> dict[Source, Index]:
    """For each source of some kind, the numbers of the columns that these handles read.

    Among a kernel's arguments a source is followed by such numbers, and `Tiles` by the places that
    are read in them. A kernel that turns `Tiles` into others reads the same places.
    """
    found: dict[Source, list[Index]] = defaultdict(list)
    seen: set[Column] = set()

    def visit(column: Column, places: Index | slice) -> None:
        if not _gives_tiles(column):
            if column in seen:
                return
            seen.add(column)
        for k, argument in enumerate(column.arguments):
            if isinstance(argument, kind):
                found[column.arguments[k]].append(column.arguments[k + 1][places])
            elif isinstance(argument, Column) and _gives_tiles(argument):
                visit(argument, places if _gives_tiles(column) else column.arguments[k + 1])
            elif isinstance(argument, Column):
                visit(argument, slice(None))

    for column in columns:
        visit(column, slice(None))
    return {source: union(*ids) for source, ids in found.items()}


def _gives_tiles(column: Column) -> bool:
    return getattr(column.kernel, "__annotations__", {}).get("return") is Tiles
