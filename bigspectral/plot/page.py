"""The report: one HTML page that needs no other file, no script and no network."""

import os
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.special import comb, entr

from bigspectral import metrics
from bigspectral.interpret.membership import as_model, labels_of
from bigspectral.outputs.atomic import replacing
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline.model import Model
from bigspectral.plot import charts, images, matrices, points
from bigspectral.plot.cluster_table import data_url, describe_clusters, overall_montage
from bigspectral.plot.exemplars import fitted_rows
from bigspectral.plot.sampling import Subsample, subsample

_DPI = 120


def write_report(
    model: Any, path: str | os.PathLike, *, truth: Any = None, data: Any = None
) -> Path:
    """Write the report of a fitted model or result store to `path`, and return the path.

    `truth` holds each row's true class, for scores and the confusion matrix. `data` is the fitted
    input, for its images and row names; by default the fitted file is used if it is still there.
    """
    model = as_model(model)
    report, source = model.result.report, fitted_rows(model, data)
    refuse_overlap(path, [model.fitted_file])
    if truth is not None and not report.cluster_sizes:
        raise ValueError("This result is an embedding; it has no clusters to compare with truth.")
    table = None if truth is None else metrics.confusion(truth, labels_of(model))
    template = jinja2.Template(
        files(__package__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with replacing(Path(path), overwrite=True) as draft, matplotlib.style.context("default"):
        rows = subsample(model)
        page = template.render(
            report=report,
            name=Path(report.source["source"]).name if report.source else None,
            rows=rows,
            scores=scores(table) if table else {},
            pictures={key: _render(figure) for key, figure in figures(model, rows, table)},
            montage=overall_montage(model, source),
            clusters=describe_clusters(model, rows, source, table),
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


def figures(
    model: Model, rows: Subsample, table: metrics.Confusion | None
) -> Iterator[tuple[str, Any]]:
    """The page's figures by name, one at a time."""
    views: list[Callable] = [points.graph, charts.eigenvalues, charts.degrees, charts.components]
    views += [points.clusters, charts.cluster_sizes] if rows.cluster_sizes else []
    for view in views:
        yield view.__name__, view(rows, _panel(0.2, 0.77)).figure
    for view in (matrices.affinity, matrices.laplacian):
        yield view.__name__, view(rows, _panel(0.15, 0.75)).figure
    yield "embedding", points.embedding(rows, _panel(0.05, 0.9, "3d")).figure
    yield "timings", charts.timings(model, _panel(0.22, 0.75)).figure
    width = 2.5 * min(5, len(rows.eigenvalues)) + 1.3
    strip = Figure((width, 2.9), _DPI)
    strip.subplots_adjust(0.05 / width, 0.03, 1 - 0.5 / width, 0.83, 0.04)
    yield "eigenvectors", points.eigenvectors(rows, strip)
    if table:
        yield "confusion", matrices.paint_confusion(table, _large_panel()).figure
    if len(model.result.report.map_shape or ()) > 1 and rows.cluster_sizes:
        yield "label_map", images.label_map(model, _large_panel()).figure


def _panel(left: float, width: float, projection: str | None = None) -> Any:
    """Axes with fixed margins, since an automatic layout would double the report's time."""
    return Figure((4.6, 3.9), _DPI).add_axes((left, 0.14, width, 0.77), projection=projection)


def _large_panel() -> Any:
    return Figure((6.2, 5), _DPI, layout="constrained").add_subplot()


def _render(figure: Figure) -> str:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return data_url(np.asarray(canvas.buffer_rgba())[..., :3])
