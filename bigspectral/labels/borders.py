"""What lies on the border of each cluster."""

from typing import NamedTuple

import numpy as np

from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.kernels import njit


class Densities(NamedTuple):
    """Mean log densities: per node over its rows, and per entry at its edges' sparser ends."""

    nodes: np.ndarray
    entries: np.ndarray


class Borders(NamedTuple):
    """Per cluster. Its ties are the weights between it and each other cluster."""

    sizes: np.ndarray
    #: The sum of its ties, and of their squares.
    cuts: np.ndarray
    squares: np.ndarray
    #: The mean log density inside it, and along its border.
    inner: np.ndarray
    outer: np.ndarray

    @classmethod
    def of(cls, graph: SmallGraph, densities: Densities, labels: np.ndarray, count: int) -> Borders:
        borders = cls._make(np.zeros((5, count)))
        labels = labels.astype(np.int32, copy=False)
        _measure(graph, densities, labels, np.argsort(labels, kind="stable"), borders)
        return borders


@njit(nogil=True, cache=True)
def _measure(
    graph: SmallGraph, densities: Densities, labels: np.ndarray, order: np.ndarray, out: Borders
) -> None:
    indptr, indices, weights, masses = graph
    sizes, cuts, squares, inner, outer = out
    ties, sums, touched = np.zeros_like(sizes), np.zeros_like(sizes), np.empty_like(labels)
    entry_densities, n_touched = densities.entries, 0
    for place, node in enumerate(order):
        own = labels[node]
        sizes[own] += masses[node]
        inner[own] += masses[node] * densities.nodes[node]
        for entry in range(indptr[node], indptr[node + 1]):
            other = labels[indices[entry]]
            if other != own:
                if ties[other] == 0:
                    touched[n_touched], n_touched = other, n_touched + 1
                ties[other] += weights[entry]
                sums[other] += weights[entry] * entry_densities[entry]
        if place + 1 < len(order) and labels[order[place + 1]] == own:
            continue
        for other in touched[:n_touched]:
            tie = ties[other]
            cuts[own], squares[own] = cuts[own] + tie, squares[own] + tie * tie
            outer[own] += sums[other]
            ties[other] = sums[other] = 0.0
        inner[own], outer[own] = inner[own] / sizes[own], outer[own] / max(cuts[own], 1e-300)
        n_touched = 0
