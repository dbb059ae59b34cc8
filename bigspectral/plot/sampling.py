"""Reads the few thousand rows of a result that its pictures show."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from bigspectral.interpret.membership import as_model, choose_rows, labels_of
from bigspectral.pipeline import fitting
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.result import Affinity
from bigspectral.pipeline.views import Sample

#: More points and edges than these draw slowly and show no more.
MAX_ROWS = 3000
MAX_EDGES = 6000
MAP_AXES = ("map 1", "map 2")
# Very wide rows and very dense graphs get fewer sampled rows, down to `_FEWEST_ROWS`.
_MAX_VALUES = 20_000_000
_MAX_ENTRIES = 3_000_000
_FEWEST_ROWS = 200
# Edges × eigenpairs that take the solver about a second.
_QUICK_SOLVE = 8_000_000


@dataclass(frozen=True)
class Subsample:
    """Some rows of a result, cluster by cluster. Pass it to several views to read them once."""

    #: The input rows, and their clusters: all 0 if the fit stopped at the embedding.
    indices: np.ndarray
    labels: np.ndarray
    #: The rows in the space searched (the embedding, if none was), and in two named dimensions.
    coordinates: np.ndarray
    points: np.ndarray
    axis_names: tuple[str, str]
    embedding: np.ndarray
    degrees: np.ndarray
    #: These rows of W. A row left out gives its column to a sampled row of its cluster.
    affinity: coo_array
    #: The two ends, as `points`, of each edge to draw.
    segments: np.ndarray
    #: The rest describes the whole result. `cluster_sizes` is empty if it has no labels.
    n_rows: int
    n_edges: int
    cluster_sizes: list[int]
    eigenvalues: np.ndarray
    n_components: int
    component_sizes: list[int]
    #: What to write for each cluster, if not its label.
    given_names: list[str] | None = None

    @property
    def names(self) -> list[str]:
        return self.given_names or list(map(str, range(len(self.cluster_sizes))))

    @property
    def shares(self) -> np.ndarray:
        """How many rows of the result each sampled row stands for."""
        return (np.array(self.cluster_sizes or [self.n_rows]) / np.bincount(self.labels))[
            self.labels
        ]


def with_eigenpairs(source: Any) -> Subsample:
    if not len((rows := subsample(source)).eigenvalues):
        raise ValueError("This result has no eigenpairs to draw. Fit it with n_components above 0.")
    return rows


def choose_edges(weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` edges, drawn at random in proportion to their weights."""
    if len(weights) <= count:
        return np.arange(len(weights))
    waits = np.log(np.random.default_rng(0).exponential(size=len(weights))) - np.log(weights)
    return np.argpartition(waits, count)[:count]


def subsample(source: Any, max_rows: int = MAX_ROWS) -> Subsample:
    """Read about `max_rows` rows of a fitted model or result store, some from every cluster."""
    if isinstance(source, Subsample):
        return source
    if max_rows < 2:
        raise ValueError(f"max_rows must be at least 2; got {max_rows}.")
    model = as_model(source)
    report, graph = model.result.report, model.result.affinity.graph
    readable = _MAX_VALUES // report.n_features if model.result.table else graph.n_rows
    affordable = min(readable, _MAX_ENTRIES * graph.n_rows // max(graph.n_entries, 1))
    max_rows = min(max_rows, max(_FEWEST_ROWS, affordable))
    labels = labels_of(model)
    indices = choose_rows(labels, max_rows)
    size = len(indices)

    tails, heads, weights = _edges_from(model.result.affinity, indices)
    # An edge between two sampled rows is listed from both ends.
    once = np.flatnonzero((indices[tails] < heads) | ~np.isin(heads, indices))
    drawn = once[choose_edges(weights[once], MAX_EDGES if size == graph.n_rows else size)]
    read, places = np.unique(np.concatenate([indices, heads[drawn]]), return_inverse=True)
    own = places[:size]

    sample = model.sample(read)
    values, vectors = _with_next_eigenpairs(model, sample, read)
    points, names = _in_two_dimensions(model, sample, read)
    keys = [labels[rows].astype(np.int64) * len(labels) + rows for rows in (indices, heads)]
    starts = np.searchsorted(labels[indices], labels[heads])
    columns = np.maximum(np.searchsorted(keys[0], keys[1], "right") - 1, starts)
    return Subsample(
        indices=indices,
        labels=labels[indices],
        coordinates=(vectors if sample.coordinates is None else sample.coordinates)[own],
        points=points[own],
        axis_names=names,
        embedding=vectors[own],
        degrees=sample.degrees[own],
        affinity=coo_array((weights, (tails, columns)), shape=(size, size)),
        segments=points[np.column_stack([own[tails[drawn]], places[size:]])],
        n_rows=graph.n_rows,
        n_edges=report.n_edges if size < graph.n_rows else len(once),
        cluster_sizes=report.cluster_sizes,
        eigenvalues=values,
        n_components=report.n_connected_components,
        component_sizes=report.component_sizes,
    )


def _edges_from(affinity: Affinity, indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Every edge of these rows: a position in `indices`, the input row it leads to, a weight.

    The edges among sampled rows alone would not do: a large graph has almost none.
    """
    graph, places = affinity.graph, affinity.layout.places()[indices]
    owners = np.searchsorted(graph.bounds, places, "right") - 1
    parts = []
    for owner in np.unique(owners):
        block, start = graph.blocks[owner].load(), int(graph.bounds[owner])
        tails = np.flatnonzero(owners == owner)
        first, last = (block.indptr[places[tails] - start + step] for step in (0, 1))
        entries = np.concatenate(list(map(np.arange, first, last, strict=True)))
        heads = block.global_columns(start, entries)
        parts.append((np.repeat(tails, last - first), heads, block.weights[entries]))
    tails, heads, weights = map(np.concatenate, zip(*parts, strict=True))
    return tails, affinity.layout.order[heads], weights * np.float64(affinity.unit)


def _with_next_eigenpairs(
    model: Model, sample: Sample, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fitted eigenpairs and, where that is quick, enough more to show the gap after them."""
    result, values = model.result, model.result.spectrum.values
    count = min(max(10, len(values) + 3), result.affinity.graph.n_rows)
    if (
        model.settings.n_components is not None
        or count <= len(values)
        or count * result.report.n_edges > _QUICK_SOLVE
    ):
        return values, sample.embedding
    settings = replace(
        model.settings,
        assign_labels=None,
        n_components=count,
        regularization=result.report.chosen["regularization"],
        store=None,
        verbose=False,
    )
    longer = replace(fitting.recluster(result, settings), table=None)
    vectors = Model(longer, settings).sample(rows).embedding
    return (
        np.append(values, longer.spectrum.values[len(values) :]),
        np.hstack([sample.embedding, vectors[:, len(values) :]]),
    )


def _in_two_dimensions(
    model: Model, sample: Sample, rows: np.ndarray
) -> tuple[np.ndarray, tuple[str, str]]:
    report = model.result.report
    if report.n_features > 2 or (points := sample.features) is None:
        return model.map(rows), MAP_AXES
    names = report.columns or [f"column {i}" for i in range(points.shape[1])]
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), (names[0], [*names, ""][1])
