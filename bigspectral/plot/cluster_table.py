"""The report's line for each cluster: what marks it, and its typical and doubtful rows."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from bigspectral.inputs import Rows
from bigspectral.interpret.membership import choose_rows, labels_of
from bigspectral.metrics import Confusion
from bigspectral.pipeline.model import Model
from bigspectral.plot import images, style
from bigspectral.plot.exemplars import doubtful_rows, read_features, typical_rows
from bigspectral.plot.sampling import Subsample

# These bound the page's size, even if its thumbnails do not compress.
_MAX_LISTED = 500
_THUMBNAIL_BYTES = 1_400_000
_EXAMPLES = 6
_MONTAGE = 64


def data_url(pixels: np.ndarray) -> str:
    """A grey or colour image of bytes as a PNG inside a URL."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def overall_montage(model: Model, source: Rows | None) -> str | None:
    if not _has_images(model, source):
        return None
    chosen = np.sort(choose_rows(np.minimum(labels_of(model), 0), _MONTAGE))
    return data_url(images.tile(images.read_images(model, source, chosen), math.isqrt(_MONTAGE)))


def describe_clusters(
    model: Model, rows: Subsample, source: Rows | None, table: Confusion | None
) -> list[dict[str, Any]]:
    """What the page says of each of the largest clusters."""
    if (found := model.result.clustering) is None:
        return []
    typical = typical_rows(rows, found.confidence, _EXAMPLES)[:_MAX_LISTED]
    doubtful = doubtful_rows(found.labels, found.confidence, _EXAMPLES)[:_MAX_LISTED]
    groups = [group for pair in zip(typical, doubtful, strict=True) for group in pair]
    shown = np.concatenate(groups)
    names = dict(zip(shown, _names(model, source, shown), strict=True))
    examples = [
        {
            "names": [style.shortened(str(names[row]), 40) for row in group],
            "confidence": found.confidence[group].mean() if len(group) else None,
            "picture": picture,
        }
        for group, picture in zip(groups, _strips(model, source, groups), strict=True)
    ]
    marks = _marking_columns(model, rows)
    return [
        {
            "color": style.cluster_color(label),
            "marker": style.MARKERS[style.cluster_marker(label)],
            "size": found.sizes[label],
            "conductance": found.conductances[label],
            "main_class": table and _main_class(table, label),
            "marks": marks and marks[label],
            "examples": examples[2 * label : 2 * label + 2],
        }
        for label in range(len(typical))
    ]


def _names(model: Model, source: Rows | None, rows: np.ndarray) -> Any:
    if model.result.ids is not None:
        return model.result.ids.take(rows)
    named = (source.ids(row, row + 1) if source else None for row in rows.tolist())
    return [row if name is None else name[0] for row, name in zip(rows, named, strict=True)]


def _has_images(model: Model, source: Rows | None) -> bool:
    return model.result.table is not None and images.is_image(images.shape_of_rows(model, source))


def _strips(model: Model, source: Rows | None, groups: list[np.ndarray]) -> list[str | None]:
    """A line of thumbnails for each group, coarser if there are many."""
    if not _has_images(model, source):
        return [None] * len(groups)
    indices = np.concatenate(groups)
    found = images.read_images(model, source, indices)
    step = math.ceil(math.sqrt(found.nbytes / _THUMBNAIL_BYTES))
    parts = np.split(found[:, ::step, ::step], np.cumsum(list(map(len, groups)))[:-1])
    return [data_url(images.tile(part, len(part))) if len(part) else None for part in parts]


def _main_class(table: Confusion, label: int) -> str:
    counts = table.counts[:, table.clusters == label].ravel()
    if not counts.any():
        return "none"
    name = style.shortened(str(table.classes[counts.argmax()]), 40)
    return f"{name} ({counts.max() / counts.sum():.0%})"


def _marking_columns(model: Model, rows: Subsample) -> list[list[str]] | None:
    """Per cluster, the named columns whose mean is most deviations from that of all rows."""
    if not (names := model.result.report.columns) or model.result.table is None:
        return None
    values, shares = read_features(model, None, rows.indices), rows.shares
    values = values - np.average(values, 0, shares)
    values /= np.sqrt(np.average(values**2, 0, shares)) + np.finfo(float).tiny
    counts = np.bincount(rows.labels)
    means = np.add.reduceat(values, np.cumsum(counts) - counts) / counts[:, None]
    return [
        [f"{style.shortened(names[i], 60)} {mean[i]:+.1f}σ" for i in np.argsort(-np.abs(mean))[:3]]
        for mean in means[:_MAX_LISTED]
    ]
