"""The report's line for each cluster: what marks it, and its typical and doubtful rows."""

import base64
import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from bigspectral.inputs import Rows
from bigspectral.interpret import exemplars
from bigspectral.interpret.lineage import numbers_of
from bigspectral.interpret.membership import choose_rows, labels_of
from bigspectral.interpret.summary import EXAMPLES, summarize
from bigspectral.interpret.texts import Texts
from bigspectral.metrics import Confusion
from bigspectral.pipeline.model import Model
from bigspectral.plot import images, style

# These bound the page's size, even if its thumbnails do not compress.
_MAX_LISTED = 3000
_MAX_PICTURED = 300
_THUMBNAIL_BYTES = 1_400_000
# A square of eight images a side.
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


@dataclass(frozen=True)
class Examples:
    """Some rows of a cluster: as text, and perhaps as a line of thumbnails."""

    names: list[str]
    picture: str | None


@dataclass(frozen=True)
class Line:
    number: int
    color: str
    size: int
    conductance: float
    #: Keywords, or the columns that mark it.
    about: list[str]
    main_class: str | None
    typical: Examples
    doubtful: Examples


def describe_clusters(
    model: Model, source: Rows | None, texts: Any, table: Confusion | None
) -> list[Line]:
    """What the page says of each of the largest clusters."""
    if (found := model.result.clustering) is None:
        return []
    typical = exemplars.typical_rows(model, EXAMPLES)
    summary = summarize(model, source, texts, typical)[:_MAX_LISTED]
    doubtful = exemplars.doubtful_rows(found.labels, found.confidence, EXAMPLES)
    groups = [*typical[: len(summary)], *doubtful[: len(summary)]]
    if texts is None:
        names = exemplars.name_rows(model, source, groups)
    else:
        groups = [group[:3] for group in groups]
        names = exemplars.regrouped(
            list(Texts(texts, len(found.labels)).take(np.concatenate(groups))), groups
        )
    length = 40 if texts is None else 120
    examples = [
        Examples([style.shortened(str(name), length) for name in group], picture)
        for group, picture in zip(names, _strips(model, source, groups), strict=True)
    ]
    about = summary.get("keywords", summary.get("marks", [[]] * len(summary)))
    return [
        Line(
            number,
            style.cluster_color(label),
            found.sizes[label],
            found.conductances[label],
            [style.shortened(part, 110) for part in about[label]],
            table and _main_class(table, number),
            examples[label],
            examples[len(summary) + label],
        )
        for label, number in enumerate(numbers_of(model)[: len(summary)].tolist())
    ]


def _has_images(model: Model, source: Rows | None) -> bool:
    return model.result.table is not None and images.is_image(images.shape_of_rows(model, source))


def _strips(model: Model, source: Rows | None, groups: list[np.ndarray]) -> list[str | None]:
    """A line of thumbnails for each group, coarser if there are many."""
    if not _has_images(model, source):
        return [None] * len(groups)
    # The groups are the typical rows of each cluster, and then the doubtful ones.
    half = len(groups) // 2
    groups = [rows if i % half < _MAX_PICTURED else rows[:0] for i, rows in enumerate(groups)]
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
