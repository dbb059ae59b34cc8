"""Finds every row's neighbours in a table, at the least cost that meets the recall."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Pieces
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import scan
from bigspectral.neighbors.descent import nn_descent
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import to_keys
from bigspectral.neighbors.probes import Calibration, draw_probes, measure_recall
from bigspectral.neighbors.refine import refine
from bigspectral.neighbors.visits import Rule, Visitor, empty_lists

#: The search goes on until its sampled recall is at least this.
RECALL = 0.955

# Multiply-adds under which an exact search takes a few hundredths of a second.
_SMALL_WORK = 5e9
# An exact search is taken if it measures at most this many values per query.
_FEW_VALUES = 30_000
# Shares of the neighbours that a scan may miss: on its own, as the start of a refinement, and for
# new rows. Each comes with the most rows that it may measure per query, per neighbour.
_FULL_SCAN = 0.03, 400
_ROUGH_SCAN = 0.2, 400
_QUERY_SCAN = 0.05, 2000
# Refinement sees only a block and its halo, so with more blocks than this it needs a better start.
_FEW_BLOCKS = 4
_ROUGH_SCAN_OF_MANY_BLOCKS = 0.13, 1000
# Beam widths of successive refinements, in multiples of k. One that gains less recall is the last.
_BEAMS = (1.3, 2, 4)
_LEAST_GAIN = 0.015


@dataclass(frozen=True)
class Search:
    """Each of `lists` has `keys`, as the module `lists` describes."""

    lists: Blocks
    #: How widely to search for new rows.
    rule: Rule
    method: str
    recall: float


def search(
    engine: Engine, index: Index, k: int, method: str, seed: int, checkpoint: Checkpoint | None
) -> Search:
    """Scan cells, exactly if that is cheap; then, while recall is short, follow the lists."""
    n, width = int(index.cells["sizes"].sum()), index.cells["centers"].shape[1]
    if method == "exact" or (method == "auto" and n * n * max(width, 16) < _SMALL_WORK):
        return Search(
            _search_blocks(engine, index, k, Rule(), False, seed, checkpoint), Rule(), "exact", 1.0
        )
    probes = draw_probes(engine, index, k, seed)
    rule, query_rule = _choose_rules(
        Calibration(index, probes), max(k, 10), width, len(index.table.blocks)
    )
    if descends := method == "nndescent":
        engine.progress.say(
            "PyNNDescent compiles on its first use: a one-time cost of a minute or two."
        )
    lists = _search_blocks(engine, index, k, rule, descends, seed, checkpoint)
    recall = measure_recall(engine, probes, lists, index.table.bounds)
    gain = 1.0
    for beam in _BEAMS:
        if recall < RECALL and gain > _LEAST_GAIN:
            width = round(beam * max(k, 10))
            lists = refine(
                engine, index.table, lists, width, checkpoint and checkpoint / f"beam{width}"
            )
            gain = measure_recall(engine, probes, lists, index.table.bounds) - recall
            recall += gain
    return Search(
        lists, query_rule, "nndescent" if descends else "cells" if rule.reach else "exact", recall
    )


def _choose_rules(calibration: Calibration, k: int, width: int, n_blocks: int) -> tuple[Rule, Rule]:
    """The rule for the table's own rows, and the rule for new ones."""
    if calibration.cost(Rule()) * width <= _FEW_VALUES:
        return Rule(), Rule()
    miss, rows = _FULL_SCAN
    if calibration.cost(full := calibration.rule(miss)) <= rows * k:
        return full, full
    start = _ROUGH_SCAN if n_blocks <= _FEW_BLOCKS else _ROUGH_SCAN_OF_MANY_BLOCKS
    rough, query = (calibration.rule_within(miss, rows * k) for miss, rows in (start, _QUERY_SCAN))
    return rough, query


def _search_blocks(
    engine: Engine,
    index: Index,
    k: int,
    rule: Rule,
    descends: bool,
    seed: int,
    checkpoint: Checkpoint | None,
) -> Blocks:
    """Search within each block, by PyNNDescent if it `descends`, and then across borders."""
    blocks = index.blocks()
    if descends:
        lists = engine.map_durably(
            checkpoint and checkpoint / "within",
            _descend,
            blocks,
            k=k,
            seed=seed,
            threads=engine.threads,
        )
    else:
        lists = engine.map_durably(
            checkpoint and checkpoint / "within", _search_within, blocks, k=k, rule=rule
        )
    if len(blocks) == 1:
        return lists
    wanted = engine.collect(_find_borders, blocks, lists, cells=index.cells, rule=rule)
    # Neighbouring blocks first: they tighten the bounds the most.
    others = [
        sorted(set(index.blocks_with(cells)) - {own}, key=lambda b: (abs(b - own), b))
        for own, cells in enumerate(wanted)
    ]
    for start in range(0, max(map(len, others)), engine.fan_in):
        pieces = [Pieces(blocks[b] for b in some[start : start + engine.fan_in]) for some in others]
        name = f"across{start}-{engine.fan_in}"
        lists = engine.map_durably(
            checkpoint and checkpoint / name, _search_across, blocks, lists, pieces, rule=rule
        )
    return lists


def _search_within(table: Block, k: int, rule: Rule) -> Block:
    visitor = Visitor(table, table["numbers"], empty_lists(len(table["numbers"]), k), rule)
    visitor.visit_home(table)
    visitor.visit_others(table)
    return visitor.lists


def _descend(table: Block, k: int, seed: int, threads: int) -> Block:
    distinct = np.flatnonzero(table["numbers"] >= 0)
    if len(distinct) <= 4 * k:
        return _search_within(table, k, Rule())
    found, distances = nn_descent(
        scan.take_rows(table["tiles"], distinct), k, "euclidean", seed, threads
    )
    lists = empty_lists(len(table["numbers"]), k)
    lists["keys"][distinct] = to_keys(
        np.append(table["numbers"][distinct], -1)[found], distances**2
    )
    return lists


def _find_borders(table: Block, lists: Block, cells: Block, rule: Rule) -> np.ndarray:
    return Visitor(table, table["numbers"], lists, rule).wanted_cells(cells)


def _search_across(table: Block, lists: Block, others: Iterable[Block], rule: Rule) -> Block:
    visitor = Visitor(table, table["numbers"], lists, rule)
    for other in others:
        visitor.visit_others(other)
    return visitor.lists
