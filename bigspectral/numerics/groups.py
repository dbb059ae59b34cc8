"""Rows by integer group: sums, counting sort and numbering."""

import numpy as np

from bigspectral.numerics.kernels import njit

_FACTORS = np.array([0, 1], np.float32)


def group_sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Per group, the float64 sum of the rows of a 2-D array. Group −1 is left out."""
    sums = np.zeros((n_groups, values.shape[1]))
    _add_rows(np.ascontiguousarray(values), groups.astype(np.int32, copy=False), sums)
    return sums


@njit(nogil=True, cache=True)
def _add_rows(values: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(groups)):
        group = groups[i]
        if group >= 0:
            for j in range(values.shape[1]):
                sums[group, j] += values[i, j]


def offsets(counts: np.ndarray | list[int]) -> np.ndarray:
    """Where each of several consecutive runs starts, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """So many consecutive numbers from each first one, end to end.

    >>> ranges(np.array([7, 0, 3]), np.array([2, 0, 3])).tolist()
    [7, 8, 3, 4, 5]
    """
    starts = offsets(sizes)
    return np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])


def sort_by_group(groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that sorts rows by group, and each group's offset in it."""
    # NumPy's stable sort is a radix sort for 16-bit keys.
    keys = groups.astype(np.uint16) if n_groups <= 1 << 16 else groups
    return np.argsort(keys, kind="stable"), offsets(np.bincount(groups, minlength=n_groups))


def number_in_order(groups: np.ndarray) -> np.ndarray:
    """Groups from 0 up, numbered again in the order in which they first occur."""
    firsts = np.full(groups.max(initial=0) + 1, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    numbers = np.cumsum(np.bincount(firsts) > 0, dtype=np.int32) - np.int32(1)
    return numbers[firsts[groups]]


def rank_by_size(sizes: np.ndarray) -> np.ndarray:
    """New numbers for groups of these sizes: 0 for the largest, and ties in their present order."""
    return np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)


def largest_per_key(keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each key that occurs, in ascending order, the place at which its size is largest."""
    order = np.lexsort((-sizes, keys))
    return order[np.flatnonzero(np.diff(keys[order], prepend=-1))]


@njit(forceinline=True, _nrt=False)
def one_if(is_true: bool) -> np.float32:
    """Looked up, because the compiler would turn a product with a truth value into a branch."""
    return _FACTORS[np.uint8(is_true)]


@njit(forceinline=True)
def find_root(parents: np.ndarray, node: int) -> int:
    """The root of a node's tree in a union-find forest, halving the path to it on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@njit(nogil=True, cache=True)
def number_trees(parents: np.ndarray) -> int:
    """Replace a forest, in which no parent follows its child, by consecutive tree numbers."""
    count = 0
    for row in range(len(parents)):
        if parents[row] == row:
            parents[row] = count
            count += 1
        else:
            parents[row] = parents[parents[row]]
    return count
