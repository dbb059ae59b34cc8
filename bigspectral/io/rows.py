"""The one interface through which the pipeline reads its input."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

Chunk = np.ndarray | csr_array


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

    @abstractmethod
    def read(self, start: int, stop: int) -> Chunk:
        """Rows start to stop, with NaN for missing values. Callers never write to the result."""

    def read_memory(self, n_rows: int) -> int:
        """Peak bytes of one `read` of this many rows, the result and decoding buffers included."""
        raise NotImplementedError

    def take(self, indices: np.ndarray) -> Chunk:
        """The given rows in the given order, reading only the chunks that hold them."""
        raise NotImplementedError

    def window(self, start: int, stop: int) -> "Rows":
        """These rows, numbered from 0, in a form that pickles without the rest of the data."""
        raise NotImplementedError

    def lazy(self, start: int, stop: int) -> Any:
        """These rows as a 2-D Dask array if the source is one, so a cluster can schedule them."""
        return None

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        """The rows' own names as text, if they have any."""
        return None
