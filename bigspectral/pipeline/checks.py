"""Checks of the input against the settings that need no pass over the data."""

from dataclasses import replace

import numpy as np

from bigspectral.inputs import matrix_kinds
from bigspectral.inputs.demands import Demands
from bigspectral.inputs.rows import Kind, Rows, View
from bigspectral.pipeline.settings import (
    EUCLIDEAN_METRICS,
    MAX_CLUSTERS,
    MAX_NEIGHBORS,
    METRICS,
    Settings,
)

_SETTING_FOR = {
    "affinity": "affinity='precomputed'",
    "distances": "affinity='precomputed_nearest_neighbors'",
    "features": "affinity='nearest_neighbors'",
}
_AS_EDGES = "If each row is an edge, read it with open_graph (--edges)."
_AS_FEATURES = "To cluster these rows as points all the same, open it with feature_axis=1."
# Enough to tell raw counts from normalised ones.
_SAMPLE_CELLS = 200


def reconcile(rows: Rows, settings: Settings) -> tuple[Rows, Settings]:
    """The rows and settings of a fit, once each has been held against what the other says."""
    if rows.is_network and settings.affinity == Settings.affinity:
        settings = replace(settings, affinity="precomputed")
    check_kind(rows.kind, settings)
    if rows.is_network:
        return rows, settings
    if settings.is_precomputed:
        return _checked_matrix(rows, settings), settings
    notes = _check_features(rows, settings)
    if rows.has_spacers and settings.nan_policy == "raise":
        settings = replace(settings, nan_policy="omit")
        notes.append("The table's blank rows have the label -1.")
    rows = View(rows)
    rows.notes += tuple(notes)
    return rows, settings


def _checked_matrix(rows: Rows, settings: Settings) -> Rows:
    n, d = rows.shape
    if n != d:
        advice = f" {_AS_EDGES}" if d in (2, 3) and matrix_kinds.resembles_edges(rows) else ""
        raise ValueError(
            f"A precomputed matrix must be square; got {n:,} rows and {d:,} columns.{advice}"
        )
    rows = matrix_kinds.repaired(rows)
    if rows.kind is None and (kind := matrix_kinds.evident_kind(rows)):
        check_kind(kind, settings)
    return rows


def _check_features(rows: Rows, settings: Settings) -> list[str]:
    """Refuse rows that are plainly not features, and return notes on those that may not suit."""
    notes = []
    if rows.kind is None and not rows.is_explicit:
        if matrix_kinds.is_pairwise(rows):
            kind = matrix_kinds.evident_kind(rows) or "affinity"
            what = "distances" if kind == "distances" else "a graph's weights"
            raise ValueError(
                f"The input is square and symmetric, like {what}, which need "
                f"{_SETTING_FOR[kind]}. {_AS_FEATURES}"
            )
        if (verdict := matrix_kinds.resembles_edges(rows)) == "surely":
            raise ValueError(f"The input looks like an edge list. {_AS_EDGES} {_AS_FEATURES}")
        if verdict:
            notes.append(f"The rows were clustered as points. {_AS_EDGES}")
    if rows.is_expression and settings.metric == "euclidean":
        chunk = rows.read(0, _SAMPLE_CELLS)
        values = chunk if isinstance(chunk, np.ndarray) else chunk.data
        if values.max(initial=0) > 1 and ((values >= 0) & (values % 1 == 0)).all():
            notes.append(
                "The input holds raw counts, so the clusters will follow each cell's total. "
                "Normalise and log-transform them, and cluster their principal components, "
                "which scanpy stores under key='obsm/X_pca'."
            )
    return notes


def check_input(rows: Rows, settings: Settings) -> None:
    n = rows.shape[0]
    check_kind(rows.kind, settings)
    check_metric(rows, settings)
    if n < 2:
        raise ValueError(f"Clustering needs at least 2 rows; got {n} sample{'s' * (n != 1)}.")
    if settings.affinity in ("rbf", "epsilon") and settings.metric not in EUCLIDEAN_METRICS:
        raise ValueError(
            f"affinity={settings.affinity!r} needs the Euclidean, cosine or haversine metric; "
            f"got {settings.metric!r}."
        )
    if min(settings.neighbor_count(n), n - 1) > MAX_NEIGHBORS:
        raise ValueError(
            f"n_neighbors can be at most {MAX_NEIGHBORS:,}; got {settings.n_neighbors:,}."
        )
    check_counts(n, settings, "rows")
    if settings.nan_policy == "raise":
        check_room(n, settings)
    if (settings.n_components or 0) > n:
        raise ValueError(f"n_components is {settings.n_components}, but there are only {n:,} rows.")


def check_metric(rows: Rows, settings: Settings) -> None:
    """Not part of `Settings`, so that a stored result opens whatever its metric was."""
    if settings.metric not in METRICS:
        raise ValueError(f"metric must be one of {', '.join(METRICS)}; got {settings.metric!r}.")
    if settings.metric == "haversine" and not settings.is_precomputed and rows.shape[1] != 2:
        raise ValueError(
            "metric='haversine' needs two columns, latitude and longitude in radians; "
            f"got {rows.shape[1]:,}."
        )


def check_kind(kind: Kind | None, settings: Settings) -> None:
    expected = "features"
    if settings.is_precomputed:
        expected = "distances" if settings.uses_neighbors else "affinity"
    if kind is not None and kind != expected:
        what = "an affinity graph" if kind == "affinity" else kind
        raise ValueError(
            f"The input holds {what}, so it needs {_SETTING_FOR[kind]}, not {settings.affinity!r}."
        )


def check_counts(n: int, settings: Settings, what: str) -> None:
    if what == "distinct rows" and settings.max_cluster_size and settings.assign_labels == "cut":
        return
    if settings.assign_labels and settings.n_clusters != "auto" and settings.n_clusters > n:
        raise ValueError(
            f"n_clusters is {settings.n_clusters}, but the data has only {n:,} {what}."
        )


def check_room(n: int, settings: Settings) -> None:
    """Refuse a bound on the clusters' size under which they cannot hold n rows."""
    name = "max_clusters" if settings.n_clusters == "auto" else "n_clusters"
    count, bound = getattr(settings, name) or MAX_CLUSTERS, settings.max_cluster_size
    if bound is not None and count * bound < n:
        raise ValueError(
            f"max_cluster_size is {bound:,}, but {count:,} clusters of that size hold only "
            f"{count * bound:,} of the {n:,} rows. It must be at least {-(-n // count):,}."
        )


def demands_of(settings: Settings) -> Demands:
    omits = settings.nan_policy == "omit"
    return Demands(settings.is_precomputed, settings.metric, settings.standardize, omits)
