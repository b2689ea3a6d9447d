"""The sample and the method, in words."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from hdmpy.arrays import Array, Index, without
from hdmpy.data.design import Design
from hdmpy.formula.terms import label
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.sandwich import Precision
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.penalty import Penalty
from hdmpy.learners.problem import Selection
from hdmpy.learners.tuned import FOLDS
from hdmpy.messages import counted, listing
from hdmpy.report.account import Account, Lines
from hdmpy.report.targets import compared_values

RATIOS = {"logit": "Odds ratio", "Poisson": "Rate ratio"}
MOST_LETTERS = 300  # Of a list of names: five lines of a summary.
MOST_LISTED = 12  # Targets, Lassos or reasons in one list.


def names(design: Design, ids: Index) -> str:
    """As many of the names as fit in a few lines."""
    labels = design.label(ids)
    fitting = sum(length <= MOST_LETTERS for length in accumulate(len(name) + 2 for name in labels))
    return listing(labels, max(fitting, 1)) or "none"


def penalty_text(options: LassoOptions, design: Design, default_gamma: str = "") -> str:
    if options.penalty == "cv":
        return f"{FOLDS}-fold cross-validation"
    if isinstance(options.penalty, str):
        return f"least {options.penalty.upper()}"
    if isinstance(options.penalty, Mapping):
        penalties = {step: options.plug_in(design, step).penalty for step in options.penalty}
        steps = [
            f"{step}: {_plug_in_text(penalty, design, default_gamma, sqrt=False)}"
            for step, penalty in penalties.items()
        ]
        return "; ".join(steps) or "plug-in"
    return _plug_in_text(options.plug_in(design).penalty, design, default_gamma, options.sqrt)


def _plug_in_text(penalty: Penalty, design: Design, default_gamma: str, sqrt: bool) -> str:
    score_variance = design.sample.score_variance
    parts = ["plug-in square-root Lasso" if sqrt else "plug-in"]
    if penalty.lambda0 is not None:
        parts.append(f"lambda0 = {penalty.lambda0:.5g}")
    else:
        gamma = f"{penalty.risk(score_variance.units):.3g}"
        if penalty.gamma is None and default_gamma:
            gamma = default_gamma
        parts += [f"c = {penalty.c:g}", f"gamma = {gamma}"]
        if penalty.quantile != "normal":
            parts.append(f"{penalty.quantile} quantile")
    loadings = {"cluster": "clustered", "hac": "HAC"}.get(score_variance.kind, penalty.loadings)
    return ", ".join([*parts, f"{loadings} loadings"])


def iteration_notes(steps: Mapping[str, Selection]) -> list[str]:
    notes = []
    if cycling := [name for name, step in steps.items() if not step.converged]:
        notes.append(
            f"The selection did not settle for {listing(cycling)}: a few marginal candidates come "
            "and go, and the last fit is used. Refit with Penalty(c=1.0) and Penalty(c=1.2). If "
            "the result moves, name the candidates that differ in include=."
        )
    if exact := [name for name, step in steps.items() if step.sigma == 0 and len(step.chosen)]:
        notes.append(
            f"The candidates fit {listing(exact)} exactly. Check that none is made from it."
        )
    if restarted := [name for name, step in steps.items() if step.restarted]:
        notes.append(
            f"The usual iteration overfitted {listing(restarted)}, so it was begun again from a "
            "higher penalty. To see whether that matters, refit with Penalty.stata()."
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
    if is_plain or (precision.kind == "HC0" and covariance.score_variance.is_dependent):
        parts.append("no small-sample factor")
    if precision.degrees and np.isfinite(precision.degrees.each).any():
        parts.append(f"t({_extent(precision.degrees.each)})")
    elif covariance.period_degrees:
        parts.append(f"t({covariance.period_degrees:.1f})")
    elif covariance.clusters and covariance.small_sample:
        parts.append(f"t({covariance.clusters - 1:,})")
    return ", ".join(parts), kind


def rows_text(design: Design, left_out: Mapping[str, int] | None = None) -> str:
    """`left_out` counts those of the sample's rows that an estimator does not use, by reason."""
    nobs = design.sample.nobs - sum((left_out or {}).values())
    text = f"{nobs:,} used, {design.dataset.given_rows - nobs:,} dropped"
    lost = sorted({**design.lost, **(left_out or {})}.items(), key=lambda item: -item[1])
    if not lost:
        return text
    return f"{text} ({listing([f'{name}: {count:,}' for name, count in lost], MOST_LISTED)})"


