"""Where the rows of a cube lie, and their labels on those coordinates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from bigspectral.inputs.rows import GRID_MAPPING, Rows
from bigspectral.pipeline.result import Grid

if TYPE_CHECKING:
    import xarray as xr


def grid_of(rows: Rows) -> Grid | None:
    """None unless the rows are a cube's, with named axes."""
    if not rows.map_coordinates:
        return None
    coordinates = {
        dim: values.astype(str) if values.dtype == object else values
        for dim, values in rows.map_coordinates.items()
        if values is not None
    }
    return Grid(list(rows.map_coordinates), coordinates, rows.map_attributes or {})


def digest(grid: Grid | None) -> str:
    """The same pixels in another place are other data."""
    if grid is None:
        return ""
    values = {dim: array.tolist() for dim, array in grid.coordinates.items()}
    return xxh3_128_hexdigest(ascii([grid.dims, values, grid.attributes]).encode())


def dims_of(grid: Grid | None, shape: Sequence[int]) -> list[str]:
    return grid.dims if grid else [*(f"dim_{i}" for i in range(len(shape) - 2)), "y", "x"]


def as_dataset(
    labels: np.ndarray, confidence: np.ndarray, shape: Sequence[int] | None, grid: Grid | None
) -> xr.Dataset:
    import xarray as xr

    if not shape:
        raise ValueError("A map of labels needs a cube, opened with feature_axis=NAME.")
    dims, attributes = dims_of(grid, shape), grid.attributes if grid else {}
    coordinates: dict[str, Any] = {
        dim: (dim, values, attributes.get(dim))
        for dim, values in (grid.coordinates if grid else {}).items()
    }
    mapping = {}
    if GRID_MAPPING in attributes:
        coordinates[GRID_MAPPING] = ((), 0, attributes[GRID_MAPPING])
        mapping = {"grid_mapping": GRID_MAPPING}
    arrays = {
        "labels": (dims, labels.reshape(shape), {"long_name": "cluster"} | mapping),
        "confidence": (dims, confidence.reshape(shape), mapping),
    }
    # A file's times are stored as numbers, and their units are among the attributes.
    return xr.decode_cf(xr.Dataset(arrays, coordinates), decode_timedelta=False).load()


def describe_positions(rows: np.ndarray, shape: Sequence[int], grid: Grid | None) -> list[str]:
    """Such as "y=4205.5, x=630": coordinates where the axis has them, and otherwise numbers."""
    parts = []
    for dim, places in zip(dims_of(grid, shape), np.unravel_index(rows, shape), strict=True):
        values: Any = grid.coordinates[dim][places] if grid and dim in grid.coordinates else places
        if values.dtype.kind == "M":
            values = np.datetime_as_string(values, "auto")
        parts.append([f"{dim}={v:.9g}" if isinstance(v, float) else f"{dim}={v!s}" for v in values])
    return [", ".join(position) for position in zip(*parts, strict=True)]
