"""From Arrow's columns to rows of numbers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bigspectral.inputs.dense import float_type
from bigspectral.inputs.errors import InputError, listed, require
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection, option
from bigspectral.inputs.tables.schema import not_numbers, split_columns

pa = require("pyarrow", "tables", "Reading Parquet and Arrow tables")


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _number_type(kind: Any) -> np.dtype | None:
    kind = kind.value_type if _is_list(kind) else kind
    if pa.types.is_decimal(kind):
        return np.dtype(float)
    if pa.types.is_boolean(kind):
        return np.dtype(np.uint8)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
        return np.dtype(f"{letter}{kind.bit_width // 8}")
    return None


def _to_numpy(column: Any) -> np.ndarray:
    is_plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    # DLPack where it applies, since `to_numpy` takes the time and memory to import pandas.
    if is_plain and not column.null_count:
        return np.from_dlpack(column)
    return column.to_numpy(zero_copy_only=False)


def as_text(column: Any) -> np.ndarray:
    """A column's values as text, with "" for nulls."""
    values = column.to_pylist()
    text = ["" if v is None else v.hex() if isinstance(v, bytes) else str(v) for v in values]
    return np.array(text, object)


class ArrowLayout:
    """Which columns are read, and how they become a matrix. `read` yields a column in pieces."""

    def __init__(
        self, schema: Any, selection: Selection, source: str, read: Callable[[str], Iterable[Any]]
    ) -> None:
        self.source, self.all_names = source, schema.names
        self.is_chosen = selection.columns is not None or selection.expected is not None
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.range = next((level for level in index if isinstance(level, dict)), None)
        levels = [schema.names.index(name) for name in index if name in schema.names]
        if len(levels) > 1 and not self.is_chosen:
            raise InputError(
                f"{source} has an index of several levels ({listed(index)}). "
                f"Name the columns to cluster with {option('columns')}."
            )
        only_level = levels[0] if len(levels) == 1 else None
        places, id_place = split_columns(schema.names, selection, source, only_level)
        self.names = [schema.names[place] for place in places]
        self.id_name = None if id_place is None else schema.names[id_place]
        if len(set(self.names)) < len(self.names):
            raise InputError(f"Several columns of {source} have the same name. Rename them.")
        lists = [name for name in self.names if _is_list(schema.field(name).type)]
        if lists and len(self.names) > 1:
            raise InputError(
                f"{source} has the list column {lists[0]!r} among others: {listed(self.names)}. "
                f"Choose with {option('columns')}, and name any id with {option('id_column')}."
            )
        self.is_list, self.dtype = bool(lists), np.dtype(bool)
        self.admit(schema, source)
        self.columns = None if lists else tuple(self.names)
        self.width = len(self.names)
        if lists:
            filled = (piece.drop_null() for piece in read(lists[0]))
            self.width = next((len(piece[0]) for piece in filled if len(piece)), 0)

    def admit(self, schema: Any, file: str) -> None:
        """Check that a file has the columns, and widen the type to hold them."""
        needed = [*self.names, self.id_name] if self.is_chosen else self.all_names
        differing = set(filter(None, needed)) - set(schema.names)
        differing |= set() if self.is_chosen else set(schema.names) - set(needed)
        if differing:
            raise InputError(
                f"The files of {self.source} differ: only some have {listed(sorted(differing))}. "
                f"The first to differ is {file}."
            )
        kinds = [schema.field(name).type for name in self.names]
        types = [_number_type(k) if _is_list(k) == self.is_list else None for k in kinds]
        if text := [name for name, dtype in zip(self.names, types, strict=True) if dtype is None]:
            raise not_numbers(text, file, f" (found {schema.field(text[0]).type})")
        self.dtype = np.result_type(self.dtype, *set(types))

    def allow_missing(self) -> None:
        self.dtype = float_type(self.dtype)

    def values(self, batch: Any, first_row: int) -> np.ndarray:
        """A batch of feature columns as a C-ordered matrix."""
        if self.is_list:
            return self._vectors(batch[0], first_row)
        columns = np.stack([self._numbers(column) for column in batch.columns])
        out = np.empty(columns.shape[::-1], self.dtype)
        for start in range(0, len(out), 1024):  # In pieces that stay in the cache.
            out[start : start + 1024] = columns[:, start : start + 1024].T
        return out

    def _vectors(self, lists: Any, first_row: int) -> np.ndarray:
        lengths = _to_numpy(lists.value_lengths())
        if (wrong := np.flatnonzero(np.abs(lengths - self.width) > 0)).size:  # Nulls are NaN.
            raise InputError(
                f"Row {first_row + wrong[0]} of {self.source} has {lengths[wrong[0]]:.0f} values "
                f"in {self.names[0]!r}, but the first has {self.width}."
            )
        values = self._numbers(lists.flatten()).reshape(-1, self.width)
        if not lists.null_count:
            return values
        out = np.full((len(lists), self.width), np.nan, self.dtype)
        out[np.asarray(lists.is_valid())] = values
        return out

    def _numbers(self, column: Any) -> np.ndarray:
        if column.null_count and self.dtype.kind != "f":
            raise InputError(f"{self.source} is corrupt: it has nulls that its header denies.")
        return _to_numpy(column).astype(self.dtype, copy=False)

    def range_ids(self, start: int, stop: int, n_rows: int) -> np.ndarray | None:
        """Ids from a pandas range index, which is stored as its ends alone."""
        if self.range is None:
            return None
        index = range(self.range["start"], self.range["stop"], self.range["step"])
        if len(index) != n_rows or index == range(n_rows):
            return None
        return np.array([str(number) for number in index[start:stop]], object)


class ArrowRows(Rows):
    """An Arrow table in memory, or any frame that converts to one, such as Polars'."""

    selects_columns = True

    def __init__(self, frame: Any, selection: Selection) -> None:
        self.table = table = pa.table(frame)
        self.layout = ArrowLayout(table.schema, selection, "the table", lambda n: table[n].chunks)
        self.features = table.select(self.layout.names)
        pieces = [piece for column in self.features.columns for piece in column.chunks]
        if any(p.null_count or (self.layout.is_list and p.flatten().null_count) for p in pieces):
            self.layout.allow_missing()
        self.shape, self.dtype = (table.num_rows, self.layout.width), self.layout.dtype
        self.columns = self.layout.columns

    def read(self, start: int, stop: int) -> np.ndarray:
        columns = [column.combine_chunks() for column in self.features[start:stop].columns]
        return self.layout.values(pa.record_batch(columns, self.layout.names), start)

    def read_memory(self, n_rows: int) -> int:
        return 2 * super().read_memory(n_rows)

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        name = self.layout.id_name
        return None if name is None else as_text(self.table[name][start:stop])
