"""Merges groups of rows, each inside one block, into the rows of a coarser graph."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Held, Pieces, Wanted, fetch
from bigspectral.multilevel.graph import (
    ADDITIVE,
    Graph,
    entry_rows,
    extended,
    localize,
    sum_entries,
)
from bigspectral.numerics.groups import offsets


@dataclass(frozen=True)
class Contraction:
    """A fine graph, the coarse graph made from it, and the way between them.

    Each of `groups` has `group`, the number within its block of each fine row's coarse row, or −1
    if the row was dropped, and `count`. `coarse` may be gathered when `fine` is not.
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
        return parts

    def up(self, values: Blocks, key: str) -> Blocks:
        """The reverse of `down`. Indexing a block by `group` then gives its fine rows' values."""
        if self.coarse.gathered and not self.fine.gathered:
            return [
                Held({key: part}) for part in np.split(values[0].load()[key], self.bounds[1:-1])
            ]
        return values


def contract(engine: Engine, graph: Graph, groups: Blocks, gather_below: int = 0) -> Contraction:
    """Merge the groups, gathering the result if it has fewer entries and rows than given."""
    engine = graph.runner(engine)
    bounds = offsets([int(count) for count in engine.pick(groups, "count")])
    numbered = engine.map(_number_groups, groups, bounds[:-1].tolist())
    halos: list[Pieces] = fetch(numbered, "number", Wanted(graph.blocks, graph.bounds, graph.cuts))
    blocks = engine.map(_contract_block, graph.blocks, groups, halos, bounds[:-1].tolist())
    coarse = Graph.of(engine, blocks, bounds)
    if graph.gathered:
        coarse = Graph(blocks, bounds, coarse.cuts, coarse.n_entries, gathered=True)
    elif coarse.n_entries + coarse.n_rows < gather_below:
        coarse = coarse.gather(engine)
    return Contraction(graph, coarse, groups, bounds)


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
