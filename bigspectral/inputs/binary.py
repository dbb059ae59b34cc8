"""Arrays laid out as plain bytes, read in a way that never leaves them resident."""

import math
import mmap
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from bigspectral.blocks.scratch import Once, Scratch, fill
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.rows import PIECE_BYTES

Box = tuple[slice, ...]

#: Deflate cannot pack data tighter than this, which exposes a header that claims more.
MAX_DEFLATE_RATIO = 1032


@dataclass(frozen=True)
class RawArray:
    """An array stored at an offset, in C or Fortran order. Index it with a slice for each axis."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: str = "C"
    scratch_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, box: Box | slice) -> np.ndarray:
        box = box if isinstance(box, tuple) else (box,)
        box += (slice(None),) * (len(self.shape) - len(box))
        order = slice(None, None, -1 if self.order == "F" else 1)
        shape = self.shape[order]
        spans = [range(size)[part] for size, part in zip(shape, box[order], strict=True)]
        out = np.empty([len(span) for span in spans], self.dtype)
        if out.size:
            # From the last axis that is cut onwards, the values lie together in the file.
            cut = max((i for i, size in enumerate(shape) if out.shape[i] < size), default=0)
            grid = np.ix_(*spans[:cut], *([span.start] for span in spans[cut:]))
            offsets = self.offset + np.ravel_multi_index(grid, shape).ravel() * out.itemsize
            with self.open() as file:
                for offset, run in zip(offsets, out.reshape(len(offsets), -1), strict=True):
                    fill(file, int(offset), run)
        return out.T if self.order == "F" else out

    def checked(self, name: str, file_size: int) -> RawArray:
        """The array, if a file of this size can hold it."""
        if self.offset + self.nbytes > file_size or min(self.shape, default=0) < 0:
            raise InputError(
                f"{name} is truncated or corrupt: its header claims shape {self.shape}, "
                f"which is {self.nbytes:,} bytes, and the file is too short for that."
            )
        return self

    def unpacked(self) -> RawArray:
        """For a compressed stream: the same array, copied to a scratch file by its first read."""
        scratch, size = Scratch(), self.offset + self.nbytes

        def unpack() -> Scratch:
            scratch.size = 0
            with self.open() as stream:
                # Reading past the end is also what verifies the checksum.
                while scratch.size <= size and (piece := stream.read(PIECE_BYTES)):
                    scratch.append(piece)
            if scratch.size != size:
                raise ValueError("the file is not as long as its header says")
            return scratch

        filled = Once(unpack)
        return replace(self, open=lambda: filled().open(), scratch_bytes=size)


class ReleasingMap:
    """A user's memory map, copied a piece at a time, with the pages given back after each."""

    #: The kernel maps whole pages of up to this size around each value that is touched.
    HUGE_PAGE = 2 << 20

    def __init__(self, array: np.ndarray, mapping: mmap.mmap) -> None:
        self.array, self.mapping = array, mapping
        self.shape, self.dtype = array.shape, array.dtype
        self.address = np.frombuffer(mapping, np.uint8).ctypes.data

    @classmethod
    def around(cls, array: np.ndarray) -> ReleasingMap | np.ndarray:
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
