"""Follows the path of partitions to a given count, or to the one with the most evidence."""

import numpy as np

from bigspectral.labels.count import settle, sweep
from bigspectral.labels.criterion import FLOOR
from bigspectral.labels.cutting import FINER, GROUP_ROWS, GROUPS, Cutter, Grouping
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.distinct import prefer_islands, prefer_real_borders
from bigspectral.labels.division import LEAST_GROUPS, Division
from bigspectral.numerics.seeds import generator


def _start(cutter: Cutter, grouping: Grouping, n_solid: int, limit: int) -> Division:
    """The components; among many groups, which are slow to divide, the linkage's branches."""
    components, n_components = grouping.components, len(cutter.components.masses)
    labels, size = components, len(components) - n_components + 1
    if size > GROUPS and (more := min(size // 40, limit - n_solid)) > 0:
        branches = np.empty(len(labels), int)
        branches[grouping.of_nodes] = grouping.level.linkage.branches(n_components + more)
        labels = renumber(np.where(components < n_solid, branches, branches.max() + components))
    rng = generator(cutter.seed, "cut")
    return Division(grouping.groups, labels, n_components - n_solid, cutter.chance, rng)


def divide(cutter: Cutter, n_clusters: int) -> tuple[Grouping, np.ndarray, int]:
    """Each group's cluster, and how many of the smallest strays are to join other clusters."""
    n_solid = cutter.n_solid(n_clusters)
    grouping = cutter.grouping(cutter.n_groups(n_clusters) if n_clusters > n_solid else GROUPS)
    division = _start(cutter, grouping, n_solid, n_clusters)
    while division.count < n_clusters and division.advance(n_clusters):
        pass
    division.admit_strays(n_clusters)
    division = prefer_islands(prefer_real_borders(division))
    return grouping, division.labels, len(division.waiting)


def choose(cutter: Cutter) -> tuple[Grouping, np.ndarray]:
    """Each group's cluster, for the count with the most evidence. No components are joined."""
    n_solid, found = cutter.n_solid(None), []
    size, n_components = cutter.n_groups(1), len(cutter.components.masses)
    # Among groups that are whole clusters, no search could tell that they are.
    gap = cutter.grouping(size).level.linkage.last_gap(cutter.mean_degree * FLOOR)
    least = cutter.n_groups(max(1, gap - n_components) * 4 // 3)
    most = max(cutter.n_rows // GROUP_ROWS, least)
    while True:
        grouping = cutter.grouping(size)
        limit = n_solid + (len(grouping.components) - n_components) // LEAST_GROUPS
        found.append((sweep(_start(cutter, grouping, n_solid, limit), limit), grouping))
        finer = max(least, min(FINER * size, most) if found[-1][0].is_rising else 0)
        if finer <= size or cutter.chance.is_ragged:
            break
        size = finer
    best, grouping = max(found[::-1], key=lambda pair: pair[0].score)
    division = Division(
        grouping.groups, best.labels, 0, cutter.chance, generator(cutter.seed, "count")
    )
    return grouping, settle(division)
