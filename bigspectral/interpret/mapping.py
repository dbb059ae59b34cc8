"""The map of a fitted model, in input order."""

import weakref
from typing import Any

import numpy as np

from bigspectral.blocks import map_blocks
from bigspectral.interpret.layout import lay_out
from bigspectral.pipeline.model import Model

# By the identity of its graph, each map lasts as long as that does: several views share it.
_MAPS: dict[int, np.ndarray] = {}


def map_rows(model: Model, rows: Any = None) -> np.ndarray:
    """Two coordinates for all rows or the given ones; NaN for a row that was omitted."""
    affinity = model.result.affinity
    layout, key = affinity.layout, id(affinity)
    chosen = None if rows is None else _row_numbers(rows, layout.n_input)
    if key not in _MAPS:
        with model._session() as session, session.engine.progress.stage("map"):
            graph = map_blocks(affinity.graph, session.engine.adopt)
            points = lay_out(session.engine, graph, model.result.report.chosen["seed"])
        points[layout.copies] = points[layout.originals]
        # As one number a row, which is also quicker to reorder.
        pairs = layout.to_input(points.view(np.complex64)[:, 0], complex(np.nan, np.nan))  # type: ignore[arg-type]
        _MAPS[key] = pairs.view(np.float32).reshape(-1, 2)
        weakref.finalize(affinity, _MAPS.pop, key, None)
    return _MAPS[key].copy() if chosen is None else _MAPS[key][chosen]


def _row_numbers(rows: Any, n: int) -> np.ndarray:
    rows = np.arange(*rows.indices(n)) if isinstance(rows, slice) else np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n,):
        return np.flatnonzero(rows)
    is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and ((rows >= -n) & (rows < n)).all()
    if rows.size and not is_valid:
        raise ValueError(f"rows must be a list of row numbers below {n:,}, or a mask of {n:,}.")
    return rows.astype(np.int64)
