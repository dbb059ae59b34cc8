"""Small seeded graphs and a way to label them in any number of blocks."""

import numpy as np
from scipy import sparse

from bigspectral.blocks import HERE, Held
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.coarsening import coarsen
from bigspectral.graph.components import find_components
from bigspectral.labels import assignment as labelling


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
    return W, np.repeat(np.arange(len(sizes)), sizes)


def communities(sizes, inside, between, seed=0):
    """A planted partition with these expected numbers of edges per node."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    chances = np.where(y == y[:, None], inside / np.array(sizes)[y], between / len(y))
    upper = np.triu(np.random.default_rng(seed).random(chances.shape) < chances, 1)
    return sparse.csr_array(upper + upper.T, dtype=float), y


def blobs(sizes, centres, spreads=1.0, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), len(centres[0])))
    return np.array(centres)[y] + np.broadcast_to(spreads, len(sizes))[y, None] * noise, y


def as_block(W):
    return Graph.from_csr(W).blocks[0].load()


def in_blocks(W, n_blocks):
    bounds = np.linspace(0, W.shape[0], n_blocks + 1).astype(np.int64)
    blocks = []
    for start, stop in zip(bounds[:-1], bounds[1:], strict=True):
        part = sparse.csr_array(W[start:stop], dtype=np.float32)
        indices, halo = localize(part.indices.astype(np.int32), start, stop - start)
        arrays = {"indptr": part.indptr.astype(np.int64), "indices": indices, "halo": halo}
        per_row = {"mass": np.ones(stop - start), "volume": part.astype(float).sum(axis=1)}
        blocks.append(Held({**arrays, **per_row, "weights": part.data}))
    return Graph.of(HERE, blocks, bounds)


def cut(W, n_clusters, n_blocks=1, max_clusters=100, seed=0):
    graph = in_blocks(W, n_blocks)
    levels, components = coarsen(HERE, graph, 20), find_components(HERE, graph)
    return labelling.cut(HERE, graph, levels, components, n_clusters, max_clusters, 10, seed)


def same_clusters(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
