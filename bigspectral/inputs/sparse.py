"""Rows of sparse matrices, in memory or in files."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from bigspectral.inputs.binary import Scratch
from bigspectral.inputs.dense import Guard, number_type
from bigspectral.inputs.rows import Rows

#: Rows, columns and values of some entries.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]

#: Entries handled at a time.
BATCH = 1 << 19
#: Row offsets are remembered at about this many places, whatever the number of rows.
_MARKS = 4096


class _SparseRows(Rows):
    """Sparse rows that know roughly where their entries crowd."""

    #: Entries before each multiple of `spacing` rows, and then their total.
    marks: np.ndarray

    def __init__(self, shape: tuple[int, int], dtype: Any, nnz: int, guard: Guard) -> None:
        self.shape, self.nnz, self.guard = (int(shape[0]), int(shape[1])), int(nnz), guard
        self.dtype = number_type(dtype)
        if self.dtype == np.float16:  # SciPy has no sparse arrays of this type.
            self.dtype = np.dtype(np.float32)
        self.spacing = max(1, -(-self.shape[0] // _MARKS))

    def _most_entries(self, n_rows: int) -> int:
        span = min(-(-n_rows // self.spacing) + 1, len(self.marks) - 1)
        crowded = np.max(self.marks[span:] - self.marks[: len(self.marks) - span])
        return min(int(crowded), n_rows * self.shape[1])

    def _index_type(self, n_entries: int) -> type:
        return np.int32 if max(n_entries, self.shape[1]) < 2**31 else np.int64

    def _check_range(self, indices: np.ndarray, axis: int) -> None:
        # Compiled code further on trusts these.
        if indices.size and not 0 <= indices.min() <= indices.max() < self.shape[axis]:
            raise ValueError(f"The sparse matrix has an entry outside its shape {self.shape}.")


class CompressedRows(_SparseRows):
    """A CSR matrix, given as three arrays that can be sliced."""

    def __init__(
        self, data: Any, indices: Any, indptr: Any, shape: Any, guard: Guard = nullcontext
    ) -> None:
        check_compressed(data, indices, indptr, shape[0])
        super().__init__(shape, data.dtype, indptr[shape[0] :][0], guard)
        self.data, self.indices, self.indptr = data, indices, indptr
        self.portable = getattr(data, "portable", False)
        self.scratch_bytes = sum(getattr(a, "scratch_bytes", 0) for a in (data, indices, indptr))
        step = self.spacing * max(1, BATCH // self.spacing)
        marks = [indptr[i : i + step][:: self.spacing].copy() for i in range(0, shape[0], step)]
        self.marks = np.concatenate([*marks, [self.nnz]]).astype(np.int64)

    def read(self, start: int, stop: int) -> csr_array:
        with self.guard():
            offsets = self.indptr[start : min(stop, self.shape[0]) + 1].astype(np.int64)
            _check_offsets(offsets, self.data.shape[0])
            entries = slice(int(offsets[0]), int(offsets[-1]))
            indices = self.indices[entries]
            self._check_range(indices, 1)
            index = self._index_type(len(indices))
            parts = self.data[entries].astype(self.dtype), indices.astype(index)
        shape = (len(offsets) - 1, self.shape[1])
        chunk = csr_array((*parts, (offsets - offsets[0]).astype(index)), shape=shape)
        chunk.sum_duplicates()
        return chunk

    def read_memory(self, n_rows: int) -> int:
        n_rows = min(n_rows, self.shape[0])
        entry = self.dtype.itemsize + self.indices.dtype.itemsize
        chunk = (getattr(self.data, "chunks", None) or (0,))[0]
        entries = self._most_entries(n_rows)
        return 24 * n_rows + entry * (3 * entries + 4 * chunk)


class ScatteredRows(_SparseRows):
    """Entries in any order. The first read sorts them, a batch at a time, into a scratch file."""

    def __init__(
        self,
        batches: Callable[[], Iterator[Entries]],
        shape: Any,
        dtype: Any,
        nnz: int,
        guard: Guard,
    ) -> None:
        super().__init__(shape, dtype, nnz, guard)
        index = np.int32 if max(self.shape) < 2**31 else np.int64
        self.record = np.dtype([("row", index), ("column", index), ("value", self.dtype)])
        self.batches, self.lock = batches, threading.Lock()
        #: For each batch, its offset in the scratch file and its own marks.
        self.runs: list[tuple[int, np.ndarray]] | None = None

    def _sorted_runs(self) -> list[tuple[int, np.ndarray]]:
        with self.lock, self.guard():
            if self.runs is None:
                self.scratch = Scratch()
                borders = np.arange(0, self.shape[0] + self.spacing, self.spacing)
                runs = [self._spill(batch, borders) for batch in self.batches()]
                self.marks = sum((marks for _, marks in runs), np.zeros_like(borders))
                self.runs = runs
        return self.runs

    def _spill(self, entries: Entries, borders: np.ndarray) -> tuple[int, np.ndarray]:
        self._check_range(entries[0], 0)
        self._check_range(entries[1], 1)
        order = np.argsort((entries[0] // self.spacing).astype(np.uint16), kind="stable")
        records = np.empty(len(order), self.record)
        records["row"], records["column"], records["value"] = (part[order] for part in entries)
        marks = np.searchsorted(records["row"], borders).astype(np.int32)
        return self.scratch.append(records), marks

    def read(self, start: int, stop: int) -> csr_array:
        stop = min(stop, self.shape[0])
        first, last = start // self.spacing, -(-stop // self.spacing)
        pieces = [np.empty(0, self.record)]
        for offset, marks in self._sorted_runs():
            offset += int(marks[first]) * self.record.itemsize
            piece = self.scratch.get(offset, int(marks[last] - marks[first]), self.record)
            pieces.append(piece[(piece["row"] >= start) & (piece["row"] < stop)])
        records = np.concatenate(pieces)
        places = records["row"] - start, records["column"]
        return coo_array((records["value"], places), shape=(stop - start, self.shape[1])).tocsr()

    def read_memory(self, n_rows: int) -> int:
        self._sorted_runs()
        n_rows = min(n_rows, self.shape[0])
        return 8 * n_rows + 4 * self.record.itemsize * self._most_entries(n_rows + self.spacing)


def check_compressed(data: Any, indices: Any, indptr: Any, n_lines: int) -> None:
    """Refuse the three arrays of a CSR or CSC matrix unless they agree."""
    whole = indices.dtype.kind in "iu" and indptr.dtype.kind in "iu"
    if not whole or indptr.shape != (n_lines + 1,) or data.shape != indices.shape:
        raise ValueError("The sparse matrix is corrupt: its arrays do not match its shape.")
    _check_offsets(np.concatenate([indptr[:1], indptr[n_lines:]]).astype(np.int64), data.shape[0])


def _check_offsets(offsets: np.ndarray, n_entries: int) -> None:
    if offsets[0] < 0 or offsets[-1] > n_entries or (np.diff(offsets) < 0).any():
        raise ValueError("The sparse matrix is corrupt: its indptr does not match its entries.")


def stored_sparse(layout: str, parts: Any, shape: Any, guard: Guard) -> Rows:
    """Rows of a matrix whose arrays are `parts[name]`, under the names that SciPy gives them."""
    data = parts["data"]
    if layout == "csr":
        return CompressedRows(data, parts["indices"], parts["indptr"], shape, guard)
    nnz = data.shape[0]
    spans = [slice(start, min(start + BATCH, nnz)) for start in range(0, nnz, BATCH)]
    if layout == "csc":
        check_compressed(data, parts["indices"], parts["indptr"], shape[1])

    def batches() -> Iterator[Entries]:
        if layout == "coo":
            yield from ((parts["row"][span], parts["col"][span], data[span]) for span in spans)
            return
        offsets = parts["indptr"][:].astype(np.int64)
        _check_offsets(offsets, nnz)
        for span in spans:
            columns = np.searchsorted(offsets, np.arange(span.start, span.stop), side="right") - 1
            yield parts["indices"][span], columns, data[span]

    return ScatteredRows(batches, shape, data.dtype, nnz, guard)
