"""The neighbour stage from a table to finished lists, and the search for new rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Pieces
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import copies, pairwise, routes, scan
from bigspectral.neighbors.exact import Visitor
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_lists
from bigspectral.neighbors.search import Method, search
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.witnesses import true_recall
from bigspectral.numerics.groups import offsets
from bigspectral.pipeline.settings import Settings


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
        lists, method = pairwise.search_pairwise(engine, table, settings, k, seed)
    else:
        lists, method = search(engine, Index.of(engine, table, originals), *how, checkpoint)
    if group_copies and not table.is_pairwise:
        spacing = copies.ordinary_spacing(engine, lists)
        if grouped := copies.tight_groups(engine, table, lists, spacing):
            regrouped, method = search(
                engine,
                Index.of(engine, table, grouped),
                *how,
                checkpoint and checkpoint / "grouped",
            )
            # A large group earns an axis of its own, and so keeps what other rows lose to the axes.
            spacing = copies.ordinary_spacing(engine, regrouped)
            spacing = (spacing**2 + 2 * table.projection.dropped) ** 0.5
            lists = originals = engine.map(
                copies.keep_lone_groups,
                table.blocks,
                grouped,
                lists,
                regrouped,
                starts,
                spacing=spacing,
            )
    lists = engine.map(copies.finish_lists, lists, originals, starts)
    if table.truth is not None:
        recall = true_recall(engine, table.truth[:, : k + 1], table.blocks, lists, table.bounds)
        method = replace(method, recall=recall, projected_recall=method.recall)
    return lists, method


def new_queries(rows: np.ndarray, cells: Block, method: Method) -> Block:
    """Searched rows as queries, of which `order` says which row each is."""
    if method.name != "exact":
        scores, everyone = routes.score_cells(rows, cells), np.arange(len(rows))
        count = min(method.n_visits + 1, scores.shape[1])
        visited = np.argpartition(scores, count - 1, axis=1)[:, :count]
        return routes.by_cell(visited) | {"rows": rows, "order": everyone}
    home = scan.nearest(rows, cells["centers"])
    order = np.argsort(home, kind="stable")
    homes, sizes = np.unique(home, return_counts=True)
    return {
        "tiles": scan.pack(rows, order),
        "to_center": np.linalg.norm(rows - cells["centers"][home], axis=1)[order],
        "spans": offsets(sizes),
        "homes": homes,
        "centers": cells["centers"][homes],
        "order": order,
    }


def search_new(engine: Engine, index: Index, queries: Blocks, k: int, method: Method) -> Blocks:
    """The `keys` of each block of `new_queries`, which no other query affects."""
    lists: list = [None] * len(queries)
    blocks = index.blocks()
    for step in ("home", "others") if method.name == "exact" else ("routes",):
        for start in range(0, len(blocks), engine.fan_in):
            pieces = [Pieces(blocks[start : start + engine.fan_in])] * len(queries)
            lists = engine.map(_search_new_rows, queries, lists, pieces, k=k, step=step)
    return lists


def _search_new_rows(
    queries: Block, lists: Block | None, tables: Iterable[Block], k: int, step: str
) -> Block:
    nobody = np.full(len(queries["order"]), np.iinfo(np.int32).max, np.int32)
    visitor = Visitor(queries, nobody, lists or empty_lists(len(nobody), k))
    for table in tables if len(nobody) else ():
        if step == "routes":
            # New rows may come one at a time, which would not repay coding the cells.
            new, cells = scan.Queries(queries["rows"], nobody, visitor.keys), queries["cells"]
            scan.visit(new, queries["visitors"], cells - table["first_cell"], scan.Cells.of(table))
        else:
            (visitor.visit_home if step == "home" else visitor.visit_others)(table)
    return visitor.lists
