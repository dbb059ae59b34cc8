"""A network's communities by modularity, within which its groups are then formed.

Linkage makes pure groups of rows that lie in space. In a network single edges say too little, and
only the pull of a whole community tells where a node belongs.
"""

import numpy as np
from scipy.special import entr, xlogy

from bigspectral.labels.criterion import Criterion, Partition
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.moves import improve
from bigspectral.labels.small_graph import SmallGraph, contract


def find_communities(
    graph: SmallGraph, volumes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The Louvain method: move nodes, contract, and repeat; then move them again on the way back.

    `volumes` are the nodes' degrees with any edges that contraction has hidden.
    """
    graph = graph._replace(masses=np.maximum(volumes, 1e-300))
    criterion = Criterion.of_modularity(graph.masses.sum())

    def settled(graph: SmallGraph, labels: np.ndarray) -> np.ndarray:
        sizes = np.bincount(labels, graph.masses)
        partition = Partition(labels.astype(np.int32), sizes, np.zeros(len(sizes)), np.empty(0))
        improve(graph, partition, criterion, rng.permutation(graph.n_nodes))
        return renumber(partition.labels)

    graphs, steps = [graph], []
    while (step := settled(graphs[-1], np.arange(graphs[-1].n_nodes))).max() + 1 < len(step):
        steps.append(step)
        graphs.append(contract(graphs[-1], step))
    labels = np.arange(graphs.pop().n_nodes)
    while graphs:
        labels = settled(graphs.pop(), labels[steps.pop()])
    return graph.components(labels)


def nats_saved(communities: GroupGraph, edges_per_row: float) -> float:
    """What the communities save in describing the edges, less what their labels cost.

    In the model a share μ of the edges ends anywhere, and the rest stay in their community. A
    random network saves nothing.
    """
    rows, volumes = communities.rows, communities.volumes
    shares, leaving = volumes / volumes.sum(), communities.graph.degrees() / volumes.sum()
    anywhere = min(leaving.sum() / max(1 - shares @ shares, 1e-12), 1)
    at_home = xlogy(shares - leaving, (1 - anywhere) / np.maximum(shares, 1e-12) + anywhere).sum()
    per_edge = at_home + xlogy(leaving.sum(), anywhere)
    return float(edges_per_row * per_edge - entr(rows / rows.sum()).sum())
