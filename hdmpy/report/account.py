"""What is said about a fit."""

from dataclasses import dataclass, field

Lines = list[tuple[str, str]]  # Each is a label and its text.


@dataclass(frozen=True, eq=False, kw_only=True)
class Account:
    """What a summary or table says about a fit, beside its coefficients.

    Attributes
    ----------
    offered, selected : candidate controls, and those that are used.
    offered_instruments, instruments : likewise; kept instruments count as used.
    shown : the terms that a table shows, if not all.
    ratio : what the exponential of a coefficient is called, if it has a meaning.
    statistics : those that a table can add, by name.
    facts : labelled lines about the sample and the method.
    findings : labelled lines about selections and diagnostics.
    notes : reasons for doubt.
    """

    title: str
    formula: str
    outcome: str
    cov_type: str
    cov_kind: str
    absorbed: list[str]
    clusters: list[str]
    offered: int
    selected: int
    facts: Lines
    offered_instruments: int = 0
    instruments: int = 0
    shown: list[str] | None = None
    ratio: str = ""
    statistics: dict[str, float] = field(default_factory=dict)
    findings: Lines = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
