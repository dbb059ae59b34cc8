"""The window: it turns the controls' values into stages, and the stages into panels."""

import os
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends import backend_registry
from matplotlib.figure import Figure

from bigspectral.explore import panels
from bigspectral.explore.cached_steps import GRAPH_KINDS, Graph, Points, Recipe
from bigspectral.explore.controls import WIDTH, Choice, Column, Control, Number, Switch
from bigspectral.explore.data_sets import TOY_SETS, DataSet, own_data
from bigspectral.outputs.atomic import check_folder
from bigspectral.plot.style import counted

SIZE = (13.6, 7.6)
OWN_DATA = "Your data"
# One fewer than the eigenvalues shown, so that the gap after the last is seen.
_MOST_CLUSTERS = 9
#: The second graph's controls end in this.
_SECOND = "_2"


class Explorer:
    """The controls and both views, on a figure. `values` holds each control's value by name."""

    def __init__(self, figure: Figure, own: DataSet | None = None) -> None:
        self.figure = figure
        self._data_sets = ({OWN_DATA: lambda: own} if own else {}) | TOY_SETS
        self._data = lru_cache(None)(lambda name: self._data_sets[name]())
        self._points = lru_cache(4)(lambda name, size: Points(self._data(name), size))
        self.values: dict[str, Any] = {"view": "Clustering", "dimension": 2}
        for end, kind in (("", "symmetric kNN"), (_SECOND, "mutual kNN")):
            self.values |= {f"graph{end}": kind, f"weighted{end}": True}
        self.controls = self._make_controls()
        self.views = {
            "Clustering": panels.clustering_panels(figure),
            "Graphs": panels.graph_panels(figure),
        }
        self._headings = [
            figure.text(WIDTH + x * (1 - WIDTH), 0.975, "", weight="bold", ha="center")
            for x in (0.275, 0.775)
        ]
        self.status = figure.text(WIDTH + 0.02, 0.008, "", color="#566070")
        # Matplotlib holds its callbacks weakly, so the figure has to keep the explorer alive.
        figure.explorer = self  # type: ignore[attr-defined]
        self._change("data_set", next(iter(self._data_sets)))
        self._refresh()

    def set(self, **values: Any) -> None:
        """Move controls in the order given, as in `set(graph="ε", epsilon=0.2)`, and redraw."""
        try:
            for name, value in values.items():
                if name not in self.controls:
                    raise ValueError(f"The controls are {', '.join(self.controls)}; got {name!r}.")
                self._change(name, self.controls[name].check(value))
        finally:
            self._refresh()

    @property
    def points(self) -> Points:
        return self._points(self.values["data_set"], self.values["dimension"])

    def graph(self, end: str = "") -> Graph:
        names = "graph", "weighted", "n_neighbors", "epsilon"
        own = [self.values[name + end] for name in names]
        return self.points.graph(Recipe.of(*own, self.values["sigma"]))  # type: ignore[call-arg]

    def _make_controls(self) -> dict[str, Any]:
        column = Column(self.figure)
        controls: dict[str, Control] = {}

        def choice(name: str, title: str, options: list[str]) -> None:
            ax = column.lines(len(options) + 0.5, above=1)
            controls[name] = Choice(ax, title, options, partial(self._on_input, name))

        def number(name: str, title: str, kind: type) -> None:
            controls[name] = Number(column.slider(), title, kind, partial(self._on_input, name))

        choice("view", "View", ["Clustering", "Graphs"])
        choice("data_set", "Data set", list(self._data_sets))
        number("dimension", "dimension", int)
        number("n_clusters", "clusters", int)
        number("sigma", "σ", float)
        for end, title in (("", "Graph"), (_SECOND, "Second graph")):
            choice(f"graph{end}", title, list(GRAPH_KINDS))
            listener = partial(self._on_input, f"weighted{end}")
            controls[f"weighted{end}"] = Switch(column.lines(1), "weighted by σ", listener)
            number(f"n_neighbors{end}", "k", int)
            number(f"epsilon{end}", "ε", float)
        return controls

    def _on_input(self, name: str, value: Any) -> None:
        if value != self.values[name]:
            self.set(**{name: value})
        else:
            self.controls[name].show(value)

    def _change(self, name: str, value: Any) -> None:
        """Take one value. Other data has another scale, so what depends on that starts afresh."""
        values, controls = self.values, self.controls
        is_other_source = (value == OWN_DATA) != (values.get("data_set") == OWN_DATA)
        values[name] = value
        if name == "data_set":
            data = self._data(value)
            controls["dimension"].span = 2, data.points.shape[1]
            if is_other_source:
                values["dimension"] = data.dimension
        if name in ("data_set", "dimension"):
            points = self.points
            values["sigma"], controls["sigma"].span = points.sigma, points.span
            for end in ("", _SECOND):
                values[f"epsilon{end}"], controls[f"epsilon{end}"].span = (
                    points.epsilon,
                    points.span,
                )
                controls[f"n_neighbors{end}"].span = 1, points.max_neighbors
                if name == "data_set":
                    values[f"n_neighbors{end}"] = points.n_neighbors
        if name == "data_set":
            values["n_clusters"] = max(2, self.graph().suggested_count)
            most = min(max(_MOST_CLUSTERS, values["n_clusters"]), len(self.points.values))
            controls["n_clusters"].span = 2, most

    def _refresh(self) -> None:
        view = self.values["view"]
        self._show_controls(view == "Graphs")
        for name, group in self.views.items():
            for ax in (ax for panel in group.values() for ax in panel.axes):
                ax.set_visible(name == view)
        contents = self._graphs() if view == "Graphs" else self._clustering()
        for name, rows in contents.items():
            self.views[view][name].show(rows)
        for heading, end in zip(self._headings, ("", _SECOND), strict=True):
            heading.set(text=self._describe(end), visible=view == "Graphs")
        self.figure.canvas.draw_idle()

    def _show_controls(self, is_comparing: bool) -> None:
        values = self.values
        used = {"n_clusters": not is_comparing, "sigma": is_comparing or values["weighted"]}
        for end in ("", _SECOND):
            used[f"n_neighbors{end}"] = values[f"graph{end}"].endswith("kNN")
            used[f"epsilon{end}"] = values[f"graph{end}"] == "ε"
        for name, control in self.controls.items():
            control.show(values[name])
            control.dim(not used.get(name, True))
            control.reveal(is_comparing or not name.endswith(_SECOND))

    def _clustering(self) -> dict[str, Any]:
        graph = self.graph()
        clustered = graph.clustered(self.values["n_clusters"])
        notes = [self._describe(""), counted(graph.plain.n_components, "connected component")]
        if not graph.eigenpairs.converged:
            notes.append("the eigenvalues did not converge")
        self._set_status(*notes)
        return {
            "data": self.points.plain,
            "graph": graph.plain,
            "clusters": clustered,
            "eigenvectors": graph.solved,
            "eigenvalues": graph.solved,
            "embedding": clustered,
        }

    def _graphs(self) -> dict[str, Any]:
        self._set_status()
        return {
            "graph 1": self.graph().plain,
            "graph 2": self.graph(_SECOND).plain,
            "similarities": self.points.graph(Recipe("rbf", sigma=self.values["sigma"])).plain,
        }

    def _set_status(self, *notes: str) -> None:
        (n, d), total = self.points.values.shape, self.points.data.n_rows
        data = f"{n}{f' of {total:,}' * (n < total)} rows in {d} dimensions"
        self.status.set_text("  ·  ".join([data, *notes]))

    def _describe(self, end: str) -> str:
        values, kind = self.values, self.values[f"graph{end}"]
        parts = [f"{kind} graph"]
        if kind.endswith("kNN"):
            parts.append(f"k = {values[f'n_neighbors{end}']}")
        if kind == "ε":
            parts.append(f"ε = {values[f'epsilon{end}']:.3g}")
        parts.append(f"σ = {values['sigma']:.3g}" if values[f"weighted{end}"] else "unweighted")
        return ", ".join(parts)


def explore(source: Any = None, *, save: str | os.PathLike | None = None) -> Explorer:
    """Open the explorer, on its toy data or on a subsample of `source`.

    `source` is anything that `fit` takes, a fitted model or a result store. With `save`, the
    picture is written to that file and no window opens. In a notebook the controls respond to
    the mouse under `%matplotlib widget`, and to `Explorer.set` always.
    """
    if save is not None:
        check_folder(Path(save))
        explorer = Explorer(Figure(SIZE), None if source is None else own_data(source))
        explorer.figure.savefig(save)
        return explorer
    from matplotlib import pyplot

    own = None if source is None else own_data(source)
    if not _can_show():
        raise ValueError(
            "There is no display to open a window on, or no toolkit such as Tk. "
            "Use --save FILE (save= in Python) to write the picture instead."
        )
    explorer = Explorer(pyplot.figure(figsize=SIZE, layout="none"), own)
    if manager := explorer.figure.canvas.manager:
        manager.set_window_title("bigspectral explorer")
    pyplot.show()
    return explorer


def _can_show() -> bool:
    backend = matplotlib.get_backend()
    is_notebook = "ipykernel" in sys.modules or "inline" in backend
    return is_notebook or backend_registry.resolve_backend(backend)[1] is not None
