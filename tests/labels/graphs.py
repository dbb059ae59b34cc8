"""Small seeded graphs and short ways to label them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bigspectral import SpectralClustering
from bigspectral.blocks import HERE, Held
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.labels.small_graph import from_edges


def random_graph(n, density, seed):
    upper = sparse.triu(sparse.random_array((n, n), density=density, rng=seed), 1)
    return sparse.csr_array(upper + upper.T, dtype=np.float32)


def cliques(sizes, link=0.0):
    """Cliques, each joined to the next by one edge, and each node's clique."""
    W = sparse.block_diag([1 - np.eye(size) for size in sizes], format="lil")
    for border in np.cumsum(sizes)[:-1]:
        W[border - 1, border] = W[border, border - 1] = link
    W = sparse.csr_array(W)
    W.eliminate_zeros()
    return W, groups(*sizes)


def communities(sizes, inside, between, seed=0):
    """A planted partition with these expected numbers of edges per node."""
    y = groups(*sizes)
    chances = np.where(y == y[:, None], inside / np.array(sizes)[y], between / len(y))
    upper = np.triu(np.random.default_rng(seed).random(chances.shape) < chances, 1)
    return sparse.csr_array(upper + upper.T, dtype=float), y


def groups(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def blobs(sizes, centres, spreads=1.0, seed=0):
    y = groups(*sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), len(centres[0])))
    return np.array(centres)[y] + np.broadcast_to(spreads, len(sizes))[y, None] * noise, y


def as_small_graph(W, masses=None):
    edges = sparse.coo_array(W)
    masses = np.ones(W.shape[0]) if masses is None else masses
    return from_edges(edges.row, edges.col, edges.data, masses)


def in_blocks(W, n_blocks):
    bounds = np.linspace(0, W.shape[0], n_blocks + 1).astype(np.int64)
    blocks = []
    for start, stop in zip(bounds[:-1], bounds[1:], strict=True):
        part = sparse.csr_array(W[start:stop], dtype=np.float32)
        indices, halo = localize(part.indices.astype(np.int32), start, stop - start)
        csr = part.indptr.astype(np.int64), indices, part.data
        volume, mass = part.astype(float).sum(axis=1), np.ones(stop - start)
        blocks.append(Held(GraphBlock(halo, *csr, volume, mass)))
    return Graph.of(HERE, blocks, bounds)


def fit(X, n_clusters="auto", **options):
    return SpectralClustering(n_clusters, **{"random_state": 0, "n_components": 0} | options).fit(X)


def cut(W, n_clusters="auto", **options):
    return fit(W, n_clusters, affinity="precomputed", **options)


def count_pieces(W, labels):
    """How many connected pieces the clusters have in all."""
    edges = sparse.coo_array(W)
    edges.data = edges.data * (labels[edges.row] == labels[edges.col])
    return connected_components(edges > 0)[0]


def is_nested(fine, coarse):
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


def same_clusters(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
