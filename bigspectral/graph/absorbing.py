"""Joins small pieces of clusters to their neighbours, until the graph between pieces is small.

Where many edges cross blocks, a few rows in every hundred have no tie inside their own. Each is a
piece by itself, and the edges between all pieces would grow with the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Values, joined
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Csr, Entries, GraphBlock
from bigspectral.graph.merging import for_all, join_pairs
from bigspectral.numerics.groups import largest_per_key
from bigspectral.numerics.kernels import njit

# A piece with this share of a block's rows is large.
_LARGE = 1 / 16
# Even if each of so many pieces touches all the others, their edges take only about 30 MB.
_LEFT_OVER = 500


@dataclass(frozen=True)
class _Pieces(Block):
    #: Per piece: the one that has absorbed it, its group, and its cluster or −1 to leave it alone.
    head: np.ndarray
    group: np.ndarray
    cluster: np.ndarray
    is_moving: np.ndarray


class _Facts(NamedTuple):
    """`_Pieces`, as a kernel takes them."""

    head: np.ndarray
    group: np.ndarray
    cluster: np.ndarray
    is_moving: np.ndarray


def absorb(
    engine: Engine,
    graph: Graph,
    pieces: Blocks[Values],
    group: np.ndarray,
    cluster: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """For each piece, the one that stands for it. `pieces` has each row's, numbered in order.

    Large pieces stay, with the largest of each group. So do those of cluster −1 and all that they
    touch, whose edges are thus as they were.
    """
    is_apart = cluster < 0
    if is_apart.any():
        apart = for_all(engine, graph, Values(is_apart.copy()))
        for near in engine.stream(_touched, graph.blocks, pieces, graph.halos(pieces), apart):
            is_apart[near] = True
    stays = is_apart | (rows > _LARGE * graph.n_rows / len(pieces))
    stays[largest_per_key(group, rows * (cluster >= 0))] = True
    cluster, head = np.where(is_apart, -1, cluster), np.arange(len(group), dtype=np.int32)
    while len(np.unique(head[~stays[head]])) > _LEFT_OVER:
        shared = for_all(engine, graph, _Pieces(head, group, cluster, ~stays[head]))
        ties = joined(engine.collect(_best_ties, graph.blocks, pieces, graph.halos(pieces), shared))
        if not len(best := largest_per_key(ties.rows, ties.weights)):
            break
        # Each piece follows one tie, so a tree has at most one that stays.
        trees = join_pairs([(ties.rows[best], ties.columns[best])], len(head))
        head = largest_per_key(trees, np.where(stays, np.inf, rows)).astype(np.int32)[trees][head]
    return head


def _touched(block: GraphBlock, own: Values, halo: Iterable, is_apart: Values) -> np.ndarray:
    ends = block.indices[block.csr.entry_rows(is_apart.x[own.x])]
    return np.unique(extended(block, own.x, halo)[ends])


def _best_ties(block: GraphBlock, own: Values, halo: Iterable, pieces: _Pieces) -> Entries:
    """Each moving piece's heaviest edge within its group, or failing that within its cluster."""
    first, count = (int(own.x[0]), int(np.ptp(own.x)) + 1) if len(own.x) else (0, 0)
    ends, scores = np.full(count, -1, np.int32), np.full(count, -np.inf)
    facts = _Facts(**pieces.arrays())
    _find_ties(block.csr, extended(block, own.x, halo), facts, first, ends, scores)
    tied = np.flatnonzero(ends >= 0)
    return Entries(pieces.head[first + tied], ends[tied], scores[tied])


@njit(nogil=True, cache=True, error_model="numpy")
def _find_ties(
    csr: Csr, pieces: np.ndarray, facts: _Facts, first: int, ends: np.ndarray, scores: np.ndarray
) -> None:
    (indptr, indices, weights), (head, group, cluster, is_moving) = csr, facts
    for row in range(len(indptr) - 1):
        here = pieces[row]
        for entry in range(indptr[row], indptr[row + 1] if is_moving[here] else 0):
            there, weight = pieces[indices[entry]], np.float64(weights[entry])
            if cluster[there] == cluster[here] and head[there] != head[here]:
                score = weight if group[there] == group[here] else -1 / weight
                if score > scores[here - first]:
                    ends[here - first], scores[here - first] = head[there], score
