"""What the views share: colours, markers and their axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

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
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
