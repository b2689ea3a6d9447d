"""A design and its fit, put into labels and words."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array, Index, squares, without
from hdmpy.data.design import Design
from hdmpy.data.encodings import Levels
from hdmpy.formula.terms import label
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.sandwich import Precision
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.problem import Selection
from hdmpy.messages import counted, listing
from hdmpy.results.account import Account
from hdmpy.results.base import Equation

MOST_LETTERS = 300
MOST_TARGETS = 12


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


def _extent(values: Array) -> str:
    low, high = (f"{value:,.1f}" for value in (np.nanmin(values), np.nanmax(values)))
    return low if low == high else f"{low} to {high}"


def _covariance_text(
    design: Design, covariance: Covariance, precision: Precision
) -> tuple[str, str]:
    """The covariance in full, and in a word for tables."""
    kind, parts = precision.kind, [str(design.dependence) or precision.kind]
    if covariance.clusters and kind in ("HC0", "HC1", "CR1"):
        kind = "cluster"
    elif covariance.clusters:
        parts.append(kind)
    is_plain = not covariance.small_sample and not precision.kind.startswith("CR")
    if is_plain or (precision.kind == "HC0" and covariance.errors.dependent):
        parts.append("no small-sample factor")
    if precision.degrees and np.isfinite(precision.degrees.each).any():
        parts.append(f"t({_extent(precision.degrees.each)})")
    elif covariance.period_degrees:
        parts.append(f"t({covariance.period_degrees:.1f})")
    elif covariance.clusters and covariance.small_sample:
        parts.append(f"t({covariance.clusters - 1:,})")
    return ", ".join(parts), kind


def _treated_values(design: Design) -> list[tuple[str, str]]:
    """Which value is the treated one, for binary targets that are not coded 0 and 1."""
    lines = []
    for term in list((design.roles.endogenous | design.roles.treatments).values())[:MOST_TARGETS]:
        ids = design.columns.ids([term])
        if len(term) > 1 or len(ids) > 1:
            continue
        column, factor = design.columns.dense(ids, None)[:, 0], design.factors[term[0]]
        low, high = column.min(), column.max()
        if isinstance(factor, Levels) and len(factor.levels) == 2:
            rows = [column.argmax(), column.argmin()]
            treated, untreated = map(repr, factor.levels[factor.codes[rows]].tolist())
        elif (low, high) != (0, 1) and ((column == low) | (column == high)).all():
            treated, untreated = f"{high:g}", f"{low:g}"
        else:
            continue
        lines.append(("Treated", f"{term[0]} = {treated}, against {untreated}"))
    return lines


def account(
    design: Design,
    title: str,
    covariance: Covariance | None,
    selected: int,
    penalty: str,
    findings: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
    precision: Precision | None = None,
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
    facts = [("Outcome", str(roles.outcome)), *_treated_values(design)]
    facts += [("Rows", rows), ("Candidates", offered)]
    lower_order = design.columns.ids(design.lower_order)
    kept = np.concatenate([design.kept_instruments, without(sample.kept, lower_order)])
    if len(kept):
        facts.append(("Kept", names(design, kept)))
    if design.lower_order:
        terms = listing([label(term) for term in design.lower_order], 12)
        facts.append(("Lower-order terms", f"{terms} (kept, as parts of a target)"))
    if design.columns.empty:
        facts.append(("Empty cells", f"{listing(design.columns.empty)} (left out)"))
    used = {term[0] for term in roles.unpenalised_terms if len(term) == 1}
    left_out = [name for name in roles.left_out if name not in used]
    if left_out := [name for name in left_out if not roles.offers((name,))]:
        reason = "a target or an instrument is made from them"
        facts.append(("Left out of .", f"{listing(left_out, 12)} ({reason})"))
    if len(design.included):
        facts.append(("Included", names(design, design.included)))
    if design.groupings:
        effects = ", ".join(
            f"{effect} ({len(levels.index):,})"
            for effect, levels in zip(roles.effects, design.groupings, strict=True)
        )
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

    cov_type, kind = "none", "none"
    if covariance:
        precision = precision or Precision(covariance.kind)
        cov_type, kind = _covariance_text(design, covariance, precision)
        facts.append(("Covariance", cov_type))
        if precision.effective is not None and len(precision.effective):
            facts.append(("Effective clusters", _extent(precision.effective)))
    return Account(
        title,
        design.model.formula,
        str(roles.outcome),
        cov_type,
        kind,
        [str(effect) for effect in roles.effects],
        [label(term) for term in roles.clusters],
        len(design.controls) + len(design.instruments),
        selected,
        facts,
        list(findings),
        notes,
    )


def variation(design: Design) -> Array:
    """What R² measures against: the weighted outcome, centred if the model has a constant."""
    root, centred = design.sample.root, design.sample.has_constant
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
            name: (levels.index, values)
            for effect, levels, found in zip(
                design.roles.effects, design.groupings, effects, strict=True
            )
            for name, values in zip(effect.labels, found.T, strict=True)
        },
    )
