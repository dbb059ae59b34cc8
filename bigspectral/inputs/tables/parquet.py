"""Parquet files and folders, with numeric columns or one list column."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from bigspectral.inputs.binary import Scratch
from bigspectral.inputs.errors import InputError, require
from bigspectral.inputs.files import parquet_files
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import PIECE_BYTES, Rows
from bigspectral.inputs.selection import Selection
from bigspectral.inputs.tables.arrow import ArrowLayout, as_text, pa

pq = require("pyarrow.parquet", "tables", "Reading Parquet")

#: Rows are decoded once, into a scratch file. Data larger than this is decoded again by each read
#: instead, if its row groups are small enough to be decoded whole.
SCRATCH_BYTES = 2 << 30
SMALL_GROUP_BYTES = 32 << 20
#: A column being decoded holds a page and a dictionary, of up to about a megabyte each.
_COLUMN_BYTES = 3 << 20
#: Columns are decoded together, in bands, as far as their buffers fit in this.
BAND_BYTES = 48 << 20
_TILE_ROWS = 1 << 15


class Dataset:
    """The row groups of one file, or of a folder's files in sorted order."""

    def __init__(self, location: Location) -> None:
        self.location = location
        is_folder = location.fs.isdir(location.path)
        self.paths = parquet_files(location) if is_folder else [location.path]
        # The footer of a wide file is large, so only a few are kept.
        self.footer = lru_cache(4)(lambda path: self._open(path).metadata)
        self.schema = self.footer(self.paths[0]).schema.to_arrow_schema()

    def _open(self, path: str, **options: Any) -> Any:
        source = pa.OSFile(path) if self.location.is_local else self.location.fs.open(path, "rb")
        return pq.ParquetFile(source, **options)

    def batches(self, path: str, group: int, names: list[str], n_rows: int) -> Iterator[Any]:
        options = {"buffer_size": 1 << 16, "pre_buffer": False, "page_checksum_verification": True}
        file = self._open(path, metadata=self.footer(path), **options)
        try:
            for batch in file.iter_batches(n_rows, [group], names, use_threads=False):
                yield batch.select(names)
        finally:
            file.close(force=True)

    def column(self, name: str) -> Iterator[Any]:
        for path in self.paths:
            for group in range(self.footer(path).num_row_groups):
                yield from (batch[0] for batch in self.batches(path, group, [name], 1024))


