"""Aggregates groups of rows, each inside one block, into the rows of a coarser graph."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bigspectral.blocks import (
    Blocks,
    Call,
    Engine,
    Held,
    Pieces,
    Ref,
    Values,
    drained,
    joined,
    recut,
)
from bigspectral.graph.blocked import Graph, extended, localize
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.numerics import simd
from bigspectral.numerics.groups import offsets
from bigspectral.numerics.kernels import njit


@dataclass(frozen=True)
class Contraction:
    """A fine graph, the coarse graph made from it, and the way between them.

    `coarse` may have fewer blocks, or be gathered.
    """

    fine: Graph
    coarse: Graph
    groups: Blocks[Aggregates]
    #: The coarse rows that each fine block made.
    bounds: np.ndarray
    #: Whether each fine block has rows that are in no group.
    drops: tuple[bool, ...]

    def down(self, engine: Engine, parts: Blocks[Values]) -> Blocks[Values]:
        """Values of the coarse rows, one block per fine block, as blocks of the coarse graph."""
        if self.coarse.gathered and not self.fine.gathered:
            return [Held(Values(engine.gather(parts)))]
        if len(parts) == len(self.coarse.blocks):
            return parts
        return engine.scatter(recut(parts, self.bounds, self.coarse.bounds))

    def up(self, values: Blocks[Values]) -> Iterable:
        """The reverse of `down`, as task arguments. Indexing by `group` gives the fine rows."""
        if len(values) == len(self.fine.blocks):
            return values
        return recut(values, self.coarse.bounds, self.bounds)


def contract(
    engine: Engine,
    graph: Graph,
    groups: Blocks[Aggregates],
    gather_below: int = 0,
    block_size: float = 0,
    keeps_edges: bool = True,
) -> Contraction:
    """Merge the groups. Sizes count entries and rows.

    A result smaller than `gather_below` is gathered. Otherwise its blocks are joined up to
    `block_size`, or the edges between blocks would soon be all that is left to contract.
    Without `keeps_edges` the graph is emptied, block by block, to make room for the result.
    """
    counts, drops = zip(*engine.collect(_count_groups, groups), strict=True)
    bounds = offsets(list(counts))
    starts = bounds[:-1].tolist()
    numbered = engine.map(_number_groups, groups, starts)
    fine = graph if keeps_edges else graph.without_edges(engine)
    sources = graph.blocks if keeps_edges else drained(graph.blocks)
    blocks = engine.map(_contract_block, sources, groups, graph.halos(numbered), starts)
    coarse, sizes = Graph.with_sizes(engine, blocks, bounds)
    coarse = replace(coarse, gathered=graph.gathered)
    if (size := sizes.sum()) < gather_below:
        coarse = coarse.gather(engine)
    elif block_size:
        # One block makes a level serial, which is worth it only once contraction has slowed.
        most = min(block_size, size * (0.6 if coarse.n_rows < 0.4 * graph.n_rows else 1))
        if len(firsts := _share_out(sizes, most)) <= len(blocks):
            runs = [_as_one(blocks[lo:hi], starts[lo]) for lo, hi in pairwise(firsts)]
            blocks.clear()
            blocks = engine.make(runs, "join blocks")
            coarse = Graph.of(engine, blocks, bounds[firsts])
    return Contraction(fine, coarse, groups, bounds, drops)


def _count_groups(groups: Aggregates) -> tuple[int, bool]:
    return int(groups.count), bool((groups.group < 0).any())


def _share_out(sizes: np.ndarray, block_size: float) -> list[int]:
    """Where each run of blocks up to the size starts, and the end."""
    firsts, filled = [0], 0
    for number, size in enumerate(sizes.tolist()):
        if filled and size and filled + size > block_size:
            firsts.append(number)
            filled = 0
        filled += size
    return [*firsts, len(sizes)]


def _as_one(blocks: Blocks[GraphBlock], start: int) -> Call | Ref:
    if len(blocks) == 1:
        return blocks[0]
    return Call(_join_blocks, Pieces(blocks), start)


def _join_blocks(blocks: Iterable[GraphBlock], start: int) -> GraphBlock:
    parts, size = [], 0
    for block in blocks:
        # Each row's length and the global columns, which can be put end to end.
        edges = np.diff(block.indptr), block.global_columns(start + size), block.weights
        parts.append(GraphBlock(block.halo[:0], *edges, **block.additive()))
        size += block.n_rows
    whole = joined(parts)
    indices, halo = localize(whole.indices, start, size)
    return replace(whole, indptr=offsets(whole.indptr), indices=indices, halo=halo)


def _number_groups(groups: Aggregates, first: int) -> Values:
    group = groups.group
    return Values(np.where(group >= 0, group + np.int32(first), group))


def _contract_block(
    block: GraphBlock, groups: Aggregates, halo: Iterable[np.ndarray], first: int
) -> GraphBlock:
    group, count = groups.group, int(groups.count)
    numbers = extended(block, _number_groups(groups, first).x, halo)
    columns, coarse_halo = localize(numbers, first, count)
    coarse = merge_rows(block.csr, columns, count, len(coarse_halo))
    sums = {name: np.bincount(group + 1, x, count + 1)[1:] for name, x in block.additive().items()}
    return GraphBlock(coarse_halo, *coarse, **sums)


def merge_rows(fine: Csr, columns: np.ndarray, count: int, n_halo: int = 0) -> Csr:
    """The edges between `count` groups of the rows. `columns` has each column's group, or −1."""
    members, places = np.empty(fine.n_rows, np.int32), np.zeros(count + n_halo, np.uint32)
    firsts = offsets(np.bincount(columns[: fine.n_rows] + 1, minlength=count + 1))
    coarse = Csr(
        np.zeros(count + 1, np.int64), np.empty_like(fine.indices), np.empty_like(fine.weights)
    )
    end = _merge_rows(fine.unsigned(), columns, firsts, members, places, coarse)
    return Csr(coarse.indptr, coarse.indices[:end].copy(), coarse.weights[:end].copy())


