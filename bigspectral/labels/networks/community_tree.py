"""The tree around a network's communities, and how well each of its cuts describes the edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from bigspectral.blocks import Block, Values
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.graph.merging import at_columns, connected_parts, for_all, merge
from bigspectral.labels.communities import Levels, settle
from bigspectral.labels.dendrogram import EVEN_POWER, Dendrogram, link
from bigspectral.labels.small_graph import SmallGraph, from_edges
from bigspectral.numerics.groups import largest_per_key, offsets
from bigspectral.numerics.kernels import njit

#: The tree has this many leaves for each cluster that it may be cut into.
LEAVES_PER_CLUSTER = 4
# The leaves come from the finest level whose groups have this many rows on average, or that has
# no more than the second for each cluster.
_LEAF_ROWS, _MOST_LEAVES_PER_CLUSTER = 8, 16
# Groups of this many rows on average may well be the communities, and so are divided too.
_COMMUNITY_ROWS = 32
# What it costs to state a cluster's rate of inner edges.
_RATE_NATS = 2.0


class Scores(NamedTuple):
    """Per cut of a tree, from the leaves to the components."""

    modularity: np.ndarray
    #: What the clusters save in describing the edges, less what their labels cost.
    nats: np.ndarray
    #: The share of the weight that chance would put inside the clusters.
    chance: np.ndarray

    def resolution(self, cut: int) -> float:
        """That at which modularity is the likelihood of this cut, by Newman's formula."""
        chance, inner = self.chance[cut], self.chance[cut] + self.modularity[cut]
        inside, across = inner / chance, max(1 - inner, 1e-12) / max(1 - chance, 1e-12)
        return float((inside - across) / np.log(inside / across)) if inside > across else 1.0


@dataclass(frozen=True)
class CommunityTree:
    """Each leaf is connected, and so is each branch."""

    of_rows: np.ndarray
    #: Per leaf: its rows, its volume, the part of that which stays inside it, and its community.
    rows: np.ndarray
    volumes: np.ndarray
    inner: np.ndarray
    communities: np.ndarray
    #: The merges of the leaves into the communities, and the graph between those.
    below: Dendrogram
    between: SmallGraph
    power: float = EVEN_POWER

    @classmethod
    def of(
        cls, levels: Levels, labels: np.ndarray, resolution: float = 1.0, n_clusters: int = 0
    ) -> CommunityTree:
        """The tree around these labels of the rows, with leaves enough for `n_clusters` too."""
        engine, graph, degrees = levels.engine, levels.graphs[0], levels.volumes[0]
        of_rows = _find_leaves(levels, labels, max(n_clusters, int(labels.max()) + 1))
        leaves, totals = merge(engine, graph, of_rows), np.bincount(of_rows, degrees)
        communities = np.empty(leaves.n_rows, np.int32)
        communities[of_rows] = labels
        # Where rows have moved they may have left others cut off, which now follow them.
        communities = connected_parts(engine, leaves, communities)
        communities = settle(engine, leaves, totals, communities, resolution)
        communities = connected_parts(engine, leaves, communities)
        shared = for_all(engine, leaves, Values(communities))
        parts = engine.collect(_inner_edges, leaves.blocks, shared, leaves.starts)
        tails, heads, weights, leaving = map(np.concatenate, zip(*parts, strict=True))
        masses = np.maximum(totals, 1e-100)
        between = merge(engine, leaves, communities)
        return cls(
            of_rows,
            np.bincount(of_rows),
            totals,
            np.maximum(totals - leaving, 0),
            communities,
            link(from_edges(tails, heads, weights, masses)),
            SmallGraph.of(engine, between, np.bincount(communities, masses)),
        )

    @property
    def n_leaves(self) -> int:
        return len(self.rows)

    @cached_property
    def above(self) -> Dendrogram:
        return link(self.between, self.power)

    @cached_property
    def pairs(self) -> np.ndarray:
        """For each merge in turn, a leaf from each side."""
        leaves = largest_per_key(self.communities, self.rows)
        return np.concatenate([self.below.pairs(), leaves[self.above.pairs()]])

    def clusters(self, count: int) -> np.ndarray:
        """Each leaf's cluster when there are so many, or else as few as the components."""
        if count > self.above.n_nodes:
            return self.below.groups(count)
        return self.above.groups(count)[self.communities]

    def scores(self, edges_per_row: float) -> Scores:
        """In the model each cluster has a rate of its own for its inner edges, and all the other
        edges share one. By it no partition of a random network saves anything.
        """
        total, n_rows = self.volumes.sum() or 1.0, len(self.of_rows)

        def terms(rows: np.ndarray, shares: np.ndarray, inner: np.ndarray) -> np.ndarray:
            saved = xlogy(inner, inner / np.maximum(shares**2, 1e-300))
            return np.array([inner, shares**2, saved, gammaln(rows + 1)])

        nodes = [self.rows, self.volumes / total, self.inner / total]
        changes = [terms(*nodes).sum(axis=1, keepdims=True)]
        for tree in (self.below, self.above):
            sums = list(map(tree.totals, nodes, (0, 0, 2 * tree.links / total), strict=True))
            branches = terms(*sums)
            first, second = (branches[:, side] for side in tree.children.T)
            changes.append((branches[:, tree.n_nodes :] - first - second)[:, tree.strongest_first])
            if tree is self.below:
                roots = np.empty(self.above.n_nodes, int)
                roots[self.communities] = tree.branches(0)
                nodes = [values[roots] for values in sums]
        inner, chance, saved, orders = np.cumsum(np.hstack(changes), axis=1)
        outer = np.maximum(1 - inner, 0)
        saved += xlogy(outer, outer / np.maximum(1 - chance, 1e-9))
        counts = self.n_leaves - np.arange(len(inner))
        labels = gammaln(n_rows + 1) - orders - gammaln(counts + 1) + counts * _RATE_NATS
        return Scores(inner - chance, edges_per_row * n_rows * saved - labels, chance)


