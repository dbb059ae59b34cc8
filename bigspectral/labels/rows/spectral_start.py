"""Clusters of the groups by the textbook method: k-means on their smallest eigenvectors."""

import numpy as np

from bigspectral.labels.small_graph import SmallGraph, largest_parts, spread
from bigspectral.numerics import kmeans
from bigspectral.numerics.dense_eigen import lowest_pairs

# Few, since regrouping follows.
_LLOYD_STEPS = 5


def smallest_vectors(graph: SmallGraph, count: int) -> np.ndarray:
    """Solutions of L·v = λ·M·v as columns, for M the masses, each node's row scaled by √M."""
    roots = np.sqrt(graph.masses)
    laplacian = (np.diag(graph.degrees()) - graph.to_csr().toarray()) / np.outer(roots, roots)
    return lowest_pairs(laplacian, None, 0, min(count, len(roots)))[1]


def spectral_labels(
    graph: SmallGraph, vectors: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """A connected cluster for each vector, or None if k-means does not lead to them."""
    masses, count = graph.masses, vectors.shape[1]
    rows = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    centers = kmeans.spread_centers(rows, masses, count, rng)
    labels = kmeans.nearest(rows, kmeans.lloyd(rows, centers, _LLOYD_STEPS, masses))
    sources = spread(graph, np.flatnonzero(largest_parts(graph, labels, masses)))
    return labels[sources] if sources.min() >= 0 and len(np.unique(labels)) == count else None
