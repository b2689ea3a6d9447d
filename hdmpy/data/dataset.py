"""What building a design may ask of the user's data, wherever that is kept."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from hdmpy.arrays import Index
from hdmpy.data.columns import Columns
from hdmpy.data.factors import Factors
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.grouping import Grouping
from hdmpy.data.mask import Mask
from hdmpy.data.model import Model
from hdmpy.formula.coding import Coding
from hdmpy.formula.roles import Roles
from hdmpy.formula.terms import Term
from hdmpy.linalg.source import Source
from hdmpy.messages import NotHeld
from hdmpy.rows.column import Column
from hdmpy.rows.groups import Groups
from hdmpy.rows.interface import Rows


class PerRow(Protocol):
    """Some columns that a result shows, with the data's index."""

    def series(self, place: int, name: str | None = None) -> Any:
        """One of them, as a Series of the library that holds the data."""

    def frame(self, names: Sequence[Any]) -> Any:
        """All of them, as its DataFrame."""


class LeftOut:
    """`PerRow` for partitioned rows, once a result has been pickled."""

    def series(self, place: int, name: str | None = None) -> Any:
        return self.frame([])

    def frame(self, names: Sequence[Any]) -> Any:
        raise NotHeld(
            "A pickled result does not hold the rows of a Dask DataFrame. Use predict(data)."
        )


class Dataset(Protocol):
    """The data, in one part or in many. All else follows `fix_sample`.

    A kernel is given the `Factors` of one part, then the factor that it may read, and then any
    further arguments.

    Attributes
    ----------
    factors : of all the rows, or else of one that stands for them. They tell each factor's kind
        and labels.
    given_rows, nobs : the number of all the rows, and of those in the sample.
    """

    data: Any
    factors: Factors
    given_rows: int
    nobs: int

    def fix_sample(self, model: Model, roles: Roles, columns: Columns) -> tuple[Mask, Columns]:
        """Choose the rows, and learn from them what the factors need."""

    def rows(self, width: int) -> Rows:
        """The sample's, for a design of this many dense columns."""

    def sum(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Any:
        """Add up a kernel's results over the parts, as `Rows.sum` does over blocks."""

    def column(self, kernel: Callable[..., Any], factor: str, *arguments: Any) -> Column:
        """The vector that a kernel gives on each part."""

    def positions(self) -> Column:
        """Each row's place among all that were given."""

    def grouping(self, term: Term) -> tuple[Grouping, Groups]:
        """The combinations of a term's factors that occur, and their rows."""

    def source(
        self,
        columns: Columns,
        groups: list[list[Term]],
        codings: Mapping[Term, list[Coding]],
        pruned: Collection[Term] = (),
        outcomes: Sequence[str] = (),
    ) -> Source:
        """Number some terms' columns as `Columns.evaluate` does, with any outcomes last."""

    def fingerprint(self, columns: Columns, telling: Index) -> Fingerprint:
        """`telling` are a few of the columns, which tell apart rows that share an outcome."""

    def per_row(self, rows: Rows, matrix: Column) -> PerRow: ...

    def carried_over(self, other: Any, rows: Rows, matrix: Column) -> Column:
        """A matrix on some rows of another sample of the same data. On all others it is zero."""

    def release(self) -> None:
        """Let go of all that is held beside the data."""
