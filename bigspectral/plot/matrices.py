"""Matrices as images: W, L_rw and the confusion matrix."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.image import AxesImage

from bigspectral import metrics
from bigspectral.interpret.membership import as_model, labels_of
from bigspectral.plot import style
from bigspectral.plot.sampling import Subsample, subsample

# Few enough for every cell to get a pixel, so that no entry of a sparse matrix drops out.
_MAX_CELLS = 250


def affinity(model: Any, ax: Axes | None = None) -> Axes:
    """W with its rows and columns ordered by cluster."""
    rows, ax = subsample(model), style.axes_for(ax)
    style.color_bar(paint_affinity(rows, ax), ax, "weight", extend="max", shrink=0.85)
    return _mark_clusters(ax, rows, "W")


def paint_affinity(rows: Subsample, ax: Axes, max_cells: int = _MAX_CELLS) -> AxesImage:
    cells = _cells(rows, rows.affinity.data, max_cells)
    norm = PowerNorm(0.5, 0, _reach(cells))
    return _show(ax, rows, cells, cmap="Blues", norm=norm)


def laplacian(model: Any, ax: Axes | None = None) -> Axes:
    """L_rw = I − D⁻¹W with its rows and columns ordered by cluster.

    The colours span the entries off the diagonal, which are far smaller than those on it.
    """
    rows, ax = subsample(model), style.axes_for(ax)
    cells = -_cells(rows, rows.affinity.data / rows.degrees[rows.affinity.row], _MAX_CELLS)
    # A cell that covers several entries shows the largest in size, which there is the 1.
    np.fill_diagonal(cells, 1 + cells.diagonal() * (len(cells) == len(rows.labels)))
    reach = _reach(-cells)
    image = _show(ax, rows, cells, cmap="RdBu_r", norm=Normalize(-reach, reach))
    style.color_bar(image, ax, "entry", extend="both", shrink=0.85)
    return _mark_clusters(ax, rows, r"$L_\mathrm{rw}$")


def _reach(cells: np.ndarray) -> float:
    """The top of a colour scale, which a few large entries must not set."""
    return float(np.quantile(cells[cells > 0], 0.97)) if (cells > 0).any() else 1


def _cells(rows: Subsample, values: np.ndarray, max_cells: int) -> np.ndarray:
    """The matrix with these entries. A cell that covers several shows the largest."""
    n = len(rows.labels)
    size = min(n, max_cells)
    cell = np.arange(n) * size // n
    cells = np.zeros(size * size)
    np.maximum.at(cells, cell[rows.affinity.row] * size + cell[rows.affinity.col], values)
    return cells.reshape(size, size)


def _show(ax: Axes, rows: Subsample, cells: np.ndarray, **colors: Any) -> AxesImage:
    n = len(rows.labels)
    return ax.imshow(cells, extent=(0, n, n, 0), interpolation="nearest", **colors)


def _mark_clusters(ax: Axes, rows: Subsample, name: str) -> Axes:
    """Run the clusters' colours along two sides, and number those that have room."""
    n = len(rows.labels)
    part = "" if n == rows.n_rows else f": {n:,} of {rows.n_rows:,} rows"
    if not rows.cluster_sizes:
        ax.set(title=name + part, xlabel="row", ylabel="row")
        return ax
    colors, width = style.rgba(rows.labels), 0.03 * n
    ax.imshow(colors[None], extent=(0, n, n + width, n), interpolation="nearest")
    ax.imshow(colors[:, None], extent=(-width, 0, n, 0), interpolation="nearest")
    counts = np.bincount(rows.labels)
    ticks: dict[float, str] = {}
    for label, middle in enumerate(np.cumsum(counts) - counts / 2):
        if middle - max(ticks, default=-n) > n * (0.045 if len(counts) <= 10 else 0.11):
            ticks[middle] = rows.names[label]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(list(ticks), list(ticks.values()))
        axis.set_label_text("rows, by cluster")
    ax.set(title=name + part, xlim=(-width, n), ylim=(n + width, 0))
    return ax


def confusion(model: Any, truth: Any, ax: Axes | None = None) -> Axes:
    """The rows of each cluster by true class, with the best matches on the diagonal."""
    table = metrics.confusion(truth, labels_of(as_model(model)))
    return paint_confusion(table, style.axes_for(ax))


def paint_confusion(table: metrics.Confusion, ax: Axes) -> Axes:
    counts = table.counts.T
    norm = PowerNorm(0.5, 0, counts.max())
    image = ax.imshow(counts, cmap="Blues", norm=norm, aspect="auto", interpolation="nearest")
    width, height = np.divide(ax.bbox.size, counts.shape[::-1]) / ax.figure.dpi
    if width > 0.07 * len(str(counts.max())) and height > 0.14:
        size = 12 if max(counts.shape) <= 5 else 8
        for row, column in np.argwhere(counts):
            color = "white" if norm(counts[row, column]) > 0.6 else "black"
            text = str(counts[row, column])
            label = ax.text(column, row, text, color=color, size=size, ha="center", va="center")
            label.set_in_layout(False)
    else:
        style.color_bar(image, ax, "rows")
    step = math.ceil(0.22 / width)
    names = [style.shortened(str(name), 18) for name in table.classes[::step]]
    turn = 90 * (0.1 * max(map(len, names)) > width * step)
    ax.set_xticks(range(0, counts.shape[1], step), names, rotation=turn, parse_math=False)
    step = math.ceil(0.17 / height)
    names = ["omitted" if label < 0 else str(label) for label in table.clusters[::step]]
    ax.set_yticks(range(0, len(counts), step), names)
    ax.set(title="Confusion matrix", xlabel="true class", ylabel="cluster")
    return ax
