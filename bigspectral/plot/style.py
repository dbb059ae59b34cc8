"""What the views share: colours, markers and their axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from bigspectral.interpret.membership import members

#: From the colour-blind-safe sets of Okabe and Ito and of Paul Tol.
COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#ddcc77",
    "#882255",
    "#777777",
)
#: Each round of the colours has its own marker, so the first hundred clusters all differ.
MARKERS = dict(zip("o^sDv*PX<>", "●▲■◆▼★✚✖◀▶", strict=True))
N_STYLES = len(COLORS) * len(MARKERS)
#: For marks that stand for no cluster.
NEUTRAL = "#44546a"
UNLABELLED = "#c8ccd2"
ACCENT = "#d55e00"
# Names that are tried. A picture has room for far fewer.
_MAX_NAMED = 150


def cluster_color(label: int) -> str:
    """The colour that this cluster has in every view."""
    return UNLABELLED if label < 0 else COLORS[label % len(COLORS)]


def cluster_marker(label: int) -> str:
    return list(MARKERS)[label // len(COLORS) % len(MARKERS)]


def rgba(labels: np.ndarray) -> np.ndarray:
    """`cluster_color` of each label, as bytes; clear for an omitted row."""
    table = np.round(255 * to_rgba_array([*COLORS, "none"])).astype(np.uint8)
    return table[np.where(labels < 0, -1, labels % len(COLORS))]


def figure_for(figure: Figure | None, size: tuple[float, float]) -> Figure:
    if figure is not None:
        return figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def axes_for(ax: Axes | None, projection: str | None = None) -> Any:
    return figure_for(None, (5.6, 4.6)).add_subplot(projection=projection) if ax is None else ax


def color_bar(colored: Any, beside: Any, name: str, **options: Any) -> None:
    colored.axes.figure.colorbar(colored, ax=beside, label=name, format="%.3g", **options)


def whole_numbers(count: int = 6) -> MaxNLocator:
    return MaxNLocator(count, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def text_width(text: str, size: float) -> float:
    """In points."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{('es' if noun.endswith('ch') else 's') * (number != 1)}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def cluster_names(names: Sequence[Any] | None, count: int) -> list[str]:
    """The given names as single lines, or else the clusters' numbers."""
    if names is not None and len(names) != count:
        raise ValueError(f"There are {len(names):,} names for {count:,} clusters.")
    return [" ".join(str(name).split()) for name in (range(count) if names is None else names)]


def name_clusters(
    ax: Axes, points: np.ndarray, labels: np.ndarray, names: list[str], is_over: bool = False
) -> None:
    """Write each name at a central row of its cluster, largest first, wherever it has room."""
    ax.autoscale_view()
    ax.apply_aspect()
    scale = 72 / ax.figure.dpi
    places, taken = scale * ax.transData.transform(points), np.empty((0, 4))
    low, high = scale * ax.bbox.get_points()
    groups = members(labels)
    size = 10 if len(groups) <= 30 else 8
    for label, group in enumerate(groups[:_MAX_NAMED]):
        if not len(group):
            continue
        text = shortened(names[label], 28)
        # The margin allows for the box, and for a layout that shrinks the axes afterwards.
        half = np.array([text_width(text, size), size]) * 0.55 + 4.5
        distances = np.square(places[group] - np.median(places[group], axis=0)).sum(axis=1)
        central = group[distances.argsort()[: len(group) // 2 + 1 : 1 + len(group) // 60]]
        spots = np.clip(places[central] + (0, 0 if is_over else half[1]), low + half, high - half)
        is_clear = (np.abs(spots[:, None] - taken[:, :2]) > half + taken[:, 2:]).any(axis=2)
        if len(free := np.flatnonzero(is_clear.all(axis=1))):
            taken = np.vstack([taken, [*spots[free[0]], *half]])
            row, color = central[free[0]], cluster_color(label)
            ax.annotate(
                text,
                points[row],
                spots[free[0]] - places[row],
                textcoords="offset points",
                ha="center",
                va="center",
                size=size,
                parse_math=False,
                bbox={"boxstyle": "round,pad=0.22", "fc": "#ffffffd9", "ec": color},
            ).set_in_layout(False)
