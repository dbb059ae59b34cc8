"""Views of the rows as points: the data, its graph, its clusters and its eigenvectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bigspectral.interpret.membership import as_model, labels_of, spread_over
from bigspectral.plot import style
from bigspectral.plot.sampling import MAP_AXES, Subsample, subsample, with_eigenpairs

# More points would only cover one another.
_MAP_ROWS = 60_000


def map(model: Any, ax: Axes | None = None, *, names: Sequence[Any] | None = None) -> Axes:
    """The model's map coloured by cluster, with the clusters' `names` or numbers written on it."""
    model, ax = as_model(model), style.axes_for(ax)
    labels, points, report = labels_of(model), model.map(), model.result.report
    names = style.cluster_names(names, report.n_clusters)
    placed = np.flatnonzero(~np.isnan(points[:, 0]))
    shown = spread_over(placed, _MAP_ROWS, np.random.default_rng(0))
    part = f"{len(shown):,} of " * (len(shown) < len(placed))
    points, labels = points[shown], labels[shown]
    size = np.clip(0.5 * ax.bbox.width * 72 / ax.figure.dpi / np.sqrt(len(shown)), 1.3, 5)
    shades = np.where(labels < 0, -1, labels % len(style.COLORS))
    for shade in np.unique(shades):
        color = style.cluster_color(shade) if report.cluster_sizes else style.NEUTRAL
        ax.plot(*points[shades == shade].T, "o", color=color, ms=size, mew=0)
    ax.set(xticks=[], yticks=[], title=f"Map of {part}{style.counted(len(placed), 'row')}")
    if report.cluster_sizes:
        style.name_clusters(ax, points, labels, names)
    return ax


def data(model: Any, ax: Axes | None = None) -> Axes:
    """The rows: two columns as they are, and more on the map."""
    rows, ax = subsample(model), style.axes_for(ax)
    ax.plot(*rows.points.T, "o", color=style.NEUTRAL, ms=_size(rows), mew=0)
    return _frame(ax, rows, f"Data: {_row_count(rows)}")


def graph(model: Any, ax: Axes | None = None) -> Axes:
    """The rows and the edges between them. Of many edges, a sample is drawn by weight."""
    rows, ax = subsample(model), style.axes_for(ax)
    # One line broken by gaps draws far faster than a collection of thousands.
    line = np.pad(rows.segments, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    length = np.abs(np.diff(rows.segments, axis=1)).sum() / (np.ptp(rows.points, axis=0).max() or 1)
    width = np.clip(60 / max(length, 1), 0.08, 0.7)
    ax.plot(*line.T, color="#7fa6c9", lw=width, solid_capstyle="butt", snap=False)
    ax.plot(*rows.points.T, "o", color=style.NEUTRAL, ms=0.7 * _size(rows), mew=0)
    part = f"{len(rows.segments):,} of " * (len(rows.segments) < rows.n_edges)
    return _frame(ax, rows, f"Graph: {part}{style.counted(rows.n_edges, 'edge')}")


def clusters(model: Any, ax: Axes | None = None) -> Axes:
    """The rows coloured by cluster, with the numbers of the largest clusters written on them."""
    rows, ax = subsample(model), style.axes_for(ax)
    _scatter(ax, rows, rows.points)
    if rows.cluster_sizes:
        style.name_clusters(ax, rows.points, rows.labels, rows.names)
    return _frame(ax, rows, style.counted(len(rows.cluster_sizes), "cluster"))


def eigenvectors(model: Any, figure: Figure | None = None, *, count: int = 5) -> Figure:
    """The first `count` eigenvectors as colours on the rows, on one shared scale."""
    rows = with_eigenpairs(model)
    count = min(count, rows.embedding.shape[1])
    figure = style.figure_for(figure, (width := 2.3 * count + 1, 2.6))
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    style.color_bar(paint_eigenvectors(rows, axes), axes, "entry", pad=0.02, fraction=0.4 / width)
    return figure


def paint_eigenvectors(rows: Subsample, axes: list[Axes]) -> Any:
    """One eigenvector on each of the axes. Returns what a colour bar needs."""
    vectors = rows.embedding[:, : len(axes)]
    # A few outlying rows must not wash out all the others.
    reach = np.quantile(np.abs(vectors), 0.99, axis=0).max() or 1
    norm, (x, y) = Normalize(-reach, reach), rows.points.T
    for number, (ax, vector) in enumerate(zip(axes, vectors.T, strict=False)):
        dots = ax.scatter(x, y, _size(rows) ** 2, vector, cmap="coolwarm", norm=norm, lw=0)
        ax.set(xticks=[], yticks=[])
        ax.set_title(f"Eigenvector {number + 1}\nλ = {rows.eigenvalues[number]:.3g}", size="medium")
    return dots


def embedding(model: Any, ax: Any = None) -> Axes:
    """The rows on eigenvectors 2 to 4, or 1 to 3 if the graph is not connected, on 3-D axes."""
    if ax is not None and ax.name != "3d":
        raise ValueError("The embedding needs 3-D axes: figure.add_subplot(projection='3d').")
    rows, ax = with_eigenpairs(model), style.axes_for(ax, "3d")
    first = int(rows.n_components == 1 and rows.embedding.shape[1] > 3)
    shown = rows.embedding[:, first : first + 3]
    points = np.pad(shown, ((0, 0), (0, 3 - shown.shape[1])))
    _scatter(ax, rows, points)
    for number, (name, values) in enumerate(zip("xyz", points.T, strict=True)):
        # Rounding errors along a constant eigenvector must not fill its axis.
        margin = 0.05 * (np.ptp(points) or 1)
        ax.set(**{f"{name}lim": (values.min() - margin, values.max() + margin)})
        axis = getattr(ax, f"{name}axis")
        axis.set_ticks([])
        axis.set_label_text(f"eigenvector {first + number + 1}" * (number < shown.shape[1]))
        axis.labelpad = -12
    ax.set_title("Embedding")
    return ax


def _size(rows: Subsample) -> float:
    return float(np.clip(80 / np.sqrt(len(rows.points)), 2.6, 5))


def _row_count(rows: Subsample) -> str:
    part = f"{len(rows.points):,} of " * (len(rows.points) < rows.n_rows)
    return part + style.counted(rows.n_rows, "row")


def _frame(ax: Axes, rows: Subsample, title: str) -> Axes:
    ax.set_title(title)
    ax.locator_params(nbins=5)
    if rows.axis_names == MAP_AXES:
        # Only nearness means anything on a map.
        ax.set(xticks=[], yticks=[])
    ax.ticklabel_format(scilimits=(-2, 4))
    for axis, name in zip((ax.xaxis, ax.yaxis), rows.axis_names, strict=True):
        axis.set_label_text(style.shortened(name, 40), parse_math=False)
    return ax


def _scatter(ax: Axes, rows: Subsample, points: np.ndarray) -> None:
    """Small clusters come last, so they are drawn on top."""
    styles = rows.labels % style.N_STYLES
    for label in np.unique(styles):
        ax.plot(
            *points[styles == label].T,
            style.cluster_marker(label),
            color=style.cluster_color(label) if rows.cluster_sizes else style.NEUTRAL,
            ms=_size(rows) * (1 if label < len(style.COLORS) else 1.25),
            mew=0,
            label=f"cluster {label}",
        )
