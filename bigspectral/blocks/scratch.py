"""Temporary disk: for input that must be decoded to be read, and for blocks that leave memory."""

import mmap
import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any

import numpy as np

_FOLDER: ContextVar[str | None] = ContextVar("scratch folder", default=None)
#: The files that no forked process shares.
_UNSHARED: weakref.WeakSet[Scratch] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_UNSHARED.clear)


@contextmanager
def scratch_in(folder: str | None) -> Iterator[None]:
    """Rows that are opened meanwhile keep their scratch files in this folder, not in TMPDIR."""
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def current_folder() -> str | None:
    return _FOLDER.get()


class Scratch:
    """A nameless temporary file, which goes away however the process ends."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder or _FOLDER.get() or tempfile.gettempdir()
        self.file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        self.size, self.lock = 0, threading.Lock()
        weakref.finalize(self, self.file.close)
        _UNSHARED.add(self)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.lock:
            yield self.file

    def append(self, *parts: Any, alignment: int = 1) -> int:
        """Write arrays or bytes at the end, and return the offset of the first."""
        with self.lock:
            offset = self.size = self.file.seek(self.size + -self.size % alignment)
            try:
                for data in parts:
                    if isinstance(data, np.ndarray):
                        data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
                    self.size += self.file.write(data)
                self.file.flush()
            except OSError as error:
                raise OSError(error.errno, error.strerror, self.folder) from error
        return offset

    def free(self, offset: int, size: int) -> None:
        """Give back the disk of a part that starts a page, where the file system can."""
        if hasattr(mmap, "MADV_REMOVE") and self in _UNSHARED and size >= mmap.PAGESIZE:
            file, size = self.file.fileno(), size - size % mmap.PAGESIZE
            with suppress(OSError), mmap.mmap(file, size, offset=offset) as pages:
                pages.madvise(mmap.MADV_REMOVE)

    def get(self, offset: int, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        with self.lock:
            return fill(self.file, offset, np.empty(shape, dtype))


def fill(file: Any, offset: int, target: np.ndarray) -> np.ndarray:
    """Fill a contiguous array from a file."""
    file.seek(offset)
    if file.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:
        raise EOFError("the file ends early")
    return target


def spans(starts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Of the parts that begin at `starts`, each that a range touches, with the range inside it."""
    while start < min(stop, starts[-1]):
        part = bisect_right(starts, start) - 1
        end = min(stop, starts[part + 1])
        yield part, start - starts[part], end - starts[part]
        start = end


class Spool:
    """Arrays that arrive one under another, kept in a scratch file to be read by rows."""

    def __init__(self, scratch: Scratch, tiles: Iterable[np.ndarray] = ()) -> None:
        self.scratch, self.starts = scratch, [0]
        self.tiles: list[tuple[int, np.dtype]] = []
        for tile in tiles:
            self.append(tile)

    def append(self, tile: np.ndarray) -> None:
        self.width = tile.shape[1]
        self.tiles.append((self.scratch.append(tile), tile.dtype))
        self.starts.append(self.starts[-1] + len(tile))

    def read(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        for tile, first, end in spans(self.starts, start, stop):
            offset, dtype = self.tiles[tile]
            offset += first * self.width * dtype.itemsize
            pieces.append(self.scratch.get(offset, (end - first, self.width), dtype))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


class Once[T]:
    """A value that the first thread to want it computes."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self.compute, self.lock = compute, threading.Lock()
        self.values: list[T] = []

    def __call__(self) -> T:
        with self.lock:
            self.values = self.values or [self.compute()]
        return self.values[0]
