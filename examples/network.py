"""Communities in a network, given as a list of edges.

python examples/network.py [EDGE_FILE]

Each line of the file names two nodes, with white space between them; `#` starts a comment. With no
file, the network is a random one with eight planted communities and very uneven degrees.
"""

import sys

import numpy as np
import pandas as pd

from bigspectral import SpectralClustering, open_graph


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


def main(file: str | None = None) -> dict[str, int]:
    network = open_graph(file or pd.DataFrame(planted_edges(), columns=["source", "target"]))
    model = SpectralClustering(random_state=0).fit(network)
    print(model.report_, end="\n\n")
    # A community's typical rows are its hubs.
    print(model.summary()[["size", "conductance", "typical_rows"]].to_string())
    names = network.ids(0, network.shape[0])
    return dict(zip(map(str, names), model.labels_.tolist(), strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
