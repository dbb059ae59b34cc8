"""Communities in a network, given as a list of edges.

python examples/network.py [EDGE_FILE]

Each line of the file names two nodes, with white space between them; `#` starts a comment. With no
file, the network is a random one with eight planted communities and very uneven degrees.
"""

import sys

import numpy as np
from scipy.sparse import coo_array

from bigspectral import SpectralClustering


def planted_edges(n_nodes: int = 20_000, n_communities: int = 8) -> np.ndarray:
    """Node i is in community i mod `n_communities`, and four edges in five stay inside one."""
    rng = np.random.default_rng(0)
    popularity = 1 + rng.pareto(2.5, n_nodes)
    communities = rng.integers(n_communities, size=(10 * n_nodes, 2))
    inside = rng.random(len(communities)) < 0.8
    communities[inside, 1] = communities[inside, 0]
    edges = np.empty_like(communities)
    for community in range(n_communities):
        nodes, ends = np.arange(community, n_nodes, n_communities), communities == community
        edges[ends] = rng.choice(nodes, ends.sum(), p=popularity[nodes] / popularity[nodes].sum())
    return edges


def read_edges(file: str) -> np.ndarray:
    return np.loadtxt(file, object, usecols=(0, 1), ndmin=2, encoding="utf-8").astype(str)


def main(file: str | None = None) -> dict[str, int]:
    edges = read_edges(file) if file else planted_edges()
    names, ends = np.unique(edges, return_inverse=True)
    directed = coo_array((np.ones(len(edges)), ends.reshape(-1, 2).T), shape=(len(names),) * 2)
    graph = (directed + directed.T).tocsr()

    # For a network the defaults regularise the degrees, so that no thin branch becomes a cluster.
    model = SpectralClustering(affinity="precomputed", random_state=0).fit(graph)
    print(model.report_, end="\n\n")

    degrees = graph.sum(axis=1)
    for community, conductance in enumerate(model.report_.conductances):
        members = np.flatnonzero(model.labels_ == community)
        hubs = ", ".join(map(str, names[members[np.argsort(-degrees[members])[:3]]]))
        print(f"{community}: {len(members):,} nodes, conductance {conductance:.2f}, hubs {hubs}")
    return dict(zip(map(str, names), model.labels_.tolist(), strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