def _candidates(design: Design) -> str:
    has_targets = design.roles.treatments or design.roles.endogenous or design.model.is_staggered
    text = counted(len(design.controls), "control" if has_targets else "term")
    if len(design.instruments):
        text += f", {counted(len(design.instruments), 'instrument')}"
    return text


def _terms(design: Design) -> Lines:
    """What was kept, included or left out."""
    roles, lines = design.roles, []
    lower_order = design.columns.ids(design.lower_order)
    kept = np.concatenate([design.kept_instruments, without(design.sample.kept, lower_order)])
    if len(kept):
        lines.append(("Kept", names(design, kept)))
    if design.lower_order:
        terms = listing([label(term) for term in design.lower_order], MOST_LISTED)
        lines.append(("Lower-order terms", f"{terms} (kept, as parts of a target)"))
    if design.columns.empty:
        lines.append(("Empty cells", f"{listing(design.columns.empty)} (left out)"))
    used = {term[0] for term in roles.unpenalised_terms if len(term) == 1}
    left_out = [name for name in roles.left_out if name not in used and not roles.offers((name,))]
    if left_out:
        reason = "a target or an instrument is made from them"
        lines.append(("Left out of .", f"{listing(left_out, MOST_LISTED)} ({reason})"))
    if len(design.included):
        lines.append(("Included", names(design, design.included)))
    return lines


def _fixed_effects(design: Design, singletons: int) -> str:
    pairs = zip(design.roles.effects, design.sample.effects, strict=True)
    text = ", ".join(f"{name} ({effect.groups.count:,})" for name, effect in pairs)
    return f"{text}; {counted(singletons, 'singleton row')}" if singletons else text


def describe_design(design: Design, penalty: str, singletons: int) -> Lines:
    """The lines above the covariance's."""
    roles = design.roles
    lines = [("Outcome", str(roles.outcome)), *compared_values(design, MOST_LISTED)]
    lines += [("Rows", rows_text(design)), ("Candidates", _candidates(design)), *_terms(design)]
    if design.groupings:
        lines.append(("Fixed effects", _fixed_effects(design, singletons)))
    if "exposure" in roles.columns:
        lines.append(("Exposure", roles.columns["exposure"]))
    if "weights" in roles.columns:
        lines.append(("Weights", f"{roles.columns['weights']} ({design.model.weight_type})"))
    return [*lines, ("Penalty", penalty)] if penalty else lines


def account(
    design: Design,
    *,
    title: str,
    facts: Lines,
    selected: int,
    instruments: int = 0,
    covariance: Covariance | None,
    precision: Precision | None = None,
    findings: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
) -> Account:
    """`facts` are from `describe_design`, and `covariance` is None for shrunk coefficients."""
    cov_type, cov_kind, facts = "none", "none", list(facts)
    if covariance:
        precision = precision or Precision(covariance.kind)
        cov_type, cov_kind = _covariance_text(design, covariance, precision)
        facts.append(("Covariance", cov_type))
        if precision.effective is not None and len(precision.effective):
            facts.append(("Effective clusters", _extent(precision.effective)))
    return Account(
        title=title,
        formula=design.model.formula,
        outcome=str(design.roles.outcome),
        cov_type=cov_type,
        cov_kind=cov_kind,
        absorbed=[str(effect) for effect in design.roles.all_effects],
        clusters=[label(term) for term in design.roles.clusters],
        offered=len(design.controls),
        offered_instruments=len(design.instruments),
        instruments=instruments,
        selected=selected,
        facts=facts,
        findings=list(findings),
        notes=[*design.notes, *notes],
    )
