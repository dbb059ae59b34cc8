"""Exact neighbours of a few random rows. Half set how widely to search; half measure recall."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, joined
from bigspectral.blocks.records import Originals
from bigspectral.neighbors import codes, routes, scan
from bigspectral.neighbors.exact import search_all
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_keys, found_of, look_up, squares_of
from bigspectral.neighbors.table_blocks import CellBlock, CellList, Keys, SearchBlock
from bigspectral.numerics.seeds import generator

#: Half of them know a recall to about 0.01.
N_PROBES = 500
#: Rows make enough visits for the first recall if that takes very few, and for the second up to
#: `USUAL_VISITS`. They make up to four times as many if that reaches the third.
RECALLS = 0.985, 0.965, 0.885
USUAL_VISITS = 16
# Very few, as a share of the usual number.
_VERY_FEW = 3 / 8
# New rows make enough for this recall, up to twice the usual number, as nobody visits them.
_NEW_ROWS_RECALL = 0.95

# Longer lists reach into more cells, by about the square root of their length over this one.
_USUAL_K = 10
# Of each probe's neighbours, the most that are followed back.
_FOLLOWED = 10
# Scores of rows against cells that are held at once.
_BATCH = 1 << 21
# From this many columns on, codes rule out more than the triangle inequality does.
_CODED_COLUMNS = 32


class Probes(NamedTuple):
    numbers: np.ndarray
    rows: np.ndarray
    found: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class _Drawn(Block):
    numbers: np.ndarray
    rows: np.ndarray


def draw_probes(engine: Engine, index: Index, k: int, seed: int) -> Probes:
    blocks = index.blocks()
    n_distinct = np.array(engine.collect(_count_distinct, index.copies))
    counts = np.ceil(N_PROBES * n_distinct / n_distinct.sum()).astype(int).tolist()
    drawn = joined(engine.collect(_draw, blocks, counts, seed=seed))
    lists = engine.collect(_search_for_probes, blocks, probes=drawn, k=k)
    keys = np.sort(np.hstack(lists), axis=1)[:, :k]
    return Probes(drawn.numbers, drawn.rows, found_of(keys), squares_of(keys))


def _count_distinct(copies: Originals) -> int:
    return int((copies.original < 0).sum())


def _draw(table: SearchBlock, count: int, seed: int) -> _Drawn:
    distinct = np.flatnonzero(table.numbers >= 0)
    rng = generator(seed, "probes", int(table.first_cell))
    picked = rng.choice(distinct, min(count, len(distinct)), replace=False)
    return _Drawn(table.numbers[picked], scan.take_rows(table.tiles, picked))


def _search_for_probes(table: SearchBlock, probes: _Drawn, k: int) -> np.ndarray:
    n, width = probes.rows.shape
    keys = empty_keys(n, k)
    if width < _CODED_COLUMNS:
        search_all(probes.rows, probes.numbers, keys, table)
        return keys
    hosts = codes.encode(table, codes.padded_rows(table.tiles, len(table.numbers)))
    queries = scan.Queries(codes.pad(probes.rows), probes.numbers, keys)
    codes.visit_all(queries, hosts)
    return keys


def measure_recall(
    engine: Engine, probes: Probes, lists: Blocks[Keys], bounds: np.ndarray
) -> float:
    """The share of true neighbours found, on the probes that `calibrate` never saw."""
    truth = probes.squares[1::2]
    squares = look_up(engine, _take_squares, lists, bounds, probes.numbers[1::2])
    # By distance, so that either of two tied rows counts.
    hits = np.isfinite(squares) & (squares <= truth[:, -1:] * 1.00001)
    return float(hits.sum() / n_true) if (n_true := np.isfinite(truth).sum()) else 1.0


def _take_squares(lists: Keys, rows: np.ndarray) -> np.ndarray:
    return squares_of(lists.keys[rows])


def _take_rows(table: CellBlock, rows: np.ndarray) -> np.ndarray:
    return scan.take_rows(table.tiles, rows)


class Calibration(NamedTuple):
    """What half of the probes predict of a search."""

    #: Per true neighbour, the visits away from home that it takes to find it: by the probe alone,
    #: and by whichever of the two reaches the other's cell first.
    one_way: np.ndarray
    both_ways: np.ndarray
    #: Rows that an exact search measures per query.
    exact_cost: float


def calibrate(engine: Engine, index: Index, probes: Probes) -> Calibration:
    cells, numbers, rows = index.cells, probes.numbers[::2], probes.rows[::2]
    found = probes.found[::2, :: -(-probes.found.shape[1] // _FOLLOWED)]
    found = np.where(found < 0, numbers[:, None], found)
    theirs = look_up(engine, _take_rows, index.table.blocks, index.table.bounds, found.reshape(-1))
    homes, targets = (np.searchsorted(cells.starts, n, "right") - 1 for n in (numbers, found))
    there = _count_better_cells(rows, homes, targets, cells).reshape(-1)
    back = homes.repeat(found.shape[1])[:, None]
    back = _count_better_cells(theirs, targets.reshape(-1), back, cells).reshape(-1)
    some = slice(None, None, 1 + len(rows) * len(cells.radii) // _BATCH)
    reach = cells.radii + np.sqrt(probes.squares[::2, -1:][some])
    cost = (scan.distances(rows[some], cells.centers) <= reach).mean(axis=0) @ cells.sizes
    return Calibration(there, np.minimum(there, back), float(cost))


def _count_better_cells(
    rows: np.ndarray, homes: np.ndarray, targets: np.ndarray, cells: CellList
) -> np.ndarray:
    """For each row and each of its target cells, how many others it would visit first."""
    counts, step = np.empty(targets.shape, int), max(32, _BATCH // len(cells.radii))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        scores = routes.score_cells(rows[part], cells)
        np.put_along_axis(scores, homes[part, None], -1, 1)
        for place, wanted in enumerate(np.take_along_axis(scores, targets[part], 1).T):
            counts[part, place] = np.count_nonzero(scores < wanted[:, None], axis=1)
    return counts


def count_visits(calibration: Calibration, k: int) -> tuple[int, int]:
    """For the table's rows, and for new ones."""
    usual = round(USUAL_VISITS * max(1, k / _USUAL_K) ** 0.5)
    best, good, fair = np.quantile(calibration.both_ways, RECALLS, method="higher").tolist()
    one_way = int(np.quantile(calibration.one_way, _NEW_ROWS_RECALL, method="higher"))
    # Two at least, for the rare rows at borders that no probe was.
    own = max(2, min(best, round(usual * _VERY_FEW)), min(good, usual), fair * (fair <= 4 * usual))
    return own, max(2, min(one_way, 2 * usual))