def _find_leaves(levels: Levels, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """The groups of one of the levels, cut along the labels' borders and divided if too few."""
    engine, graph, n_rows = levels.engine, levels.graphs[0], len(labels)
    most = max(n_rows // _LEAF_ROWS + n_clusters, _MOST_LEAVES_PER_CLUSTER * n_clusters)
    last = len(levels.steps)
    for depth in range(min(1, last), last + 1):
        if (size := levels.graphs[depth].n_rows) <= most or depth == last:
            keys = levels.groups(depth).astype(np.int64) << 32 | labels
            pieces = connected_parts(engine, graph, keys)
            # A group whose hub has left it falls into as many pieces as it has rows.
            if (count := int(pieces.max()) + 1) <= 2 * most:
                break
    del keys
    wanted = (LEAVES_PER_CLUSTER + 1) * n_clusters
    if _COMMUNITY_ROWS * size <= n_rows:
        wanted = max(wanted, LEAVES_PER_CLUSTER * size)
    return pieces if count >= min(wanted, n_rows) else _around_hubs(levels, pieces, wanted)


def _around_hubs(levels: Levels, pieces: np.ndarray, count: int) -> np.ndarray:
    """At least `count` connected parts of the pieces, each grown from a row of high degree."""
    engine, graph, rows = levels.engine, levels.graphs[0], np.bincount(pieces)
    n_hubs = np.minimum(-(-rows * count // len(pieces)), rows)
    firsts, owners = offsets(n_hubs)[:-1], np.repeat(np.arange(len(rows), dtype=np.int32), n_hubs)
    keys = pieces.astype(np.int64) << 32
    keys -= levels.volumes[0].astype(np.float32).view(np.int32)
    hubs = np.argsort(keys, kind="stable")[
        (offsets(rows)[:-1] - firsts)[owners] + np.r_[: len(owners)]
    ]
    del keys
    # Until a row has a leaf, it holds the complement of its piece.
    labels = np.where(n_hubs == 1, firsts, ~np.arange(len(rows))).astype(np.int32)[pieces]
    labels[hubs] = np.arange(len(hubs))
    while labels.min() < 0:
        shared = for_all(engine, graph, _Growth(labels, owners))
        labels = np.concatenate(engine.collect(_grow_block, graph.blocks, shared, graph.starts))
    return labels


@dataclass(frozen=True)
class _Growth(Block):
    #: Each row's leaf so far, and each leaf's piece.
    labels: np.ndarray
    owners: np.ndarray


def _grow_block(block: GraphBlock, shared: _Growth, start: int) -> np.ndarray:
    if (own := shared.labels[start : start + block.n_rows]).min() >= 0:
        return own.copy()
    labels = at_columns(block, start, shared.labels)
    _grow(block.csr.unsigned(), labels, shared.owners.copy())
    return labels[: block.n_rows].copy()


@njit(nogil=True, cache=True)
def _grow(csr: Csr, labels: np.ndarray, owners: np.ndarray) -> None:
    """Each row without a leaf joins its closest neighbour's, if that is a part of its own piece."""
    indptr, indices, weights = csr
    for row in range(len(indptr) - 1):
        if labels[row] < 0:
            piece, heaviest = ~labels[row], np.float32(-1)
            for entry in range(indptr[row], indptr[row + 1]):
                if weights[entry] > heaviest:
                    leaf = labels[indices[entry]]
                    if leaf >= 0 and owners[leaf] == piece:
                        labels[row], heaviest = leaf, weights[entry]


def _inner_edges(block: GraphBlock, shared: Values, start: int) -> tuple[np.ndarray, ...]:
    """The ends and weights of the edges inside the labels, and the degrees over all edges."""
    labels = at_columns(block, start, shared.x)
    tails = block.csr.entry_rows()
    kept = np.flatnonzero(labels.take(block.indices) == labels.take(tails))
    heads = block.global_columns(start, kept)
    return tails[kept] + np.int32(start), heads, block.weights[kept], block.csr.degrees()
