"""Turns directed edges into the blocks of a symmetric graph."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Blocks, Engine, drained, joined, shuffle
from bigspectral.graph.blocked import Graph, localize, sum_entries
from bigspectral.graph.graph_blocks import Csr, DirectedEdges, Entries, GraphBlock
from bigspectral.numerics.groups import sort_by_group


@dataclass(frozen=True)
class _Reversed(Entries):
    """Edges that cross a border, as their other ends see them, by global numbers."""

    votes: np.ndarray


@dataclass(frozen=True)
class _Outgoing(_Reversed):
    #: Where the edges for each block start.
    cuts: np.ndarray


def symmetrize(
    engine: Engine,
    directed: Blocks[DirectedEdges],
    bounds: np.ndarray,
    average: bool,
    mutual: bool = False,
) -> Graph:
    """Join rows where either lists the other, or under `mutual` where both do.

    With `average` an edge is the mean of its two directions; otherwise one is enough for the full
    weight. Mutual graphs keep the edges of rows without mass, which nobody lists.

    It empties `directed`, whose room the graph needs.
    """
    starts = bounds[:-1].tolist()
    outgoing = engine.map(_reverse_border_edges, directed, starts, bounds=bounds)
    incoming = shuffle(engine, outgoing, _Reversed)
    blocks = engine.map(
        _symmetrize, drained(directed), incoming, starts, average=average, mutual=mutual
    )
    return Graph.of(engine, blocks, bounds)


def as_symmetric(engine: Engine, directed: Blocks[DirectedEdges], bounds: np.ndarray) -> Graph:
    """The graph of edges that already come in both directions."""
    return Graph.of(engine, engine.map(_assemble_graph, directed), bounds)


def _assemble_graph(block: DirectedEdges) -> GraphBlock:
    shape = len(block.mass), len(block.mass) + len(block.halo)
    return _finish(
        sum_entries(block.rows, block.columns, block.weights, shape, loops=True),
        block.halo,
        block,
    )


def _finish(csr: Csr, halo: np.ndarray, directed: DirectedEdges) -> GraphBlock:
    return GraphBlock(
        halo,
        *csr,
        volume=csr.degrees(),
        mass=directed.mass,
        radius=directed.radius,
        spacing=directed.spacing,
    )


def _votes(block: DirectedEdges, entries: np.ndarray | slice) -> np.ndarray:
    """An edge with two votes is mutual."""
    return np.where(block.mass > 0, np.float32(1), np.float32(2))[block.rows[entries]]


def _reverse_border_edges(block: DirectedEdges, start: int, bounds: np.ndarray) -> _Outgoing:
    size = len(block.mass)
    entries = np.flatnonzero(block.columns >= size)
    places = block.columns[entries] - size
    owners = np.searchsorted(bounds, block.halo, "right") - 1
    order, cuts = sort_by_group(owners[places], len(bounds) - 1)
    entries = entries[order]
    return _Outgoing(
        rows=block.halo[places[order]],
        columns=block.rows[entries] + np.int32(start),
        weights=block.weights[entries],
        votes=_votes(block, entries),
        cuts=cuts,
    )


def _symmetrize(
    block: DirectedEdges, pieces: Iterable[_Reversed], start: int, average: bool, mutual: bool
) -> GraphBlock:
    size, incoming = len(block.mass), joined(pieces)
    outside, halo = localize(np.concatenate([block.halo, incoming.columns]), start, size)
    renumbered = np.concatenate([np.arange(size), outside[: len(block.halo)], [-1]], dtype=np.int32)
    inside = np.where(block.columns < size, block.columns, np.int32(-1))
    rows = np.concatenate([block.rows, inside, incoming.rows - np.int32(start)])
    columns = np.concatenate(
        [renumbered.take(block.columns), block.rows, outside[len(block.halo) :]]
    )
    weights = np.concatenate([block.weights, block.weights, incoming.weights])
    shape = size, size + len(halo)
    csr = sum_entries(rows, columns, weights, shape, loops=True)
    if average:
        csr.weights[:] /= 2
    else:
        csr.weights[:] /= sum_entries(rows, columns, np.sign(weights), shape, loops=True).weights
    if mutual:
        own = _votes(block, slice(None))
        votes = np.concatenate([own, own, incoming.votes]) * np.sign(weights)
        is_mutual = sum_entries(rows, columns, votes, shape, loops=True).weights > 1
        kept = np.append(0, np.cumsum(is_mutual))
        csr = Csr(kept[csr.indptr], csr.indices[is_mutual], csr.weights[is_mutual])
    return _finish(csr, halo, block)
