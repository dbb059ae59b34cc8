"""The fourth stage: from the graph, or from its eigenvectors, to a label for each row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine
from bigspectral.multilevel.components import Components
from bigspectral.multilevel.contraction import Contraction
from bigspectral.multilevel.graph import Graph
from bigspectral.numerics import kmeans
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
) -> Labelling:
    """Cut the graph into `n_clusters` parts, or into as many as it shows if None."""
    raise NotImplementedError("Only assign_labels='kmeans' with a given n_clusters is built.")


def round_embedding(
    engine: Engine, graph: Graph, vectors: Blocks, method: str, n_clusters: int, seed: int
) -> Labelling:
    """Labels from the eigenvectors, the `x` of each of `vectors`."""
    if method != "kmeans":
        raise NotImplementedError("Only assign_labels='kmeans' with a given n_clusters is built.")
    rows = engine.gather(vectors, "x")
    rng = generator(seed, "kmeans")
    starts = [rows[rng.choice(len(rows), n_clusters, replace=False)] for _ in range(10)]
    fits = [kmeans.lloyd(rows, start, 30) for start in starts]
    costs = [float(np.square(rows - c[kmeans.nearest(rows, c)]).sum()) for c in fits]
    labels = kmeans.nearest(rows, fits[int(np.argmin(costs))])
    return Labelling(labels, np.ones(len(rows), np.float32), np.zeros(n_clusters), min(costs))
