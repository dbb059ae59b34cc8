"""The rows that best and least represent each cluster, and where to read them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from bigspectral.inputs import Rows, open_rows
from bigspectral.interpret.membership import members
from bigspectral.pipeline.model import Model
from bigspectral.plot.sampling import Subsample

logger = logging.getLogger(__name__)

# This confidence prints as 1.00.
_SURE = 0.995
_PROBES = 16


def typical_rows(rows: Subsample, confidence: np.ndarray, count: int) -> list[np.ndarray]:
    """Per cluster, from the more confident half of its sampled rows, those nearest its mean."""
    found = []
    for group in members(rows.labels):
        points, trust = rows.coordinates[group], confidence[rows.indices[group]]
        distances = np.square(points - points.mean(axis=0)).sum(axis=1)
        order = np.lexsort((distances, trust < np.median(trust)))
        found.append(rows.indices[group[order[:count]]])
    return found


def doubtful_rows(labels: np.ndarray, confidence: np.ndarray, count: int) -> list[np.ndarray]:
    """Per cluster, the least confident of all its rows, the least first, and none that is sure."""
    found = []
    for group in members(labels):
        lowest = group[np.argpartition(confidence[group], min(count, len(group)) - 1)[:count]]
        lowest = lowest[confidence[lowest] < _SURE]
        found.append(lowest[np.argsort(confidence[lowest], kind="stable")])
    return found


def fitted_rows(model: Model, data: Any) -> Rows | None:
    """`data`, or else the fitted file if it is still on this machine with the same rows."""
    report = model.result.report
    shape = report.n_rows, report.n_features
    if data is not None:
        rows = open_rows(data)
        if rows.shape != shape:
            raise ValueError(f"data has shape {rows.shape}, but the model was fitted on {shape}.")
        return rows
    # A store may come from anyone, so it never gets to name a URL.
    path = str((report.source or {}).get("source", ""))
    if "://" in path or path.startswith(("//", "\\\\")) or not Path(path).is_absolute():
        return None
    try:
        rows = open_rows(**report.source or {})
    except (ValueError, OSError, ImportError) as error:
        logger.info("The fitted file no longer opens: %s", error)
        return None
    return rows if rows.shape == shape and _has_fitted_rows(model, rows) else None


def _has_fitted_rows(model: Model, rows: Rows) -> bool:
    """Whether a few rows still project to what the result keeps of them."""
    order = model.result.affinity.layout.order
    probes = order[np.linspace(0, len(order) - 1, _PROBES).astype(np.int64)]
    kept = model.sample(probes)
    if kept.projection is None or kept.coordinates is None:
        return False
    found = kept.projection(rows.take(probes))[0]
    return np.allclose(found, kept.coordinates, atol=1e-4 * np.abs(kept.coordinates).max())


def read_features(model: Model, source: Rows | None, indices: np.ndarray) -> np.ndarray:
    """These rows from their source, or else rebuilt from what the result keeps of them."""
    if source is not None:
        found = source.take(indices)
        return found if isinstance(found, np.ndarray) else found.toarray()
    if (features := model.sample(indices).features) is None:
        raise ValueError("A fit to a precomputed graph keeps no rows to show.")
    return features
