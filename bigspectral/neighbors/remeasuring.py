"""Distances in all of the input's columns, to neighbours that were found among projections."""

import numpy as np

from bigspectral.inputs.rows import Chunk, Rows, stack
from bigspectral.neighbors.projection import Projection
from bigspectral.numerics.kernels import njit


def remeasure(rows: Rows, found: np.ndarray, projection: Projection, room: float) -> np.ndarray:
    """The distance from each row to those that `found` lists for it, in searched units.

    As many rows as fit in `room` bytes are held at a time, and all rows pass by them.
    """
    distances = np.full(found.shape, np.inf, np.float32)
    row_bytes = 4 * rows.shape[1] if rows.nnz is None else rows.row_bytes
    n, step = rows.shape[0], rows.piece_rows
    band = step * max(1, int(room // (2 * row_bytes * step)))
    for first in range(0, n, band):
        starts = range(first, min(first + band, n), step)
        held = stack([projection.prepare(rows.read(start, start + step)) for start in starts])
        for start in range(0, n, step):
            places = found[start : start + step] - first
            lines, slots = np.nonzero((places >= 0) & (places < held.shape[0]))
            if start in starts:
                passing = held[start - first : start - first + step]
            else:
                passing = projection.prepare(rows.read(start, start + step))
            distances[start + lines, slots] = _between(passing, lines, held, places[lines, slots])
    return distances


def _between(left: Chunk, lines: np.ndarray, right: Chunk, places: np.ndarray) -> np.ndarray:
    if isinstance(left, np.ndarray):
        return _between_dense(left, lines, right, places)
    return np.sqrt((left[lines] - right[places]).power(2).sum(axis=1))


@njit(nogil=True, cache=True, fastmath=True)
def _between_dense(
    left: np.ndarray, lines: np.ndarray, right: np.ndarray, places: np.ndarray
) -> np.ndarray:
    out = np.empty(len(lines), np.float32)
    for pair in range(len(lines)):
        a, b, total = left[lines[pair]], right[places[pair]], np.float32(0)
        for column in range(len(a)):
            total += (a[column] - b[column]) ** 2
        out[pair] = np.sqrt(total)
    return out
