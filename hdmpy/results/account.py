"""What is said about a fit."""

from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Account:
    """What a summary or table says about a fit, beside its coefficients.

    Attributes
    ----------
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
    facts: list[tuple[str, str]]
    findings: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
