"""Rows of any dense array that can be sliced: stacks of images, cubes, packed values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigspectral.inputs.binary import Box, RawArray, ReleasingMap
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.rows import PIECE_BYTES, Rows, stack
from bigspectral.inputs.selection import option

#: Wraps each read, to name the file in its errors.
Guard = Callable[[], AbstractContextManager]

#: How many chunks Zarr decodes at once.
_CHUNKS_IN_FLIGHT = 10


def number_type(dtype: Any, name: str = "The input") -> np.dtype:
    """The native-endian form of a type that holds real numbers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} has type {dtype}.")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {dtype}, not numbers.")
    return dtype.newbyteorder("=")


def float_type(dtype: np.dtype) -> np.dtype:
    """The smallest float, of 32 bits or more, for these values and NaN."""
    return np.promote_types(dtype, np.float32)


@dataclass(frozen=True)
class Packing:
    """How stored values become real ones, by the CF conventions that netCDF and xarray follow."""

    markers: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    unsigned: bool = False

    @classmethod
    def declared(cls, attributes: Mapping[str, Any]) -> "Packing | None":
        """The packing that these attributes declare, if any."""
        names = ("_FillValue", "missing_value", "nodata")
        values = [attributes[name] for name in names if attributes.get(name) is not None]
        numbers = [float(v) if isinstance(v, str) else v for x in values for v in np.ravel(x)]
        packing = cls(
            tuple(marker for marker in numbers if not np.isnan(marker)),
            float(np.ravel(attributes.get("scale_factor", 1))[0]),
            float(np.ravel(attributes.get("add_offset", 0))[0]),
            attributes.get("_Unsigned") in ("true", b"true"),
        )
        return None if packing == cls() else packing

    def dtype(self, stored: np.dtype) -> np.dtype:
        # In single precision, a large offset would swallow the steps of the scale.
        return np.dtype(np.float64) if self.offset else float_type(stored)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        signless = self.unsigned and stored.dtype.kind == "i"
        values = stored.view(stored.dtype.str.replace("i", "u")) if signless else stored
        values = values.astype(self.dtype(stored.dtype), order="C")
        for marker in self.markers:
            # A float marker is written in double precision, whatever the array's own.
            marker = stored.dtype.type(marker) if stored.dtype.kind == "f" else marker
            values[stored == marker] = np.nan
        if self.scale != 1 or self.offset:
            values *= self.scale
            values += self.offset
        return values


def decode(values: Any, dtype: np.dtype, packing: Packing | None) -> np.ndarray:
    """Stored values as a C-ordered array of `dtype`, with NaN where they are missing."""
    plain = np.asarray(values)
    if packing:
        plain = packing.unpack(plain)
    if np.ma.is_masked(values):
        if dtype.kind != "f":
            raise InputError("The input has masked integers. Convert it to floats first.")
        plain = np.where(values.mask, dtype.type(np.nan), plain)
    return np.ascontiguousarray(plain, dtype)


def find_feature_axis(
    shape: tuple[int, ...], dims: Sequence[str] | None, feature_axis: str | int | None
) -> int | None:
    """The number of the feature axis, or None if each position on the first axis is a row."""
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
                f"Say which one holds the features with {option('feature_axis')}."
            )
        return None
    if dims and feature_axis in dims:
        return list(dims).index(feature_axis)  # type: ignore[arg-type]
    if str(feature_axis) in map(str, range(-len(shape), len(shape))):
        return int(feature_axis) % len(shape)
    names = f"{listed(dims)}, or " if dims else ""
    raise InputError(
        f"{option('feature_axis')} is {feature_axis!r}, "
        f"but the input's axes are {names}0 to {len(shape) - 1}."
    )


class GridRows(Rows):
    """Rows laid over some axes of an array, with the features on the others."""

    def __init__(self, shape: tuple[int, ...], axis: int | None) -> None:
        self.axis = axis
        self.grid = shape[:1] if axis is None else shape[:axis] + shape[axis + 1 :]
        width = math.prod(shape[1:]) if axis is None else shape[axis]
        self.shape = (math.prod(self.grid), width)
        if len(shape) > 2 and axis is None:
            self.row_shape = shape[1:]
        elif len(shape) > 2:
            self.map_shape = self.grid


