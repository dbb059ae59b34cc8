"""Arrays laid out as plain bytes, read rather than mapped so that they never stay resident."""

import math
import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import IO, Protocol

import numpy as np

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import PIECE_BYTES

Box = tuple[slice, ...]
#: Offsets in a file, each with the contiguous array to fill from there.
Runs = Iterable[tuple[int, np.ndarray]]

#: Deflate cannot pack data tighter than this, which exposes a header that claims more.
MAX_DEFLATE_RATIO = 1032


class Bytes(Protocol):
    portable: bool

    def fill(self, runs: Runs) -> None: ...


def _fill(file: IO[bytes], runs: Runs) -> None:
    for offset, target in runs:
        file.seek(offset)
        if file.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:  # type: ignore[attr-defined]
            raise EOFError("the file ends early")


class FileBytes:
    """A file, opened for each read so that threads and processes share nothing."""

    portable = True

    def __init__(self, location: Location) -> None:
        self.location = location

    def fill(self, runs: Runs) -> None:
        with self.location.open() as file:
            _fill(file, runs)


class Scratch:
    """A nameless temporary file, which goes away however the process ends."""

    portable = False

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.size = 0
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def append(self, data: np.ndarray | bytes) -> int:
        """Write at the end, and return the offset written to."""
        if isinstance(data, np.ndarray):
            data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        with self.lock:
            offset = self.file.seek(self.size)
            try:
                self.size += self.file.write(data)  # type: ignore[arg-type]
                self.file.flush()
            except OSError as error:
                raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from error
        return offset

    def fill(self, runs: Runs) -> None:
        with self.lock:
            _fill(self.file, runs)

    def get(self, offset: int, shape: int | tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
        values = np.empty(shape, dtype)
        self.fill([(offset, values)])
        return values


class Unpacked:
    """A compressed stream of known length, unpacked once, and only as far as it is read."""

    portable = False

    def __init__(self, open_stream: Callable[[], IO[bytes]], size: int) -> None:
        self.stream, self.size = open_stream(), size
        self.scratch = Scratch()
        self.lock = threading.Lock()
        self.failure: BaseException | None = None
        weakref.finalize(self, self.stream.close)

    def fill(self, runs: Runs) -> None:
        for offset, target in runs:
            with self.lock:
                self._unpack(offset + target.nbytes)
            self.scratch.fill([(offset, target)])

    def _unpack(self, end: int) -> None:
        if self.failure:  # The stream may be ahead of the copy, so going on would shift the rows.
            raise self.failure
        try:
            while self.scratch.size < end:
                if not (piece := self.stream.read(PIECE_BYTES)):
                    raise EOFError("the file ends early")
                self.scratch.append(piece)
                # Reading past the end is also what verifies the checksum.
                if self.scratch.size >= self.size and (
                    self.scratch.size > self.size or self.stream.read(1)
                ):
                    raise ValueError("the file is longer than its header says")
        except BaseException as error:
            self.failure = error
            raise


class RawArray:
    """An array stored at an offset, in C or Fortran order. Index it with a slice for each axis."""

    def __init__(
        self, data: Bytes, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool
    ) -> None:
        self.data, self.offset, self.fortran = data, offset, fortran
        self.shape, self.dtype, self.portable = shape, dtype, data.portable
        self.scratch_bytes = data.size if isinstance(data, Unpacked) else 0

    def __getitem__(self, box: Box | slice) -> np.ndarray:
        box = box if isinstance(box, tuple) else (box,)
        box += (slice(None),) * (len(self.shape) - len(box))
        order = slice(None, None, -1 if self.fortran else 1)
        shape = self.shape[order]
        spans = [range(size)[part] for size, part in zip(shape, box[order], strict=True)]
        out = np.empty([len(span) for span in spans], self.dtype)
        if out.size:
            # From the last axis that is cut onwards, the values lie together in the file.
            cut = max((i for i, size in enumerate(shape) if out.shape[i] < size), default=0)
            grid = np.ix_(*spans[:cut], *([span.start] for span in spans[cut:]))
            offsets = self.offset + np.ravel_multi_index(grid, shape).ravel() * out.itemsize
            self.data.fill(zip(offsets.tolist(), out.reshape(len(offsets), -1), strict=True))
        return out.T if self.fortran else out


def check_length(name: str, shape: tuple[int, ...], dtype: np.dtype, available: int) -> int:
    """The bytes that a header claims, if the file can hold them."""
    claimed = math.prod(shape) * dtype.itemsize
    if claimed > available or min(shape, default=0) < 0:
        raise InputError(
            f"{name} is truncated or corrupt: its header claims shape {shape}, "
            f"which is {claimed:,} bytes, and the file is too short for that."
        )
    return claimed


class ReleasingMap:
    """A user's memory map, copied a piece at a time, with the pages given back after each."""

    #: The kernel maps whole pages of up to this size around each value that is touched.
    HUGE_PAGE = 2 << 20

    def __init__(self, array: np.ndarray, mapping: mmap.mmap) -> None:
        self.array, self.mapping = array, mapping
        self.shape, self.dtype = array.shape, array.dtype
        self.address = np.frombuffer(mapping, np.uint8).ctypes.data

    @classmethod
    def around(cls, array: np.ndarray) -> "ReleasingMap | np.ndarray":
        """Wrap the array if it is a view of a mapped file; otherwise return it."""
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        # A copy-on-write map would lose its changes with its pages.
        shared = isinstance(owner, np.memmap) and owner.mode != "c"
        if shared and isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            return cls(array, owner.base)
        return array

    def __getitem__(self, box: Box | slice) -> np.ndarray:
        view = self.array[box]
        out = np.empty_like(view, subok=False)
        axis = int(np.argmax(np.abs(view.strides) * (np.array(view.shape) > 1)))
        source, target = np.moveaxis(view, axis, 0), np.moveaxis(out, axis, 0)
        step = max(1, PIECE_BYTES // max(abs(source.strides[0]), 1))
        for start in range(0, len(source), step):
            piece = source[start : start + step]
            target[start : start + step] = piece
            low, high = (end - self.address for end in np.lib.array_utils.byte_bounds(piece))
            low = max(low - self.HUGE_PAGE, 0) // mmap.PAGESIZE * mmap.PAGESIZE
            self.mapping.madvise(mmap.MADV_DONTNEED, low, high + self.HUGE_PAGE - low)
        return out
