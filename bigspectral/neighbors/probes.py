"""Exact neighbours of a few random rows. Half set how widely to search; half measure recall."""

from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, joined
from bigspectral.neighbors import codes, routes, scan
from bigspectral.neighbors.exact import Visitor
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_lists, found_of, look_up, squares_of
from bigspectral.numerics.seeds import generator

N_PROBES = 500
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


def draw_probes(engine: Engine, index: Index, k: int, seed: int) -> Probes:
    blocks = index.blocks()
    n_distinct = np.array(engine.collect(_count_distinct, index.copies))
    counts = np.ceil(N_PROBES * n_distinct / n_distinct.sum()).astype(int).tolist()
    drawn = joined(engine.collect(_draw, blocks, counts, seed=seed))
    lists = engine.collect(_search_for_probes, blocks, probes=drawn, k=k)
    keys = np.sort(np.hstack([part["keys"] for part in lists]), axis=1)[:, :k]
    return Probes(drawn["numbers"], drawn["rows"], found_of(keys), squares_of(keys))


def _count_distinct(copies: Block) -> int:
    return int((copies["original"] < 0).sum())


def _draw(table: Block, count: int, seed: int) -> Block:
    distinct = np.flatnonzero(table["numbers"] >= 0)
    rng = generator(seed, "probes", int(table["first_cell"]))
    picked = rng.choice(distinct, min(count, len(distinct)), replace=False)
    return {"numbers": table["numbers"][picked], "rows": scan.take_rows(table["tiles"], picked)}


def _search_for_probes(table: Block, probes: Block, k: int) -> Block:
    n, width = probes["rows"].shape
    lists = empty_lists(n, k)
    if width < _CODED_COLUMNS:
        visitor = Visitor({"tiles": scan.pack(probes["rows"])}, probes["numbers"], lists)
        visitor.visit_all(table)
        return visitor.lists
    hosts = codes.encode(table, codes.padded_rows(table["tiles"], len(table["numbers"])))
    queries = scan.Queries(codes.pad(probes["rows"]), probes["numbers"], lists["keys"])
    codes.visit_all(queries, hosts)
    return lists


def measure_recall(engine: Engine, probes: Probes, lists: Blocks, bounds: np.ndarray) -> float:
    """The share of true neighbours found, on the probes that `calibrate` never saw."""
    truth = probes.squares[1::2]
    squares = look_up(engine, _take_squares, lists, bounds, probes.numbers[1::2])
    # By distance, so that either of two tied rows counts.
    hits = np.isfinite(squares) & (squares <= truth[:, -1:] * 1.00001)
    return float(hits.sum() / n_true) if (n_true := np.isfinite(truth).sum()) else 1.0


def _take_squares(lists: Block, rows: np.ndarray) -> np.ndarray:
    return squares_of(lists["keys"][rows])


def _take_rows(table: Block, rows: np.ndarray) -> np.ndarray:
    return scan.take_rows(table["tiles"], rows)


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
    homes, targets = (np.searchsorted(cells["starts"], n, "right") - 1 for n in (numbers, found))
    there = _count_better_cells(rows, homes, targets, cells).reshape(-1)
    back = homes.repeat(found.shape[1])[:, None]
    back = _count_better_cells(theirs, targets.reshape(-1), back, cells).reshape(-1)
    some = slice(None, None, 1 + len(rows) * len(cells["radii"]) // _BATCH)
    reach = cells["radii"] + np.sqrt(probes.squares[::2, -1:][some])
    cost = (scan.distances(rows[some], cells["centers"]) <= reach).mean(axis=0) @ cells["sizes"]
    return Calibration(there, np.minimum(there, back), float(cost))


def _count_better_cells(
    rows: np.ndarray, homes: np.ndarray, targets: np.ndarray, cells: Block
) -> np.ndarray:
    """For each row and each of its target cells, how many others it would visit first."""
    counts, step = np.empty(targets.shape, int), max(32, _BATCH // len(cells["radii"]))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        scores = routes.score_cells(rows[part], cells)
        np.put_along_axis(scores, homes[part, None], -1, 1)
        for place, wanted in enumerate(np.take_along_axis(scores, targets[part], 1).T):
            counts[part, place] = np.count_nonzero(scores < wanted[:, None], axis=1)
    return counts
