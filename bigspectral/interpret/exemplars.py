"""The rows that best and least represent each cluster, and their names."""

from typing import Any

import numpy as np

from bigspectral.blocks import HERE
from bigspectral.inputs import Rows
from bigspectral.interpret.cubes import describe_positions
from bigspectral.interpret.membership import choose_rows, labels_of, members
from bigspectral.pipeline.model import Model

# Sampled rows are read this many at a time, or fewer if they are wide.
_BATCH_ROWS = 5000
_BATCH_VALUES = 5_000_000
# The fewest sampled, so that the typical rows are a choice among several.
_ROWS_A_CLUSTER = 12
# This confidence prints as 1.00.
_SURE = 0.995


def sampled_rows(model: Model, n_batches: int) -> tuple[np.ndarray, int]:
    """About this many batches of rows, cluster by cluster, and the size of a batch."""
    report = model.result.report
    batch = max(_ROWS_A_CLUSTER, min(_BATCH_ROWS, _BATCH_VALUES // report.n_features))
    count = max(n_batches * batch, _ROWS_A_CLUSTER * report.n_clusters)
    return choose_rows(labels_of(model), count), batch


def typical_rows(model: Model, count: int) -> list[np.ndarray]:
    """Per cluster, the confident rows nearest its mean or, in a graph, of highest degree."""
    found, affinity = model.result.clustering, model.result.affinity
    assert found is not None

    def best(rows: np.ndarray, costs: np.ndarray) -> np.ndarray:
        trust = found.confidence[rows]
        order = np.lexsort((costs, trust < min(np.median(trust), 0.5 if is_graph else _SURE)))
        # Copies of one row would make dull examples.
        is_repeat = np.diff(costs[order], prepend=np.nan) == 0
        return rows[order[np.argsort(is_repeat & (not is_graph), kind="stable")[:count]]]

    if is_graph := model.result.table is None:
        degrees = affinity.layout.to_input(HERE.gather(affinity.graph.blocks, "volume"), 0)
        return [best(rows, -degrees[rows]) for rows in members(found.labels)]
    (sampled, batch), typical = sampled_rows(model, 1), []
    # Each batch ends where a cluster does.
    ends = np.unique(np.searchsorted(found.labels[sampled], found.labels[sampled[batch::batch]]))
    for rows in np.split(sampled, ends[ends > 0]):
        sample = model.sample(rows)
        assert sample.coordinates is not None
        cuts = 1 + np.flatnonzero(np.diff(found.labels[rows]))
        for own, points in zip(
            np.split(rows, cuts), np.split(sample.coordinates, cuts), strict=True
        ):
            typical.append(best(own, np.square(points - points.mean(axis=0)).sum(axis=1)))
    return typical


def doubtful_rows(labels: np.ndarray, confidence: np.ndarray, count: int) -> list[np.ndarray]:
    """Per cluster, the least confident of all its rows, the least first, and none that is sure."""
    found = []
    for group in members(labels):
        lowest = group[np.argpartition(confidence[group], min(count, len(group)) - 1)[:count]]
        lowest = lowest[confidence[lowest] < _SURE]
        found.append(lowest[np.argsort(confidence[lowest], kind="stable")])
    return found


def name_rows(model: Model, source: Rows | None, groups: list[np.ndarray]) -> list[list[Any]]:
    """The rows' ids, or for a cube their coordinates, or else their numbers."""
    rows, result = np.concatenate(groups), model.result
    if result.ids is not None:
        names = result.ids.take(rows).tolist()
    elif source is not None and source.read_ids:
        names = [np.ravel(source.ids(row, row + 1)).item() for row in rows.tolist()]  # type: ignore[arg-type]
    elif result.report.map_shape:
        names = describe_positions(rows, result.report.map_shape, result.grid)
    else:
        names = rows.tolist()
    return regrouped(names, groups)


def regrouped(values: list[Any], groups: list[np.ndarray]) -> list[list[Any]]:
    """Values of the groups' rows end to end, as a list for each group."""
    each = iter(values)
    return [[next(each) for _ in group] for group in groups]
