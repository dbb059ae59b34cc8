"""Small seeded problems, and answers from independent solvers."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist


def blobs(sizes=(200, 150, 100), columns=5, spread=1.0, seed=0):
    """Shuffled Gaussian blobs that are cleanly apart, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centers = rng.normal(size=(len(sizes), columns))
    centers[:, 0] = 25 * np.arange(len(sizes))
    return centers[y] + rng.normal(size=(len(y), columns)) * np.resize(spread, len(sizes))[
        y, None
    ], y


def sheets(n=3000, columns=24, n_clusters=4, seed=0):
    """Overlapping clusters, each spread along a few directions of its own, like real features."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_clusters, size=n)
    bases = rng.normal(size=(n_clusters, 5, columns))
    X = np.einsum("ij,ijk->ik", rng.normal(size=(n, 5)), bases[y])
    return X + 2 * rng.normal(size=(n_clusters, columns))[y], y


def exact_neighbors(X, k, metric="euclidean"):
    distances = cdist(X, X, metric)
    np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, 1)


def dense_eigenvalues(W, count, tau=0.0):
    W = W.toarray() if issparse(W) else np.asarray(W)
    degrees = W.sum(axis=1) + tau * W.sum(axis=1).mean()
    root = np.sqrt(np.where(degrees > 0, degrees, 1))
    return eigh((np.diag(degrees) - W) / root / root[:, None], eigvals_only=True)[:count]


def undirected(tails, heads, weights, n):
    W = csr_array((np.broadcast_to(weights, len(tails)).astype(float), (tails, heads)), (n, n))
    return W + W.T


def chained_cliques(count, size, link):
    """Cliques of weight 1, each joined to the next by one edge, and their labels."""
    y = np.repeat(np.arange(count), size)
    ends = np.arange(1, count) * size
    inside = csr_array((y == y[:, None]) - np.eye(len(y)))
    return inside + undirected(ends - 1, ends, link, len(y)), y
