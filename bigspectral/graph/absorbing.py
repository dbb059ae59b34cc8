"""Joins small pieces of clusters to their neighbours, until the graph between pieces is small.

Where many edges cross blocks, a few rows in every hundred have no tie inside their own. Each is a
piece by itself, and the edges between all pieces would grow with the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Values, joined
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Entries, GraphBlock
from bigspectral.graph.merging import for_all, join_pairs
from bigspectral.numerics.groups import largest_per_key, ranges

# A piece with this share of a block's rows is large.
_LARGE = 1 / 16
# Even if each of so many pieces touches all the others, their edges take only about 30 MB.
_LEFT_OVER = 500


@dataclass(frozen=True)
class _Kinds(Block):
    #: Per piece: its group, its cluster or −1 to leave it alone, and whether it is to be absorbed.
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
    kinds = for_all(engine, graph, _Kinds(group, np.where(is_apart, -1, cluster), ~stays))
    listed = engine.map(_list_ties, graph.blocks, pieces, graph.halos(pieces), kinds)
    head, staying = np.arange(len(group), dtype=np.int32), for_all(engine, graph, Values(stays))
    while np.count_nonzero(~stays & (head == np.arange(len(head)))) > _LEFT_OVER:
        heads = for_all(engine, graph, Values(head))
        ties = joined(engine.collect(_best_ties, listed, heads, staying))
        if not len(best := largest_per_key(ties.rows, ties.weights)):
            break
        # Each piece follows one tie, so a tree has at most one that stays.
        trees = join_pairs([(ties.rows[best], ties.columns[best])], len(head))
        head = largest_per_key(trees, np.where(stays, np.inf, rows)).astype(np.int32)[trees][head]
    return head


def _touched(block: GraphBlock, own: Values, halo: Iterable, is_apart: Values) -> np.ndarray:
    rows = np.flatnonzero(is_apart.x[own.x])
    entries = ranges(block.indptr[rows], np.diff(block.indptr)[rows])
    return np.unique(extended(block, own.x, halo)[block.indices[entries]])


def _list_ties(block: GraphBlock, own: Values, halo: Iterable, kinds: _Kinds) -> Entries:
    """The edges from each moving piece to others of its cluster, the best first.

    Those within its group come before the rest, and then the heaviest.
    """
    rows = np.flatnonzero(kinds.is_moving[own.x])
    sizes = np.diff(block.indptr)[rows]
    here, entries = own.x[rows].repeat(sizes), ranges(block.indptr[rows], sizes)
    there, weights = extended(block, own.x, halo)[block.indices[entries]], block.weights[entries]
    is_tie = (kinds.cluster[there] == kinds.cluster[here]) & (there != here)
    here, there, weights = here[is_tie], there[is_tie], weights[is_tie].astype(np.float64)
    scores = np.where(kinds.group[there] == kinds.group[here], weights, -1 / weights)
    order = np.lexsort((-scores, here))
    return Entries(here[order], there[order], scores[order])


def _best_ties(ties: Entries, heads: Values, stays: Values) -> Entries:
    """Of each piece that is still to move, the best tie to another head than its own."""
    here, there = heads.x[ties.rows], heads.x[ties.columns]
    usable = np.flatnonzero(~stays.x[here] & (here != there))
    best = usable[np.diff(ties.rows[usable], prepend=-1) != 0]
    return Entries(here[best], there[best], ties.weights[best])
