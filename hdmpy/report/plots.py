"""Plots. Each draws on the axes given, or on new ones, and returns them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from hdmpy.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 12
BINS, MARGIN = 70, 6  # Of a histogram, and the empty ones that are shown beside it.
TICKS = [0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.999]
BALANCED = 0.1  # A standardised difference below this is commonly called small.


def axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from None
    ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(name: object) -> str:
    return str(name).replace("$", r"\$")


def plot_path(x: Array, params: pd.DataFrame, against: str, ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    ends = params.iloc[-1].to_numpy()
    labelled = np.abs(ends).argsort()[::-1][:MOST_LABELS]
    labelled = labelled[ends[labelled].argsort()]
    if len(labelled) < len(ends):
        ax.plot(x, np.delete(params.to_numpy(), labelled, axis=1), color="0.8", linewidth=0.6)
    height = -np.inf
    for k in labelled:
        name = plain(params.columns[k])
        (line,) = ax.plot(x, params.iloc[:, k].to_numpy(), label=name)
        height = max(ends[k], height + np.ptp(params.to_numpy()) / 26)  # Labels must not overlap.
        place = ("axes fraction", "data")
        ax.annotate(
            name,
            (1.01, height),
            xycoords=place,
            color=line.get_color(),
            va="center",
            annotation_clip=False,
        )
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.margins(x=0)
    ax.set(xlabel="λ" if against == "lambda" else "L1 norm", ylabel="Coefficient")
    if against == "lambda":
        ax.set_xscale("log" if x.min() > 0 else "linear")
        ax.invert_xaxis()
    return ax


def plot_errors(
    errors: pd.DataFrame, l1_ratio: float, best: float, one_se: float, ax: "Axes | None"
) -> "Axes":
    ax = axes(ax)
    column = "mse" if "mse" in errors else "deviance"
    for ratio, curve in errors.groupby("l1_ratio"):
        bars = curve["se"] if ratio == l1_ratio else None
        style = ".-" if ratio == l1_ratio else "-"
        label = f"l1_ratio = {ratio:g}" if errors["l1_ratio"].nunique() > 1 else None
        ax.errorbar(curve["lambda"], curve[column], bars, fmt=style, ecolor="0.8", label=label)
    ax.axvline(best, color="black", linestyle="--", linewidth=1, label=f"lambda_min = {best:.4g}")
    ax.axvline(
        one_se, color="black", linestyle=":", linewidth=1, label=f"lambda_1se = {one_se:.4g}"
    )
    ax.set(
        xscale="log",
        xlabel="λ",
        ylabel="Mean squared prediction error" if column == "mse" else "Mean held-out deviance",
    )
    ax.invert_xaxis()
    ax.legend(frameon=False)
    return ax


def plot_sensitivity(table: pd.DataFrame, reported: pd.DataFrame, ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    for term, rows in table.groupby("term", sort=False):
        multiples = rows.index.get_level_values("multiple")
        (line,) = ax.plot(multiples, rows["estimate"], "o-", label=f"{plain(term)}, no safeguard")
        estimate, _, low, high = reported.loc[term]
        ax.errorbar(
            [1],
            [estimate],
            [[estimate - low], [high - estimate]],
            fmt="D",
            color="black",
            markerfacecolor=line.get_color(),
            capsize=4,
            label=f"{plain(term)}, as reported",
        )
        ax.fill_between(multiples, rows["conf_low"], rows["conf_high"], alpha=0.2)
    ax.axvline(1, color="black", linestyle=":", linewidth=1)
    ax.set(xscale="log", xlabel="Multiple of the plug-in penalty", ylabel="Estimate and interval")
    ax.set_xticks(multiples, [f"{multiple:g}" for multiple in multiples])
    ax.minorticks_off()
    ax.legend(frameon=False)
    return ax


def plot_overlap(
    by_arm: Mapping[str, pd.Series], name: str, bounds: tuple[float, float], ax: "Axes | None"
) -> "Axes":
    """Two arms are mirrored. Bins are even in the log odds, where small propensities spread out."""
    ax, is_mirrored = axes(ax), len(by_arm) == 2
    reach = scipy.special.logit(1 - (1 - bounds[1]) / 10)
    edges = scipy.special.expit(np.linspace(-reach, reach, BINS + 1))
    is_used = np.zeros(BINS, dtype=bool)
    for k, (label, propensity) in enumerate(by_arm.items()):
        inside = propensity.clip(edges[0], edges[-1]).values
        counts = np.asarray(np.histogram(inside, bins=edges)[0])
        is_used |= counts > 0
        shares = counts / counts.sum() * (-1 if is_mirrored and not k else 1)
        text = f"{plain(name)} = {plain(label)}"
        text += f" ({counts.sum():,} rows)" if is_mirrored else ""
        ax.stairs(shares, edges, fill=is_mirrored, alpha=0.7, label=text)
    for edge in filter(None, bounds):
        ax.axvline(edge, color="black", linestyle=":", linewidth=1)
    ax.axhline(0, color="black", linewidth=0.8)
    first, last = np.flatnonzero(is_used)[[0, -1]]
    ax.set(xscale="logit", xlabel="Estimated propensity")
    ax.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    ax.minorticks_off()
    ax.set_xlim(edges[max(first - MARGIN, 0)], edges[min(last + 1 + MARGIN, BINS)])
    ax.set_ylabel("Share of the arm's rows" if is_mirrored else "Share of all rows")
    ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    ax.legend(frameon=False)
    return ax


def plot_balance(table: pd.DataFrame, most: int, ax: "Axes | None") -> "Axes":
    ax, worst = axes(ax), table[["before", "after"]].abs().max(axis=1).to_numpy()
    shown = table.iloc[worst.argsort(kind="stable")[-most:]]
    shown = shown.iloc[shown["before"].abs().to_numpy().argsort(kind="stable")]
    heights = np.arange(len(shown))
    ax.hlines(heights, shown["before"], shown["after"], color="0.85", zorder=1)
    ax.plot(shown["before"], heights, "o", markerfacecolor="white", label="Before weighting")
    ax.plot(shown["after"], heights, "o", label="After weighting")
    ax.axvline(0, color="grey", linewidth=0.8)
    for edge in (-BALANCED, BALANCED):
        ax.axvline(edge, color="black", linestyle=":", linewidth=1)
    names = [": ".join(own) if isinstance(own, tuple) else own for own in shown.index]
    ax.set_yticks(heights, list(map(plain, names)))
    ax.set_xlabel("Treated less untreated, in standard deviations")
    ax.legend(frameon=False)
    return ax


def plot_curves(
    x: pd.Series, curves: Mapping[str, pd.DataFrame], alpha: float, ax: "Axes | None"
) -> "Axes":
    ax, order = axes(ax), x.to_numpy().argsort(kind="stable")
    values, level = x.to_numpy()[order], f"{100 * (1 - alpha):g}%"
    for term, bands in curves.items():
        bands = bands.iloc[order]
        (line,) = ax.plot(values, bands["estimate"], label=plain(term))
        for kind, label in (("conf", "interval"), ("band", "uniform band")):
            ax.fill_between(
                values,
                bands[f"{kind}_low"],
                bands[f"{kind}_high"],
                color=line.get_color(),
                alpha=0.3 if kind == "conf" else 0.12,
                linewidth=0,
                label=f"{level} {label}" if len(curves) == 1 else None,
            )
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.margins(x=0)
    ax.set(xlabel=plain(x.name), ylabel="Effect")
    ax.legend(frameon=False)
    return ax


def plot_contours(
    r2_treatment: Array,
    r2_outcome: Array,
    values: Array,
    null: float,
    bounds: pd.DataFrame,
    column: str,
    ax: "Axes | None",
) -> "Axes":
    """A column of the bounds over a grid of both shares, with the confounders that they list."""
    ax = axes(ax)
    lines = ax.contour(
        r2_treatment, r2_outcome, values, 8, colors="0.6", linewidths=0.8, linestyles="-"
    )
    ax.clabel(lines, [level for level in lines.levels if level != null], fontsize="small")
    if values.min() < null < values.max():
        critical = ax.contour(
            r2_treatment, r2_outcome, values, [null], colors="C3", linestyles="--"
        )
        ax.clabel(critical, fmt="%.3g", fontsize="small")
    points = [("No confounder", 0, 0, values[0, 0])]
    points += bounds[["r2_treatment", "r2_outcome", column]].itertuples(name=None)
    for name, x, y, value in points:
        ax.plot(x, y, "D", color="black", markersize=4, clip_on=False)
        text = (
            f"{plain(name)} ({value:.3g})" if abs(value) < 1000 else f"{plain(name)} ({value:,.0f})"
        )
        ax.annotate(text, (x, y), (6, 3), textcoords="offset points", fontsize="small")
    ax.set(
        xlabel="Confounder's share of the treatment's residual variance",
        ylabel="Confounder's share of the outcome's residual variance",
        title="Adjusted estimate" if column == "estimate" else "Adjusted confidence limit",
    )
    return ax
