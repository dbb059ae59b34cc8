"""The other methods of the quality benchmark, each run once with seed 0."""

import random
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import igraph
import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from benchmarks.quality_data import Case


def scikit_learn(case: Case) -> np.ndarray:
    affinity = case.settings.get("affinity", "nearest_neighbors")
    model = cluster.SpectralClustering(case.n_classes, affinity=affinity, random_state=0)
    return model.fit_predict(case.X.astype(float) if case.is_network else _features(case))


def kmeans(case: Case) -> np.ndarray:
    return cluster.KMeans(case.n_classes, n_init=10, random_state=0).fit_predict(_features(case))


def hdbscan(case: Case) -> np.ndarray:
    X = _features(case)
    if sparse.issparse(X):
        X = normalize(TruncatedSVD(50, random_state=0).fit_transform(X))
    return cluster.HDBSCAN(copy=True).fit_predict(X)


def evoc(case: Case) -> np.ndarray:
    """EVoC's clusters, with each noise row in that of its nearest labelled row."""
    from evoc import EVoC

    # EVoC would take integers for quantised embeddings.
    X = _features(case).astype(np.float32)
    # It needs four columns, and zeros change no cosine.
    X = np.pad(X, ((0, 0), (0, max(4 - X.shape[1], 0))))
    labels = EVoC(random_state=0).fit_predict(X.copy())
    noise = labels < 0
    if noise.any() and not noise.all():
        labels[noise] = labels[~noise][pairwise_distances_argmin(X[noise], X[~noise])]
    return labels


def leiden(
    case: Case, resolution: float = 1, n_neighbors: int = 15, n_iterations: int = 2
) -> np.ndarray:
    random.seed(0)
    graph = _binary_graph(case, n_neighbors)
    found = graph.community_leiden("modularity", resolution=resolution, n_iterations=n_iterations)
    return np.array(found.membership)


def leiden_at_count(case: Case) -> np.ndarray:
    """Bisect the resolution's logarithm, and keep the run whose count is nearest the true one."""
    counted = np.ones(len(case.y), bool)
    if case.is_network:
        # A network's stray components are clusters at every resolution, and would use up the count.
        components = np.array(_binary_graph(case, 15).connected_components().membership)
        counted = components == np.bincount(components).argmax()
    low, high, runs = -5.0, 3.0, []
    for _ in range(16):
        middle = (low + high) / 2
        labels = leiden(case, 10**middle)
        excess = len(np.unique(labels[counted])) - case.n_classes
        runs.append((abs(excess), labels))
        if excess == 0:
            break
        low, high = (low, middle) if excess > 0 else (middle, high)
    return min(runs, key=lambda run: run[0])[1]


@lru_cache(maxsize=1)
def _binary_graph(case: Case, n_neighbors: int) -> igraph.Graph:
    links = case.X if case.is_network else kneighbors_graph(_features(case), n_neighbors)
    return igraph.Graph(len(case.y), np.transpose(sparse.triu(links + links.T, 1).nonzero()))


def _features(case: Case) -> Any:
    """Embeddings, text and a network's rows at unit length, where distance ranks as cosine does."""
    if sparse.issparse(case.X):
        return normalize(sparse.csr_matrix(case.X, dtype=float))
    return normalize(case.X) if case.settings else case.X


PEERS: dict[str, Callable[[Case], np.ndarray]] = {
    "scikit-learn": scikit_learn,
    "k-means": kmeans,
    "Leiden at k": leiden_at_count,
    "Leiden 1": leiden,
    "Leiden 0.3": partial(leiden, resolution=0.3),
    "Leiden": partial(leiden, n_neighbors=10, n_iterations=-1),
    "HDBSCAN": hdbscan,
    "EVoC": evoc,
}
