"""Clusters of the groups by the textbook method: k-means on their smallest eigenvectors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from bigspectral.labels.small_graph import SmallGraph, largest_parts, spread
from bigspectral.numerics import kmeans

_LLOYD_STEPS = 5


@dataclass(frozen=True)
class SpectralStart:
    graph: SmallGraph
    #: Solutions of L·v = λ·M·v as columns, for M the masses, each node's row scaled by √M.
    vectors: np.ndarray

    @classmethod
    def of(cls, graph: SmallGraph, count: int) -> "SpectralStart":
        roots = np.sqrt(graph.masses)
        laplacian = (np.diag(graph.degrees()) - graph.to_csr().toarray()) / np.outer(roots, roots)
        wanted = 0, min(count, graph.n_nodes) - 1
        return cls(graph, eigh(laplacian, subset_by_index=wanted, check_finite=False)[1])

    def labels(self, count: int, rng: np.random.Generator) -> np.ndarray | None:
        """This many connected clusters, or None if k-means does not lead to them."""
        rows, masses = self.vectors[:, :count], self.graph.masses
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        centers = kmeans.spread_centers(rows, masses, count, rng)
        labels = kmeans.nearest(rows, kmeans.lloyd(rows, centers, _LLOYD_STEPS, masses))
        sources = spread(self.graph, np.flatnonzero(largest_parts(self.graph, labels, masses)))
        return labels[sources] if sources.min() >= 0 and len(np.unique(labels)) == count else None
