"""Gives a cluster to a small, distinct group before a large, uniform one is divided.

The cost alone does not: in few dimensions a large cluster is cheap to cut anywhere.
"""

import numpy as np

from bigspectral.labels.count import erase_chance_borders, real_borders_ahead
from bigspectral.labels.division import Division
from bigspectral.labels.small_graph import from_edges
from bigspectral.numerics.groups import rank_by_size

# Fewer rows than this are outliers, not a group. More are a component of their own if far away.
_LEAST_ROWS, _MOST_ROWS = 3, 50
# An island's rows must reach this many times as far for their neighbours as those beside it, or
# the log density must fall by the second at the shore of one far under the mean cluster's size.
# Only edges under the third lead out of it.
_FAR, _DEEP, _WEAK = 2.5, 1.2, 0.15
# Among more clusters than this, one border matters little and looking ahead costs much.
_FEW_CLUSTERS = 50


def prefer_real_borders(division: Division) -> Division:
    """If chance could explain a border, look further along the path for real ones in its place."""
    count, n_waiting = division.count, len(division.waiting)
    if count > _FEW_CLUSTERS or division.chance.is_ragged or division.evidence().margins.min() > 0:
        return division
    n_real = int(erase_chance_borders(division).max()) + 1 - n_waiting
    is_waiting = np.isin(division.labels, division.waiting)
    labels = real_borders_ahead(_filled(division, division.labels, is_waiting))
    is_better = n_real < labels.max() + 1 - n_waiting <= count
    return _filled(division, labels, is_waiting) if is_better else division


def prefer_islands(division: Division) -> Division:
    """The same number of clusters, with islands in place of borders that chance could explain."""
    count, islands = division.count, _find_islands(division)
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
    return _filled(division, labels, is_waiting & ~is_chosen)


def _filled(division: Division, labels: np.ndarray, is_waiting: np.ndarray) -> Division:
    """These clusters, divided until they are as many as the division's."""
    filled = division.relabelled(labels, is_waiting)
    while filled.count < division.count and len(filled.divide(1)):
        pass
    filled.admit_strays(division.count)
    return filled


def _find_islands(division: Division) -> np.ndarray:
    """Each group's island, numbered from the largest, or −1. Strays are islands too."""
    groups, dimension = division.groups, division.chance.dimension
    graph, is_stray = groups.graph, np.isin(division.labels, division.waiting)
    is_strong = (graph.weights >= _WEAK) | is_stray[graph.indices]
    strong = from_edges(graph.tails(), graph.indices, graph.weights * is_strong, graph.masses)
    pieces = strong.components()
    borders = groups.borders(pieces, int(pieces.max()) + 1)
    sizes, gaps = np.bincount(pieces, groups.rows), borders.inner[borders.partners] - borders.inner
    falls = np.where(borders.cuts > 0, borders.inner - borders.outer, 0)
    is_island = gaps > (dimension or np.inf) * np.log(_FAR)
    is_island |= (falls > _DEEP) & (10 * sizes * division.count < sizes.sum())
    is_island &= (borders.cuts < 2 * _WEAK) & (sizes >= _LEAST_ROWS) & (sizes <= _MOST_ROWS)
    return np.where(is_island[pieces] | is_stray, rank_by_size(sizes)[pieces], -1)
