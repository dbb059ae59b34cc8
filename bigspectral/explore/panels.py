"""The panels of the explorer's two views. Each is painted again only when its input changes."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial.distance import squareform

from bigspectral.explore.controls import WIDTH
from bigspectral.plot import charts, matrices, points
from bigspectral.plot.sampling import Subsample

Box = tuple[float, float, float, float]
# Pixels a side of the image of W, so that single entries stay visible.
_CELLS = 125


class Panel:
    """Axes at fixed places, and the function that paints them."""

    def __init__(
        self, figure: Figure, paint: Callable[..., Any], *boxes: Box, **options: Any
    ) -> None:
        self.paint, self.shown = paint, None
        self.axes = [figure.add_axes(_place(box), **options) for box in boxes]
        for ax in self.axes:
            ax.locator_params(nbins=4)

    def show(self, rows: Any) -> None:
        if rows is self.shown:
            return
        # Clearing the axes would rebuild every tick, which takes longer than the clustering.
        for ax in self.axes:
            for artist in (*ax.lines, *ax.collections, *ax.images, *ax.patches, *ax.texts):
                artist.remove()
            ax.legend_ = None
            ax.relim()
            ax.set_autoscale_on(True)
        self.paint(rows, *self.axes)
        self.shown = rows
        for ax in self.axes:
            # A title with no height given is placed by measuring all the ticks, at every draw.
            ax.set_title(ax.get_title(), y=1, size="medium")


def _place(box: Box) -> Box:
    """A box in the area beside the controls, in the figure's coordinates."""
    left, bottom, width, height = box
    return WIDTH + left * (1 - WIDTH), bottom, width * (1 - WIDTH), height


def clustering_panels(figure: Figure) -> dict[str, Panel]:
    top = {"data": points.data, "graph": points.graph, "clusters": points.clusters}
    panels = {
        name: Panel(figure, paint, (0.075 + 0.32 * i, 0.685, 0.255, 0.275))
        for i, (name, paint) in enumerate(top.items())
    }
    strip = [(0.065 + 0.168 * i, 0.39, 0.158, 0.175) for i in range(5)]
    return panels | {
        "eigenvectors": Panel(figure, _eigenvectors, *strip, (0.915, 0.39, 0.012, 0.175)),
        "eigenvalues": Panel(figure, charts.eigenvalues, (0.085, 0.095, 0.42, 0.235)),
        "embedding": Panel(figure, points.embedding, (0.58, 0.04, 0.36, 0.3), projection="3d"),
    }


def graph_panels(figure: Figure) -> dict[str, Panel]:
    panels = {}
    for name, left in (("graph 1", 0.065), ("graph 2", 0.565)):
        panels[name] = Panel(
            figure,
            _graph_facts,
            (left, 0.725, 0.21, 0.205),
            (left + 0.235, 0.725, 0.18, 0.205),
            (left, 0.435, 0.175, 0.18),
            (left + 0.245, 0.435, 0.17, 0.18),
        )
    boxes = (0.14, 0.095, 0.2, 0.225), (0.36, 0.095, 0.012, 0.225), (0.565, 0.095, 0.41, 0.225)
    return panels | {"similarities": Panel(figure, _similarities, *boxes)}


def _eigenvectors(rows: Subsample, *axes: Axes) -> None:
    _color_scale(axes[-1], points.paint_eigenvectors(rows, list(axes[:-1])), "entry")


def _graph_facts(rows: Subsample, edges: Axes, matrix: Axes, degrees: Axes, sizes: Axes) -> None:
    points.graph(rows, edges)
    edges.set_title(edges.get_title().removeprefix("Graph: "))
    matrices.paint_affinity(rows, matrix, _CELLS)
    matrix.set(title="Adjacency matrix", xlabel="point", yticks=[])
    charts.degrees(rows, degrees).set_xlabel("sum of edge weights")
    charts.components(rows, sizes).set_ylabel("rows")


def _similarities(rows: Subsample, heat: Axes, bar: Axes, spread: Axes) -> None:
    matrix = rows.affinity.toarray()
    _color_scale(bar, heat.imshow(matrix, cmap="Blues", norm=Normalize(0, 1)), "similarity")
    heat.set(title="All similarities", xlabel="point", ylabel="point")
    charts.histogram(spread, squareform(matrix, checks=False), log=True)
    spread.set(title="Histogram of all similarities", xlabel="exp(−d²/2σ²)", ylabel="pairs")


def _color_scale(ax: Axes, colored: Any, name: str) -> None:
    """A colour bar that can be painted again, which Matplotlib's own is slow to be."""
    low, high = colored.norm.vmin, colored.norm.vmax
    ramp = [[step] for step in range(64)]
    ax.imshow(ramp, cmap=colored.cmap, origin="lower", extent=(0, 1, low, high), aspect="auto")
    ax.set(xticks=[], title=name)
    ax.yaxis.set(major_locator=MaxNLocator(4), ticks_position="right")
