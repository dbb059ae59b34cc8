"""Reading rows from arrays and files, and writing label files."""

from bigspectral.inputs.opening import match_columns, open_rows
from bigspectral.inputs.rows import Chunk, Rows

__all__ = ["Chunk", "Rows", "match_columns", "open_rows"]
