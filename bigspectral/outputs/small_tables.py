"""Small tables, such as the summary, as CSV, TSV or Parquet."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigspectral.inputs.errors import InputError
from bigspectral.outputs.atomic import replacing
from bigspectral.outputs.label_files import FORMULA

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".csv", ".tsv", ".parquet")


def check_table_format(path: str | os.PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise InputError(f"A table's name must end in {', '.join(_SUFFIXES)}; got {path}.")
    return suffix


def write_frame(path: str | os.PathLike, frame: pd.DataFrame, overwrite: bool) -> None:
    """Without its index. Parquet keeps lists and text exactly."""
    suffix = check_table_format(path)
    with replacing(path, overwrite) as draft:
        if suffix == ".parquet":
            frame.to_parquet(draft, index=False)
            return
        cells = frame.copy()
        for name in frame.select_dtypes("object"):
            cells[name] = frame[name].map(_as_cell)
        # With this line ending, a carriage return inside a cell is quoted too.
        cells.to_csv(
            draft,
            sep="," if suffix == ".csv" else "\t",
            index=False,
            float_format="%.6g",
            lineterminator="\r\n",
            errors="replace",
        )


def _as_cell(value: Any) -> str:
    """No part may run as a formula, even in a spreadsheet that splits cells at semicolons."""
    parts = value if isinstance(value, list) else [value]
    pieces = " | ".join(map(str, parts)).split(";")
    return ";".join("'" * bool(FORMULA.match(piece)) + piece for piece in pieces)
