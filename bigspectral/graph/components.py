"""Connected components of a blocked graph."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.graph.merging import join_columns, join_pairs, span_columns
from bigspectral.numerics.groups import number_trees, offsets, rank_by_size


@dataclass(frozen=True)
class Membership(Block):
    #: The number of each row's component.
    component: np.ndarray


@dataclass(frozen=True)
class Components:
    """Components numbered by falling mass."""

    blocks: Blocks[Membership]
    masses: np.ndarray
    volumes: np.ndarray


@dataclass(frozen=True)
class _Pieces(Values):
    #: Each piece's mass, above its volume.
    totals: np.ndarray


def find_components(engine: Engine, graph: Graph) -> Components:
    """Join each block's own components through the edges that cross blocks."""
    pieces = engine.map(_find_pieces, graph.blocks)
    totals = engine.pick(pieces, "totals")
    bounds = offsets([part.shape[1] for part in totals])
    labels = np.arange(bounds[-1])
    if graph.cuts.any():
        numbered = engine.map(number_pieces, pieces, bounds[:-1].tolist())
        labels = connect_pieces(engine, graph, numbered, len(labels))
    masses, volumes = (np.bincount(labels, x) for x in np.hstack(totals))
    order = np.argsort(-masses, kind="stable")
    numbers = np.split(rank_by_size(masses)[labels], bounds[1:-1])
    return Components(engine.map(_number_rows, pieces, numbers), masses[order], volumes[order])


def _find_pieces(block: GraphBlock) -> _Pieces:
    group = block_components(block.csr).group
    return _Pieces(group, np.array([np.bincount(group, x) for x in (block.mass, block.volume)]))


def number_pieces(pieces: Values, first: int) -> Values:
    return Values(pieces.x + np.int32(first))


def connect_pieces(
    engine: Engine, graph: Graph, pieces: Blocks[Values], count: int, keys: Blocks | None = None
) -> np.ndarray:
    """The connected part of each piece, over the edges that join rows of one key across blocks."""
    columns = graph.blocks, graph.starts, pieces, graph.halos(pieces)
    keyed = () if keys is None else (keys, graph.halos(keys))
    return join_pairs(engine.stream(_span_pieces, *columns, *keyed), count)


def _span_pieces(
    block: GraphBlock,
    start: int,
    own: Values,
    halo: Iterable,
    keys: Values | None = None,
    halo_keys: Iterable = (),
) -> tuple[np.ndarray, np.ndarray]:
    pieces = extended(block, own.x, halo)
    alike = np.zeros_like(pieces) if keys is None else extended(block, keys.x, halo_keys)
    # The edges inside the block have made its pieces already.
    spans = span_columns(block, start, alike.astype(np.int64), block.n_rows)
    tails, heads = (pieces[ends] for ends in spans)
    pairs = np.sort((tails.astype(np.int64) << 32 | heads)[tails != heads])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def block_components(csr: Csr, keys: np.ndarray | None = None) -> Aggregates:
    """The components inside a block, over the edges between rows with the same int64 key."""
    size = csr.n_rows
    group = join_columns(csr, np.zeros(size, np.int64) if keys is None else keys[:size], 0, size)
    return Aggregates(group, np.array(number_trees(group)))


def _number_rows(pieces: Values, numbers: np.ndarray) -> Membership:
    return Membership(numbers[pieces.x])