class _Band:
    """Some columns of a large row group, decoded once and only as far as they are wanted."""

    def __init__(self, tiles: Iterator[np.ndarray], scratch: Scratch, dtype: np.dtype) -> None:
        self.tiles, self.scratch, self.dtype = tiles, scratch, dtype
        self.lock = threading.Lock()
        self.starts, self.offsets = [0], list[int]()
        self.width = 0
        self.failure: BaseException | None = None

    def advance(self, stop: float, wait: bool) -> None:
        if self.starts[-1] >= stop or not self.lock.acquire(wait):
            return
        try:
            if self.failure:
                raise self.failure
            while self.starts[-1] < stop and (tile := next(self.tiles, None)) is not None:
                self.width = tile.shape[1]
                self.offsets.append(self.scratch.append(tile))
                self.starts.append(self.starts[-1] + len(tile))
        except BaseException as error:
            self.failure = error
            raise
        finally:
            self.lock.release()

    def pieces(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        """The rows from `start` to `stop`, as (first row, values)."""
        while start < stop:
            tile = bisect_right(self.starts, start) - 1
            end = min(stop, self.starts[tile + 1])
            skip = (start - self.starts[tile]) * self.width * self.dtype.itemsize
            shape = (end - start, self.width)
            yield start, self.scratch.get(self.offsets[tile] + skip, shape, self.dtype)
            start = end


class ParquetRows(Rows):
    selects_columns = True

    def __init__(self, location: Location, selection: Selection) -> None:
        self.data = data = Dataset(location)
        self.layout = layout = ArrowLayout(data.schema, selection, location.name, data.column)
        self.groups: list[tuple[str, int]] = []
        sizes: list[int] = []
        for path in data.paths:
            footer = data.footer(path)
            layout.admit(footer.schema.to_arrow_schema(), path.rpartition("/")[2])
            counts = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            if sum(counts) != footer.num_rows:
                raise InputError(f"{location.name} is corrupt: its row counts disagree.")
            if layout.dtype.kind != "f" and _may_have_nulls(footer, layout):
                layout.allow_missing()
            self.groups += [(path, group) for group, count in enumerate(counts) if count]
            sizes += filter(None, counts)
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.shape, self.dtype = (self.starts[-1], layout.width), layout.dtype
        self.columns = layout.columns
        self.group_rows = max(sizes, default=1)
        has_small_groups = self.group_rows * self.row_bytes <= SMALL_GROUP_BYTES
        self.chunk_rows = self.group_rows if has_small_groups else 1
        self.is_direct = has_small_groups and self.shape[0] * self.row_bytes > SCRATCH_BYTES
        values = self.group_rows * (layout.width if layout.is_list else 1)
        self.column_bytes = min((12 + 2 * self.dtype.itemsize) * values + (1 << 16), _COLUMN_BYTES)
        self.band = min(max(BAND_BYTES // self.column_bytes, 1), len(layout.names))
        if not self.is_direct:
            self.scratch, self.scratch_bytes = Scratch(), self.shape[0] * self.row_bytes
        self.bands: dict[int, list[_Band]] = {}
        self.group_ids = lru_cache(1)(self._read_ids)

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each row group that these rows touch, with their range inside it."""
        for group in range(bisect_right(self.starts, start) - 1, len(self.groups)):
            first, end = self.starts[group : group + 2]
            if first >= stop:
                break
            yield group, max(start - first, 0), min(stop, end) - first

    def _tiles(self, group: int, names: list[str]) -> Iterator[np.ndarray]:
        n_rows = max(1, PIECE_BYTES // (8 * self.shape[1])) if self.layout.is_list else _TILE_ROWS
        row = self.starts[group]
        for batch in self.data.batches(*self.groups[group], names, n_rows):
            yield self.layout.values(batch, row)
            row += batch.num_rows
        if row != self.starts[group + 1]:
            raise ValueError("a row group does not hold the rows that its header claims")

    def _pieces(self, group: int, start: int, stop: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """Part of a row group, as (first row, first column, values)."""
        names = self.layout.names
        bands = [names[i : i + self.band] for i in range(0, len(names), self.band)]
        if self.is_direct:
            for number, band in enumerate(bands):
                row = 0
                for tile in self._tiles(group, band):
                    if row < stop and row + len(tile) > start:
                        yield (
                            max(row, start),
                            number * self.band,
                            tile[max(start - row, 0) : stop - row],
                        )
                    row += len(tile)
            return
        fresh = [_Band(self._tiles(group, band), self.scratch, self.dtype) for band in bands]
        unpacked = self.bands.setdefault(group, fresh)
        # Of many bands, each is finished before the next opens, to bound the open pages.
        is_partial = len(bands) == 1 and stop < self.starts[group + 1] - self.starts[group]
        # Threads first take the bands that no other is decoding, and so share the work.
        for wait in (False, True):
            for decoder in unpacked:
                decoder.advance(stop if is_partial else np.inf, wait)
        for number, decoder in enumerate(unpacked):
            yield from (
                (row, number * self.band, tile) for row, tile in decoder.pieces(start, stop)
            )

    def read(self, start: int, stop: int) -> np.ndarray:
        out = np.empty((min(stop, self.shape[0]) - start, self.shape[1]), self.dtype)
        with self.data.location.reading():
            for group, first, end in self._spans(start, stop):
                for row, column, tile in self._pieces(group, first, end):
                    row += self.starts[group] - start
                    _place(out[row : row + len(tile), column : column + tile.shape[1]], tile)
        pa.default_memory_pool().release_unused()
        return out

    def read_memory(self, n_rows: int) -> int:
        tile = min(self.group_rows, _TILE_ROWS) * self.band * self.dtype.itemsize
        if self.layout.is_list:
            tile = min(2 * PIECE_BYTES, 16 * self.group_rows * self.shape[1])
        return (
            min(n_rows, self.shape[0]) * self.row_bytes + self.band * self.column_bytes + 3 * tile
        )

    def _read_ids(self, group: int) -> Any:
        batches = self.data.batches(*self.groups[group], [str(self.layout.id_name)], 1 << 16)
        return pa.chunked_array([batch[0] for batch in batches])

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        if self.layout.id_name is None:
            return self.layout.range_ids(start, stop, self.shape[0])
        with self.data.location.reading():
            spans = self._spans(start, stop)
            return np.concatenate([as_text(self.group_ids(g)[a:b]) for g, a, b in spans])


def _place(target: np.ndarray, tile: np.ndarray) -> None:
    # Each row as one item: NumPy is slow to copy short rows value by value.
    line = np.dtype((np.void, tile.shape[1] * tile.itemsize))
    target.view(line)[:] = tile.view(line)


def _may_have_nulls(footer: Any, layout: ArrowLayout) -> bool:
    names = set(layout.names)
    leaves = []
    for place in range(footer.num_columns):
        column = footer.schema.column(place)
        is_used = column.path in names or column.path.rsplit(".", 2)[0] in names
        if is_used and column.max_definition_level:
            leaves.append(place)
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for statistics in (group.column(place).statistics for place in leaves):
            if statistics is None or not statistics.has_null_count or statistics.null_count:
                return True
    return False


def open_parquet(location: Location, selection: Selection) -> Rows:
    return ParquetRows(location, selection)


def read_column(location: Location, choose: Callable[[list[str]], str]) -> np.ndarray:
    data = Dataset(location)
    return as_text(pa.chunked_array(data.column(choose(data.schema.names))))
