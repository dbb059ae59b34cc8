"""Rows of a Dask array."""

import threading
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.optimization import cull
from scipy.sparse import csr_array, issparse

from bigspectral.inputs.dense import Axes, GridRows
from bigspectral.inputs.rows import Chunk, stack
from bigspectral.inputs.values import Packing, decode, decoded_type


def _scheduler() -> Any:
    """The cluster if there is one. Otherwise the calling thread, since callers bring their own."""
    return get_scheduler() or dask.get


class DaskRows(GridRows):
    """A Dask array, reshaped to two dimensions with whole rows in each block."""

    def __init__(self, array: da.Array, axes: Axes = None, packing: Packing | None = None) -> None:
        self.dtype = decoded_type(array.dtype, packing, np.ma.isMaskedArray(array._meta))
        if np.isnan(array.shape).any():
            with dask.config.set(scheduler=_scheduler()):
                array = array.copy().compute_chunk_sizes()
        super().__init__(tuple(int(size) for size in array.shape), axes)
        self.lock = threading.Lock()
        self.graph: dict | None = None
        if 0 in self.shape:
            return
        sparse = issparse(array._meta)
        if axes:
            array = da.moveaxis(array, axes, range(-len(axes), 0))
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        line = self.shape[0] // array.shape[0]
        sizes = tuple(size * line for size in array.chunks[0])
        self.array = array.map_blocks(
            partial(_as_rows, width=self.shape[1], dtype=self.dtype, packing=packing),
            token="rows",
            chunks=(sizes, (self.shape[1],)),
            drop_axis=range(2, array.ndim),
            meta=csr_array((0, 0), dtype=self.dtype) if sparse else np.empty((0, 0), self.dtype),
        )
        self.borders = np.cumsum([0, *sizes])
        self.chunk_rows = int(max(sizes))
        self.block_bytes = self.chunk_rows * self.row_bytes
        if sparse:
            counts = [dask.delayed(_count)(block) for block in self.array.to_delayed().ravel()]
            entries = dask.compute(*counts, scheduler=_scheduler())
            self.nnz = sum(entries)
            self.block_bytes = max(entries) * (self.dtype.itemsize + 8) + 8 * self.chunk_rows

    def read(self, start: int, stop: int) -> Chunk:
        stop = min(stop, self.shape[0])
        with self.lock:
            # Optimised once: slicing the array for each read would walk all of its chunks.
            if self.graph is None:
                self.graph = dict(dask.optimize(self.array)[0].__dask_graph__())
        first = min(int(np.searchsorted(self.borders, start, "right")), len(self.borders) - 1) - 1
        last = max(int(np.searchsorted(self.borders, stop)), first + 1)
        keys = [(self.array.name, block, 0) for block in range(first, last)]
        blocks = _scheduler()(cull(self.graph, keys)[0], keys)
        starts = self.borders[first:last]
        return stack([b[max(start - s, 0) : stop - s] for b, s in zip(blocks, starts, strict=True)])

    def read_memory(self, n_rows: int) -> int:
        # The blocks and their concatenation, and room for the steps that compute one block.
        blocks = -(-min(n_rows, self.shape[0]) // self.chunk_rows)
        return (2 * blocks + 2) * self.block_bytes

    def lazy(self, start: int, stop: int) -> da.Array:
        return self.array[start:stop]


def _as_rows(block: Any, width: int, dtype: np.dtype, packing: Packing | None) -> Chunk:
    if issparse(block):
        rows = csr_array(block, dtype=dtype, copy=True)
        rows.sum_duplicates()
        return rows
    return decode(block, dtype, packing).reshape(-1, width)


def _count(block: csr_array) -> int:
    return block.nnz
