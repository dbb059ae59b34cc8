"""What a partition costs, and the moves of single nodes that lower that cost.

A cluster of mass m, out of M in all, whose border edges weigh `cut` costs

    m · [log φ + β · log m],   φ = (cut + floor) / (m · (1 − m/M)) + slack.

The first term rewards each row for the thinness of its own cluster's border, so a large clean
cluster is dear to split. The second is the negative entropy of the sizes, with weight β.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from bigspectral.blocks import Block
from bigspectral.graph.blocked import entry_rows, size_of

_SWEEPS = 12


class Objective(NamedTuple):
    """The constants of the cost."""

    #: β.
    balance: float
    floor: float
    slack: float
    #: A cluster under this mass pays a penalty of up to M.
    least: float
    #: M.
    total: float


@dataclass(frozen=True)
class Partition:
    """A label per node, and each cluster's mass and cut."""

    labels: np.ndarray
    sizes: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, graph: Block, labels: np.ndarray, count: int) -> "Partition":
        sizes = np.bincount(labels, graph["mass"], count)
        return cls(labels, sizes, border_weights(graph, labels, count))

    def relabelled(self, labels: np.ndarray) -> "Partition":
        """The same clusters on another level of the graph, free to be changed in place."""
        return Partition(labels, self.sizes.copy(), self.cuts.copy())

    def cost(self, objective: Objective) -> float:
        return total_cost(self.sizes, self.cuts, objective)


def border_weights(graph: Block, labels: np.ndarray, count: int) -> np.ndarray:
    """Per cluster, the weight of the block's edges that leave it. `labels` covers the halo too."""
    sources = entry_rows(graph, labels[: size_of(graph)])
    crossing = np.flatnonzero(sources != labels.take(graph["indices"]))
    return np.bincount(sources[crossing], graph["weights"][crossing], count).astype(np.float64)


def improve(graph: Block, partition: Partition, objective: Objective) -> Partition:
    """Move the block's own nodes, in place, while that lowers the cost. No cluster is emptied."""
    count = len(partition.sizes)
    move_nodes(
        (graph["indptr"], graph["indices"], graph["weights"], graph["mass"]),
        (partition.labels, partition.sizes, partition.cuts),
        objective,
        (np.ones(len(partition.labels), np.bool_), np.zeros(count), np.empty(count, np.int32)),
    )
    return partition


@njit(nogil=True, cache=True, error_model="numpy")
def cluster_cost(size: float, cut: float, objective: Objective) -> float:
    spread = size * max(1 - size / objective.total, 1e-12)
    log_conductance = np.log((max(cut, 0.0) + objective.floor) / spread + objective.slack)
    shortfall = objective.total * max(1 - size / objective.least, 0.0)
    return size * (log_conductance + objective.balance * np.log(size)) + shortfall


@njit(nogil=True, cache=True)
def total_cost(sizes: np.ndarray, cuts: np.ndarray, objective: Objective) -> float:
    total = 0.0
    for cluster in range(len(sizes)):
        total += cluster_cost(sizes[cluster], cuts[cluster], objective)
    return total


@njit(nogil=True, cache=True, error_model="numpy")
def move_nodes(graph: tuple, partition: tuple, objective: Objective, scratch: tuple) -> None:
    """Visit the pending nodes, and again those whose neighbours move."""
    indptr, indices, weights, mass = graph
    labels, sizes, cuts = partition
    pending, pulls, touched = scratch
    for _ in range(_SWEEPS):
        settled = True
        for node in range(len(mass)):
            if not pending[node]:
                continue
            pending[node] = False
            own, m = labels[node], mass[node]
            inside = degree = 0.0
            n_touched = 0
            for entry in range(indptr[node], indptr[node + 1]):
                if indices[entry] == node or weights[entry] == 0:
                    continue
                other = labels[indices[entry]]
                degree += weights[entry]
                if other == own:
                    inside += weights[entry]
                else:
                    if pulls[other] == 0:
                        touched[n_touched] = other
                        n_touched += 1
                    pulls[other] += weights[entry]
            if n_touched == 0:
                continue
            left = cuts[own] + 2 * inside - degree
            best, best_cut = own, 0.0
            # The margin keeps rounding from moving a node back and forth.
            lowest = cluster_cost(sizes[own], cuts[own], objective) - 1e-6 * m
            lowest -= cluster_cost(sizes[own] - m, left, objective)
            for place in range(n_touched):
                other = touched[place]
                joined = cuts[other] + degree - 2 * pulls[other]
                pulls[other] = 0
                rise = cluster_cost(sizes[other] + m, joined, objective)
                rise -= cluster_cost(sizes[other], cuts[other], objective)
                if rise < lowest:
                    best, best_cut, lowest = other, joined, rise
            if best != own and sizes[own] - m > 1e-9 * objective.total:
                labels[node], cuts[own], cuts[best] = best, left, best_cut
                sizes[own] -= m
                sizes[best] += m
                settled = False
                for entry in range(indptr[node], indptr[node + 1]):
                    pending[indices[entry]] = True
        if settled:
            break
