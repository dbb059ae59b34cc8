"""What a fit demands of the input's values, and the errors that name the first to fail."""

from typing import NamedTuple

import numpy as np

from bigspectral.inputs.errors import listed
from bigspectral.inputs.rows import Chunk


class Demands(NamedTuple):
    #: Whether the rows are those of a matrix of affinities or distances.
    is_graph: bool
    metric: str
    standardize: bool
    #: Whether rows with missing values are left out, rather than refused.
    omits: bool

    def usable_rows(
        self, chunk: Chunk, start: int, columns: tuple[str, ...] | None
    ) -> tuple[Chunk, np.ndarray]:
        """The rows of features that are kept, and their numbers."""
        numbers = start + np.arange(chunk.shape[0])
        if (complete := complete_rows(chunk, start, self.omits, columns)) is not None:
            chunk, numbers = chunk[complete], numbers[complete]
        _refuse_unmeasurable(chunk, numbers, self)
        return chunk, numbers


def complete_rows(
    chunk: Chunk, start: int, omit: bool, columns: tuple[str, ...] | None = None
) -> np.ndarray | None:
    """Which rows have no missing value, or None if all do. Other non-finite values raise."""
    values = chunk if isinstance(chunk, np.ndarray) else chunk.data
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return None
    refused = np.isinf(values) if omit else ~np.isfinite(values)
    if refused.any():
        lines, places, found = _flagged(chunk, refused)
        row, column = lines[0], places[0]
        name = repr(columns[column]) if columns else column
        if np.isinf(found[0]):
            raise ValueError(f"Input contains infinity at row {start + row}, column {name}.")
        others = [c for c in np.unique(places).tolist() if c != column]
        more = listed(columns[c] if columns else c for c in others)
        raise ValueError(
            f"Input contains NaN (a missing value) at row {start + row}, column {name}"
            f"{f', and also in {more}' if others else ''}. "
            "For rows of features, nan_policy='omit' leaves such rows out and labels them -1."
        )
    if isinstance(chunk, np.ndarray):
        return ~np.isnan(chunk.max(axis=1))
    return ~np.isnan(chunk @ np.zeros(chunk.shape[1]))


def _refuse_unmeasurable(chunk: Chunk, numbers: np.ndarray, demands: Demands) -> None:
    """Raise at the first row from which the metric gives no distance."""
    if demands.metric == "cosine" and not demands.standardize:
        _refuse_zero_rows(chunk, numbers)
    elif demands.metric == "haversine":
        angles = chunk if isinstance(chunk, np.ndarray) else chunk.toarray()
        if (is_beyond := np.abs(angles) > np.array([0.5, 2]) * 3.1416).any():
            row = int(is_beyond.any(axis=1).argmax())
            raise ValueError(
                f"Row {numbers[row]} is ({angles[row, 0]:g}, {angles[row, 1]:g}), but "
                "metric='haversine' takes latitude and then longitude, in radians. "
                "If these are degrees, convert them with numpy.radians."
            )


def _refuse_zero_rows(chunk: Chunk, numbers: np.ndarray) -> None:
    filled = chunk.any(axis=1) if isinstance(chunk, np.ndarray) else chunk.count_nonzero(axis=1) > 0
    if not filled.all():
        raise ValueError(
            f"Row {numbers[filled.argmin()]} is all zeros, so its cosine distance is undefined. "
            "Remove such rows or use metric='euclidean'."
        )


def refuse_negative(chunk: Chunk, start: int) -> None:
    values = chunk if isinstance(chunk, np.ndarray) else chunk.data
    if values.min(initial=0) < 0:
        row, column, value = (part[0] for part in _flagged(chunk, values < 0))
        raise ValueError(
            f"Negative values in data: entry ({start + row}, {column}) is {value:g}, "
            "but affinities and distances cannot be negative."
        )


def _flagged(chunk: Chunk, flags: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows, columns and values of the flagged entries."""
    if isinstance(chunk, np.ndarray):
        return *np.nonzero(flags), chunk[flags]
    return chunk.tocoo().row[flags], chunk.indices[flags], chunk.data[flags]
