"""pandas and Dask data frames."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bigspectral.inputs.rows import Rows, as_ids
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.tables.arrow import HEAD_ROWS, Layout, whole
from bigspectral.inputs.tables.columns import Columns
from bigspectral.inputs.values import number_type


def to_arrow(column: pd.Series) -> pa.Array:
    """The column as Arrow reads it, or as text if its objects are of several types."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        return pa.array(column.astype(str))


class FrameRows(Rows):
    """Rows of a data frame, converted a chunk at a time. The ids are its index by default."""

    def __init__(self, frame: pd.DataFrame, selection: Selection) -> None:
        selection.allow("the data frame", "id_column")
        is_named = all(isinstance(name, str) for name in frame.columns)
        selection = selection if is_named else replace(selection, expected=None)
        self.chosen = chosen = Columns.choose(
            list(map(str, frame.columns)), selection, "the data frame"
        )

        def first(place: int) -> pa.Array:
            return to_arrow(frame.iloc[:HEAD_ROWS, place])

        declared = list(frame.dtypes)
        plain = {
            dtype: pa.from_numpy_dtype(number_type(dtype))
            for dtype in {declared[place] for place in chosen.features}
            if isinstance(dtype, np.dtype) and dtype.kind in "biufc"
        }
        kinds: Any = {p: plain.get(declared[p]) or first(p).type for p in chosen.features}
        self.frame, self.layout = frame, Layout(chosen, kinds, first)
        self.is_plain = all(declared[place] in plain for place in chosen.features)
        if not self.is_plain and not self.layout.is_list:
            self.layout.allow_missing()
        self.shape, self.dtype = (len(frame), self.layout.width), self.layout.dtype
        self.columns = self.layout.columns if is_named else None
        self.headings = None if is_named else self.layout.columns
        ids = frame.index if chosen.id_place is None else pd.Index(frame.iloc[:, chosen.id_place])
        convert = (lambda part: whole(pa.array(part))) if ids.dtype.kind in "iufM" else as_ids
        if not ids.identical(pd.RangeIndex(len(frame))):
            self.read_ids = lambda start, stop: convert(ids[start:stop])

    def read(self, start: int, stop: int) -> np.ndarray:
        part = self.frame.iloc[start:stop]
        if self.chosen.features != list(range(part.shape[1])):
            part = part.iloc[:, self.chosen.features]
        if self.is_plain:
            return np.ascontiguousarray(part.to_numpy(self.dtype))
        return self.layout.values([to_arrow(column) for _, column in part.items()], start)

    def read_memory(self, n_rows: int) -> int:
        return (3 if self.is_plain else 6) * min(n_rows, self.shape[0]) * self.row_bytes


def frame_rows(frame: pd.DataFrame, selection: Selection) -> Opened:
    rows = FrameRows(frame, selection)
    return rows, rows.chosen.rest


def dask_frame_rows(frame: Any, selection: Selection) -> Opened:
    """Rows of a Dask data frame, without ids. Counting them takes a pass over it."""
    from bigspectral.inputs.dask_rows import DaskRows

    layout = FrameRows(frame._meta_nonempty, selection)
    rows = DaskRows(frame.iloc[:, layout.chosen.features].astype(layout.dtype).to_dask_array())
    rows.columns = layout.columns
    return rows, layout.chosen.rest
