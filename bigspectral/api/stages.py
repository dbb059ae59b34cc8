"""Each stage as a function, for pipelines that bring or take their own intermediate results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import HERE, Blocks, Held, NeighborLists, Values, process
from bigspectral.blocks.per_row import loaded
from bigspectral.inputs import open_rows
from bigspectral.labels.rounding import round_vectors
from bigspectral.neighbors.descent import smallest
from bigspectral.neighbors.finding import Request, neighbor_lists
from bigspectral.neighbors.remeasuring import remeasure
from bigspectral.numerics.groups import offsets, rank_by_size
from bigspectral.pipeline import fitting, views
from bigspectral.pipeline.affinity import searched_table
from bigspectral.pipeline.checks import check_counts, reconcile
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.result import Layout
from bigspectral.pipeline.settings import Settings
from bigspectral.pipeline.weighting import AS_GIVEN, choose_scales, neighbor_graph


@dataclass(frozen=True)
class Neighbors:
    """Each row's neighbours, nearest first and never itself, padded with −1 and infinity.

    Identical rows count once: only the first is listed by others, and each later one, named in
    `originals`, lists that first row and then its neighbours.
    """

    indices: np.ndarray
    distances: np.ndarray
    #: Sampled against exact search in the metric and all the columns.
    recall: float = 1.0
    method: str = "given"
    #: For each row, the earlier row that it copies, or −1.
    originals: np.ndarray | None = None
    metric: str = "euclidean"


@dataclass(frozen=True)
class Eigenpairs:
    """Ascending eigenvalues of L_rw, unit eigenvectors as columns, and ‖(D − W − λD)v‖."""

    eigenvalues: np.ndarray
    eigenvectors: Any
    residuals: np.ndarray
    converged: bool


def find_neighbors(X: Any, n_neighbors: int = 10, **options: Any) -> Neighbors:
    """Nearest neighbours of every row of anything that `fit` takes.

    The distances are in the metric and in all the columns, even if a projection was searched. The
    options are the estimator's `metric`, `neighbor_search`, `projection`, `standardize`,
    `random_state`, `n_jobs`, `memory_limit` and `verbose`.
    """
    rows, settings = open_rows(X), Settings(n_neighbors=n_neighbors, **options)
    with fitting.start(rows, settings) as (session, run, found):
        engine, table = session.engine, searched_table(session, run, rows, found)
        k = min(n_neighbors, rows.shape[0] - 1)
        request = Request(settings.metric, k, settings.neighbor_search, run.seed)
        lists, method = neighbor_lists(engine, table, request)
        indices, distances, original = (
            engine.gather(lists, key) for key in ("found", "distances", "original")
        )
        layout = loaded(
            engine, Layout.of_blocks(engine, rows.shape[0], table.blocks, lists, table.bounds)
        )
    copies, originals, names = (
        layout.copies,
        layout.originals,
        np.append(layout.order, np.int32(-1)),
    )
    indices[copies] = np.column_stack([originals, indices[originals, :-1]])
    distances[copies] = np.column_stack([np.zeros(len(copies)), distances[originals, :-1]])
    places = layout.places()
    indices, distances = names[indices[places]], distances[places]
    indices[places < 0], distances[places < 0] = -1, np.inf
    if table.projection.n_axes:
        room = (session.plan.limit - process.resident()) / 2
        indices, distances = smallest(indices, remeasure(rows, indices, table.projection, room), k)
    return Neighbors(
        indices,
        table.projection.to_metric(distances),
        method.recall,
        method.name,
        names[np.append(original, -1)[places]],
        settings.metric,
    )


def build_affinity(X: Any, *, affinity: str = "nearest_neighbors", **options: Any) -> csr_array:
    """The symmetric graph W of rows, of `Neighbors`, or of a pair (indices, distances).

    Given lists may be padded with −1 and may include each row itself. The options are the
    estimator's, such as `weights`, `n_neighbors`, `gamma` and `epsilon`.
    """
    if isinstance(X, tuple):
        X = Neighbors(*X)
    if not isinstance(X, Neighbors):
        rows, settings = reconcile(open_rows(X), Settings(affinity=affinity, **options))
        with fitting.start(rows, settings) as (session, run, found):
            return views.affinity_matrix(
                session.engine,
                fitting.make_graph(session, run, rows, found)[1],
                session.plan.limit,
            )
    settings = Settings(affinity=affinity, **options)
    lists = _clean_lists(X, None if settings.n_neighbors == "auto" else settings.n_neighbors)
    if not settings.uses_neighbors:
        raise ValueError(f"affinity={affinity!r} needs the rows themselves, not their neighbours.")
    space = replace(AS_GIVEN, is_cosine=X.metric == "cosine", is_spherical=X.metric == "haversine")
    blocks: Blocks = [Held(replace(lists, distances=space.from_metric(lists.distances)))]
    chosen = choose_scales(HERE, blocks, settings, space)
    graph = neighbor_graph(HERE, blocks, offsets([len(lists.found)]), settings, chosen, space)
    return graph.to_csr(HERE).astype(np.float64).sorted_indices()


def _clean_lists(neighbors: Neighbors, k: int | None) -> NeighborLists:
    indices, distances = np.asarray(neighbors.indices), np.asarray(neighbors.distances, np.float32)
    n = len(indices)
    if indices.ndim != 2 or indices.shape != distances.shape or indices.dtype.kind not in "iu":
        raise ValueError(
            f"Neighbours need integer indices and distances of one 2-D shape; "
            f"got {indices.shape} and {distances.shape}."
        )
    is_listed = (indices >= 0) & (indices != np.arange(n)[:, None])
    if (bad := is_listed & ((indices >= n) | ~(distances >= 0))).any():
        row, slot = np.argwhere(bad)[0]
        raise ValueError(
            f"Row {row} lists row {indices[row, slot]} of {n} "
            f"at distance {distances[row, slot]}, which is impossible."
        )
    width = max(1, min(k or n, int(is_listed.sum(axis=1).max())))
    found, distances = smallest(indices, np.where(is_listed, distances, np.inf), width)
    original = np.full(n, -1, np.int32) if neighbors.originals is None else neighbors.originals
    return NeighborLists(found, distances, original)


def smallest_eigenpairs(W: Any, n_components: int, **options: Any) -> Eigenpairs:
    """The smallest solutions of (D − W)·v = λ·D·v, the trivial one included.

    The options are the estimator's, such as `regularization`, `eigen_tol` and `random_state`.
    """
    model = Model.fit(
        open_rows(W),
        Settings(affinity="precomputed", n_components=n_components, assign_labels=None, **options),
    )
    report = model.result.report
    model.warn_if_inaccurate()
    return Eigenpairs(
        model.result.spectrum.values, model.embedding, np.array(report.residuals), report.converged
    )


def assign_labels(
    W: Any,
    n_clusters: int | str = "auto",
    *,
    method: str = "cut",
    embedding: np.ndarray | None = None,
    **options: Any,
) -> np.ndarray:
    """A label for each row of W, the largest cluster first.

    "cut" works on the graph. The other methods round `embedding`, which is computed if not given;
    if it is given, W may be None.
    """
    settings = Settings(n_clusters, affinity="precomputed", assign_labels=method, **options)
    if embedding is None or method == "cut":
        clustering = Model.fit(
            open_rows(W), replace(settings, n_components=0) if method == "cut" else settings
        ).result.clustering
        assert clustering is not None
        return clustering.labels
    vectors = np.array(embedding, np.float64)
    if (
        vectors.ndim != 2
        or not np.isfinite(vectors).all()
        or (W is not None and len(vectors) != W.shape[0])
    ):
        raise ValueError(
            f"The embedding must be finite, with a row for each of W's; got shape {vectors.shape}."
        )
    n, count = len(vectors), vectors.shape[1] if n_clusters == "auto" else int(n_clusters)
    check_counts(n, settings, "rows")
    found = round_vectors(HERE, [Held(Values(vectors))], method, count, settings.draw_seed())[0]
    labels = HERE.gather(found)
    return rank_by_size(np.bincount(labels))[labels]
