"""Labelled data in Zarr: a group of rows `X` and true labels `y`."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bigspectral.outputs.atomic import replacing

#: Given the first row and the one after the last, their values and their labels.
MakeBlock = Callable[[int, int], tuple[np.ndarray, np.ndarray]]

# Large enough to compress well, and small beside any memory limit.
_CHUNK_BYTES = 4 << 20


def write_blocks(path: str | os.PathLike, n_rows: int, make_block: MakeBlock) -> Path:
    """Write a chunk at a time, on threads. The store appears only once it is complete."""
    import zarr

    if n_rows < 1:
        raise ValueError(f"n_rows must be at least 1; got {n_rows}.")
    path = Path(path)
    if path.exists():
        raise ValueError(f"{path} already exists. Remove it or choose another name.")
    row = make_block(0, 1)[0]
    step = min(n_rows, 2 ** int(math.log2(max(_CHUNK_BYTES // row.nbytes, 1))))
    with replacing(path) as draft:
        group = zarr.create_group(draft)
        shape, chunks = (n_rows, *row.shape[1:]), (step, *row.shape[1:])
        X = group.create_array("X", shape=shape, chunks=chunks, dtype=row.dtype)
        y = group.create_array("y", shape=(n_rows,), chunks=(step,), dtype=np.int32)

        def write(start: int) -> None:
            stop = min(start + step, n_rows)
            X[start:stop], y[start:stop] = make_block(start, stop)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
            list(pool.map(write, range(0, n_rows, step)))
    return path


def write_labelled(path: str | os.PathLike, X: np.ndarray, y: np.ndarray) -> Path:
    """Write rows and their whole-number labels in the layout that the generators use."""
    if len(X) != len(y):
        raise ValueError(f"There are {len(y):,} labels for {len(X):,} rows.")
    return write_blocks(path, len(X), lambda start, stop: (X[start:stop], y[start:stop]))


def read_truth(path: str | os.PathLike) -> np.ndarray:
    """The true labels of a data set written here."""
    import zarr

    return np.asarray(zarr.open_array(os.fspath(path), path="y", mode="r")[:])
