"""Checks of the input against the settings that need no pass over the data."""

from bigspectral.inputs.rows import Rows
from bigspectral.pipeline.settings import MAX_NEIGHBORS, Settings

_SETTING_FOR = {
    "affinity": "affinity='precomputed'",
    "distances": "affinity='precomputed_nearest_neighbors'",
    "features": "affinity='nearest_neighbors'",
}


def check_input(rows: Rows, settings: Settings) -> None:
    n, d = rows.shape
    check_kind(rows, settings)
    if n < 2:
        raise ValueError(f"Clustering needs at least 2 rows; got {n} sample{'s' * (n != 1)}.")
    if settings.is_precomputed and n != d:
        raise ValueError(f"A precomputed matrix must be square; got {n:,} rows and {d:,} columns.")
    if settings.affinity in ("rbf", "epsilon") and settings.metric not in ("euclidean", "cosine"):
        raise ValueError(
            f"affinity={settings.affinity!r} needs metric 'euclidean' or 'cosine'; "
            f"got {settings.metric!r}."
        )
    if min(settings.n_neighbors, n - 1) > MAX_NEIGHBORS:
        raise ValueError(
            f"n_neighbors can be at most {MAX_NEIGHBORS:,}; got {settings.n_neighbors:,}."
        )
    check_counts(n, settings, "rows")
    if (settings.n_components or 0) > n:
        raise ValueError(f"n_components is {settings.n_components}, but there are only {n:,} rows.")


def check_kind(rows: Rows, settings: Settings) -> None:
    expected = "features"
    if settings.is_precomputed:
        expected = "distances" if settings.uses_neighbors else "affinity"
    if rows.kind not in (None, expected):
        what = "an affinity graph" if rows.kind == "affinity" else rows.kind
        raise ValueError(
            f"The input holds {what}, so it needs {_SETTING_FOR[str(rows.kind)]}, "
            f"not {settings.affinity!r}."
        )


def check_counts(n: int, settings: Settings, what: str) -> None:
    if settings.assign_labels and settings.n_clusters != "auto" and settings.n_clusters > n:
        raise ValueError(
            f"n_clusters is {settings.n_clusters}, but the data has only {n:,} {what}."
        )
