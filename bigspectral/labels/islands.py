"""Gives a cluster to a small group that lies far from the rest before a uniform one is divided.

The cost alone does not: in few dimensions a large cluster is cheap to cut anywhere.
"""

import numpy as np

from bigspectral.labels.count import erase_chance_borders
from bigspectral.labels.criterion import FLOOR
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.division import Division
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.small_graph import from_edges
from bigspectral.numerics.groups import rank_by_size

# Fewer rows than this are outliers, not a group. More are a component of their own if far away.
_LEAST_ROWS, _MOST_ROWS = 3, 50
# An island's rows must reach this many times as far for their neighbours as those beside it.
_FAR = 2.5


def prefer_islands(division: Division) -> Division:
    """The same number of clusters, with islands in place of borders that chance could explain."""
    groups, chance, count = division.groups, division.chance, division.count
    if chance.dimension is None:
        return division
    islands = _find_islands(groups, chance.dimension)
    if islands.max() < 0:
        return division
    is_waiting = np.isin(division.labels, division.waiting)
    labels = erase_chance_borders(division)
    is_own = (np.bincount(labels, islands < 0)[labels] == 0) & ~is_waiting
    free = np.unique(islands[(islands >= 0) & ~is_own])
    n_free = count - len(np.unique(labels[~is_waiting]))
    if not len(free) or not n_free:
        return division
    is_chosen = np.isin(islands, free[:n_free])
    labels = np.where(is_chosen, len(labels) + islands, labels)
    labels = renumber(np.where(is_waiting & ~is_chosen, 2 * len(labels) + labels, labels))
    n_waiting = len(np.unique(labels[is_waiting & ~is_chosen]))
    division = Division(groups, labels, n_waiting, chance, division.rng)
    while division.count < count and len(division.divide(1)):
        pass
    return division


def _find_islands(groups: GroupGraph, dimension: float) -> np.ndarray:
    """Each group's island, numbered from the largest, or −1."""
    graph = groups.graph
    strong = graph.weights * (graph.weights >= FLOOR / 2)
    pieces = from_edges(graph.tails(), graph.indices, strong, graph.masses).components()
    borders = groups.borders(pieces, int(pieces.max()) + 1)
    sizes, gaps = borders.sizes, borders.inner[borders.partners] - borders.inner
    is_island = (borders.cuts == 0) | (gaps > dimension * np.log(_FAR))
    is_island &= (borders.cuts < FLOOR) & (sizes >= _LEAST_ROWS) & (sizes <= _MOST_ROWS)
    return np.where(is_island, rank_by_size(sizes), -1)[pieces]
