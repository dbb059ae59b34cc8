"""The one interface through which the pipeline reads its input."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

Chunk: TypeAlias = np.ndarray | csr_array

#: Bytes that a reader handles at a time where it has the choice.
PIECE_BYTES = 4 << 20


class Rows(ABC):
    """A lazy table of numbers. Reads may come from several threads at once."""

    shape: tuple[int, int]
    #: The type that `read` returns: the stored one, native-endian, unless decoding needs floats.
    dtype: np.dtype
    #: Stored entries of a sparse source; None for a dense one.
    nnz: int | None = None
    #: Reads that start and stop at multiples of this decode nothing twice.
    chunk_rows: int = 1
    #: Column names, where the source has them.
    columns: tuple[str, ...] | None = None
    #: The shape of one row before flattening, such as (28, 28).
    row_shape: tuple[int, ...] | None = None
    #: With `feature_axis`: the shape of the map that the labels form.
    map_shape: tuple[int, ...] | None = None
    #: What the source says it holds, if it says.
    kind: Literal["features", "affinity", "distances"] | None = None
    #: JSON-ready arguments of `open_rows` that open a file again. Never holds credentials.
    origin: dict[str, Any] | None = None
    #: Whether a pickle of this only says where the data are, for another process to read them.
    portable: bool = False
    #: For a file: a call that pickles small, and opens these rows in another process.
    reopen: Callable[[], "Rows"] | None = None
    #: The most temporary disk that reading will still take.
    scratch_bytes: int = 0
    #: Whether the reader itself applied the `columns` of `open_rows`, as tables do.
    selects_columns: bool = False

    @abstractmethod
    def read(self, start: int, stop: int) -> Chunk:
        """Rows start to stop, with NaN for missing values. Callers never write to the result."""

    def read_memory(self, n_rows: int) -> int:
        """Peak bytes of one `read` of this many rows, the result and decoding buffers included."""
        return 2 * min(n_rows, self.shape[0]) * self.row_bytes

    @property
    def row_bytes(self) -> int:
        """The mean size of a row once read."""
        if self.nnz is None:
            return self.shape[1] * self.dtype.itemsize
        return 8 + self.nnz * (self.dtype.itemsize + 4) // max(self.shape[0], 1)

    def take(self, indices: np.ndarray) -> Chunk:
        """The given rows in the given order, reading only the chunks that hold them."""
        wanted, order = np.unique(np.asarray(indices, dtype=np.int64), return_inverse=True)
        if not wanted.size:
            return self.read(0, 1)[:0]
        if wanted[0] < 0 or wanted[-1] >= self.shape[0]:
            raise IndexError(f"Row numbers must be from 0 to {self.shape[0] - 1}.")
        step = self.chunk_rows * max(1, PIECE_BYTES // (self.chunk_rows * self.row_bytes))
        groups = np.split(wanted, np.flatnonzero(np.diff(wanted // step)) + 1)
        return stack([self.read(int(g[0]), int(g[-1]) + 1)[g - g[0]] for g in groups])[order]

    def window(self, start: int, stop: int) -> "Rows":
        """These rows, numbered from 0, in a form that pickles without the rest of the data."""
        from bigspectral.inputs.subsets import Window

        return Window(self, start, min(stop, self.shape[0]))

    def lazy(self, start: int, stop: int) -> Any:
        """These rows as a 2-D Dask array if the source is one, so a cluster can schedule them."""
        return None

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        """The rows' own names as text, if they have any."""
        return None

    def typed_ids(self, start: int, stop: int) -> Any:
        """For rows that have `ids`: those as an Arrow array, in the source's own type."""
        import pyarrow as pa

        return pa.array(self.ids(start, stop), pa.string())


def stack(chunks: list[Chunk]) -> Chunk:
    """Chunks one under another."""
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    return vstack(chunks, format="csr")
