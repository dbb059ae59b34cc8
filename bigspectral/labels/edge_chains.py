"""Each branch's edges as a linked list, which a merge joins and the next scan compacts."""

from typing import NamedTuple

import numpy as np

from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.groups import find_root
from bigspectral.numerics.kernels import njit


class Chains(NamedTuple):
    """Of a graph's n nodes, and of the branches from n on that merging them makes."""

    #: Per branch, its first entry or −1, and its last since it was compacted.
    first: np.ndarray
    last: np.ndarray
    #: Per entry: the next one or −1, the branch that it leads to, and a line of values to add up.
    following: np.ndarray
    targets: np.ndarray
    sums: np.ndarray
    #: Per branch: the one that it has become part of, and its entry in the list being scanned.
    parents: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, graph: SmallGraph, sums: np.ndarray) -> Chains:
        n, indptr = graph.n_nodes, graph.indptr
        has_edges = indptr[1:] > indptr[:-1]
        following = np.arange(1, indptr[-1] + 1, dtype=np.int32)
        following[indptr[1:][has_edges] - 1] = -1
        first, last, places = np.full((3, 2 * n), -1, np.int32)
        first[:n] = np.where(has_edges, indptr[:-1], -1)
        parents = np.arange(2 * n, dtype=np.int32)
        return cls(first, last, following, graph.indices.copy(), sums, parents, places)


@njit(forceinline=True, _nrt=False)
def compact(chains: Chains, branch: int) -> int:
    """Leave one entry for each neighbour, and return how many there were.

    The caller walks the list next, and resets `places` to −1 at each of its targets.
    """
    first, last, following, targets, sums, parents, places = chains
    entry, tail, length = first[branch], -1, 0
    first[branch] = -1
    while entry >= 0:
        at = np.uint32(entry)
        # Nearly every target is a root or a root's child, which then takes no branch to tell.
        other = np.uint32(parents[np.uint32(targets[at])])
        if parents[other] != other:
            other = np.uint32(find_root(parents, np.int64(other)))
        earlier = places[other]
        if earlier >= 0:
            for column in range(sums.shape[1]):
                sums[earlier, column] += sums[at, column]
        elif other != branch:
            places[other], targets[at] = entry, other
            if tail < 0:
                first[branch] = entry
            else:
                following[np.uint32(tail)] = entry
            tail = entry
        entry = following[at]
        length += 1
    if tail >= 0:
        following[tail], last[branch] = -1, tail
    return length


@njit(forceinline=True, _nrt=False)
def join(chains: Chains, branch: int, other: int, made: int) -> None:
    """Make a new branch of two. The first must have been compacted since it last changed."""
    chains.parents[branch] = chains.parents[other] = made
    chains.first[made], chains.last[made] = chains.first[branch], chains.last[other]
    chains.following[chains.last[branch]] = chains.first[other]
    chains.first[branch] = chains.first[other] = -1
