"""The points that the explorer clusters: six toy sets, and a subsample of the user's own rows."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bigspectral.inputs import open_rows
from bigspectral.interpret.membership import as_model
from bigspectral.neighbors.pca import principal_axes
from bigspectral.pipeline.model import Model
from bigspectral.plot.sampling import subsample
from bigspectral.store.folder import CREATOR, Folder

#: Few enough for a dense eigensolve at each move of a slider.
N_POINTS = 500
MAX_DIMENSION = 200
# The embedding's panel needs three vectors, and a result's count is cut to what a slider can show.
_FEWEST_POINTS = 3
_MOST_CLUSTERS = 100


@dataclass(frozen=True, eq=False)
class DataSet:
    """Points in every dimension that they can have. The explorer keeps the leading columns."""

    points: np.ndarray
    axis_names: tuple[str, str] = ("x₁", "x₂")
    #: Where the controls start. With no count, the largest eigengap gives one.
    dimension: int = 2
    n_clusters: int | None = None
    n_rows: int = N_POINTS


def _counts(shares: tuple[float, ...]) -> list[int]:
    return [round(share * N_POINTS) for share in shares]


def _moons(*shares: float) -> DataSet:
    rng = np.random.default_rng(0)
    upper, lower = (np.sort(rng.uniform(0, np.pi, count)) for count in _counts(shares))
    points = rng.normal(0, 0.1, (N_POINTS, MAX_DIMENSION))
    points[:, 0] += np.concatenate([np.cos(upper), 1 + np.cos(lower)])
    points[:, 1] += np.concatenate([np.sin(upper), 0.5 - np.sin(lower)])
    return DataSet(points)


def _gaussians(shares: tuple[float, ...], deviations: tuple[float, ...]) -> DataSet:
    owner = np.repeat(np.arange(len(shares)), _counts(shares))
    points = np.random.default_rng(0).standard_normal((N_POINTS, MAX_DIMENSION))
    points *= np.array(deviations)[owner, None]
    points[:, :2] += np.array([(-1.1, -1.1), (1, 1), (2, -2)])[owner]
    return DataSet(points)


TOY_SETS: dict[str, Callable[[], DataSet]] = {
    "Two moons, 50/50": partial(_moons, 0.5, 0.5),
    "Two moons, 20/80": partial(_moons, 0.2, 0.8),
    "Two Gaussians, 50/50": partial(_gaussians, (0.5, 0.5), (0.6, 0.6)),
    "Two Gaussians, 20/80": partial(_gaussians, (0.2, 0.8), (0.6, 0.6)),
    "Two Gaussians, one tight": partial(_gaussians, (0.5, 0.5), (0.6, 0.2)),
    "Three Gaussians": partial(_gaussians, (0.3, 0.3, 0.4), (0.6, 0.4, 0.2)),
}


def own_data(source: Any) -> DataSet:
    """Up to 500 rows of data, a file, a fitted model or a result store."""
    if _is_result(source):
        model = as_model(source)
        rows = subsample(model, N_POINTS)
        is_flat = model.result.table is not None and model.result.report.n_features <= 2
        points = rows.points if is_flat else rows.coordinates
        names = rows.axis_names if is_flat else None
        count = min(len(rows.cluster_sizes), _MOST_CLUSTERS)
        return _describe(points[:N_POINTS], names, rows.n_rows, count or None)
    table = open_rows(source)
    if table.kind not in (None, "features"):
        raise ValueError(
            "The explorer needs rows of features. Cluster a graph first, and open that."
        )
    n = table.shape[0]
    chunk = table.take(np.sort(np.random.default_rng(0).choice(n, min(n, N_POINTS), False)))
    if not isinstance(chunk, np.ndarray):
        chunk = chunk[:, np.unique(chunk.indices)].toarray()
    return _describe(chunk[np.isfinite(chunk).all(axis=1)], table.columns, n, None)


def _is_result(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        is_store = os.path.isdir(source) or str(source).rstrip("/").endswith(".zarr")  # noqa: PTH112
        return is_store and (Folder(source).attributes() or {}).get("creator") == CREATOR
    return isinstance(source, Model) or hasattr(source, "fit")


def _describe(points: np.ndarray, names: Any, n_rows: int, n_clusters: int | None) -> DataSet:
    points = points.astype(np.float64)
    if (count := len(np.unique(points, axis=0))) < _FEWEST_POINTS:
        raise ValueError(
            f"The explorer needs {_FEWEST_POINTS} distinct rows with no missing values; "
            f"its sample has {count}."
        )
    if points.shape[1] > 2:
        points -= points.mean(axis=0)
        points = points @ _leading_axes(points, MAX_DIMENSION)
        names = ["principal component 1", "principal component 2"]
    names = [*(names or ["column 0", "column 1"][: points.shape[1]]), ""]
    points = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    return DataSet(points, (names[0], names[1]), points.shape[1], n_clusters, n_rows)


def _leading_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` principal axes, as columns."""
    rows = rows - rows.mean(axis=0)
    rows = (rows / (np.abs(rows).max() or 1)).astype(np.float32)
    return principal_axes(rows, count, np.random.default_rng(0))[1]
