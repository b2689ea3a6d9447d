"""`ivlasso`'s keywords."""

from dataclasses import dataclass

from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.outside import Learners
from hdmpy.messages import check_between, check_choice, check_flags

ON_ALL_INSTRUMENTS = ("ujive", "liml", "fuller")
METHODS = ("double_selection", "partialling_out", "cross_fit", *ON_ALL_INSTRUMENTS)


@dataclass(frozen=True, kw_only=True)
class IVOptions:
    """How the instruments and controls are selected, and which estimator follows."""

    lassos: LassoOptions
    method: str
    cross_fitting: CrossFitting
    fuller: float
    safeguard: bool
    learners: Learners | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_between("fuller", self.fuller, 0, float("inf"))
        check_flags(safeguard=self.safeguard)
