"""Plots. Each draws on the axes given, or on new ones, and returns them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.report import models

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 12


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from None
    ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _plain(name: object) -> str:
    return str(name).replace("$", r"\$")


def coefplot(
    results: Sequence[Any] | Mapping[str, Any],
    *,
    terms: Sequence[str] | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot estimates with their confidence intervals, for one model or several.

    Parameters
    ----------
    results : list or dict
        Results of hdmpy, statsmodels or linearmodels. A dict's keys make the legend.
    terms : list of str, optional
        The coefficients to show. By default, all but the intercept.
    alpha : float
        One less the intervals' level.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import hdmpy
    >>> data = hdmpy.datasets.make_lottery(500)
    >>> fit = hdmpy.pdslasso("earnings ~ age + tickets + earnings_1", data, treatment="prize")
    >>> hdmpy.coefplot([fit]).get_xlabel()
    'Estimate and 95% interval'
    """
    tables = {name: models.coefficients(r, alpha) for name, r in models.named(results).items()}
    known = dict.fromkeys(name for found in tables.values() for name in found.index)
    terms = [name for name in known if name != "Intercept"] if terms is None else list(terms)
    if unknown := [name for name in terms if name not in known]:
        raise ValueError(f"No model has the terms {unknown}.")
    ax = _axes(ax)
    for k, (name, found) in enumerate(tables.items()):
        estimate, _, _, low, high = found.reindex(terms).to_numpy().T
        height = np.arange(len(terms)) + 0.6 * (k - (len(tables) - 1) / 2) / len(tables)
        ax.errorbar(
            estimate, height, xerr=[estimate - low, high - estimate], fmt="o", label=_plain(name)
        )
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.set_yticks(range(len(terms)), [_plain(name) for name in terms])
    ax.set(
        ylim=(max(len(terms), 1) - 0.5, -0.5),
        xlabel=f"Estimate and {100 * (1 - alpha):g}% interval",
    )
    if len(tables) > 1:
        ax.legend(frameon=False)
    return ax


def plot_path(x: Array, params: pd.DataFrame, against: str, ax: "Axes | None") -> "Axes":
    ax = _axes(ax)
    ends = params.iloc[-1].to_numpy()
    labelled = np.abs(ends).argsort()[::-1][:MOST_LABELS]
    labelled = labelled[ends[labelled].argsort()]
    if len(labelled) < len(ends):
        ax.plot(x, np.delete(params.to_numpy(), labelled, axis=1), color="0.8", linewidth=0.6)
    height = -np.inf
    for k in labelled:
        name = _plain(params.columns[k])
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
    ax = _axes(ax)
    for ratio, curve in errors.groupby("l1_ratio"):
        bars = curve["se"] if ratio == l1_ratio else None
        style = ".-" if ratio == l1_ratio else "-"
        label = f"l1_ratio = {ratio:g}" if errors["l1_ratio"].nunique() > 1 else None
        ax.errorbar(curve["lambda"], curve["mse"], bars, fmt=style, ecolor="0.8", label=label)
    ax.axvline(best, color="black", linestyle="--", linewidth=1, label=f"lambda_min = {best:.4g}")
    ax.axvline(
        one_se, color="black", linestyle=":", linewidth=1, label=f"lambda_1se = {one_se:.4g}"
    )
    ax.set(xscale="log", xlabel="λ", ylabel="Mean squared prediction error")
    ax.invert_xaxis()
    ax.legend(frameon=False)
    return ax


def plot_sensitivity(table: pd.DataFrame, reported: pd.DataFrame, ax: "Axes | None") -> "Axes":
    ax = _axes(ax)
    for term, rows in table.groupby("term", sort=False):
        multiples = rows.index.get_level_values("multiple")
        (line,) = ax.plot(multiples, rows["estimate"], "o-", label=f"{_plain(term)}, no safeguard")
        estimate, _, low, high = reported.loc[term]
        ax.errorbar(
            [1],
            [estimate],
            [[estimate - low], [high - estimate]],
            fmt="D",
            color="black",
            markerfacecolor=line.get_color(),
            capsize=4,
            label=f"{_plain(term)}, as reported",
        )
        ax.fill_between(multiples, rows["conf_low"], rows["conf_high"], alpha=0.2)
    ax.axvline(1, color="black", linestyle=":", linewidth=1)
    ax.set(xscale="log", xlabel="Multiple of the plug-in penalty", ylabel="Estimate and interval")
    ax.set_xticks(multiples, [f"{multiple:g}" for multiple in multiples])
    ax.minorticks_off()
    ax.legend(frameon=False)
    return ax


def plot_overlap(by_arm: list[pd.Series], name: str, trim: float, ax: "Axes | None") -> "Axes":
    ax = _axes(ax)
    for arm, propensity in enumerate(by_arm):
        counts, edges = map(np.asarray, np.histogram(propensity.values, bins=40, range=(0, 1)))
        ax.hist(
            edges[:-1], edges.tolist(), weights=counts, alpha=0.5, label=f"{_plain(name)} = {arm}"
        )
    for edge in (trim, 1 - trim):
        ax.axvline(edge, color="black", linestyle=":", linewidth=1)
    ax.set(xlabel="Estimated propensity", ylabel="Rows")
    ax.legend(frameon=False)
    return ax
