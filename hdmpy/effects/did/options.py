"""`didlasso`'s keywords."""

from dataclasses import dataclass

from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.outside import Learners
from hdmpy.messages import check_between, check_choice, check_count, check_flags


@dataclass(frozen=True, kw_only=True)
class DiDOptions:
    """Who is compared with whom and when, and how the models are fitted."""

    control_group: str
    base_period: str
    anticipation: int
    trim: float
    lassos: LassoOptions
    method: str
    cross_fitting: CrossFitting
    safeguard: bool
    learners: Learners | None = None

    def __post_init__(self) -> None:
        check_choice("control_group", self.control_group, ("never", "not_yet"))
        check_choice("base_period", self.base_period, ("varying", "universal"))
        check_count("anticipation", self.anticipation, 0)
        check_between("trim", self.trim, 0, 0.5)
        check_choice("method", self.method, ("double_selection", "cross_fit"))
        check_flags(safeguard=self.safeguard)
