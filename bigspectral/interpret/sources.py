"""The fitted data, for what a result does not keep of it: every column, images and texts."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bigspectral.inputs import Rows, match_columns, open_rows
from bigspectral.inputs.errors import InputError
from bigspectral.interpret.membership import choose_rows, labels_of
from bigspectral.pipeline.model import Model

logger = logging.getLogger(__name__)

# Rows compared to see whether a file still holds the fitted data.
_PROBES = 16


def open_data(model: Model, data: Any) -> Rows:
    """The fitted columns of `data` if it has them, and otherwise all its columns."""
    report, options = model.result.report, _cube_options(model, data)
    rows = None
    if report.columns:
        with suppress(InputError):
            rows = match_columns(data, report.columns, **options)
    rows = rows or open_rows(data, **options)
    if rows.shape[0] != report.n_rows:
        raise ValueError(
            f"data has shape {rows.shape}, but the model was fitted on {report.n_rows:,} rows."
        )
    return rows


def _cube_options(model: Model, data: Any) -> dict[str, Any]:
    """A cube's features lie along the named axes that its map lacks."""
    if (grid := model.result.grid) is None or not hasattr(data, "ndim"):
        return {}
    axes = [dim for dim in getattr(data, "dims", ()) if dim not in grid.dims]
    return {"feature_axis": axes} if axes else {}


def fitted_rows(model: Model, data: Any = None) -> Rows | None:
    """`data`, or else the fitted file if it is still on this machine and seems unchanged."""
    if data is not None:
        return open_data(model, data)
    report = model.result.report
    # A store may come from anyone, so it never gets to name a URL.
    path = str((report.source or {}).get("source", ""))
    is_local = (
        "://" not in path and not path.startswith(("//", "\\\\")) and Path(path).is_absolute()
    )
    if not is_local or model.result.table is None:
        return None
    try:
        rows = open_rows(**report.source or {})
        return rows if _is_unchanged(model, rows) else None
    except (ValueError, OSError, ImportError) as error:
        logger.info("The fitted file no longer opens: %s", error)
        return None


def _is_unchanged(model: Model, rows: Rows) -> bool:
    """Whether a few rows from all over it still lie where the fit had them."""
    if rows.shape != (model.result.report.n_rows, model.result.report.n_features):
        return False
    probes = choose_rows(np.minimum(labels_of(model), 0), _PROBES)
    sample = model.sample(probes)
    assert sample.projection is not None and sample.coordinates is not None
    found, stored = sample.projection(rows.take(probes))[0], sample.coordinates
    return found.shape == stored.shape and np.allclose(
        found, stored, atol=1e-4 * np.abs(stored).max()
    )


def read_features(model: Model, source: Rows | None, indices: np.ndarray) -> np.ndarray:
    """These rows from their source, or else rebuilt from what the result keeps of them."""
    if source is not None:
        found = source.take(indices)
        return found if isinstance(found, np.ndarray) else found.toarray()
    if (features := model.sample(indices).features) is None:
        raise ValueError("A fit to a precomputed graph keeps no rows to show.")
    return features
