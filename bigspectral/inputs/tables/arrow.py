"""From Arrow's columns to rows of numbers and to ids."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bigspectral.blocks.scratch import Scratch, spans
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.rows import Rows, as_ids
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.tables.columns import Columns
from bigspectral.inputs.values import float_type, number_type

#: Rows that are looked at to tell what a column holds.
HEAD_ROWS = 1 << 16


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def numpy_type(kind: pa.DataType) -> np.dtype | None:
    """The type that holds a column of numbers or of vectors; None for any other."""
    kind = kind.value_type if _is_list(kind) else kind
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return np.dtype(float)
    if pa.types.is_boolean(kind):
        return np.dtype(np.uint8)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
        return number_type(f"{letter}{kind.bit_width // 8}")
    return None


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    column = whole(column)
    is_plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    # DLPack where it applies, since `to_numpy` takes the time and memory to import pandas.
    if is_plain and not column.null_count:
        return np.from_dlpack(column)
    return column.to_numpy(zero_copy_only=False)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and with categories written out."""
    column = whole(column)
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


class IdSpool:
    """A column that arrives in pieces, kept in a scratch file to be read by rows."""

    def __init__(self, scratch: Scratch, pieces: Iterable[pa.Array] = ()) -> None:
        self.scratch, self.starts = scratch, [0]
        self.pieces: list[tuple[int, int, pa.Schema]] = []
        for piece in pieces:
            self.append(piece)

    def append(self, piece: pa.Array) -> None:
        batch = pa.RecordBatch.from_arrays([plain(piece)], ["id"])
        stored = batch.serialize()
        self.pieces.append((self.scratch.append(stored), stored.size, batch.schema))
        self.starts.append(self.starts[-1] + len(piece))

    def read(self, start: int, stop: int) -> pa.Array:
        parts = []
        for piece, first, end in spans(self.starts, start, stop):
            offset, size, schema = self.pieces[piece]
            stored = pa.py_buffer(self.scratch.get(offset, size, np.uint8))
            parts.append(pa.ipc.read_record_batch(stored, schema)[0][first:end])
        return pa.concat_arrays(parts or [pa.nulls(0)])


class Layout:
    """How the chosen columns become a matrix. `first` gives the start of a column by position."""

    def __init__(
        self, columns: Columns, kinds: Sequence[pa.DataType], first: Callable[[int], pa.Array]
    ) -> None:
        self.source, self.names = columns.source, columns.feature_names
        types = {place: numpy_type(kinds[place]) for place in columns.features}
        unusable = {
            place: f"does not hold numbers (found {kinds[place]})"
            for place, dtype in types.items()
            if dtype is None
        }
        lists = [p for p in columns.features if _is_list(kinds[p]) and p not in unusable]
        if lists and len(types) > 1:
            raise InputError(
                f"{self.source} has the list column {columns.names[lists[0]]!r} among others: "
                f"{listed(self.names)}. Open it with columns={[columns.names[lists[0]]]!r}, "
                "and name any id with id_column=NAME."
            )

        def head(place: int) -> np.ndarray:
            if place in unusable:
                return as_ids(whole(first(place)))
            return to_numpy(first(place)).astype(float)

        if not lists:
            columns.check(unusable, head)
        self.is_list, self.width = bool(lists), len(types)
        self.dtype = np.result_type(*set(types.values()) or [float])
        self.columns = None if lists else self.names
        if lists:
            filled = whole(first(lists[0])).drop_null()
            self.width = len(filled[0]) if len(filled) else 0

    def allow_missing(self) -> None:
        self.dtype = float_type(self.dtype)

    def values(self, columns: Sequence[pa.Array], first_row: int) -> np.ndarray:
        """Some rows of feature columns as a C-ordered matrix."""
        if self.is_list:
            return self._vectors(whole(columns[0]), first_row)
        return side_by_side([self._numbers(column) for column in columns])

    def _vectors(self, lists: pa.Array, first_row: int) -> np.ndarray:
        lengths = to_numpy(lists.value_lengths())
        if (wrong := np.flatnonzero(np.abs(lengths - self.width) > 0)).size:  # Nulls are NaN.
            raise InputError(
                f"Row {first_row + wrong[0]} of {self.source} has {lengths[wrong[0]]:.0f} values "
                f"in {self.names[0]!r}, but the first has {self.width}."
            )
        values = self._numbers(lists.flatten()).reshape(-1, self.width)
        if not lists.null_count:
            return values
        out = np.full((len(lists), self.width), np.nan, float_type(self.dtype))
        out[np.asarray(lists.is_valid())] = values
        return out

    def _numbers(self, column: pa.Array) -> np.ndarray:
        dtype = float_type(self.dtype) if column.null_count else self.dtype
        return to_numpy(column).astype(dtype, copy=False)


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    stacked = np.stack(columns)
    out = np.empty(stacked.shape[::-1], stacked.dtype)
    for start in range(0, len(out), 1024):  # In pieces that stay in the cache.
        out[start : start + 1024] = stacked[:, start : start + 1024].T
    return out


def choose_columns(schema: pa.Schema, selection: Selection, source: str) -> Columns:
    """As `Columns.choose`, minding the index of a table that pandas wrote."""
    selection.allow(source, "id_column")
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [schema.names.index(name) for name in levels if name in schema.names]
    if len(index) > 1 and selection.columns is None and selection.expected is None:
        raise InputError(
            f"{source} has an index of several levels ({listed(levels)}). "
            "Name the columns to cluster with columns=NAMES."
        )
    return Columns.choose(schema.names, selection, source, index)


class ArrowRows(Rows):
    """An Arrow table in memory."""

    def __init__(self, table: pa.Table, columns: Columns) -> None:
        self.layout = layout = Layout(columns, table.schema.types, lambda p: table[p][:HEAD_ROWS])
        self.features = table.select(columns.features)
        pieces = [piece for column in self.features.columns for piece in column.chunks]
        if any(p.null_count or (layout.is_list and p.flatten().null_count) for p in pieces):
            layout.allow_missing()
        self.shape, self.dtype = (table.num_rows, layout.width), layout.dtype
        self.columns = layout.columns
        if columns.id_place is not None:
            ids = table[columns.id_place]
            self.read_ids = lambda start, stop: plain(ids[start:stop])

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.layout.values(self.features[start:stop].columns, start)

    def read_memory(self, n_rows: int) -> int:
        return 2 * super().read_memory(n_rows)


def arrow_rows(frame: Any, selection: Selection) -> Opened:
    """Rows of an Arrow table, or of any frame that converts to one, such as Polars'."""
    table = pa.table(frame)
    columns = choose_columns(table.schema, selection, "the table")
    return ArrowRows(table, columns), columns.rest
