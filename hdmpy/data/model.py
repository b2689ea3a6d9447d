"""The keywords that describe a model, as every estimator takes them."""

from dataclasses import dataclass, field

from hdmpy.data.memory import Context
from hdmpy.formula.roles import Fragment
from hdmpy.linalg.autocorrelation import KERNELS
from hdmpy.messages import check_choice, check_count, check_flags, check_used

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "cluster", "CR1", "CR2", "CR3")
CLUSTERED = ("cluster", "HC0", "HC1", "CR1", "CR2", "CR3")


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A formula and the keywords about its columns and errors, without any data.

    Attributes
    ----------
    instrumented : whether the formula must have, or else must not have, the bracket.
    absorbs : whether fixed effects are absorbed, or else kept as dummies.
    is_staggered : whether it compares cohorts over time, so that `time` and `panel` are its own.
    outcomes : the places of the formula's outcomes that are wanted, if not all.
    moderators, subgroups : a follow-up's formula, or its columns of groups.
    extra : further single columns that an estimator needs, by keyword.
    needs_memory : why the call needs all the rows in memory, if it does.
    context : the caller's objects that the formula names, once it has been read.
    """

    formula: str = field(kw_only=False)
    treatment: Fragment = None
    keep: Fragment = None
    include: Fragment = None
    cluster: Fragment = None
    weights: str | None = None
    weight_type: str = "analytic"
    cov_type: str | None = None
    small_sample: bool = True
    bandwidth: int | None = None
    kernel: str = "bartlett"
    time: str | None = None
    panel: str | None = None
    missing: str = "drop"
    instrumented: bool = False
    absorbs: bool = True
    is_staggered: bool = False
    outcomes: tuple[int, ...] | None = None
    moderators: str | None = None
    subgroups: Fragment = None
    extra: dict[str, str | None] = field(default_factory=dict)
    needs_memory: str | None = None
    context: Context = field(default_factory=Context)

    def __post_init__(self) -> None:
        check_choice("weight_type", self.weight_type, ("analytic", "probability"))
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("missing", self.missing, ("drop", "indicator"))
        check_flags(small_sample=self.small_sample)
        if self.cov_type is not None:
            check_choice("cov_type", self.cov_type, COV_TYPES)
        if self.bandwidth is not None:
            check_count("bandwidth", self.bandwidth, 0)

        if (self.bandwidth is not None or self.kernel != "bartlett") and not self.is_serial:
            raise ValueError('bandwidth= and kernel= need cov_type="HAC" or "DK".')
        if self.time is None and self.panel is not None:
            raise ValueError("panel= needs time= as well.")
        if self.time is None and self.cov_type == "DK":
            raise ValueError('cov_type="DK" needs time=, the column of periods.')
        if self.weight_type == "probability" and self.weights is None:
            raise ValueError('weight_type="probability" needs weights=, the name of the column.')
        if self.cluster is None and self.cov_type in ("cluster", "CR1", "CR2", "CR3"):
            raise ValueError(f'cov_type="{self.cov_type}" needs cluster=, the name of the column.')
        if self.cluster is not None and self.cov_type not in (None, *CLUSTERED):
            raise ValueError(
                f"cov_type={self.cov_type!r} cannot be clustered. Leave one of them out."
            )
        if self.weight_type == "probability" and self.cov_type == "nonrobust":
            raise ValueError("Probability weights need a robust cov_type.")

    @property
    def is_serial(self) -> bool:
        """Whether the errors are autocorrelated."""
        return self.cov_type in ("HAC", "DK")

    def check_errors_are_used(self, post: bool, in_selection: bool) -> None:
        """Shrunk coefficients have no standard errors, though dependence may shape a selection."""
        is_dependent = self.cluster is not None or self.is_serial
        check_used(
            post or (in_selection and is_dependent),
            "post=True, since shrunk coefficients have no standard errors",
            cluster=(self.cluster, None),
            cov_type=(self.cov_type, None),
        )

    def check_time_is_used(self, has_lags: bool) -> None:
        is_named = self.panel is not None or self.time not in (None, self.extra.get("folds"))
        if is_named and not (has_lags or self.is_serial or self.is_staggered):
            raise ValueError(
                'time= and panel= serve lag() and cov_type="HAC", and this call has neither. For '
                "fixed effects write them after |, and for clustered errors use cluster=."
            )
