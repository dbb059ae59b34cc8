"""What every reader promises."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, issparse


def dense(chunk):
    return chunk.toarray() if issparse(chunk) else chunk


def everything(rows):
    return dense(rows.read(0, rows.shape[0]))


def assert_reads(rows, expected):
    """Whole, in pieces from several threads, by index and through a pickled window."""
    n = len(expected)
    assert rows.shape == expected.shape
    starts = range(0, n, 7)[::-1]
    with ThreadPoolExecutor(3) as pool:
        chunks = list(pool.map(lambda start: rows.read(start, min(start + 7, n)), starts))
    for start, chunk in zip(starts, chunks, strict=True):
        assert type(chunk) is (np.ndarray if rows.nnz is None else csr_array)
        assert chunk.dtype == rows.dtype and chunk.dtype.isnative
        assert_array_equal(dense(chunk), expected[start : start + 7])
    assert_array_equal(everything(rows), expected)
    indices = np.array([n - 1, 0, n // 2, 0])
    assert_array_equal(dense(rows.take(indices)), expected[indices])
    window = pickle.loads(pickle.dumps(rows.window(1, n - 1)))
    assert_array_equal(everything(window), expected[1:-1])
    assert rows.read_memory(n) >= n * rows.row_bytes


def idx_bytes(array):
    """An IDX file of unsigned bytes."""
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
