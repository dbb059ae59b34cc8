"""A table that says what each cluster is."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bigspectral.inputs import Rows
from bigspectral.interpret import exemplars, marks
from bigspectral.interpret.keywords import keywords
from bigspectral.interpret.membership import choose_rows, labels_of
from bigspectral.interpret.sources import open_data, read_features
from bigspectral.interpret.texts import Texts
from bigspectral.pipeline.model import Model

if TYPE_CHECKING:
    import pandas as pd

#: Typical rows for each cluster.
EXAMPLES = 5

# Up to this many columns mean something even without names, and each gets its mean in the table.
_FEW_COLUMNS = 32
# The most clusters × columns that are searched for marks.
_MOST_MEANS = 10_000_000
# With no data at hand, means come from this many batches of sampled rows.
_REBUILT_BATCHES = 10
# Keywords come from this many texts, or as many a cluster if that is more.
_TEXTS = 50_000
_TEXTS_A_CLUSTER = 10


def summarize(
    model: Model, data: Any = None, texts: Any = None, typical: list[np.ndarray] | None = None
) -> pd.DataFrame:
    import pandas as pd

    if (found := model.result.clustering) is None:
        raise ValueError("This result is an embedding; it has no clusters.")
    source = None if data is None else open_data(model, data)
    texts = None if texts is None else Texts(texts, len(found.labels))
    typical = typical or exemplars.typical_rows(model, EXAMPLES)
    columns: dict[str, Any] = {
        "size": found.sizes,
        "conductance": found.conductances,
        "parent": _parents(model, np.array([rows[0] for rows in typical])),
        "typical_rows": exemplars.name_rows(model, source, typical),
    }
    if texts is not None:
        rows = choose_rows(found.labels, max(_TEXTS, _TEXTS_A_CLUSTER * len(typical)))
        read, labels = texts.take(np.concatenate([rows, *typical])), found.labels[rows]
        weights = (found.sizes / np.bincount(labels))[labels]
        columns["keywords"] = keywords(read[: len(rows)], labels, weights, len(typical))
        columns["examples"] = exemplars.regrouped(list(read[len(rows) :]), typical)
    return pd.DataFrame(columns | _marking_columns(model, source)).rename_axis("cluster")


def _parents(model: Model, rows: np.ndarray) -> np.ndarray:
    """The cluster of each of these rows at the next coarser level, or at the root."""
    found = model.result.clustering
    if found is None or (tree := found.hierarchy) is None:
        return np.zeros(len(rows), np.int32)
    level = max((count for count in tree.levels if count < len(rows)), default=1)
    return tree.leaf_labels(level)[tree.leaves[rows]]


def _marking_columns(model: Model, source: Rows | None) -> dict[str, Any]:
    report = model.result.report
    names, width = (
        (source.columns, source.shape[1]) if source else (report.columns, report.n_features)
    )
    is_graph = model.result.table is None and (source is None or width == report.n_rows)
    is_telling = names or report.map_shape or width <= _FEW_COLUMNS
    if is_graph or not is_telling or report.n_clusters * width > _MOST_MEANS:
        return {}
    names = names or [f"column {i}" for i in range(width)]
    means, *overall = marks.column_means(_pieces(model, source), (report.n_clusters, width))
    # A bare number, such as a wavelength, would read as a value.
    called = ["column " * name.replace(".", "").isdecimal() + name for name in names]
    columns: dict[str, Any] = {"marks": marks.describe_marks(means, overall[0], overall[1], called)}
    if width <= _FEW_COLUMNS:
        columns |= {f"mean {name}": mean for name, mean in zip(names, means.T, strict=True)}
    return columns


def _pieces(model: Model, source: Rows | None) -> Iterator[marks.Piece]:
    """Every row of the source, or else a sample of what the result keeps of the rows."""
    labels, sizes = labels_of(model), np.array(model.result.report.cluster_sizes)
    if source is not None:
        for start, chunk in source.pieces():
            yield chunk, labels[start : start + chunk.shape[0]], np.ones(chunk.shape[0])
        return
    sampled, batch = exemplars.sampled_rows(model, _REBUILT_BATCHES)
    weights = sizes / np.bincount(labels[sampled])
    for rows in np.split(sampled, range(batch, len(sampled), batch)):
        yield read_features(model, None, rows), labels[rows], weights[labels[rows]]
