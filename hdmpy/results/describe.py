"""A design and its fit, put into labels and words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import scipy

from hdmpy.arrays import Array, Index, squares
from hdmpy.formula.design import Design
from hdmpy.formula.terms import label
from hdmpy.inference.covariance import Covariance
from hdmpy.messages import counted, listing
from hdmpy.results.account import Account
from hdmpy.results.base import Equation
from hdmpy.selection.penalty import Penalty
from hdmpy.selection.workspace import Selection

FEW_CLUSTERS = 20
MOST_LETTERS = 300


def names(design: Design, ids: Index) -> str:
    """As many of the names as fit in a few lines."""
    labels = design.label(ids)
    fitting = sum(length <= MOST_LETTERS for length in accumulate(len(name) + 2 for name in labels))
    return listing(labels, max(fitting, 1)) or "none"


def penalty_text(penalty: Penalty, design: Design, sqrt: bool) -> str:
    errors = design.sample.errors
    loadings = {"cluster": "clustered", "hac": "HAC"}.get(errors.kind, penalty.loadings)
    rule = f"c = {penalty.c:g}, gamma = {penalty.risk(errors.units):.3g}"
    rule += f", {penalty.quantile} quantile" * (penalty.quantile != "normal")
    rule = rule if penalty.lambda0 is None else f"lambda0 = {penalty.lambda0:.5g}"
    return f"plug-in{' square-root Lasso' * sqrt}, {rule}, {loadings} loadings"


def iteration_notes(steps: Mapping[str, Selection]) -> list[str]:
    notes = []
    if cycling := [name for name, step in steps.items() if not step.converged]:
        notes.append(f"The selection did not settle for {listing(cycling)}; the last fit is used.")
    if exact := [name for name, step in steps.items() if step.sigma == 0 and len(step.chosen)]:
        notes.append(
            f"The candidates fit {listing(exact)} exactly. Check that none is made from it."
        )
    if restarted := [name for name, step in steps.items() if step.restarted]:
        notes.append(
            f"The usual iteration overfitted {listing(restarted)}, so it was begun again from a "
            "higher penalty."
        )
    return notes


def account(
    design: Design,
    title: str,
    covariance: Covariance | None,
    selected: int,
    penalty: str,
    findings: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
) -> Account:
    """`covariance` is None for shrunk coefficients."""
    sample, roles, notes = design.sample, design.roles, [*design.notes, *notes]
    dropped = design.factors.table.nobs - sample.nobs
    lost = sorted(design.lost.items(), key=lambda item: -item[1])
    rows = f"{sample.nobs:,} used, {dropped:,} dropped"
    rows += f" ({listing([f'{name}: {count:,}' for name, count in lost], 12)})" * bool(lost)
    offered = counted(
        len(design.controls), "control" if design.roles.treatments or roles.endogenous else "term"
    )
    offered += f", {counted(len(design.instruments), 'instrument')}" * bool(len(design.instruments))
    facts = [("Outcome", str(roles.outcome)), ("Rows", rows), ("Candidates", offered)]
    if len(kept := np.concatenate([design.kept_instruments, sample.kept])):
        facts.append(("Kept", names(design, kept)))
    if len(design.included):
        facts.append(("Included", names(design, design.included)))
    if design.groupings:
        effects = ", ".join(f"{label(g.term)} ({len(g.index):,})" for g in design.groupings)
        singletons = covariance.singletons if covariance else 0
        facts.append(
            (
                "Fixed effects",
                effects + f"; {counted(singletons, 'singleton row')}" * bool(singletons),
            )
        )
    if "weights" in roles.columns:
        facts.append(("Weights", f"{roles.columns['weights']} ({design.model.weight_type})"))
    facts.append(("Penalty", penalty))

    cov_type = "none"
    if covariance:
        cov_type = design.errors_text or covariance.kind
        plain = not covariance.small_sample or (covariance.kind == "HC0" and design.errors_text)
        cov_type += ", no small-sample factor" * bool(plain)
        cov_type += f", t({covariance.clusters - 1:,})" * bool(
            covariance.clusters and covariance.small_sample
        )
        facts.append(("Covariance", cov_type))
        if 0 < covariance.clusters < FEW_CLUSTERS:
            notes.append(
                f"With only {covariance.clusters} clusters the intervals may be too short."
            )
    return Account(
        title,
        design.model.formula,
        str(roles.outcome),
        cov_type,
        [label(term) for term in roles.effects],
        [label(term) for term in roles.clusters],
        len(design.controls) + len(design.instruments),
        selected,
        facts,
        list(findings),
        notes,
    )


@dataclass(frozen=True)
class Probability:
    """Predicted log odds as probabilities."""

    log_odds: Callable[[Any], pd.Series]

    def __call__(self, data: Any) -> pd.Series:
        return scipy.special.expit(self.log_odds(data))


def variation(design: Design) -> Array:
    """What R² measures against: the weighted outcome, centred if the model has a constant."""
    root, centred = design.sample.root, design.sample.effects or len(design.sample.intercept)
    return root * (design.outcome - (design.response @ root / squares(root) if centred else 0))


def equation(
    design: Design,
    residual: Array,
    predict: Callable[[Any], pd.Series],
    effects: Sequence[Array] = (),
) -> Equation:
    """From residuals that are weighted as the sample's rows are."""
    return Equation(
        design.index,
        design.outcome.copy(),
        residual / design.sample.root,
        float(1 - squares(residual) / squares(variation(design))),
        predict,
        {
            label(g.term): (g.index, values)
            for g, values in zip(design.groupings, effects, strict=True)
        },
    )
