"""The finest clusters: the groups, cut along the rows' final borders and made whole again."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.blocks.per_row import PerRow, look_up
from bigspectral.graph.absorbing import absorb
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import block_components, connect_pieces, number_pieces
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.group_graph import GroupGraph, Scale, sum_groups
from bigspectral.labels.small_graph import largest_parts, spread, within
from bigspectral.numerics.groups import largest_per_key, offsets

# The caller holds the edges between pieces. The plan has room for those of this many, and of a few
# for each group.
_FEW_PIECES, _PIECES_PER_GROUP = 15_000, 4


@dataclass(frozen=True)
class Leaves:
    """Each leaf is connected, and lies in one cluster."""

    graph: GroupGraph
    #: Each leaf's cluster, each row's leaf, and the leaf that has most of each group.
    clusters: np.ndarray
    of_rows: PerRow
    of_groups: np.ndarray


@dataclass(frozen=True)
class _Pieces(Values):
    #: Each piece's group, above its cluster.
    kinds: np.ndarray
    rows: np.ndarray


def find_leaves(
    engine: Engine,
    graph: Graph,
    groups: Blocks[Values],
    labels: Blocks[Values],
    scale: Scale | None,
    mend: bool,
) -> Leaves:
    """With `mend`, a fragment that lies apart from its cluster goes to a cluster that it touches.

    So does any row whose label is −1.
    """
    pieces = engine.map(_find_pieces, graph.blocks, groups, labels)
    found = engine.pick(pieces, "kinds")
    (group, cluster), bounds = np.hstack(found), offsets([kinds.shape[1] for kinds in found])
    numbered = engine.map(number_pieces, pieces, bounds[:-1].tolist())
    nodes = np.arange(len(group), dtype=np.int32)
    if len(group) > _FEW_PIECES + _PIECES_PER_GROUP * int(group.max()):
        rows, whole = engine.gather(pieces, "rows"), cluster
        if mend:
            part = connect_pieces(engine, graph, numbered, len(group), labels)
            largest = part[largest_per_key(cluster, np.bincount(part, rows)[part])]
            whole = np.where(np.isin(part, largest), cluster, -1)
        heads = absorb(engine, graph, numbered, group, whole, rows)
        group, cluster, nodes = group[heads == nodes], cluster[heads == nodes], renumber(heads)
        numbered = engine.map(look_up, pieces, np.split(nodes, bounds[1:-1]))
    between = sum_groups(engine, graph, numbered, len(group), scale)
    rows, inside = between.rows, within(between.graph, cluster)
    part = inside.components()
    # A leaf grows from the largest piece of a group, or of a connected part of a cluster.
    is_whole = largest_parts(inside, cluster, rows) if mend else cluster >= 0
    seeds = np.union1d(largest_per_key(group, rows * is_whole), largest_per_key(part, rows))
    leaf = spread(inside, seeds[is_whole[seeds] & (rows[seeds] > 0)])
    if (leaf < 0).any():
        source = spread(between.graph, np.flatnonzero(leaf >= 0))
        leaf = leaf[np.where(source >= 0, source, leaf.argmax())]
    clusters, leaf = cluster[np.unique(leaf)], renumber(leaf)
    of_rows = PerRow(engine.map(look_up, pieces, np.split(leaf[nodes], bounds[1:-1])), graph.bounds)
    return Leaves(between.merged(leaf), clusters, of_rows, leaf[largest_per_key(group, rows)])


def _find_pieces(block: GraphBlock, groups: Values, labels: Values) -> _Pieces:
    """The connected sets of the block's rows that share a group and a cluster."""
    group, cluster = groups.x, labels.x
    found = block_components(block.csr, group.astype(np.int64) << 32 | (cluster + 1))
    per_piece = np.empty((2, int(found.count)), np.int32)
    per_piece[0, found.group], per_piece[1, found.group] = group, cluster
    return _Pieces(found.group, per_piece, np.bincount(found.group, block.mass))
