"""Neighbour lists under construction: a sorted row of int64 keys per query.

A key is a squared distance's float32 bits above a row number. Keys order as their distances do,
ties break by row number, and inserting one needs no branch.
"""

from collections.abc import Callable

import numpy as np

from bigspectral.blocks import Blocks, Engine
from bigspectral.numerics.kernels import njit

#: Infinitely far, with row number −1.
EMPTY = 0x7F800000FFFFFFFF


def empty_keys(n_rows: int, k: int) -> np.ndarray:
    return np.full((n_rows, k), EMPTY, np.int64)


def to_keys(found: np.ndarray, squares: np.ndarray) -> np.ndarray:
    bits = squares.astype(np.float32).view(np.int32).astype(np.int64)
    return bits << 32 | found.astype(np.uint32)


def found_of(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.int32)


def squares_of(keys: np.ndarray) -> np.ndarray:
    return (keys >> 32).astype(np.int32).view(np.float32)


def look_up(
    engine: Engine, take: Callable, blocks: Blocks, bounds: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """What `take(block, rows)` gives for a few row numbers."""
    distinct, places = np.unique(numbers, return_inverse=True)
    parts = np.split(distinct, np.searchsorted(distinct, bounds[1:-1]))
    local = [part - start for part, start in zip(parts, bounds, strict=False)]
    return np.concatenate(engine.collect(take, blocks, local))[places]


@njit(forceinline=True)
def make_key(square: float, number: int) -> np.int64:
    return np.int64(np.float32(square).view(np.int32)) << 32 | np.int64(number)


@njit(forceinline=True)
def square_of(key: int) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@njit(forceinline=True, _nrt=False)
def insert(keys: np.ndarray, row: int, key: int) -> None:
    """Put the key in its place in the row, dropping the largest."""
    for place in range(keys.shape[1]):
        held = keys[row, place]
        keys[row, place] = min(held, key)
        key = max(held, key)


@njit(forceinline=True, _nrt=False)
def offer(keys: np.ndarray, row: int, key: int) -> None:
    """`insert`, unless the row already lists that number."""
    if key < keys[row, keys.shape[1] - 1]:
        is_new = True
        for place in range(keys.shape[1]):
            is_new &= np.int32(keys[row, place]) != np.int32(key)
        if is_new:
            insert(keys, row, key)


@njit(nogil=True, cache=True, _nrt=False)
def offer_all(keys: np.ndarray, rows: np.ndarray, offered: np.ndarray) -> None:
    for at in range(len(rows)):
        offer(keys, np.uint32(rows[at]), offered[at])
