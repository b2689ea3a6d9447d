"""What the summary of a single penalised regression says."""

from collections.abc import Sequence
from dataclasses import replace

from hdmpy.learners.folds import Rolling
from hdmpy.report.account import Account
from hdmpy.report.facts import RATIOS, account, describe_design, iteration_notes
from hdmpy.toolbox.cross_validated import CrossValidated
from hdmpy.toolbox.refit import PenalisedFit
from hdmpy.toolbox.shape import Shape

NAIVE = (
    "The standard errors ignore selection, so they are not valid for inference. "
    "For an effect, use pdslasso."
)
PATH_TITLES = {
    "lar": "Least angle regression",
    "lasso": "Exact Lasso path",
    "stagewise": "Forward stagewise regression",
    "stepwise": "Forward stepwise regression",
}


def plug_in_title(fit: PenalisedFit) -> str:
    name = "Post-Lasso" if fit.is_refitted else "Lasso"
    model = f" {fit.family.name}" if fit.family else ""
    return f"{name}{model} with the plug-in penalty"


def shape_name(shape: Shape) -> str:
    """Such as "Adaptive elastic net"."""
    words = []
    if shape.rescale:
        words.append("rescaled")
    if shape.is_adaptive:
        words.append("adaptive")
    if shape.sqrt:
        words.append("square-root")
    kinds = {0.0: "ridge", 1.0: "Lasso"}
    name = " ".join([*words, kinds.get(shape.l1_ratio, "elastic net")])
    return name[0].upper() + name[1:]


def shape_title(shape: Shape) -> str:
    if shape.family:
        return (
            f"Lasso {shape.family.name}, refitted" if shape.post else f"Lasso {shape.family.name}"
        )
    return (
        f"{shape_name(shape)}, refitted by OLS" if shape.post else f"{shape_name(shape)} regression"
    )


def level_text(shape: Shape, level: float, chosen_by: str) -> str:
    text = f"lambda = {level:.6g} ({chosen_by})"
    return f"{text}, l1_ratio = {shape.l1_ratio:g}" if 0 < shape.l1_ratio < 1 else text


def cross_validation_line(found: CrossValidated, folds: int | str | Rolling) -> tuple[str, str]:
    curve, levels, count = found.best.curve, found.best.levels, found.folds.count
    unit = "cluster" if found.fit.design.sample.score_variance.clusters else "row"
    if isinstance(folds, Rolling):
        scheme = f"{count} rolling windows, {folds.horizon} ahead"
    elif folds == "loo":
        scheme = f"leave one {unit} out"
    elif isinstance(folds, str):
        scheme = f"{count} folds from {folds}"
    else:
        scheme = f"{folds} folds of {unit}s"
    parts = [
        scheme,
        f"error {curve.mean[curve.best]:.5g} (se {curve.se[curve.best]:.3g})",
        f"lambda_1se = {levels[curve.sparser]:.5g}",
    ]
    if found.ols_error >= 0:
        parts.append(f"OLS error {found.ols_error:.5g}")
    if len(levels) > 1 and curve.best == len(levels) - 1:
        parts.append("lambda is the grid's smallest, so a lower one may do better")
    return "Cross-validation", "; ".join(parts)


def penalised_account(
    fit: PenalisedFit,
    *,
    title: str,
    penalty: str,
    sigma: float,
    rsquared: float,
    more_lines: Sequence[tuple[str, str]] = (),
) -> Account:
    design, selection = fit.design, fit.selection
    covariance = fit.covariance if fit.is_refitted else None
    notes = [NAIVE] if fit.is_refitted else []
    quality = f"lambda = {selection.lambda_:.5g}, sigma = {sigma:.4g}, R-squared = {rsquared:.3f}"
    if fit.family and sigma != fit.family.largest_sd:
        quality = f"lambda = {selection.lambda_:.5g}, R-squared = {rsquared:.3f}"
    found = account(
        design,
        title=title,
        facts=describe_design(design, penalty, covariance.singletons if covariance else 0),
        selected=len(fit.controls),
        covariance=covariance,
        findings=[
            ("Selected", f"{len(selection.chosen):,} of {len(design.controls):,}"),
            ("Fit", quality),
            *more_lines,
        ],
        notes=notes + iteration_notes({design.roles.outcome: selection}),
    )
    return replace(found, ratio=RATIOS[fit.family.name] if fit.family else "")
