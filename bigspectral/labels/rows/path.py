"""The groups' clusters, for a given count or for the one with the most evidence."""

from dataclasses import dataclass

import numpy as np

from bigspectral.labels.border_linkage import Merges, merge_groups
from bigspectral.labels.chance import Chance
from bigspectral.labels.context import GROUPS, CutContext, Grouping
from bigspectral.labels.count import Evidence, weigh
from bigspectral.labels.criterion import FLOOR
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.rows.islands import carve, find_islands
from bigspectral.labels.rows.polish import FEW_GROUPS, Polisher
from bigspectral.numerics.seeds import generator

# Each step adds one cluster, and one more for every this many that there are.
_STRIDE = 16
# This flat, the criterion would give up a real border for a cheap cut through a large cluster.
_PLANE = 0.8
# Among more clusters each matters little, and polishing would take longer than all the rest.
_MOST_POLISHED = 500


@dataclass(frozen=True)
class Path:
    """The partitions of the groups that are in no stray, from their components to single groups."""

    grouping: Grouping
    is_solid: np.ndarray
    groups: GroupGraph
    chance: Chance
    merges: Merges
    evidence: Evidence

    @classmethod
    def of(cls, context: CutContext, size: int, n_solid: int) -> Path:
        grouping = context.grouping(size)
        is_solid = grouping.components < n_solid
        groups, chance = grouping.groups.only(is_solid), context.chance_among(grouping.groups)
        merges = merge_groups(groups, chance, np.zeros(groups.graph.n_nodes))
        masses = np.bincount(grouping.components[is_solid], groups.graph.masses)
        return cls(grouping, is_solid, groups, chance, merges, weigh(merges, masses, chance))

    def walk(self, n_undone: int, seed: int) -> np.ndarray:
        """The clusters with so many merges undone, polished at each step on the way there."""
        groups, chance, merges = self.groups, self.chance, self.merges
        if chance.flatness > _PLANE and n_undone == self.evidence.n_undone:
            return merges.labels(n_undone)
        polisher = Polisher(groups, chance, generator(seed, "cut"))
        steps = _steps(n_undone) if n_undone <= _MOST_POLISHED else []
        # Many groups are slow to merge again, so they take the last step alone.
        is_few = groups.graph.n_nodes <= FEW_GROUPS
        for step in steps if is_few else steps[-1:]:
            is_single = is_few and step == merges.n_across + 1
            labels = polisher.divide(merges) if is_single else merges.labels(step)
            merges = merge_groups(groups, chance, polisher.polish(labels))
        return merges.labels(n_undone)

    def with_strays(self, labels: np.ndarray) -> np.ndarray:
        """Labels for all the groups. Strays come last, the largest first."""
        components = self.grouping.components
        every = components + (labels.max() - components[self.is_solid].max())
        every[self.is_solid] = labels
        return every


def divide(context: CutContext, n_clusters: int) -> tuple[Grouping, np.ndarray, int]:
    """Each group's cluster, and how many of the smallest strays are to join other clusters.

    Strays and then islands take the clusters that would otherwise have borders of chance.
    """
    n_solid = context.n_solid(n_clusters)
    n_strays, n_more = len(context.components.masses) - n_solid, max(n_clusters - n_solid, 0)
    path = Path.of(context, context.n_groups(n_clusters) if n_more else GROUPS, n_solid)
    n_spare = path.evidence.n_spare(n_more)
    n_admitted = min(n_spare, n_strays)
    n_undone = min(n_more - n_admitted, len(path.merges.children))
    if path.chance.flatness > _PLANE:
        n_spare = max(n_more - path.evidence.n_undone, n_admitted)
    islands = find_islands(path.merges, path.chance, n_more - n_spare, n_spare - n_admitted)
    labels = carve(path.walk(n_undone - len(islands), context.seed), islands)
    if labels.max() + 1 != n_solid + n_undone:
        labels = path.walk(n_undone, context.seed)
    return path.grouping, path.with_strays(labels), n_strays - n_admitted


def choose(context: CutContext) -> tuple[Grouping, np.ndarray]:
    """Each group's cluster, for the count with the most evidence. No components are joined."""
    n_solid, size = context.n_solid(None), context.n_groups(1)
    # Among groups that are whole clusters, no search could tell that they are.
    gap = context.grouping(size).level.linkage.last_gap(context.mean_degree * FLOOR)
    finer = context.n_groups(max(1, gap - len(context.components.masses)))
    size = max(size, min(finer, context.n_rows // 2))
    while True:
        path = Path.of(context, size, n_solid)
        n_undone = path.evidence.n_undone
        if (finer := min(context.n_groups(n_undone + 1), context.n_rows // 2)) <= size:
            return path.grouping, path.with_strays(path.walk(n_undone, context.seed))
        size = finer


def _steps(n_undone: int) -> list[int]:
    steps = [0]
    while (following := steps[-1] + 1 + steps[-1] // _STRIDE) <= n_undone:
        steps.append(following)
    return steps[1:]
