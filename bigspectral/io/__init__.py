"""Reading rows from arrays and files, and writing label files."""

from bigspectral.io.opening import match_columns, open_rows
from bigspectral.io.rows import Chunk, Rows

__all__ = ["Chunk", "Rows", "match_columns", "open_rows"]
