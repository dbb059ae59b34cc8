"""Connected components of a blocked graph."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.graph.merging import join_pairs, span_columns
from bigspectral.numerics.groups import find_root, number_trees, offsets, rank_by_size
from bigspectral.numerics.kernels import njit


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
    group = block_components(block).group
    return _Pieces(group, np.array([np.bincount(group, x) for x in (block.mass, block.volume)]))


def number_pieces(pieces: Values, first: int) -> Values:
    return Values(pieces.x + np.int32(first))


def connect_pieces(
    engine: Engine, graph: Graph, pieces: Blocks[Values], count: int, keys: Blocks | None = None
) -> np.ndarray:
    """The connected part of each piece of a block, over the edges between rows of the same key."""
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
    tails, heads = (pieces[ends] for ends in span_columns(block, start, alike.astype(np.int64)))
    pairs = np.sort((tails.astype(np.int64) << 32 | heads)[tails != heads])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def block_components(block: GraphBlock | Csr, keys: np.ndarray | None = None) -> Aggregates:
    """The components inside a block, over the edges between rows with the same int64 key."""
    group = np.arange(block.n_rows, dtype=np.int32)
    keys = np.empty(0, np.int64) if keys is None else keys
    count = _join(block.indptr, block.indices, keys, group)
    return Aggregates(group, np.array(count))


def _number_rows(pieces: Values, numbers: np.ndarray) -> Membership:
    return Membership(numbers[pieces.x])


@njit(nogil=True, cache=True)
def _join(indptr: np.ndarray, indices: np.ndarray, keys: np.ndarray, parents: np.ndarray) -> int:
    """Union-find in which a parent never follows its child; leaves consecutive labels."""
    for row in range(len(parents)):
        root = row
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[entry]
            if other < row and (not len(keys) or keys[other] == keys[row]):
                other = find_root(parents, other)
                parents[max(root, other)] = root = min(root, other)
    return number_trees(parents)
