"""The one interface through which the pipeline reads its input, and how it reaches workers."""

import re
import sys
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.sparse import csr_array, vstack

from bigspectral.inputs.errors import InputError

type Chunk = np.ndarray | csr_array
type Kind = Literal["features", "affinity", "distances"]

#: Bytes that a reader handles at a time where it has the choice.
PIECE_BYTES = 4 << 20
#: The usual name of the variable that describes a cube's reference system.
GRID_MAPPING = "spatial_ref"


class Rows(ABC):
    """A lazy table of numbers. Reads may come from several threads at once."""

    shape: tuple[int, int]
    #: The type that `read` returns, except that rows with missing values are always floats.
    dtype: np.dtype
    #: Stored entries of a sparse source; None for a dense one.
    nnz: int | None = None
    #: Reads that start and stop at multiples of this decode nothing twice.
    chunk_rows: int = 1
    #: Column names, where the source has them.
    columns: tuple[str, ...] | None = None
    #: A data frame's column labels that are not text, which name no features but may name rows.
    headings: tuple[str, ...] | None = None
    #: If the rows have names: those of a range of rows, as a NumPy or an Arrow array.
    read_ids: Callable[[int, int], Any] | None = None
    #: The shape of one row before flattening, such as (28, 28).
    row_shape: tuple[int, ...] | None = None
    #: For a cube: the shape of the map that the labels form, and any named axes' coordinates.
    map_shape: tuple[int, ...] | None = None
    map_coordinates: dict[str, np.ndarray | None] | None = None
    #: By axis, its CF attributes; and under `GRID_MAPPING`, those of the reference system.
    map_attributes: dict[str, dict[str, Any]] | None = None
    #: What the source says it holds, if it says.
    kind: Kind | None = None
    #: Whether it came from `open_graph`, and so needs no `affinity` setting.
    is_network: bool = False
    #: Whether its rows are cells and its columns genes.
    is_expression: bool = False
    #: Whether the user named the columns or their axis, so that nothing is guessed about them.
    is_explicit: bool = False
    #: Whether all its missing values are in blank rows of a spreadsheet.
    has_spacers: bool = False
    #: What the report should say about how it was read.
    notes: tuple[str, ...] = ()
    #: JSON-ready arguments of `open_rows` that open a file again. Never holds credentials.
    origin: dict[str, Any] | None = None
    #: For a file: how another process opens these rows.
    reopen: Reopening | None = None
    #: Whether opening them parsed all their text, which `reopen` would do again.
    is_parsed: bool = False
    #: The most temporary disk that reading will still take, and its folder unless that is TMPDIR.
    scratch_bytes: int = 0
    scratch_folder: str | None = None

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

    @property
    def piece_rows(self) -> int:
        return self.chunk_rows * max(1, PIECE_BYTES // (self.chunk_rows * self.row_bytes))

    def pieces(self) -> Iterator[tuple[int, Chunk]]:
        """All rows, a few megabytes at a time, each piece with the number of its first row."""
        for start in range(0, self.shape[0], self.piece_rows):
            yield start, self.read(start, min(start + self.piece_rows, self.shape[0]))

    def take(self, indices: np.ndarray) -> Chunk:
        """The given rows in the given order, reading only the chunks that hold them."""
        wanted, order = np.unique(np.asarray(indices, dtype=np.int64), return_inverse=True)
        if not wanted.size:
            return self.read(0, 1)[:0]
        if wanted[0] < 0 or wanted[-1] >= self.shape[0]:
            raise IndexError(f"Row numbers must be from 0 to {self.shape[0] - 1}.")
        groups = np.split(wanted, np.flatnonzero(np.diff(wanted // self.piece_rows)) + 1)
        return stack([self.read(int(g[0]), int(g[-1]) + 1)[g - g[0]] for g in groups])[order]

    def window(self, start: int, stop: int) -> Rows:
        """These rows, numbered from 0, in a form that pickles without the rest of the data."""
        return Window(self, start, min(stop, self.shape[0]))

    def lazy(self, start: int, stop: int) -> Any:
        """These rows as a 2-D Dask array if the source is one, so a cluster can schedule them."""
        return None

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        """The rows' own names, if they have any: integers as integers, anything else as text."""
        return as_ids(self.read_ids(start, min(stop, self.shape[0]))) if self.read_ids else None

    def typed_ids(self, start: int, stop: int) -> Any:
        """For rows that have `ids`: those as an Arrow array, in the source's own type."""
        import pyarrow as pa

        assert self.read_ids is not None
        ids = self.read_ids(start, min(stop, self.shape[0]))
        return pa.array(ids) if isinstance(ids, np.ndarray) else ids


class View(Rows):
    """Rows that pass everything on to their source, except what a subclass changes."""

    def __init__(self, source: Rows) -> None:
        self.source = source
        vars(self).update({name: getattr(source, name) for name in Rows.__annotations__})

    def read(self, start: int, stop: int) -> Chunk:
        return self.source.read(start, stop)

    def read_memory(self, n_rows: int) -> int:
        return self.source.read_memory(min(n_rows, self.shape[0]))

    def lazy(self, start: int, stop: int) -> Any:
        return self.source.lazy(start, stop)


class Window(View):
    """A range of rows, as a task's argument. Its `nnz` is an estimate."""

    def __init__(self, source: Rows, start: int, stop: int) -> None:
        super().__init__(source)
        self.start, self.shape = start, (stop - start, source.shape[1])
        self.nnz = source.nnz and source.nnz * (stop - start) // source.shape[0]
        self.map_shape = self.map_coordinates = self.reopen = None
        if read_ids := source.read_ids:
            self.read_ids = lambda first, end: read_ids(start + first, start + end)

    def _within(self, start: int, stop: int) -> tuple[int, int]:
        return self.start + start, self.start + min(stop, self.shape[0])

    def read(self, start: int, stop: int) -> Chunk:
        return self.source.read(*self._within(start, stop))

    def lazy(self, start: int, stop: int) -> Any:
        return self.source.lazy(*self._within(start, stop))

    def __reduce__(self) -> tuple:
        if self.source.reopen is None:
            return Loaded, (self.read(0, self.shape[0]),)
        return Window, (_Elsewhere(self.source), *self._within(0, self.shape[0]))


class Loaded(Rows):
    """Rows that have been read."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.shape, self.dtype = chunk, chunk.shape, chunk.dtype
        self.nnz = getattr(chunk, "nnz", None)

    def read(self, start: int, stop: int) -> Chunk:
        return self.chunk if stop - start >= self.shape[0] else self.chunk[start:stop]


class Reopening:
    """A call that opens rows and pickles small. An argument of this type is opened first."""

    _latest: ClassVar[dict[str, Rows]] = {}
    _lock = threading.Lock()

    def __init__(self, function: Callable[..., Rows], *arguments: Any) -> None:
        self.function, self.arguments, self.token = function, arguments, uuid.uuid4().hex

    def __call__(self) -> Rows:
        return self.function(*(a() if isinstance(a, Reopening) else a for a in self.arguments))

    def once(self) -> Rows:
        """The rows, opened once in a worker however many windows on them arrive there."""
        with self._lock:
            if self.token not in self._latest:
                self._latest.clear()
                self._latest[self.token] = self()
            return self._latest[self.token]


class _Elsewhere(Rows):
    """Rows in another process, which opens them only when it reads, as a scheduler never does."""

    def __init__(self, rows: Rows) -> None:
        self.shape, self.dtype, self.nnz = rows.shape, rows.dtype, rows.nnz
        self.reopen = rows.reopen

    def read(self, start: int, stop: int) -> Chunk:
        assert self.reopen is not None
        try:
            if (rows := self.reopen.once()).shape != self.shape:
                raise InputError(f"It has shape {rows.shape} there, not {self.shape}.")
            return rows.read(start, stop)
        except InputError as error:
            raise InputError(
                f"{_worker_name()} cannot read the input. {error} "
                "Every worker needs the same files at the same path."
            ) from error


def _worker_name() -> str:
    try:
        return f"The Dask worker {sys.modules['distributed'].get_worker().address}"
    except KeyError, ValueError:
        return "Another process"


def stack(chunks: list[Chunk]) -> Chunk:
    """Chunks one under another."""
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    return vstack(chunks, format="csr")


def as_ids(values: Any) -> np.ndarray:
    """A NumPy, pandas or Arrow column as integers, or else as text with "" for nulls."""
    if hasattr(values, "to_pylist"):
        if re.fullmatch(r"u?int\d+", str(values.type)) and not values.null_count:
            return np.from_dlpack(values)
        names = (v.hex() if isinstance(v, bytes) else v for v in values.to_pylist())
        return np.array(["" if name is None else str(name) for name in names], object)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        return np.asarray(values, values.dtype.newbyteorder("="))
    return np.array([v.decode() if isinstance(v, bytes) else str(v) for v in values], object)
