"""Charts of a result's numbers: eigenvalues, degrees, sizes and times."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import EngFormatter

from bigspectral.interpret.membership import as_model
from bigspectral.plot import style
from bigspectral.plot.sampling import Subsample, subsample, with_eigenpairs

# As for the eigensolver, a value under this is zero.
_ZERO = 1e-12


def largest_gap(values: np.ndarray) -> int | None:
    """The count, at least 2, after which ascending eigenvalues grow by the largest factor.

    Differences would not do: on a neighbour graph they widen steadily, clusters or not. A
    hundredth of the largest is added to all, so that steps between values near zero do not count.
    """
    factors = np.diff(np.log(values + max(0.01 * values.max(), _ZERO)))[1:]
    return 2 + int(factors.argmax()) if factors.any() else None


def eigenvalues(model: Any, ax: Axes | None = None) -> Axes:
    """The smallest eigenvalues of L_rw, with the largest relative gap between them shaded."""
    rows, ax = with_eigenpairs(model), style.axes_for(ax)
    values, count = rows.eigenvalues, len(rows.cluster_sizes)
    size = 5 if len(values) < 30 else 3
    ax.plot(np.arange(1, len(values) + 1), values, "o", color=style.NEUTRAL, ms=size)
    if gap := largest_gap(values):
        name = f"largest relative gap: after {gap}"
        ax.axvspan(gap, gap + 1, color=style.ACCENT, alpha=0.25, lw=0, label=name)
    if 0 < count < len(values):
        ax.axvline(count + 0.5, color=style.NEUTRAL, ls=":", label=style.counted(count, "cluster"))
    if gap or 0 < count < len(values):
        ax.legend(loc="upper left", fontsize="small", framealpha=1)
    top = max(values.max(), 0) or 1
    ax.set(xlim=(0.5, len(values) + 0.5), ylim=(-0.05 * top, 1.3 * top))
    ax.set(title="Smallest eigenvalues", xlabel="number", ylabel="eigenvalue")
    ax.xaxis.set_major_locator(style.whole_numbers(10))
    ax.locator_params("y", nbins=5)
    ax.ticklabel_format(axis="y", scilimits=(-4, 4))
    return ax


def degrees(model: Any, ax: Axes | None = None) -> Axes:
    """A histogram of the rows' degrees, scaled up from the subsample of a large result."""
    rows, ax = subsample(model), style.axes_for(ax)
    # Only a logarithmic count shows a network's few hubs.
    has_hubs = rows.degrees.max() > 10 * rows.degrees.mean()
    histogram(ax, rows.degrees, rows.shares, log=has_hubs)
    ax.set(title="Degrees", xlabel="sum of a row's edge weights", ylabel="rows")
    return ax


def histogram(ax: Axes, values: np.ndarray, shares: Any = None, log: bool = False) -> None:
    """Bars from zero up. Whole numbers get bins of whole widths, so that none is left empty."""
    top = float(values.max()) or 1
    if np.array_equal(values, np.round(values)):
        edges = np.arange(-0.5, top + (step := np.ceil(top / 40)), step)
    else:
        edges = np.linspace(0, top, 41)
    counts = np.histogram(values, edges, weights=shares)[0]
    ax.stairs(counts, edges, fill=True, color=style.NEUTRAL)
    _count_axis(ax, counts.max(), log)


def components(model: Any, ax: Axes | None = None) -> Axes:
    """The sizes of the graph's connected components, up to the hundred largest."""
    rows, ax = subsample(model), style.axes_for(ax)
    _bars(ax, rows.component_sizes, style.NEUTRAL)
    title = style.counted(rows.n_components, "connected component")
    ax.set(title=title, xlabel="component, largest first", ylabel="distinct rows")
    return ax


def cluster_sizes(model: Any, ax: Axes | None = None) -> Axes:
    """The number of rows in each cluster."""
    sizes = (model if isinstance(model, Subsample) else as_model(model).result.report).cluster_sizes
    if not sizes:
        raise ValueError("This result is an embedding; it has no clusters.")
    ax = style.axes_for(ax)
    _bars(ax, sizes, style.COLORS)
    ax.set(title="Cluster sizes", xlabel="cluster, largest first", ylabel="rows")
    return ax


def timings(model: Any, ax: Axes | None = None) -> Axes:
    """The seconds that each stage of the fit took."""
    seconds, ax = as_model(model).result.report.timings, style.axes_for(ax)
    bars = ax.barh(list(seconds), list(seconds.values()), color=style.NEUTRAL)
    ax.bar_label(bars, fmt=lambda time: f"{time:,.{2 * (time < 100)}f}", padding=2)
    ax.invert_yaxis()
    # Each bar has its number, and ticks would come in any width and at the very edge.
    ax.set(xticks=[], xlim=(0, 1.3 * max(seconds.values()) or 1))
    ax.set(title="Time per stage", xlabel="seconds")
    return ax


def _bars(ax: Axes, sizes: Sequence[int], colors: Any) -> None:
    """Bars as one artist, on a log scale if the smallest would not show otherwise."""
    corners = [
        [(x - 0.4, 0), (x - 0.4, size), (x + 0.4, size), (x + 0.4, 0)]
        for x, size in enumerate(sizes)
    ]
    ax.add_collection(PolyCollection(corners, facecolors=colors, linewidths=0, snap=False), False)
    ax.set_xlim(-0.9, max(len(sizes), 3) - 0.1)
    ax.set_xticks(range(0, len(sizes), 1 if len(sizes) <= 10 else 5 * math.ceil(len(sizes) / 25)))
    _count_axis(ax, max(sizes), max(sizes) > 200 * max(min(sizes), 1))


def _count_axis(ax: Axes, top: float, log: bool) -> None:
    ax.set_ylim(0.5, (1.6 if log else 1.05) * top)
    ax.set_yscale("log" if log else "linear")
    if not log:
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_locator(style.whole_numbers(5))
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    ax.minorticks_off()
