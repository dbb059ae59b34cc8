"""Rows of any dense array that can be sliced: matrices, stacks of images and cubes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigspectral.inputs.binary import Box
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.rows import PIECE_BYTES, Rows, stack
from bigspectral.inputs.selection import FeatureAxis, Opened, Selection
from bigspectral.inputs.values import Packing, decode, decoded_type

#: How many chunks Zarr decodes at once.
_CHUNKS_IN_FLIGHT = 10

Axes = tuple[int, ...] | None


def find_feature_axis(
    shape: tuple[int, ...], feature_axis: FeatureAxis, dims: Sequence[str] | None = None
) -> Axes:
    """The numbers of the feature axes, or None if each position on the first axis is a row."""
    if len(shape) < 2:
        raise InputError(
            f"Expected a 2D array, got {len(shape)}D array of shape {shape} instead. Reshape your "
            "data with array.reshape(-1, 1) if it has a single feature, or array.reshape(1, -1) "
            "if it is a single sample."
        )
    if feature_axis is None:
        if dims and len(dims) > 2:
            raise InputError(
                f"The input has the dimensions {listed(dims)}. "
                "Say which one holds the features with feature_axis=NAME."
            )
        return None
    asked = feature_axis.split(",") if isinstance(feature_axis, str) else feature_axis
    axes = tuple(_find_axis(shape, a, dims) for a in (asked if np.iterable(asked) else [asked]))  # type: ignore
    if not 0 < len(set(axes)) == len(axes) < len(shape):
        raise InputError(
            f"feature_axis must name distinct axes and leave one for the rows; got {feature_axis}."
        )
    return axes


def _find_axis(shape: tuple[int, ...], feature_axis: str | int, dims: Sequence[str] | None) -> int:
    if dims and feature_axis in dims:
        return list(dims).index(feature_axis)  # type: ignore[arg-type]
    if str(feature_axis) in map(str, range(-len(shape), len(shape))):
        return int(feature_axis) % len(shape)
    names = f"{listed(dims)}, or " if dims else ""
    raise InputError(
        f"feature_axis is {feature_axis!r}, but the input's axes are {names}0 to {len(shape) - 1}."
    )


class GridRows(Rows):
    """Rows laid over some axes of an array. With no feature axis, each value is a row."""

    def __init__(self, shape: tuple[int, ...], axes: Axes) -> None:
        self.axes, self.grid = axes, self.without_features(shape, axes)
        width = math.prod(shape[1:] if axes is None else [shape[axis] for axis in axes])
        self.shape = (math.prod(self.grid), width)
        self.row_shape = shape[1:] if axes is None and len(shape) > 2 else None
        self.map_shape = self.grid if len(self.grid) > 1 else None

    @staticmethod
    def without_features(per_axis: Sequence, axes: Axes) -> tuple:
        if axes is None:
            return tuple(per_axis[:1])
        return tuple(value for axis, value in enumerate(per_axis) if axis not in axes)


class ArrayRows(GridRows):
    """Rows of anything with a shape and slicing."""

    def __init__(self, array: Any, axes: Axes = None, packing: Packing | None = None) -> None:
        shape = tuple(int(size) for size in array.shape)
        super().__init__(shape, axes)
        has_type = isinstance(getattr(array, "dtype", None), np.dtype)
        self.stored = array.dtype if has_type else np.asarray(array[:1]).dtype
        is_masked = np.ma.isMaskedArray(array) or not has_type or hasattr(array, "set_auto_mask")
        self.array, self.packing = array, packing
        self.dtype = decoded_type(self.stored, packing, is_masked)
        self.scratch_bytes = getattr(array, "scratch_bytes", 0)
        self.chunk_bytes, self.chunks_across = 0, 0
        chunks = getattr(array, "chunks", None)
        if isinstance(chunks, tuple) and all(isinstance(size, int) and size for size in chunks):
            self._follow_chunks(shape, chunks)

    def _follow_chunks(self, shape: tuple[int, ...], chunks: tuple[int, ...]) -> None:
        along = self.without_features(chunks, self.axes)
        first = next((i for i, size in enumerate(along) if size > 1), len(along) - 1)
        lines = min(along[first], self.grid[first])
        self.chunk_rows = max(1, lines * math.prod(self.grid[first + 1 :]))
        self.chunk_bytes = math.prod(chunks) * self.stored.itemsize
        n_chunks = math.prod(-(-size // step) for size, step in zip(shape, chunks, strict=True))
        self.chunks_across = -(-n_chunks // max(1, -(-self.shape[0] // self.chunk_rows)))

    def read(self, start: int, stop: int) -> np.ndarray:
        boxes = _boxes(self.grid, start, min(stop, self.shape[0]))
        pieces = [self._decoded(self.stored_rows(self.array, box)) for box in boxes]
        return stack(pieces or [np.empty((0, self.shape[1]), self.dtype)])

    def stored_rows(self, array: Any, box: Box) -> np.ndarray:
        """The values of the rows in a box of the grid, with the grid's axes first."""
        if not self.axes:
            return np.asanyarray(array[box if len(box) > 1 else box[0]])
        sides = iter(box)
        index = (slice(None) if a in self.axes else next(sides) for a in range(len(array.shape)))
        return np.moveaxis(np.asanyarray(array[tuple(index)]), self.axes, range(-len(self.axes), 0))

    def _decoded(self, values: np.ndarray) -> np.ndarray:
        return decode(values, self.dtype, self.packing).reshape(-1, self.shape[1])

    def read_memory(self, n_rows: int) -> int:
        n_rows = min(n_rows, self.shape[0])
        total = n_rows * self.row_bytes
        array = getattr(self.array, "array", self.array)
        is_strided = isinstance(array, np.ndarray) and not array.flags.c_contiguous
        is_reordered = self.axes is not None or is_strided or getattr(array, "order", "") == "F"
        if self.packing or self.dtype != self.stored or is_reordered:
            total += n_rows * (self.row_bytes + self.shape[1] * (self.stored.itemsize + 1))
        if array is not self.array or self.scratch_bytes:
            total += 2 * PIECE_BYTES
        # Each chunk in flight is there twice, packed and unpacked.
        touched = self.chunks_across * -(-n_rows // self.chunk_rows)
        return total + 2 * min(touched, _CHUNKS_IN_FLIGHT) * self.chunk_bytes

    def take(self, indices: np.ndarray) -> np.ndarray:
        if self.axes is None and isinstance(self.array, np.ndarray):
            return self._decoded(self.array[np.asarray(indices, dtype=np.intp)])
        return super().take(indices)


def array_rows(array: Any, selection: Selection) -> Opened:
    axes = find_feature_axis(tuple(array.shape), selection.feature_axis)
    return ArrayRows(array, axes), replace(selection, feature_axis=None)


def _boxes(grid: tuple[int, ...], start: int, stop: int) -> Iterator[Box]:
    """The few boxes that cover positions `start` to `stop` of a flattened grid, in order."""
    line = math.prod(grid[1:])
    while start < stop:
        first, offset = divmod(start, line)
        if offset == 0 and stop - start >= line:
            yield (slice(first, stop // line), *[slice(None)] * (len(grid) - 1))
            start = stop // line * line
        else:
            end = min(stop - first * line, line)
            yield from ((slice(first, first + 1), *box) for box in _boxes(grid[1:], offset, end))
            start = first * line + end