@njit(nogil=True, cache=True, _nrt=False)
def _merge_rows(
    fine: Csr,
    columns: np.ndarray,
    firsts: np.ndarray,
    members: np.ndarray,
    places: np.ndarray,
    coarse: Csr,
) -> int:
    """As `sum_entries` without loops, but the rows are sorted instead of their many entries.

    Group g's members go from `firsts[g + 1]` on.
    """
    (indptr, indices, weights), (ends, heads, sums) = fine, coarse
    for row in range(len(members)):
        members[firsts[columns[row] + 1]] = row
        firsts[columns[row] + 1] += 1
    end = 0
    for group in range(len(ends) - 1):
        start = end
        for at in range(firsts[group], firsts[group + 1]):
            ahead = np.int64(indptr[members[min(at + simd.ROWS_AHEAD, len(members) - 1)]])
            simd.prefetch(indices, ahead)
            simd.prefetch(weights, ahead)
            following = members[min(at + 1, len(members) - 1)]
            for entry in range(indptr[following], indptr[following + 1]):
                simd.prefetch(columns, np.int64(indices[entry]))
            for entry in range(indptr[members[at]], indptr[members[at] + 1]):
                column, weight = columns[indices[entry]], weights[entry]
                if column < 0 or column == group or weight == 0:
                    continue
                # Places count from 1, so that 0 is none.
                place = places[np.uint32(column)]
                if place > start:
                    sums[place - 1] += weight
                else:
                    heads[end], sums[end] = column, weight
                    end += 1
                    places[np.uint32(column)] = end
        ends[group + 1] = end
    return end


def subgraph(engine: Engine, graph: Graph, is_kept: np.ndarray) -> Graph:
    """The graph among some of the rows, without self-loops."""
    groups = engine.map(_number_kept, graph.split(is_kept))
    kept = contract(engine, graph, groups).coarse
    return kept.with_blocks(engine.map(_restore_rows, kept.blocks, graph.blocks, groups))


def _number_kept(is_kept: Values) -> Aggregates:
    group = np.where(is_kept.x, np.cumsum(is_kept.x, dtype=np.int32) - 1, -1)
    return Aggregates(group, np.array(is_kept.x.sum()))


def _restore_rows(kept: GraphBlock, whole: GraphBlock, groups: Aggregates) -> GraphBlock:
    radius = None if whole.radius is None else whole.radius[groups.group >= 0]
    return replace(kept, radius=radius, volume=kept.csr.degrees())
