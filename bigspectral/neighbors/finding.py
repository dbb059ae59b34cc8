"""The neighbour stage from a table to finished lists, and the search for new rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Pieces
from bigspectral.blocks.stored import Checkpoint
from bigspectral.inputs.rows import Chunk
from bigspectral.neighbors import copies, pairwise, scan
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.search import search
from bigspectral.neighbors.table import Table, project
from bigspectral.neighbors.visits import Rule, Visitor, empty_lists
from bigspectral.numerics.groups import offsets
from bigspectral.pipeline.settings import Settings


@dataclass(frozen=True)
class Method:
    """How the neighbours were found, and how well."""

    name: str
    rule: Rule
    recall: float


def neighbor_lists(
    engine: Engine,
    table: Table,
    settings: Settings,
    k: int,
    group_copies: bool,
    seed: int,
    checkpoint: Checkpoint | None,
) -> tuple[Blocks, Method]:
    """Blocks of `found`, `distances` and `original`. Copies have empty lists and are in none."""
    starts, originals = table.bounds[:-1].tolist(), table.blocks
    how = k, settings.neighbor_search, seed
    if table.is_pairwise:
        result = pairwise.search_pairwise(engine, table, settings, k, seed)
    else:
        result = search(engine, Index.of(engine, table, originals), *how, checkpoint)
    lists = result.lists
    if group_copies and not table.is_pairwise:
        spacing = copies.ordinary_spacing(engine, lists)
        if grouped := copies.tight_groups(engine, table, lists, spacing):
            result = search(
                engine,
                Index.of(engine, table, grouped),
                *how,
                checkpoint and checkpoint / "grouped",
            )
            # A large group earns an axis of its own, and so keeps what other rows lose to the axes.
            spacing = copies.ordinary_spacing(engine, result.lists)
            spacing = (spacing**2 + 2 * table.projection.dropped) ** 0.5
            lists = originals = engine.map(
                copies.keep_lone_groups,
                table.blocks,
                grouped,
                lists,
                result.lists,
                starts,
                spacing=spacing,
            )
    method = Method(result.method, result.rule, result.recall)
    return engine.map(copies.finish_lists, lists, originals, starts), method


def new_queries(chunk: Chunk, numbers: np.ndarray, projection: Projection, cells: Block) -> Block:
    """New rows as queries, sorted by home cell. `order` says which row each query is."""
    rows = project(chunk, numbers, projection)[0]
    home = scan.nearest(rows, cells["centers"])
    order = np.argsort(home, kind="stable")
    homes, sizes = np.unique(home, return_counts=True)
    return {
        "tiles": scan.pack(rows, order),
        "to_center": np.linalg.norm(rows - cells["centers"][home], axis=1)[order],
        "spans": offsets(sizes),
        "homes": homes,
        "centers": cells["centers"][homes],
        "spreads": cells["spreads"][homes],
        "order": order,
    }


def search_new(engine: Engine, index: Index, queries: Blocks, k: int, rule: Rule) -> Blocks:
    """The `keys` of each block of `new_queries`, which no other query affects."""
    lists = engine.map(_start_lists, queries, k=k)
    blocks = index.blocks()
    for at_home in (True, False):
        for start in range(0, len(blocks), engine.fan_in):
            pieces = [Pieces(blocks[start : start + engine.fan_in])] * len(queries)
            lists = engine.map(_search_new_rows, queries, lists, pieces, rule=rule, at_home=at_home)
    return lists


def _start_lists(queries: Block, k: int) -> Block:
    return empty_lists(len(queries["order"]), k)


def _search_new_rows(
    queries: Block, lists: Block, tables: Iterable[Block], rule: Rule, at_home: bool
) -> Block:
    nobody = np.full(len(queries["order"]), np.iinfo(np.int32).max, np.int32)
    visitor = Visitor(queries, nobody, lists, rule)
    for table in tables if len(nobody) else ():
        (visitor.visit_home if at_home else visitor.visit_others)(table)
    return visitor.lists
