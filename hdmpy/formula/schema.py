"""All that reading a formula may know of the data: its names, and its number of rows."""

from typing import Protocol


class Schema(Protocol):
    """The data's vectors and matrices, by name.

    Attributes
    ----------
    position : each vector's place in the frame.
    plain : the vectors that are stored as numbers.
    """

    nobs: int
    position: dict[str, int]
    plain: set[str]

    @property
    def names(self) -> list[str]: ...

    def __contains__(self, name: str) -> bool: ...


class Scope(Protocol):
    """What the names inside a factor refer to.

    Attributes
    ----------
    swept : the columns that `.` brought in.
    """

    swept: set[str]

    @property
    def table(self) -> Schema: ...

    def variables(self, factor: str) -> list[str]:
        """The columns that a factor reads."""

    def categorised(self, factor: str) -> list[str]:
        """The columns that a factor gives straight to C()."""
