"""A graph that one process holds whole, in the form that the labelling's kernels take."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph, sum_entries
from bigspectral.graph.components import block_components
from bigspectral.graph.contraction import merge_rows
from bigspectral.graph.graph_blocks import Csr
from bigspectral.numerics.groups import largest_per_key
from bigspectral.numerics.kernels import njit


class SmallGraph(NamedTuple):
    """Symmetric CSR arrays with float32 weights, and each node's float64 mass."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, engine: Engine, graph: Graph, masses: np.ndarray) -> SmallGraph:
        block = graph.gather(engine).blocks[0].load()
        return cls(*block.csr, masses)

    @property
    def n_nodes(self) -> int:
        return len(self.masses)

    @property
    def csr(self) -> Csr:
        return Csr(self.indptr, self.indices, self.weights)

    def tails(self) -> np.ndarray:
        """The node at which each entry starts."""
        return self.csr.entry_rows()

    def degrees(self) -> np.ndarray:
        return np.bincount(self.tails(), self.weights, self.n_nodes).astype(np.float64)

    def to_csr(self) -> csr_array:
        return csr_array((self.weights, self.indices, self.indptr), shape=(self.n_nodes,) * 2)

    def components(self, labels: np.ndarray | None = None) -> np.ndarray:
        """Each node's connected component or, given labels, its connected part of its cluster."""
        keys = None if labels is None else labels.astype(np.int64)
        return block_components(self.csr, keys).group


@njit(forceinline=True, _nrt=False)
def entries_of(indptr: np.ndarray, node: int) -> range:
    """Unsigned, which spares each lookup the check for a negative place."""
    return range(np.uint64(indptr[node]), np.uint64(indptr[node + 1]))


def from_edges(
    tails: np.ndarray, heads: np.ndarray, weights: np.ndarray, masses: np.ndarray
) -> SmallGraph:
    """The graph of edges that come in both directions. Loops and the node −1 are dropped."""
    ends = tails.astype(np.int32, copy=False), heads.astype(np.int32, copy=False)
    csr = sum_entries(*ends, weights.astype(np.float32, copy=False), (len(masses),) * 2, False)
    return SmallGraph(*csr, masses)


def contract(graph: SmallGraph, groups: np.ndarray, count: int = 0) -> SmallGraph:
    """The graph whose nodes are the groups, at least `count` of them. Group −1 is dropped."""
    masses = np.bincount(groups + 1, graph.masses, count + 1)[1:]
    return SmallGraph(
        *merge_rows(graph.csr, groups.astype(np.int32, copy=False), len(masses)), masses
    )


def within(graph: SmallGraph, labels: np.ndarray) -> SmallGraph:
    """The graph without the edges between different labels."""
    tails = graph.tails()
    heads = np.where(labels[tails] == labels[graph.indices], graph.indices, -1)
    return from_edges(tails, heads, graph.weights, graph.masses)


def largest_parts(graph: SmallGraph, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each node is in the largest connected part of its cluster."""
    parts = graph.components(labels)
    largest = parts[largest_per_key(labels, np.bincount(parts, sizes)[parts])]
    return np.bincount(largest, minlength=parts.max() + 1)[parts] > 0


def spread(graph: SmallGraph, seeds: np.ndarray) -> np.ndarray:
    """For each node, the seed that it reaches by the heaviest edges; −1 if none."""
    if len(seeds) == graph.n_nodes:
        return np.arange(graph.n_nodes)
    lengths = graph._replace(weights=1 / graph.weights.astype(float)).to_csr()
    sources = dijkstra(lengths, indices=seeds, min_only=True, return_predecessors=True)[2]
    return np.maximum(sources, -1)
