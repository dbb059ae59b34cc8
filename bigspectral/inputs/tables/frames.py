"""pandas data frames."""

from typing import Any

import numpy as np
import pandas as pd

from bigspectral.inputs.dense import float_type, number_type
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection
from bigspectral.inputs.tables.schema import not_numbers, split_columns

_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}


class FrameRows(Rows):
    """Rows of a data frame, converted a chunk at a time. The ids are its index by default."""

    selects_columns = True

    def __init__(self, frame: pd.DataFrame, selection: Selection) -> None:
        names = [str(name) for name in frame.columns]
        is_named = all(isinstance(name, str) for name in frame.columns)
        if not is_named:
            selection = Selection(**{**vars(selection), "expected": None})
        self.places, id_place = split_columns(names, selection, "the data frame")
        self.frame, self.shape = frame, (len(frame), len(self.places))
        self.names = frame.index if id_place is None else pd.Index(frame.iloc[:, id_place])
        self.columns = tuple(names[place] for place in self.places) if is_named else None
        declared = list(frame.dtypes)
        types = {place: _column_type(frame, place, declared[place]) for place in self.places}
        if text := [names[place] for place, dtype in types.items() if dtype is None]:
            raise not_numbers(text, "the data frame")
        self.dtype = np.result_type(*set(types.values()) or [float])
        self.is_plain = all(declared[place] == dtype for place, dtype in types.items())
        self.is_whole = self.places == list(range(len(names)))

    def read(self, start: int, stop: int) -> np.ndarray:
        part = self.frame.iloc[start:stop]
        if not self.is_whole:
            part = part.iloc[:, self.places]
        if not self.is_plain:
            part = part.astype(object).where(part.notna(), np.nan) if _has_objects(part) else part
            part = part.astype(self.dtype)
        return np.ascontiguousarray(part.to_numpy(self.dtype))

    def read_memory(self, n_rows: int) -> int:
        return (3 if self.is_plain else 8) * min(n_rows, self.shape[0]) * self.row_bytes

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        if self.names.identical(pd.RangeIndex(self.shape[0])):
            return None
        return np.array([str(name) for name in self.names[start:stop]], object)


def dask_frame_rows(frame: Any, selection: Selection) -> Rows:
    """Rows of a Dask data frame, without ids. Counting them takes a pass over it."""
    from bigspectral.inputs.dask_rows import DaskRows

    layout = FrameRows(frame._meta_nonempty, selection)
    rows = DaskRows(frame.iloc[:, layout.places].astype(layout.dtype).to_dask_array())
    rows.columns, rows.selects_columns = layout.columns, True
    return rows


def _has_objects(frame: pd.DataFrame) -> bool:
    return any(pd.api.types.is_object_dtype(dtype) for dtype in frame.dtypes)


def _column_type(frame: pd.DataFrame, place: int, dtype: object) -> np.dtype | None:
    """The NumPy type that holds a column, or None if it is not of numbers."""
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return number_type(dtype)
    if isinstance(dtype, pd.SparseDtype):
        return float_type(dtype.subtype)
    if pd.api.types.is_numeric_dtype(dtype):
        return float_type(getattr(dtype, "numpy_dtype", np.dtype(float)))
    holds = pd.api.types.infer_dtype(frame.iloc[:, place], skipna=True)
    return np.dtype(float) if holds in _NUMBERS else None
