"""Merges groups of rows, each inside one block, into the rows of a coarser graph."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Held, Pieces, joined, recut
from bigspectral.graph.blocked import (
    ADDITIVE,
    Graph,
    entry_rows,
    extended,
    global_columns,
    localize,
    size_of,
    sum_entries,
    volumes,
)
from bigspectral.numerics.groups import offsets


@dataclass(frozen=True)
class Contraction:
    """A fine graph, the coarse graph made from it, and the way between them.

    Each of `groups` has `group`, the number within its block of each fine row's coarse row, or −1
    if the row was dropped, and `count`. `coarse` may have fewer blocks, or be gathered.
    """

    fine: Graph
    coarse: Graph
    groups: Blocks
    #: The coarse rows that each fine block made.
    bounds: np.ndarray

    def down(self, engine: Engine, parts: Blocks, key: str) -> Blocks:
        """Values of the coarse rows, one block per fine block, as blocks of the coarse graph."""
        if self.coarse.gathered and not self.fine.gathered:
            return [Held({key: engine.gather(parts, key)})]
        if len(parts) == len(self.coarse.blocks):
            return parts
        return engine.map(dict, recut(parts, key, self.bounds, self.coarse.bounds))

    def up(self, values: Blocks, key: str) -> Iterable:
        """The reverse of `down`, as task arguments. Indexing by `group` gives the fine rows."""
        if len(values) == len(self.fine.blocks):
            return values
        return recut(values, key, self.coarse.bounds, self.bounds)


def contract(
    engine: Engine, graph: Graph, groups: Blocks, gather_below: int = 0, block_size: float = 0
) -> Contraction:
    """Merge the groups. Sizes count entries and rows.

    A result smaller than `gather_below` is gathered. Otherwise its blocks are joined up to
    `block_size`, or the edges between blocks would soon be all that is left to contract.
    """
    bounds = offsets([int(count) for count in engine.pick(groups, "count")])
    starts = bounds[:-1].tolist()
    numbered = engine.map(_number_groups, groups, starts)
    blocks = engine.map(
        _contract_block, graph.blocks, groups, graph.halos(numbered, "number"), starts
    )
    coarse = replace(Graph.of(engine, blocks, bounds), gathered=graph.gathered)
    if (size := coarse.n_entries + coarse.n_rows) < gather_below:
        coarse = coarse.gather(engine)
    elif block_size:
        # One block makes a level serial, which is worth it only once contraction has slowed.
        most = min(block_size, size * (0.6 if coarse.n_rows < 0.4 * graph.n_rows else 1))
        if len(firsts := _share_out(engine, blocks, most)) <= len(blocks):
            pieces = [Pieces(blocks[lo:hi]) for lo, hi in pairwise(firsts)]
            blocks = engine.map(_join_blocks, pieces, bounds[firsts[:-1]].tolist())
            coarse = Graph.of(engine, blocks, bounds[firsts])
    return Contraction(graph, coarse, groups, bounds)


def _share_out(engine: Engine, blocks: Blocks, block_size: float) -> list[int]:
    """Where each run of blocks up to the size starts, and the end."""
    firsts, filled = [0], 0
    for number, size in enumerate(engine.collect(_measure_size, blocks)):
        if filled and size and filled + size > block_size:
            firsts.append(number)
            filled = 0
        filled += size
    return [*firsts, len(blocks)]


def _measure_size(block: Block) -> int:
    return len(block["indices"]) + size_of(block)


def _join_blocks(blocks: Iterable[Block], start: int) -> Block:
    parts, size = [], 0
    for block in blocks:
        part = {key: block[key] for key in ("weights", *ADDITIVE) if key in block}
        part |= {"indices": global_columns(block, start + size), "indptr": np.diff(block["indptr"])}
        parts.append(part)
        size += size_of(block)
    whole = joined(parts)
    indices, halo = localize(whole["indices"], start, size)
    return whole | {"indptr": offsets(whole["indptr"]), "indices": indices, "halo": halo}


def _number_groups(groups: Block, first: int) -> Block:
    group = groups["group"]
    return {"number": np.where(group >= 0, group + np.int32(first), group)}


def _contract_block(block: Block, groups: Block, halo: Iterable[np.ndarray], first: int) -> Block:
    group, count = groups["group"], int(groups["count"])
    numbers = extended(block, _number_groups(groups, first)["number"], halo)
    columns, coarse_halo = localize(numbers, first, count)
    coarse = sum_entries(
        entry_rows(block, group),
        columns.take(block["indices"]),
        block["weights"],
        (count, count + len(coarse_halo)),
        loops=False,
    )
    sums = {k: np.bincount(group + 1, block[k], count + 1)[1:] for k in ADDITIVE if k in block}
    return {**coarse, **sums, "halo": coarse_halo}


def subgraph(engine: Engine, graph: Graph, is_kept: np.ndarray) -> Graph:
    """The graph among some of the rows, without self-loops."""
    groups = engine.map(_number_kept, graph.split(is_kept=is_kept))
    kept = contract(engine, graph, groups).coarse
    return kept.with_blocks(engine.map(_restore_rows, kept.blocks, graph.blocks, groups))


def _number_kept(block: Block) -> Block:
    group = np.where(block["is_kept"], np.cumsum(block["is_kept"], dtype=np.int32) - 1, -1)
    return {"group": group, "count": np.array(block["is_kept"].sum())}


def _restore_rows(kept: Block, whole: Block, groups: Block) -> Block:
    radius = {"radius": whole["radius"][groups["group"] >= 0]} if "radius" in whole else {}
    return kept | radius | {"volume": volumes(kept)}
