"""The fourth stage: from the graph, or from its eigenvectors, to a label for each row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import Components
from bigspectral.graph.contraction import Contraction
from bigspectral.labels.confidence import assess
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.levels import cut_levels, measure
from bigspectral.labels.nearby import MOST_COMPONENTS, group_components
from bigspectral.labels.rounding import round_vectors
from bigspectral.labels.whole import Request, largest_stray
from bigspectral.numerics.seeds import generator

#: τ for a precomputed network under regularization="auto".
NETWORK_REGULARIZATION = 1.0


@dataclass(frozen=True)
class Labelling:
    """Per row of the graph, an int32 label from 0 to k − 1, all used, and a float32 confidence."""

    labels: np.ndarray
    confidence: np.ndarray
    conductances: np.ndarray
    inertia: float | None = None
    candidates: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def cut(
    engine: Engine,
    graph: Graph,
    levels: list[Contraction],
    components: Components,
    n_clusters: int | None,
    max_clusters: int,
    n_neighbors: int,
    seed: int,
    locate: Callable[[], np.ndarray] | None = None,
) -> Labelling:
    """Cut the graph into `n_clusters` parts, or into as many as it shows if None.

    `locate` gives each component's mean row, if the graph was made from rows.
    """
    request = Request(n_clusters, max_clusters, measure(engine, graph, components, n_neighbors))
    found = cut_levels(engine, graph, levels, request, generator(seed, "cut"))
    confidence, conductances = assess(engine, graph, found.labels)
    masses = components.masses
    n_solid = int((masses > largest_stray(n_neighbors, masses.sum(), n_clusters)).sum())
    if locate and n_clusters and n_clusters < n_solid <= MOST_COMPONENTS and not conductances.any():
        clusters = group_components(locate(), masses, n_solid, n_clusters)
        found.labels[:] = clusters[graph.runner(engine).gather(components.blocks, "component")]
    if (is_stray := masses <= n_neighbors).any():
        # No walk leaves a stray, yet nothing ties it to a cluster that is larger than any stray.
        in_stray = is_stray[graph.runner(engine).gather(components.blocks, "component")]
        confidence[in_stray & (np.bincount(found.labels) > n_neighbors)[found.labels]] = 0
    if found.count is None:
        return Labelling(found.labels, confidence, conductances)
    candidates, notes = found.count.candidates, found.count.notes
    return Labelling(found.labels, confidence, conductances, None, candidates, notes)


def round_embedding(
    engine: Engine, graph: Graph, vectors: Blocks, method: str, n_clusters: int, seed: int
) -> Labelling:
    """Labels from the eigenvectors, the `x` of each of `vectors`."""
    labels, inertia = round_vectors(graph.runner(engine), vectors, method, n_clusters, seed)
    labels = renumber(labels)
    return Labelling(labels, *assess(engine, graph, labels), inertia)
