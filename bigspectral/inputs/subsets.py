"""Parts of other rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bigspectral.inputs.rows import Chunk, Rows


class View(Rows):
    """Rows that pass everything on to their source, except what a subclass changes."""

    def __init__(self, source: Rows) -> None:
        self.source = source
        self.shape, self.dtype, self.nnz = source.shape, source.dtype, source.nnz
        self.chunk_rows, self.portable = source.chunk_rows, source.portable
        self.columns, self.kind = source.columns, source.kind
        self.row_shape, self.map_shape = source.row_shape, source.map_shape
        self.scratch_bytes = source.scratch_bytes

    def read_memory(self, n_rows: int) -> int:
        return self.source.read_memory(min(n_rows, self.shape[0]))


class Window(View):
    """A range of rows. Its `nnz` is an estimate."""

    def __init__(self, source: Rows, start: int, stop: int) -> None:
        super().__init__(source)
        self.start, self.shape, self.map_shape = start, (stop - start, source.shape[1]), None
        if source.nnz is not None:
            self.nnz = source.nnz * (stop - start) // source.shape[0]

    def _within(self, start: int, stop: int) -> tuple[int, int]:
        return self.start + start, self.start + min(stop, self.shape[0])

    def read(self, start: int, stop: int) -> Chunk:
        return self.source.read(*self._within(start, stop))

    def lazy(self, start: int, stop: int) -> Any:
        return self.source.lazy(*self._within(start, stop))

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        return self.source.ids(*self._within(start, stop))

    def __reduce__(self) -> tuple:
        if self.portable:
            return Window, (self.source, *self._within(0, self.shape[0]))
        if self.source.reopen:
            return _reopened_window, (self.source.reopen, *self._within(0, self.shape[0]))
        from bigspectral.inputs.opening import open_rows

        return open_rows, (self.read(0, self.shape[0]),)


def _reopened_window(reopen: Callable[[], Rows], start: int, stop: int) -> Rows:
    return Window(reopen(), start, stop)


def _reopened_columns(reopen: Callable[[], Rows], places: Sequence[int]) -> Rows:
    return Columns(reopen(), places)


class Columns(View):
    """Some columns, in a given order. Its `nnz` is an upper bound."""

    def __init__(self, source: Rows, places: Sequence[int]) -> None:
        super().__init__(source)
        self.places = np.asarray(places, dtype=np.intp)
        self.shape, self.row_shape = (source.shape[0], len(places)), None
        self.columns = source.columns and tuple(source.columns[place] for place in places)
        self.reopen = source.reopen and partial(_reopened_columns, source.reopen, places)

    def read(self, start: int, stop: int) -> Chunk:
        chunk = self.source.read(start, stop)
        if isinstance(chunk, np.ndarray):
            return chunk.take(self.places, axis=1)
        return chunk[:, self.places].sorted_indices()

    def read_memory(self, n_rows: int) -> int:
        return super().read_memory(n_rows) + 2 * min(n_rows, self.shape[0]) * self.row_bytes

    def lazy(self, start: int, stop: int) -> Any:
        array = self.source.lazy(start, stop)
        return None if array is None else array[:, self.places]

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        return self.source.ids(start, stop)
