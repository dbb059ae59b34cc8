"""Finds every row's neighbours in a table, at the least cost that meets the recall."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Blocks, Engine
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import routes, scan
from bigspectral.neighbors.descent import nn_descent
from bigspectral.neighbors.exact import Visitor
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_keys, to_keys
from bigspectral.neighbors.probes import (
    USUAL_VISITS,
    calibrate,
    count_visits,
    draw_probes,
    measure_recall,
)
from bigspectral.neighbors.table_blocks import Keys, SearchBlock
from bigspectral.neighbors.trips import search_abroad

# Multiply-adds under which an exact search takes a few hundredths of a second.
_SMALL_WORK = 5e9
# An exact search is taken if it measures at most this many values per query.
_FEW_VALUES = 30_000


@dataclass(frozen=True)
class Method:
    """How the neighbours were found, and how well."""

    name: str
    #: The share of the true neighbours that were found, in the user's columns and metric.
    recall: float = 1.0
    #: The cells besides its own that a new row visits, unless the search is exact.
    n_visits: int = 2 * USUAL_VISITS
    #: If the rows were projected, the share of their projections' neighbours that were found.
    projected_recall: float | None = None


def search(
    engine: Engine, index: Index, k: int, method: str, seed: int, checkpoint: Checkpoint | None
) -> tuple[Blocks[Keys], Method]:
    """Each block's lists: exact if that is cheap."""
    n, width = int(index.cells.sizes.sum()), index.cells.centers.shape[1]
    is_exact = method == "exact" or (method == "auto" and n * n * max(width, 16) < _SMALL_WORK)
    if not is_exact:
        probes = draw_probes(engine, index, k, seed)
        calibration = calibrate(engine, index, probes)
        is_exact = method == "auto" and calibration.exact_cost * width <= _FEW_VALUES
    if is_exact:
        return _search_exactly(engine, index, k, checkpoint), Method("exact")
    (n_visits, for_new_rows), descends = count_visits(calibration, k), method == "nndescent"
    lists = _search_routes(engine, index, k, n_visits, seed if descends else None, checkpoint)
    recall = measure_recall(engine, probes, lists, index.table.bounds)
    return lists, Method("nndescent" if descends else "cells", recall, for_new_rows)


def _search_routes(
    engine: Engine,
    index: Index,
    k: int,
    n_visits: int,
    descent_seed: int | None,
    checkpoint: Checkpoint | None,
) -> Blocks[Keys]:
    """Search within each block, by PyNNDescent if it has a seed, and then across borders."""
    blocks = index.blocks()
    within, across, found = (checkpoint and checkpoint / n for n in ("within", "hosted", "found"))
    if found and found.is_whole(len(blocks)):
        return engine.adopt(list(found.blocks(len(blocks), Keys.of_arrays)))
    if across and across.is_whole(len(blocks)):
        hosted = engine.adopt(list(across.blocks(len(blocks), routes.Hosted.of_arrays)))
    else:
        cells, bounds = [index.shared_cells] * len(blocks), index.cell_bounds
        planned = engine.map(
            routes.plan_routes, blocks, cells, n_visits=n_visits, cell_bounds=bounds
        )
        if descent_seed is None:
            lists = engine.map_durably(within, routes.visit_within, blocks, planned, k=k)
        else:
            lists = engine.map_durably(within, _descend, blocks, k=k, seed=descent_seed)
        if not (hosted := routes.visit_across(engine, index, planned, lists, across)):
            return lists
        del planned, lists
        if within:
            within.remove(len(blocks))
    lists = routes.return_finds(engine, index, hosted, found)
    if across:
        across.remove(len(blocks))
    return lists


def _search_exactly(
    engine: Engine, index: Index, k: int, checkpoint: Checkpoint | None
) -> Blocks[Keys]:
    blocks = index.blocks()
    lists = engine.map_durably(checkpoint and checkpoint / "within", _search_within, blocks, k=k)
    return search_abroad(engine, index, blocks, lists, k, checkpoint)


def _descend(table: SearchBlock, k: int, seed: int) -> Keys:
    distinct = np.flatnonzero(table.numbers >= 0)
    if len(distinct) <= 4 * k:
        return _search_within(table, k)
    found, distances = nn_descent(scan.take_rows(table.tiles, distinct), k, "euclidean", seed)
    keys = empty_keys(len(table.numbers), k)
    keys[distinct] = to_keys(np.append(table.numbers[distinct], -1)[found], distances**2)
    return Keys(keys)


def _search_within(table: SearchBlock, k: int) -> Keys:
    visitor = Visitor(table, empty_keys(len(table.numbers), k))
    visitor.visit_home(table)
    visitor.visit_others(table)
    return Keys(visitor.keys)
