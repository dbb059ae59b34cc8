"""Parquet files and folders, with numeric columns or one list column."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigspectral.blocks.scratch import Once, Scratch, Spool, spans
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.files import parquet_files
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import PIECE_BYTES, Rows, stack
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.tables.arrow import IdSpool, Layout, choose_columns, numpy_type
from bigspectral.inputs.tables.columns import Columns

#: Rows are decoded once, into a scratch file. Data larger than this is decoded again by each read
#: instead, if its row groups are small enough to be decoded whole.
SCRATCH_BYTES = 2 << 30
SMALL_GROUP_BYTES = 32 << 20
#: A column being decoded holds a page and a dictionary, of up to about a megabyte each.
_COLUMN_BYTES = 3 << 20
#: Columns are decoded together, in bands, as far as their buffers fit in this.
BAND_BYTES = 48 << 20
# Rows decoded at a time: enough to repay a call for each column.
_TILE_ROWS = 1 << 15
#: Rows decoded at a time of a column whose values may be long.
_FEW_ROWS = 2048


class Dataset:
    """The row groups of one file, or of a folder's files in order."""

    def __init__(self, location: Location) -> None:
        self.location = location
        is_folder = location.fs.isdir(location.path)
        self.paths = parquet_files(location) if is_folder else [location.path]
        # The footer of a wide file is large, so only a few are kept.
        self.footer = lru_cache(4)(lambda path: self._open(path).metadata)
        self.schema = self.footer(self.paths[0]).schema.to_arrow_schema()

    def _open(self, path: str, **options: Any) -> pq.ParquetFile:
        source = pa.OSFile(path) if self.location.is_local else self.location.fs.open(path, "rb")
        return pq.ParquetFile(source, **options)

    def batches(
        self, path: str, groups: list[int] | None, names: Sequence[str], n_rows: int
    ) -> Iterator[pa.RecordBatch]:
        options = {"buffer_size": 1 << 16, "pre_buffer": False, "page_checksum_verification": True}
        file = self._open(path, metadata=self.footer(path), **options)
        try:
            for batch in file.iter_batches(n_rows, groups, names, use_threads=False):
                yield batch.select(names)
        finally:
            file.close(force=True)

    def scan(self, names: Sequence[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        for path in self.paths:
            yield from self.batches(path, None, names, n_rows)

    def first(self, place: int) -> pa.Array:
        """The start of a column: its first batch that holds any value."""
        field = self.schema.field(place)
        pieces = (batch[0] for batch in self.scan([field.name], _FEW_ROWS))
        return next((p for p in pieces if p.null_count < len(p)), pa.nulls(1, field.type))


class ParquetRows(Rows):
    def __init__(self, data: Dataset, columns: Columns) -> None:
        self.data, self.layout = data, Layout(columns, data.schema.types, data.first)
        layout, names = self.layout, self.layout.names
        if len(set(names)) < len(names):
            raise InputError(f"Several columns of {columns.source} have the same name.")
        self.id_name = None if columns.id_place is None else columns.names[columns.id_place]
        self.groups: list[tuple[str, list[int]]] = []
        sizes: list[int] = []
        for path in data.paths:
            counts = self._admit(path, columns)
            self.groups += [(path, [group]) for group, count in enumerate(counts) if count]
            sizes += filter(None, counts)
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.shape, self.dtype = (self.starts[-1], layout.width), layout.dtype
        self.columns, self.group_rows = layout.columns, max(sizes, default=1)
        has_small_groups = self.group_rows * self.row_bytes <= SMALL_GROUP_BYTES
        self.chunk_rows = self.group_rows if has_small_groups else 1
        self.is_direct = has_small_groups and self.shape[0] * self.row_bytes > SCRATCH_BYTES
        self.scratch_bytes = 0 if self.is_direct else self.shape[0] * self.row_bytes
        values = self.group_rows * (layout.width if layout.is_list else 1)
        self.column_bytes = min((12 + 2 * self.dtype.itemsize) * values + (1 << 16), _COLUMN_BYTES)
        self.band = max(min(BAND_BYTES // self.column_bytes, len(names)), 1)
        self.bands = [names[i : i + self.band] for i in range(0, len(names), self.band)]
        self.scratch = Scratch()
        self.spools: dict[int, list[Once[Spool]]] = {}
        self.id_spools: dict[int, Once[IdSpool]] = {}
        self.read_ids = self._read_ids if self.id_name is not None else self._range_ids()

    def _admit(self, path: str, columns: Columns) -> list[int]:
        """Check a file's columns, widen the type to hold them, and return its groups' sizes."""
        footer, layout = self.data.footer(path), self.layout
        schema = footer.schema.to_arrow_schema()
        differing = set(schema.names) ^ set(columns.names)
        if columns.selection.columns is not None or columns.selection.expected is not None:
            differing &= {*layout.names, self.id_name}
        differing -= set(columns.selection.exclude or ())
        types = {n: numpy_type(schema.field(n).type) for n in set(layout.names) - differing}
        if differing := differing | {name for name, dtype in types.items() if dtype is None}:
            raise InputError(
                f"The files of {columns.source} differ: only some have {listed(sorted(differing))} "
                f"as the first does. The first to differ is {path.rpartition('/')[2]}."
            )
        layout.dtype = np.result_type(layout.dtype, *set(types.values()))
        if layout.dtype.kind != "f" and _may_have_nulls(footer, set(layout.names)):
            layout.allow_missing()
        counts = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if sum(counts) != footer.num_rows:
            raise ValueError("its row counts disagree")
        return counts

    def _tiles(self, group: int, names: Sequence[str]) -> Iterator[np.ndarray]:
        n_rows = max(1, PIECE_BYTES // (8 * self.shape[1])) if self.layout.is_list else _TILE_ROWS
        row = self.starts[group]
        for batch in self.data.batches(*self.groups[group], names, n_rows):
            yield self.layout.values(batch.columns, row)
            row += batch.num_rows
        if row != self.starts[group + 1]:
            raise ValueError("a row group does not hold the rows that its header claims")

    def _spool(self, group: int, names: Sequence[str]) -> Spool:
        return Spool(self.scratch, self._tiles(group, names))

    def _band_rows(self, group: int, start: int, stop: int) -> Iterator[np.ndarray]:
        if self.is_direct:
            return (stack(list(self._tiles(group, band)))[start:stop] for band in self.bands)
        fresh = [Once(partial(self._spool, group, band)) for band in self.bands]
        spools = self.spools.setdefault(group, fresh)
        # Threads first take the bands that no other is decoding, and so share the work.
        for spool in spools:
            if not spool.lock.locked():
                spool()
        return (spool().read(start, stop) for spool in spools)

    def read(self, start: int, stop: int) -> np.ndarray:
        out, row = np.empty((min(stop, self.shape[0]) - start, self.shape[1]), self.dtype), 0
        for group, first, end in spans(self.starts, start, stop):
            for number, tile in enumerate(self._band_rows(group, first, end)):
                if tile.dtype != self.dtype:
                    raise ValueError("it has nulls that its header denies")
                target = out[row : row + len(tile), number * self.band :][:, : tile.shape[1]]
                # Each row as one item: NumPy is slow to copy short rows value by value.
                line = np.dtype((np.void, tile.shape[1] * tile.itemsize))
                target.view(line)[:] = tile.view(line)
            row += end - first
        pa.default_memory_pool().release_unused()
        return out

    def read_memory(self, n_rows: int) -> int:
        tile = min(self.group_rows, _TILE_ROWS) * self.band * self.dtype.itemsize
        if self.layout.is_list:
            tile = min(2 * PIECE_BYTES, 16 * self.group_rows * self.shape[1])
        return super().read_memory(n_rows) + self.band * self.column_bytes + 3 * tile

    def _spool_ids(self, group: int) -> IdSpool:
        batches = self.data.batches(*self.groups[group], [str(self.id_name)], _FEW_ROWS)
        return IdSpool(self.scratch, (batch[0] for batch in batches))

    def _read_ids(self, start: int, stop: int) -> pa.Array:
        parts = []
        for group, first, end in spans(self.starts, start, stop):
            spool = self.id_spools.setdefault(group, Once(partial(self._spool_ids, group)))
            parts.append(spool().read(first, end))
        return pa.concat_arrays(parts or [pa.nulls(0)])

    def _range_ids(self) -> Any:
        """Ids from a pandas range index, which is stored as its ends alone."""
        for level in (self.data.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(level, dict):
                index = range(level["start"], level["stop"], level["step"])
                if len(index) == self.shape[0] and index != range(len(index)):
                    return lambda start, stop: index.start + index.step * np.arange(start, stop)
        return None


def _may_have_nulls(footer: pq.FileMetaData, names: set[str]) -> bool:
    leaves = [
        place
        for place, column in enumerate(map(footer.schema.column, range(footer.num_columns)))
        if column.max_definition_level and {column.path, column.path.rsplit(".", 2)[0]} & names
    ]
    groups = map(footer.row_group, range(footer.num_row_groups))
    statistics = (group.column(place).statistics for group in groups for place in leaves)
    return any(s is None or not s.has_null_count or s.null_count for s in statistics)


def open_parquet(location: Location, selection: Selection) -> Opened:
    data = Dataset(location)
    columns = choose_columns(data.schema, selection, location.name)
    return ParquetRows(data, columns), columns.rest
