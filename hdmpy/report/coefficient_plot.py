"""Estimates and their intervals as a plot, for one model or several."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdmpy.messages import check_flags
from hdmpy.report import models
from hdmpy.report.plots import axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As in rel[T.-2] or rel::-2.
PERIOD = re.compile(r"(?:^|\[(?:T\.)?|::)(-?\d+(?:\.\d+)?)(?:\]|:|$)")
MARKERS = "osD^v"
MOST_TICKS = 16
WIDEST = 5  # In an event study, an interval this many times the median one runs off the frame.


def coefplot(
    results: Sequence[Any] | Mapping[str, Any],
    *,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, Any] | None = None,
    vertical: bool = False,
    reference: float | None = None,
    joint: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot estimates with their confidence intervals, for one model or several.

    Parameters
    ----------
    results : list or dict
        Results of hdmpy, statsmodels, linearmodels or pyfixest. A dict's keys make the legend.
    terms : list of str, optional
        The coefficients to show. By default, all but the intercept.
    labels : dict, optional
        Other names for terms. Terms of different models that get the same name stand together.
    vertical : bool
        Put the terms along the bottom, and the intervals upright.
    reference : number, optional
        The omitted period of an event study, which is drawn at zero. The layout is then vertical,
        and each term stands at its label or at the number in its name, as in ``C(rel)[T.-2]``.
    joint : bool
        Also draw bands that cover all of a model's coefficients at once. For hdmpy's results only.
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
    check_flags(vertical=vertical, joint=joint)
    fits = models.named(results, by_outcome=False)
    if reference is not None:  # A difference-in-differences stands for its event study.
        fits = {name: getattr(own, "_event_study", own) for name, own in fits.items()}
    readings = {name: models.read(result, alpha) for name, result in fits.items()}
    shown = models.chosen_terms(readings.values(), terms)
    if terms is None:
        shown = [term for term in shown if term != "Intercept"]
    names = {term: (labels or {}).get(term, term) for term in shown}
    ticks: dict[Any, float]
    if reference is None:
        ticks = {name: k for k, name in enumerate(dict.fromkeys(names.values()))}
    else:
        names, vertical = _periods(names, reference, skips_others=terms is None), True
        ticks = {period: period for period in sorted({*names.values(), reference})}
    gap = min(np.diff(list(ticks.values())), default=1)

    ax, drawn = axes(ax), []
    for k, (name, reading) in enumerate(readings.items()):
        found = reading.coefficients
        if joint and hasattr(fits[name], "joint_conf_int"):
            found[["band_low", "band_high"]] = fits[name].joint_conf_int(alpha).to_numpy()
        found = found.reindex(list(names))
        shift = 0.6 * gap * (k - (len(fits) - 1) / 2) / len(fits)
        places = np.array([ticks[own] for own in names.values()]) + shift
        _draw(ax, places, found, vertical, fmt=MARKERS[k % len(MARKERS)], label=plain(name))
        drawn.append(found)
    if reference is not None:
        _frame_events(ax, pd.concat(drawn))
        ax.plot([reference], [0], "o", color="black", markerfacecolor="white", zorder=3)

    title = f"Estimate and {100 * (1 - alpha):g}% interval"
    title += ", with joint band" if joint else ""
    texts = [plain(name) if reference is None else f"{name:g}" for name in ticks]
    ends = min(ticks.values(), default=0) - gap / 2, max(ticks.values(), default=0) + gap / 2
    if vertical:
        ax.axhline(0, color="grey", linewidth=0.8)
        ax.set_xticks(list(ticks.values()), texts)
        ax.set(xlim=ends, ylabel=title)
    else:
        ax.axvline(0, color="grey", linewidth=0.8)
        ax.set_yticks(list(ticks.values()), texts)
        ax.set(ylim=ends[::-1], xlabel=title)
    if len(fits) > 1:
        ax.legend(frameon=False)
    return ax


def plot_event_study(
    table: pd.DataFrame, reference: int | None, labels: tuple[str, str], ax: "Axes | None"
) -> "Axes":
    """`table` is by event time, and `labels` are those of the two axes."""
    ax, times = axes(ax), table.index.to_numpy()
    kinds = {"Before treatment": (times < 0, "0.35", "s"), "After": (times >= 0, "C0", "o")}
    for name, (is_shown, colour, marker) in kinds.items():
        if is_shown.any():
            style = {"color": colour, "fmt": marker, "label": name}
            _draw(ax, times[is_shown], table[is_shown], True, **style)
    if reference is not None:
        ax.plot([reference], [0], "s", color="0.35", markerfacecolor="white", zorder=3)
        times = np.append(times, reference)
    if (times < 0).any():
        between = (times[times < 0].max() + times[times >= 0].min()) / 2
        ax.axvline(between, color="grey", linewidth=0.8, linestyle="--")
    ax.axhline(0, color="grey", linewidth=0.8)
    _frame_events(ax, table)
    ax.locator_params(axis="x", integer=True, nbins=min(len(times) + 1, MOST_TICKS))
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    return ax


def _frame_events(ax: "Axes", table: pd.DataFrame) -> None:
    """A time that rests on two or three units has so wide an interval that it hides all others."""
    low, high = table.filter(like="_low").min(axis=1), table.filter(like="_high").max(axis=1)
    is_wide = high - low > WIDEST * (high - low).median()
    if is_wide.any():
        shown = np.concatenate([[0], table["estimate"], low[~is_wide], high[~is_wide]])
        least, most = np.nanmin(shown), np.nanmax(shown)
        ax.set_ylim(least - (most - least) / 5, most + (most - least) / 5)


def _periods(names: Mapping[str, Any], reference: float, skips_others: bool) -> dict[str, float]:
    """Each term's period. Terms that have none, such as controls, are skipped or refused."""
    periods = {}
    for term, name in names.items():
        if found := PERIOD.findall(str(name)):
            periods[term] = float(found[-1])
        elif not skips_others:
            raise ValueError(
                f"{term!r} names no period. Give it one, as in labels={{{term!r}: 2}}."
            )
    if not periods:
        raise ValueError("reference= needs terms that name their periods. Give those in labels=.")
    if reference in periods.values():
        raise ValueError(
            f"The reference period {reference:g} has an estimate, so it was not omitted. In "
            'didlasso, base_period="universal" omits one.'
        )
    return periods


def _draw(ax: "Axes", places: Any, found: pd.DataFrame, vertical: bool, **style: Any) -> None:
    estimate = found["estimate"].to_numpy()
    margins = [estimate - found["conf_low"].to_numpy(), found["conf_high"].to_numpy() - estimate]
    if vertical:
        drawn = ax.errorbar(places, estimate, yerr=margins, **style)
    else:
        drawn = ax.errorbar(estimate, places, xerr=margins, **style)
    if "band_low" in found:
        lines, colour = ax.vlines if vertical else ax.hlines, drawn.lines[0].get_color()
        lines(places, found["band_low"], found["band_high"], colors=colour, alpha=0.25, linewidth=6)
