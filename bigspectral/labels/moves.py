"""Moves single nodes to a neighbouring cluster while that lowers the cost."""

from typing import NamedTuple

import numpy as np

from bigspectral.labels.criterion import Criterion, Partition, border_cost, negentropy, size_cost
from bigspectral.labels.small_graph import SmallGraph, entries_of
from bigspectral.numerics.groups import one_if
from bigspectral.numerics.kernels import njit

# A bound on the time. Later sweeps visit only the neighbours of nodes that moved.
_SWEEPS = 8
# A cluster that pulls a node less than this share of its own cluster's pull is passed over.
_WEAK_PULL = 0.25


class Moves(NamedTuple):
    """Working arrays: per node whether to visit it, and per cluster whether nodes may join it."""

    is_pending: np.ndarray
    is_open: np.ndarray
    #: Per cluster, zero between uses; and the clusters at which it is not.
    pulls: np.ndarray
    touched: np.ndarray

    @classmethod
    def of(cls, n_nodes: int, count: int, is_open: bool) -> Moves:
        per_cluster = np.full(count, is_open), np.zeros(count), np.zeros(count, np.int32)
        return cls(np.ones(n_nodes, np.bool_), *per_cluster)


def improve(graph: SmallGraph, partition: Partition, criterion: Criterion) -> None:
    """Move any of the graph's nodes, in place. Labels past them, of a halo, stay."""
    moves = Moves.of(len(partition.labels), len(partition.sizes), True)
    move_nodes(graph, partition, criterion, np.arange(graph.n_nodes, dtype=np.int32), moves)


@njit(nogil=True, cache=True, error_model="numpy")
def _cost(size: float, cut: float, slope: float, criterion: Criterion) -> float:
    """The cut stands in for the tie, and the prior is linear, so no other cluster matters."""
    return border_cost(size, cut, max(cut, 0.0), criterion) + slope * negentropy(size, criterion)


@njit(forceinline=True, _nrt=False)
def _weigh_edges(
    graph: SmallGraph, labels: np.ndarray, is_open: np.ndarray, node: int
) -> tuple[float, float, float]:
    """A node's weight to its own cluster, to the other open ones, and in all. It has no branch."""
    inside, outside, degree, own = 0.0, 0.0, 0.0, labels[node]
    for entry in entries_of(graph.indptr, node):
        other = np.uint32(graph.indices[entry])
        cluster, weight = labels[other], graph.weights[entry] * one_if(other != node)
        degree += weight
        inside += weight * one_if(cluster == own)
        outside += weight * one_if((cluster != own) & is_open[np.uint32(cluster)])
    return inside, outside, degree


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def move_nodes(
    graph: SmallGraph, partition: Partition, criterion: Criterion, nodes: np.ndarray, moves: Moves
) -> None:
    """Keeps the sizes and cuts up to date, but not the ties. No cluster is emptied."""
    indptr, indices, weights, masses = graph
    labels, sizes, cuts, _ = partition
    is_pending, is_open, pulls, touched = moves
    slope = (size_cost(1e-6, criterion) - size_cost(0.0, criterion)) / 1e-6
    for _ in range(_SWEEPS):
        is_settled = True
        for node in nodes:
            if not is_pending[node]:
                continue
            is_pending[node] = False
            own, mass = labels[node], masses[node]
            inside, outside, degree = _weigh_edges(graph, labels, is_open, node)
            if outside == 0 or outside < _WEAK_PULL * inside:
                continue
            n_touched = 0
            for entry in entries_of(indptr, node):
                cluster, weight = np.uint32(labels[np.uint32(indices[entry])]), weights[entry]
                if (cluster != own) & is_open[cluster] & (weight > 0):
                    if pulls[cluster] == 0:
                        touched[n_touched] = cluster
                        n_touched += 1
                    pulls[cluster] += weight
            best, best_cut, lowest = own, 0.0, np.inf
            for place in range(n_touched):
                cluster = touched[place]
                pull, pulls[cluster] = pulls[cluster], 0.0
                if pull >= _WEAK_PULL * inside:
                    joined = cuts[cluster] + degree - 2 * pull
                    rise = _cost(sizes[cluster] + mass, joined, slope, criterion)
                    rise -= _cost(sizes[cluster], cuts[cluster], slope, criterion)
                    if rise < lowest:
                        best, best_cut, lowest = cluster, joined, rise
            if best == own or sizes[own] - mass < 1e-3:
                continue
            left = cuts[own] + 2 * inside - degree
            fall = _cost(sizes[own], cuts[own], slope, criterion)
            fall -= _cost(sizes[own] - mass, left, slope, criterion)
            # The margin keeps rounding from moving a node back and forth.
            if lowest < fall - 1e-12:
                labels[node], cuts[own], cuts[best] = best, left, best_cut
                sizes[own] -= mass
                sizes[best] += mass
                is_settled = False
                for entry in entries_of(indptr, node):
                    is_pending[np.uint32(indices[entry])] = True
        if is_settled:
            break
