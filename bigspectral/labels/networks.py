"""The clusters of a ragged network, in which many nodes have few edges."""

import numpy as np

from bigspectral.labels import path
from bigspectral.labels.communities import nats_saved
from bigspectral.labels.cutting import Cutter, Grouping
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.multilevel import CoarseLevel

# Clusters that lose less of their weight stand, whatever their modularity.
_CLEAR_LEAK = 0.02


def choose(cutter: Cutter) -> tuple[Grouping, np.ndarray]:
    """Each group's community, unless the path finds parts that hardly leak."""
    grouping, labels = path.choose(cutter)
    if _is_clear(grouping.groups.merged(labels)):
        return grouping, labels
    return _communities(cutter, grouping.level)


def _communities(cutter: Cutter, level: CoarseLevel) -> tuple[Grouping, np.ndarray]:
    """A ragged network's communities, if they say more than its components do."""
    count = int(level.communities.max()) + 1
    grouping = cutter.grouping(cutter.n_groups(count))
    labels = np.empty(len(grouping.components), np.int32)
    labels[grouping.of_nodes] = grouping.level.communities
    options = grouping.components, renumber(labels)
    edges = cutter.chance.edges_per_row
    return grouping, max(options, key=lambda x: nats_saved(grouping.groups.merged(x), edges))


def _is_clear(clusters: GroupGraph) -> bool:
    """Whether hardly an edge is cut, though no one cluster has nearly everything."""
    volumes = clusters.volumes
    leak = clusters.graph.weights.sum()
    return bool(
        leak < _CLEAR_LEAK * (volumes.sum() - volumes.max()) and volumes.max() < 0.9 * volumes.sum()
    )
