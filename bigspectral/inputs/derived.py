"""Rows made from other rows."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from bigspectral.blocks.scratch import Once, Scratch, Spool, scratch_in
from bigspectral.inputs.rows import Chunk, Reopening, Rows, View
from bigspectral.inputs.sparse import sorted_rows, transposed_entries


def derive(make: Callable[..., Rows], source: Rows, *arguments: Any) -> Rows:
    """`make(source, *arguments)`, which a worker that can open the source can make too."""
    with scratch_in(source.scratch_folder):
        rows = make(source, *arguments)
    rows.reopen = source.reopen and Reopening(make, source.reopen, *arguments)
    rows.origin, rows.scratch_folder = source.origin, source.scratch_folder
    return rows


class Guarded(View):
    """Rows of a file, whose name goes into whatever error its library raises."""

    def __init__(self, source: Rows, guard: Callable[[], AbstractContextManager]) -> None:
        super().__init__(source)
        self.guard, self.read_ids = guard, source.read_ids and self._read_ids

    def read(self, start: int, stop: int) -> Chunk:
        with self.guard():
            return self.source.read(start, stop)

    def _read_ids(self, start: int, stop: int) -> Any:
        with self.guard():
            return self.source.read_ids and self.source.read_ids(start, stop)


class Mapped(View):
    """Rows that a function has changed. Its `nnz` is an upper bound."""

    def __init__(self, source: Rows, function: Callable[[Chunk], Chunk], width: int) -> None:
        super().__init__(source)
        self.function, self.shape = function, (source.shape[0], width)

    def read(self, start: int, stop: int) -> Chunk:
        return self.function(self.source.read(start, stop))

    def read_memory(self, n_rows: int) -> int:
        return super().read_memory(n_rows) + 2 * min(n_rows, self.shape[0]) * self.row_bytes

    def lazy(self, start: int, stop: int) -> Any:
        if (array := self.source.lazy(start, stop)) is None:
            return None
        chunks = array.chunks[0], self.shape[1:]
        return array.map_blocks(self.function, chunks=chunks, meta=array._meta)


def with_columns(source: Rows, places: Sequence[int]) -> Rows:
    rows = Mapped(source, partial(_take_columns, places=np.array(places, np.intp)), len(places))
    rows.columns = source.columns and tuple(source.columns[place] for place in places)
    rows.row_shape = rows.headings = None
    return rows


def _take_columns(chunk: Chunk, places: np.ndarray) -> Chunk:
    if isinstance(chunk, np.ndarray):
        return chunk.take(places, axis=1)
    return chunk[:, places].sorted_indices()


class SideBySide(View):
    """The columns of several sources with the same rows."""

    def __init__(self, sources: Sequence[Rows]) -> None:
        super().__init__(sources[0])
        self.sources, self.dtype = sources, np.result_type(*{rows.dtype for rows in sources})
        self.shape = (self.shape[0], sum(rows.shape[1] for rows in sources))

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.hstack([rows.read(start, stop) for rows in self.sources])

    def read_memory(self, n_rows: int) -> int:
        return super().read_memory(n_rows) + 2 * min(n_rows, self.shape[0]) * self.row_bytes


class _DenseTransposed(Rows):
    def __init__(self, source: Rows) -> None:
        self.shape, self.dtype = source.shape[::-1], source.dtype
        self.scratch_bytes = source.scratch_bytes + self.shape[0] * self.row_bytes
        scratch = Scratch()
        self.bands = Once(lambda: [Spool(scratch, [chunk.T]) for _, chunk in source.pieces()])

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.hstack([band.read(start, stop) for band in self.bands()])


def transposed(source: Rows) -> Rows:
    """The columns as rows, whose ids are their names."""
    rows: Rows
    if source.nnz is None:
        rows = _DenseTransposed(source)
    else:
        rows = sorted_rows(transposed_entries(source), source.shape[::-1], source.dtype)
    rows.kind, ids = source.kind, source.ids(0, source.shape[0])
    rows.columns = None if ids is None else tuple(map(str, ids))
    name_rows(rows, np.array(source.columns, object) if source.columns else None)
    return rows


def name_rows(rows: Rows, ids: Any) -> None:
    """Give the rows these ids, unless there are none."""
    if ids is not None:
        rows.read_ids = lambda start, stop: ids[start:stop]
