"""From files and objects to `Rows`, and the first pass that checks every value."""

from bigspectral.inputs.opening import match_columns, open_rows
from bigspectral.inputs.rows import Chunk, Rows

__all__ = ["Chunk", "Rows", "match_columns", "open_rows"]