class ArrayRows(GridRows):
    """Rows of anything with a shape and slicing."""

    def __init__(
        self,
        array: Any,
        feature_axis: str | int | None = None,
        *,
        dims: Sequence[str] | None = None,
        packing: Packing | None = None,
        name: str = "The input",
        guard: Guard = nullcontext,
    ) -> None:
        shape = tuple(int(size) for size in array.shape)
        has_type = isinstance(getattr(array, "dtype", None), np.dtype)
        self.stored = number_type(array.dtype if has_type else np.asarray(array[:1]).dtype, name)
        super().__init__(shape, find_feature_axis(shape, dims, feature_axis))
        self.array, self.packing, self.guard = array, packing, guard
        self.dtype = packing.dtype(self.stored) if packing else self.stored
        if np.ma.isMaskedArray(array) or not has_type or hasattr(array, "set_auto_mask"):
            self.dtype = float_type(self.dtype)
        self.portable = getattr(array, "portable", False)
        self.scratch_bytes = getattr(array, "scratch_bytes", 0)
        self.chunk_bytes, self.chunks_across = 0, 0
        chunks = getattr(array, "chunks", None)
        if isinstance(chunks, tuple) and all(isinstance(size, int) and size for size in chunks):
            self._follow_chunks(shape, chunks)

    def _follow_chunks(self, shape: tuple[int, ...], chunks: tuple[int, ...]) -> None:
        along = chunks[:1] if self.axis is None else chunks[: self.axis] + chunks[self.axis + 1 :]
        first = next((i for i, size in enumerate(along) if size > 1), len(along) - 1)
        lines = min(along[first], self.grid[first])
        self.chunk_rows = max(1, lines * math.prod(self.grid[first + 1 :]))
        self.chunk_bytes = math.prod(chunks) * self.stored.itemsize
        n_chunks = math.prod(-(-size // step) for size, step in zip(shape, chunks, strict=True))
        self.chunks_across = -(-n_chunks // max(1, -(-self.shape[0] // self.chunk_rows)))

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = min(stop, self.shape[0])
        if start >= stop:
            return np.empty((0, self.shape[1]), self.dtype)
        with self.guard():
            return stack([self._read_box(box) for box in _boxes(self.grid, start, stop)])

    def _read_box(self, box: Box) -> np.ndarray:
        if self.axis is None:
            values = np.asanyarray(self.array[box[0]])
        else:
            values = self.array[(*box[: self.axis], slice(None), *box[self.axis :])]
            values = np.moveaxis(np.asanyarray(values), self.axis, -1)
        return decode(values, self.dtype, self.packing).reshape(-1, self.shape[1])

    def read_memory(self, n_rows: int) -> int:
        n_rows = min(n_rows, self.shape[0])
        total = n_rows * self.row_bytes
        if self.packing or self.dtype != self.stored or not self._is_in_row_order():
            total += n_rows * (self.row_bytes + self.shape[1] * (self.stored.itemsize + 1))
        if isinstance(self.array, ReleasingMap) or self.scratch_bytes:
            total += 2 * PIECE_BYTES
        # Each chunk in flight is there twice, packed and unpacked.
        touched = self.chunks_across * -(-n_rows // self.chunk_rows)
        return total + 2 * min(touched, _CHUNKS_IN_FLIGHT) * self.chunk_bytes

    def _is_in_row_order(self) -> bool:
        array = self.array.array if isinstance(self.array, ReleasingMap) else self.array
        if self.axis is not None or not getattr(array, "dtype", self.stored).isnative:
            return False
        if isinstance(array, np.ndarray):
            return array.flags.c_contiguous
        if isinstance(array, RawArray):
            return not array.fortran
        return getattr(array, "order", "C") == "C"

    def take(self, indices: np.ndarray) -> np.ndarray:
        if self.axis is None and isinstance(self.array, np.ndarray):
            values = self.array[np.asarray(indices, dtype=np.intp)]
            return decode(values, self.dtype, self.packing).reshape(-1, self.shape[1])
        return super().take(indices)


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
