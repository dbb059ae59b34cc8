"""Finds every row's neighbours in a table, at the least cost that meets the recall."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Pieces
from bigspectral.blocks.shelf import Shelf
from bigspectral.neighbors import scan
from bigspectral.neighbors.descent import nn_descent
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.probes import Calibration, draw_probes, measure_recall
from bigspectral.neighbors.visits import Rule, Visitor, empty_lists

#: The search widens until its sampled recall is at least this.
RECALL = 0.955

import os

_MISS = float(os.environ.get("MISS", 0.03))
# Multiply-adds under which an exact search takes a few hundredths of a second.
_SMALL_WORK = 5e9
# An exact search is taken if it scans at most this many times the rows, or this many values.
_EXACT_PREMIUM = 1.5
_FEW_VALUES = 20_000
# Past this many rows per query, the data has no low-dimensional structure for cells to use. The
# scan is then held to this cost, and PyNNDescent, whose cost does not depend on it, takes over
# within blocks if the job is large enough to repay its compilation.
_MOST_SCANNED = 60_000
_DESCENT_WORK = 2e13


@dataclass(frozen=True)
class Search:
    """Each of `lists` has `found`, neighbours by row number, and `squares`, squared distances."""

    lists: Blocks
    rule: Rule
    method: str
    recall: float


def search(
    engine: Engine,
    index: Index,
    k: int,
    method: str,
    may_descend: bool,
    seed: int,
    shelf: Shelf | None,
) -> Search:
    n, width = int(index.cells["sizes"].sum()), index.cells["centers"].shape[1]
    if method == "exact" or (method == "auto" and n * n * max(width, 16) < _SMALL_WORK):
        return Search(
            _search_blocks(engine, index, k, Rule(), 0, seed, shelf), Rule(), "exact", 1.0
        )
    probes = draw_probes(engine, index, k, seed)
    calibration = Calibration(index, probes)
    for attempt in range(3):
        rule, is_held_back = _affordable_rule(calibration, _MISS / 2**attempt, width)
        descends = method == "nndescent" or (
            is_held_back and may_descend and n * width * _MOST_SCANNED > _DESCENT_WORK
        )
        if descends:
            engine.progress.say(
                "PyNNDescent compiles on its first use: a one-time cost of a minute or two."
            )
        effort = descends * (attempt + 1)
        lists = _search_blocks(
            engine, index, k, rule, effort, seed, shelf and shelf / f"try{attempt}"
        )
        recall = measure_recall(engine, probes, lists, index.table.bounds)
        if recall >= RECALL or is_held_back:
            break
    return Search(
        lists, rule, "nndescent" if descends else "cells" if rule.reach else "exact", recall
    )


def _affordable_rule(calibration: Calibration, miss: float, width: int) -> tuple[Rule, bool]:
    """The rule to use, and whether cost kept it narrower than the recall needs."""
    rule = calibration.rule(miss)
    cost = calibration.cost(rule)
    if calibration.cost(Rule()) <= max(
        min(_EXACT_PREMIUM * cost, _MOST_SCANNED), _FEW_VALUES / width
    ):
        return Rule(), False
    is_held_back = cost > _MOST_SCANNED
    while cost > _MOST_SCANNED and rule.margin > 1e-3:
        rule = replace(rule, margin=0.9 * rule.margin)
        cost = calibration.cost(rule)
    return rule, is_held_back


def _search_blocks(
    engine: Engine, index: Index, k: int, rule: Rule, effort: int, seed: int, shelf: Shelf | None
) -> Blocks:
    """Search within each block, by PyNNDescent if given an effort, and then across borders."""
    blocks = index.blocks()
    if effort:
        lists = engine.map_durably(
            shelf and shelf / "within",
            _descend,
            blocks,
            k=k,
            seed=seed,
            threads=engine.threads,
            effort=effort,
        )
    else:
        lists = engine.map_durably(
            shelf and shelf / "within", _search_within, blocks, k=k, rule=rule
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
            shelf and shelf / name, _search_across, blocks, lists, pieces, rule=rule
        )
    return lists


def _search_within(table: Block, k: int, rule: Rule) -> Block:
    visitor = Visitor(table, table["numbers"], empty_lists(len(table["numbers"]), k), rule)
    visitor.visit_home(table)
    visitor.visit_others(table)
    return visitor.lists


def _descend(table: Block, k: int, seed: int, threads: int, effort: int) -> Block:
    distinct = np.flatnonzero(table["numbers"] >= 0)
    if len(distinct) <= 4 * k * effort:
        return _search_within(table, k, Rule())
    found, distances = nn_descent(
        scan.take_rows(table["tiles"], distinct), k, "euclidean", seed, threads, effort
    )
    lists = empty_lists(len(table["numbers"]), k)
    lists["found"][distinct] = np.append(table["numbers"][distinct], -1)[found]
    lists["squares"][distinct] = distances**2
    return lists


def _find_borders(table: Block, lists: Block, cells: Block, rule: Rule) -> np.ndarray:
    return Visitor(table, table["numbers"], lists, rule).wanted_cells(cells)


def _search_across(table: Block, lists: Block, others: Iterable[Block], rule: Rule) -> Block:
    visitor = Visitor(table, table["numbers"], lists, rule)
    for other in others:
        visitor.visit_others(other)
    return visitor.lists
