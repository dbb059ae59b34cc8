"""The report: one HTML page that needs no other file, no script and no network."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.special import comb, entr

from bigspectral import metrics
from bigspectral.interpret.lineage import numbers_of, renumbered
from bigspectral.interpret.membership import as_model, labels_of
from bigspectral.interpret.sources import fitted_rows
from bigspectral.outputs.atomic import replacing
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline.model import Model
from bigspectral.plot import charts, images, matrices, points, relations
from bigspectral.plot.cluster_table import data_url, describe_clusters, overall_montage
from bigspectral.plot.sampling import MAP_AXES, Subsample, subsample

# Sharp on a laptop, at a page of about a megabyte.
_DPI = 120


def write_report(
    model: Any, path: str | os.PathLike, *, truth: Any = None, data: Any = None, texts: Any = None
) -> Path:
    """Write the report of a fitted model or result store to `path`, and return the path.

    `truth` holds each row's true class, for scores and the confusion matrix. `data` and `texts`
    are as for `summary`; by default the fitted file is used if it is still there and unchanged.
    """
    model = as_model(model)
    report, source = model.result.report, fitted_rows(model, data)
    refuse_overlap(path, [model.fitted_file])
    if truth is not None and not report.cluster_sizes:
        raise ValueError("This result is an embedding; it has no clusters to compare with truth.")
    numbers = numbers_of(model)
    table = (
        None if truth is None else metrics.confusion(truth, renumbered(labels_of(model), numbers))
    )
    template = jinja2.Template(
        files(__package__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with (
        replacing(Path(path), overwrite=True) as draft,
        matplotlib.style.context("default"),
        warnings.catch_warnings(),
    ):
        # The table shows in the browser's fonts what the pictures' font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        rows = replace(subsample(model), given_names=list(map(str, numbers)))
        lines = describe_clusters(model, source, texts, table)
        names = rows.names.copy()
        ids = model.result.ids
        has_hubs = model.result.table is None and ids is not None and not ids.are_integers
        for label, line in enumerate(lines if texts is not None or has_hubs else ()):
            words = line.typical.names[:1] if texts is None else line.about[:2]
            names[label] = f"{names[label]}: {', '.join(words)}".removesuffix(": ")
        drawn = chain(opening_figures(model, rows, names), figures(model, rows, table))
        page = template.render(
            report=report,
            name=Path(report.source["source"]).name if report.source else None,
            rows=rows,
            scores=scores(table) if table else {},
            pictures={key: _render(figure) for key, figure in drawn},
            montage=overall_montage(model, source),
            clusters=lines,
            has_texts=texts is not None,
        )
        draft.write_text(page, "utf-8", errors="replace")
    return Path(path)


def scores(table: metrics.Confusion) -> dict[str, float]:
    """Accuracy, NMI and ARI, from the counts alone."""
    total = table.counts.sum()
    parts = table.counts, table.counts.sum(axis=0), table.counts.sum(axis=1)
    joint, *alone = (entr(part / total).sum() for part in parts)
    both, first, second = (comb(part[part > 1], 2).sum() for part in parts)
    chance = first * second / max(comb(total, 2), 1)
    room = (first + second) / 2 - chance
    return {
        "Accuracy, best one-to-one matching": table.n_matched / total,
        "Normalised mutual information": 2 - 2 * joint / sum(alone) if joint else 1.0,
        "Adjusted Rand index": (both - chance) / room if room else 1.0,
    }


def opening_figures(model: Model, rows: Subsample, names: list[str]) -> Iterator[tuple[str, Any]]:
    """Those that show the clusters to someone who wants to know their data."""
    found = model.result.clustering

    def edge_to_edge(width: float = 7.6, height: float = 6.4, below: float = 0.05) -> Any:
        box = 0.01, below / height, 0.98, 1 - (below + 0.35) / height
        return Figure((width, height), _DPI).add_axes(box)

    if found and len(model.result.report.map_shape or ()) > 1:
        yield "label_map", images.label_map(model, _large_panel(7.6, 6.4)).figure
    if found and model.result.table is None:
        yield "communities", relations.communities(model, edge_to_edge(), names=names).figure
    if found and rows.axis_names != MAP_AXES:
        yield "map", points.clusters(rows, _large_panel(7.6, 6.4)).figure
    else:
        yield "map", points.map(model, edge_to_edge(), names=names).figure
    if found and found.hierarchy:
        height = 1 + 0.18 * relations.default_branches(len(found.sizes))
        yield "tree", relations.tree(model, edge_to_edge(5.6, height, 0.5), names=names).figure


def figures(
    model: Model, rows: Subsample, table: metrics.Confusion | None
) -> Iterator[tuple[str, Any]]:
    """The page's other figures by name, one at a time."""
    views: list[Callable] = [points.graph, charts.degrees, charts.components]
    views += [charts.eigenvalues] if len(rows.eigenvalues) else []
    views += [charts.cluster_sizes] if rows.cluster_sizes else []
    for view in views:
        yield view.__name__, view(rows, _panel(0.2, 0.77)).figure
    for view in (matrices.affinity, matrices.laplacian):
        yield view.__name__, view(rows, _panel(0.15, 0.75)).figure
    yield "timings", charts.timings(model, _panel(0.22, 0.75)).figure
    if table:
        yield "confusion", matrices.paint_confusion(table, _large_panel()).figure
    if not len(rows.eigenvalues):
        return
    yield "embedding", points.embedding(rows, _panel(0.05, 0.9, "3d")).figure
    width = 2.5 * min(5, len(rows.eigenvalues)) + 1.3
    strip = Figure((width, 2.9), _DPI)
    strip.subplots_adjust(0.05 / width, 0.03, 1 - 0.5 / width, 0.83, 0.04)
    yield "eigenvectors", points.eigenvectors(rows, strip)


def _panel(left: float, width: float, projection: str | None = None) -> Any:
    """Axes with fixed margins, since an automatic layout would double the report's time."""
    return Figure((4.6, 3.9), _DPI).add_axes((left, 0.14, width, 0.77), projection=projection)


def _large_panel(width: float = 6.2, height: float = 5) -> Any:
    return Figure((width, height), _DPI, layout="constrained").add_subplot()


def _render(figure: Figure) -> str:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return data_url(np.asarray(canvas.buffer_rgba())[..., :3])
