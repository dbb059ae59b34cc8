"""The column of widgets. Each shows one named value, and reports the user's changes to it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.widgets import CheckButtons, RadioButtons, Slider

from bigspectral.plot.style import cluster_color

#: The column's share of the window's width, and each line's of its height.
WIDTH = 0.175
_LINE = 1 / 37
_MARGIN = 0.01

Listener = Callable[[Any], None]


class Control:
    ax: Axes
    widget: Any

    def check(self, value: Any) -> Any:
        """The value, or a ValueError that says what this control takes."""
        raise NotImplementedError

    def show(self, value: Any) -> None:
        self.widget.eventson = self.widget.drawon = False
        self._display(value)
        self.widget.eventson = True

    def _display(self, value: Any) -> None:
        raise NotImplementedError

    def reveal(self, visible: bool) -> None:
        self.ax.set_visible(visible)
        self.widget.active = visible

    def dim(self, is_unused: bool) -> None:
        for text in self.ax.texts:
            text.set_alpha(0.4 if is_unused else 1)


class Choice(Control):
    def __init__(self, ax: Axes, title: str, options: Sequence[str], listener: Listener) -> None:
        self.ax, self.options = ax, list(options)
        self.widget = RadioButtons(ax, options, activecolor=cluster_color(0), useblit=False)
        self.widget.on_clicked(listener)
        ax.text(0, 0.97, title, weight="bold", va="bottom", transform=ax.transAxes)

    def check(self, value: Any) -> str:
        if value not in self.options:
            raise ValueError(f"Expected one of {self.options}; got {value!r}.")
        return value

    def _display(self, value: str) -> None:
        self.widget.set_active(self.options.index(value))


class Switch(Control):
    def __init__(self, ax: Axes, title: str, listener: Listener) -> None:
        self.ax, self.widget = ax, CheckButtons(ax, [title], useblit=False)
        self.widget.on_clicked(lambda _: listener(self.widget.get_status()[0]))

    def check(self, value: Any) -> bool:
        return bool(value)

    def _display(self, value: bool) -> None:
        self.widget.set_active(0, value)


class Number(Control):
    """A slider on a log scale, whose range can follow the data."""

    def __init__(self, ax: Axes, title: str, kind: type, listener: Listener) -> None:
        self.ax, self.kind, self.span = ax, kind, (1.0, 2.0)
        self.widget = Slider(ax, f"{title}  ", 0, 1, initcolor="none", color=cluster_color(0))
        self.widget.on_changed(lambda position: listener(self.value_at(position)))

    def value_at(self, position: float) -> float:
        low, high = self.span
        value = float(low * (high / low) ** position)
        return round(value) if self.kind is int else value

    def position_of(self, value: float) -> float:
        low, high = self.span
        return float(np.clip(math.log(value / low) / (math.log(high / low) or 1), 0, 1))

    def check(self, value: Any) -> float:
        low, high = self.span
        if self.kind is int and value not in range(int(low), int(high) + 1):
            raise ValueError(f"Expected a whole number from {low} to {high}; got {value!r}.")
        if not 0 < value < math.inf:
            raise ValueError(f"Expected a number above 0; got {value!r}.")
        return self.kind(value)

    def _display(self, value: float) -> None:
        self.widget.set_val(self.position_of(value))
        self.widget.valtext.set_text(f"  {value:.3g}")


class Column:
    """Hands out axes for controls, from the top of the window down."""

    def __init__(self, figure: Figure) -> None:
        self.figure, self.top = figure, 1 - _MARGIN

    def lines(self, count: float, above: float = 0) -> Axes:
        return self._take(count, above, _MARGIN, WIDTH - _MARGIN)

    def slider(self) -> Axes:
        return self._take(1, 0, 0.4 * WIDTH, 0.38 * WIDTH)

    def _take(self, count: float, above: float, left: float, width: float) -> Axes:
        self.top -= (count + above) * _LINE
        ax = self.figure.add_axes((left, self.top, width, count * _LINE))
        ax.set_axis_off()
        return ax
