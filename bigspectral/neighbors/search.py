"""Finds every row's neighbours in a table, at the least cost that meets the recall."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import routes, scan
from bigspectral.neighbors.descent import nn_descent
from bigspectral.neighbors.exact import Visitor
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_lists, to_keys
from bigspectral.neighbors.probes import Calibration, calibrate, draw_probes, measure_recall
from bigspectral.neighbors.trips import search_abroad

#: Rows make enough visits for the first recall if that takes very few, and for the second up to
#: `USUAL_VISITS`. They make up to four times as many if that reaches the third.
RECALLS = 0.985, 0.965, 0.885
USUAL_VISITS = 16
# Very few, as a share of the usual number.
_VERY_FEW = 3 / 8
# New rows make enough for this recall, up to twice the usual number, as nobody visits them.
_NEW_ROWS_RECALL = 0.95

# Multiply-adds under which an exact search takes a few hundredths of a second.
_SMALL_WORK = 5e9
# An exact search is taken if it measures at most this many values per query.
_FEW_VALUES = 30_000
# Longer lists reach into more cells, by about the square root of their length over this one.
_USUAL_K = 10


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
) -> tuple[Blocks, Method]:
    """Blocks of `keys`, as the module `lists` describes: exact if that is cheap."""
    n, width = int(index.cells["sizes"].sum()), index.cells["centers"].shape[1]
    is_exact = method == "exact" or (method == "auto" and n * n * max(width, 16) < _SMALL_WORK)
    if not is_exact:
        probes = draw_probes(engine, index, k, seed)
        calibration = calibrate(engine, index, probes)
        is_exact = method == "auto" and calibration.exact_cost * width <= _FEW_VALUES
    if is_exact:
        return _search_exactly(engine, index, k, checkpoint), Method("exact")
    (n_visits, for_new_rows), descends = _count_visits(calibration, k), method == "nndescent"
    lists = _search_routes(engine, index, k, n_visits, seed if descends else None, checkpoint)
    recall = measure_recall(engine, probes, lists, index.table.bounds)
    return lists, Method("nndescent" if descends else "cells", recall, for_new_rows)


def _count_visits(calibration: Calibration, k: int) -> tuple[int, int]:
    """For the table's rows, and for new ones."""
    usual = round(USUAL_VISITS * max(1, k / _USUAL_K) ** 0.5)
    best, good, fair = np.quantile(calibration.both_ways, RECALLS, method="higher").tolist()
    one_way = int(np.quantile(calibration.one_way, _NEW_ROWS_RECALL, method="higher"))
    # Two at least, for the rare rows at borders that no probe was.
    own = max(2, min(best, round(usual * _VERY_FEW)), min(good, usual), fair * (fair <= 4 * usual))
    return own, max(2, min(one_way, 2 * usual))


def _search_routes(
    engine: Engine,
    index: Index,
    k: int,
    n_visits: int,
    descent_seed: int | None,
    checkpoint: Checkpoint | None,
) -> Blocks:
    """Search within each block, by PyNNDescent if it has a seed, and then across borders."""
    blocks, within = index.blocks(), checkpoint and checkpoint / "within"
    across = checkpoint and checkpoint / "hosted"
    if across and across.is_whole(len(blocks)):
        return routes.return_finds(engine, index, engine.adopt(list(across.blocks(len(blocks)))))
    cells, bounds = [index.shared_cells] * len(blocks), index.cell_bounds
    planned = engine.map(routes.plan_routes, blocks, cells, n_visits=n_visits, cell_bounds=bounds)
    if descent_seed is None:
        lists = engine.map_durably(within, routes.visit_within, blocks, planned, k=k)
    else:
        engine.progress.say(
            "PyNNDescent compiles on its first use: a one-time cost of a minute or two."
        )
        lists = engine.map_durably(within, _descend, blocks, k=k, seed=descent_seed)
    if not (hosted := routes.visit_across(engine, index, planned, lists, across)):
        return lists
    del planned, lists
    if within:
        within.remove(len(blocks))
    return routes.return_finds(engine, index, hosted)


def _search_exactly(engine: Engine, index: Index, k: int, checkpoint: Checkpoint | None) -> Blocks:
    blocks = index.blocks()
    lists = engine.map_durably(checkpoint and checkpoint / "within", _search_within, blocks, k=k)
    return search_abroad(engine, index, blocks, lists, k, checkpoint)


def _descend(table: Block, k: int, seed: int) -> Block:
    distinct = np.flatnonzero(table["numbers"] >= 0)
    if len(distinct) <= 4 * k:
        return _search_within(table, k)
    found, distances = nn_descent(scan.take_rows(table["tiles"], distinct), k, "euclidean", seed)
    lists = empty_lists(len(table["numbers"]), k)
    lists["keys"][distinct] = to_keys(
        np.append(table["numbers"][distinct], -1)[found], distances**2
    )
    return lists


def _search_within(table: Block, k: int) -> Block:
    visitor = Visitor(table, table["numbers"], empty_lists(len(table["numbers"]), k))
    visitor.visit_home(table)
    visitor.visit_others(table)
    return visitor.lists
