"""The neighbour stage from a table to finished lists, and the search for new rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Blocks, Engine, NeighborLists
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import copies, pairwise, routes, scan, trips
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.search import Method, search
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.table_blocks import CellList, Keys, NewGroups, NewRoutes, NewRows
from bigspectral.neighbors.witnesses import true_recall
from bigspectral.numerics.groups import offsets

# Scores of new rows for cells that are held at once.
_SCORES = 1 << 20


class Request(NamedTuple):
    metric: str
    k: int
    #: "auto", "exact" or "nndescent".
    method: str
    seed: int
    #: Whether each tight group of near-copies counts as one row.
    groups_copies: bool = False


def neighbor_lists(
    engine: Engine, table: Table, request: Request, checkpoint: Checkpoint | None = None
) -> tuple[Blocks[NeighborLists], Method]:
    """The neighbours of each block's rows."""
    starts, originals = table.bounds[:-1].tolist(), table.blocks
    how = request.k, request.method, request.seed
    lists: Blocks
    if table.is_pairwise:
        lists, method = pairwise.search_pairwise(engine, table, request.metric, *how)
    else:
        lists, method = search(engine, Index.of(engine, table, originals), *how, checkpoint)
    if request.groups_copies and not table.is_pairwise:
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
    finished = engine.map(copies.finish_lists, lists, originals, starts)
    if table.truth is not None:
        recall = true_recall(
            engine, table.truth[:, : request.k + 1], table.blocks, finished, table.bounds
        )
        method = replace(method, recall=recall, projected_recall=method.recall)
    return finished, method


def new_queries(
    rows: np.ndarray,
    places: np.ndarray,
    size: int,
    cells: CellList,
    cell_bounds: np.ndarray,
    method: Method,
) -> NewRows:
    """Searched rows, which have these places among `size`, as queries ready to set out."""
    if method.name != "exact":
        n_cells = len(cells.centers)
        count, step = min(method.n_visits + 1, n_cells), 1 + _SCORES // n_cells
        visited = np.empty((len(rows), count), np.int32)
        for start in range(0, len(rows), step):
            scores = routes.score_cells(rows[start : start + step], cells)
            visited[start : start + step] = np.argpartition(scores, count - 1, axis=1)[:, :count]
        visits = routes.by_cell(rows, visited)
        cuts = visits.cells.searchsorted(cell_bounds)
        return NewRoutes(**visits.arrays(), order=places, size=np.array(size), cuts=cuts)
    home = scan.nearest(rows, cells.centers)
    order = np.argsort(home, kind="stable")
    homes, sizes = np.unique(home, return_counts=True)
    return NewGroups(
        tiles=scan.pack(rows, order),
        numbers=np.full(len(rows), trips.NOBODY, np.int32),
        to_center=np.linalg.norm(rows - cells.centers[home], axis=1)[order],
        spans=offsets(sizes),
        homes=homes,
        centers=cells.centers[homes],
        order=places[order],
        size=np.array(size),
        cuts=homes.searchsorted(cell_bounds),
    )


def search_new(
    engine: Engine, index: Index, queries: Blocks[NewRows], k: int, method: Method
) -> Blocks[Keys]:
    """The lists of each block of `new_queries`, which no other query affects."""
    lists = trips.search_first(engine, index, queries, k, is_exact := method.name == "exact")
    return trips.search_abroad(engine, index, queries, lists, k, None) if is_exact else lists
