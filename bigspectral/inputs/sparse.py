"""Rows of sparse matrices, in memory or in files."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from bigspectral.blocks.scratch import Scratch
from bigspectral.inputs.binary import RawArray
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import check_size
from bigspectral.inputs.values import float_type, number_type

#: Rows, columns and values of some entries.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]

#: Entries handled at a time.
BATCH = 1 << 19
#: Where the entries lie is remembered for about this many stretches of rows, however many rows.
_STRETCHES = 4096
_LACKS_CHUNK = "The sparse matrix lacks a chunk of its indices or its indptr."


class CompressedRows(Rows):
    """A CSR matrix, given as three arrays that can be sliced, and are masked where absent."""

    def __init__(self, data: Any, indices: Any, indptr: Any, shape: Any) -> None:
        n, d = self.shape = int(shape[0]), int(shape[1])
        whole = indices.dtype.kind in "iu" and indptr.dtype.kind in "iu"
        if not whole or indptr.shape != (n + 1,) or data.shape != indices.shape:
            raise ValueError("The sparse matrix is corrupt: its arrays do not match its shape.")
        self.data, self.indices, self.indptr = data, indices, indptr
        if np.ma.is_masked(total := indptr[n:]) and data.shape[0]:
            raise ValueError(_LACKS_CHUNK)
        self.dtype, self.nnz = number_type(data.dtype), int(np.asarray(total)[0])
        self.scratch_bytes = sum(getattr(a, "scratch_bytes", 0) for a in (data, indices))
        self.spacing = max(1, -(-n // _STRETCHES))
        step = self.spacing * max(1, BATCH // self.spacing)
        marks = [indptr[i : i + step][:: self.spacing].copy() for i in range(0, n, step)]
        #: Entries before each stretch of `spacing` rows, and then their total.
        self.marks = self._checked(np.concatenate([*marks, [self.nnz]]))

    def _checked(self, offsets: np.ndarray) -> np.ndarray:
        offsets = np.asarray(offsets, np.int64)
        if offsets[0] < 0 or offsets[-1] > self.data.shape[0] or (np.diff(offsets) < 0).any():
            raise ValueError("The sparse matrix is corrupt: its indptr does not match its entries.")
        return offsets

    def read(self, start: int, stop: int) -> csr_array:
        indptr = self.indptr[start : min(stop, self.shape[0]) + 1]
        offsets = self._checked(indptr)
        entries = slice(int(offsets[0]), int(offsets[-1]))
        data, indices = self.data[entries], self.indices[entries]
        _check_range(np.asarray(indices), self.shape[1])
        if np.ma.is_masked(data):
            data = data.astype(float_type(self.dtype)).filled(np.nan)
        else:
            data = np.array(data, self.dtype)
        index = np.int32 if len(indices) < 2**31 else np.int64
        parts = data, np.array(indices, index), (offsets - offsets[0]).astype(index)
        chunk = csr_array(parts, shape=(len(offsets) - 1, self.shape[1]))
        chunk.sum_duplicates()
        # Zarr leaves out a chunk of zeros, but honest zeros would not put two entries in one place.
        if chunk.nnz < len(indices) and (np.ma.is_masked(indices) or np.ma.is_masked(indptr)):
            raise ValueError(_LACKS_CHUNK)
        return chunk

    def read_memory(self, n_rows: int) -> int:
        n_rows = min(n_rows, self.shape[0])
        span = min(-(-n_rows // self.spacing) + 1, len(self.marks) - 1)
        crowded = np.max(self.marks[span:] - self.marks[: len(self.marks) - span])
        entries = min(int(crowded), n_rows * self.shape[1])
        chunk = (getattr(self.data, "chunks", None) or (0,))[0]
        entry = self.dtype.itemsize + self.indices.dtype.itemsize
        return 24 * n_rows + entry * (3 * entries + 4 * chunk)


def _check_range(indices: np.ndarray, size: int) -> None:
    # Compiled code further on trusts these.
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise ValueError("The sparse matrix has an entry outside its shape.")


def transposed_entries(rows: Rows) -> Iterator[Entries]:
    for start, chunk in rows.pieces():
        part = coo_array(chunk)
        yield part.col, part.row + start, part.data


def mirrored_entries(rows: Rows, first_column: int = 0) -> Iterator[Entries]:
    """The entries, moved to start at `first_column`, and their images across the diagonal."""
    for columns, lines, values in transposed_entries(rows):
        columns = columns + np.int64(first_column)
        off = lines != columns
        yield lines, columns, values
        yield columns[off], lines[off], values[off]


def sorted_rows(batches: Iterable[Entries], shape: Any, dtype: Any) -> CompressedRows:
    """Entries in any order, sorted on disk into a CSR matrix. Repeats add up."""
    n, d = check_size((int(shape[0]), int(shape[1])))
    dtype = number_type(dtype)
    data, indices, indptr = Scratch(), Scratch(), Scratch()
    indptr.append(np.zeros(1, np.int64))
    for chunk in _sorted_chunks(batches, n, d, dtype):
        indptr.append(chunk.indptr[1:] + np.int64(indices.size // 4))
        data.append(chunk.data)
        indices.append(chunk.indices.astype(np.int32, copy=False))
    nnz = (indices.size // 4,)
    return CompressedRows(
        RawArray(data.open, 0, nnz, dtype),
        RawArray(indices.open, 0, nnz, np.dtype(np.int32)),
        RawArray(indptr.open, 0, (n + 1,), np.dtype(np.int64)),
        (n, d),
    )


def _sorted_chunks(
    batches: Iterable[Entries], n: int, d: int, dtype: np.dtype
) -> Iterator[csr_array]:
    """Sort each batch by stretch of rows, and then join the batches a few stretches at a time."""
    record = np.dtype([("row", np.int32), ("column", np.int32), ("value", dtype)])
    shift = (max(n - 1, 0) // _STRETCHES).bit_length()
    borders = np.append(np.arange(0, n, 1 << shift), n)
    scratch, runs = Scratch(), []
    for entries in batches:
        _check_range(entries[0], n)
        _check_range(entries[1], d)
        records = np.empty(len(entries[0]), record)
        records["row"], records["column"], records["value"] = entries
        stretches = (records["row"] >> shift).astype(np.uint16)
        offset = scratch.append(records.take(np.argsort(stretches, kind="stable")))
        sizes = np.bincount(stretches, minlength=len(borders) - 1)
        runs.append((offset, np.append(0, sizes.cumsum()).astype(np.int32)))

    def pieces(first: int, last: int) -> Iterator[Entries]:
        for offset, at in runs:
            offset += int(at[first]) * record.itemsize
            piece = scratch.get(offset, at[last] - at[first], record)
            yield piece["row"] - int(borders[first]), piece["column"], piece["value"]

    loads = sum((marks for _, marks in runs), borders)
    full = np.flatnonzero(np.diff(loads // (2 * BATCH)))
    cuts = np.unique([0, *full, *full + 1, len(borders) - 1])
    for first, last in zip(cuts[:-1], cuts[1:], strict=True):
        size = int(borders[last] - borders[first])
        if 1 < size < n and loads[last] - loads[first] > 4 * BATCH + size:
            # A stretch of hubs is too large to hold, so it is sorted in the same way.
            yield from _sorted_chunks(pieces(first, last), size, d, dtype)
        elif runs:
            rows, columns, values = map(np.concatenate, zip(*pieces(first, last), strict=True))
            yield csr_array((values, (rows, columns)), (size, d))
        else:
            yield csr_array((size, d), dtype=dtype)


def stored_sparse(layout: str, parts: Any, shape: Any) -> Rows:
    """Rows of a matrix whose arrays are `parts[name]`, under the names that SciPy gives them."""
    data = parts["data"]
    if layout == "coo":
        spans = (slice(start, start + BATCH) for start in range(0, data.shape[0], BATCH))
        batches = ((parts["row"][span], parts["col"][span], data[span]) for span in spans)
        return sorted_rows(batches, shape, data.dtype)
    if layout == "csr":
        return CompressedRows(data, parts["indices"], parts["indptr"], shape)
    columns = CompressedRows(data, parts["indices"], parts["indptr"], shape[::-1])
    return sorted_rows(transposed_entries(columns), shape, data.dtype)
