"""The map of a fitted model, in input order."""

from typing import Any

import numpy as np

from bigspectral.blocks import Engine, map_blocks
from bigspectral.interpret.forces import lay_out
from bigspectral.pipeline.result import Affinity


def whole_map(engine: Engine, affinity: Affinity, seed: int) -> np.ndarray:
    """Two coordinates for each input row; NaN for one that was omitted."""
    layout, points = (
        affinity.layout,
        lay_out(engine, map_blocks(affinity.graph, engine.adopt), seed),
    )
    points[layout.copies] = points[layout.originals]
    placed = np.full((layout.n_input, 2), np.nan, np.float32)
    placed[layout.order] = points
    return placed


def row_numbers(rows: Any, n: int) -> np.ndarray:
    """From a list of them, a mask or a slice."""
    rows = np.arange(*rows.indices(n)) if isinstance(rows, slice) else np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n,):
        return np.flatnonzero(rows)
    is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and ((rows >= -n) & (rows < n)).all()
    if rows.size and not is_valid:
        raise ValueError(f"rows must be a list of row numbers below {n:,}, or a mask of {n:,}.")
    return rows.astype(np.int64)
