"""Exact neighbours of a few random rows. Half set how widely to search; half measure recall."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, joined
from bigspectral.neighbors import scan
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import found_of, squares_of
from bigspectral.neighbors.visits import Rule, Visitor, empty_lists
from bigspectral.numerics.seeds import generator

N_PROBES = 500
# The share of the allowed misses that the coarse test between cells may use.
_REACH_SHARE = 0.2


@dataclass(frozen=True)
class Probes:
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
    visitor = Visitor(
        {"tiles": scan.pack(probes["rows"])},
        probes["numbers"],
        empty_lists(len(probes["rows"]), k),
        Rule(),
    )
    visitor.visit_all(table)
    return visitor.lists


def measure_recall(engine: Engine, probes: Probes, lists: Blocks, bounds: np.ndarray) -> float:
    """The share of true neighbours found, on the probes that `Calibration` never saw."""
    order = np.argsort(probes.numbers[1::2])
    numbers, truth = probes.numbers[1::2][order], probes.squares[1::2][order]
    local = [
        part - start
        for part, start in zip(
            np.split(numbers, np.searchsorted(numbers, bounds[1:-1])), bounds, strict=False
        )
    ]
    squares = np.concatenate(engine.collect(_take_squares, lists, local))
    # By distance, so that either of two tied rows counts.
    hits = np.isfinite(squares) & (squares <= truth[:, -1:] * 1.00001)
    return float(hits.sum() / n_true) if (n_true := np.isfinite(truth).sum()) else 1.0


def _take_squares(lists: Block, rows: np.ndarray) -> np.ndarray:
    return squares_of(lists["keys"][rows])


class Calibration:
    """Predicts the recall and the cost of any rule from half of the probes."""

    def __init__(self, index: Index, probes: Probes) -> None:
        cells = self.cells = index.cells
        found = probes.found[::2]
        homes = np.searchsorted(cells["starts"], probes.numbers[::2], "right") - 1
        self.last = np.maximum(np.sqrt(probes.squares[::2, -1:]), 1e-18)
        self.to_centers = scan.distances(probes.rows[::2], cells["centers"])
        self.to_home = self.to_centers[np.arange(len(homes)), homes, None]
        self.apart = scan.distances(cells["centers"][homes], cells["centers"])
        self.apart /= np.maximum(cells["spreads"] + cells["spreads"][homes, None], 1e-18)
        self.targets = np.where(
            found < 0, homes[:, None], np.searchsorted(cells["starts"], found, "right") - 1
        )
        self.is_away = self.targets != homes[:, None]

    def rule(self, miss: float) -> Rule:
        """The narrowest rule expected to miss at most this share of neighbours."""
        apart = np.take_along_axis(self.apart, self.targets, 1)
        reach = max(0.5, float(np.quantile(apart, 1 - _REACH_SHARE * miss, method="higher")))
        needed = (np.take_along_axis(self.to_centers, self.targets, 1) - self.to_home) / self.last
        needed = np.where(apart > reach, np.inf, np.where(self.is_away, needed, 0))
        return Rule(float(np.clip(np.quantile(needed, 1 - miss, method="higher"), 0.02, 2)), reach)

    def cost(self, rule: Rule) -> float:
        """Rows and centres measured per query."""
        if rule.reach is None:
            visited = self.to_centers <= self.cells["radii"] + self.last
            return float(visited.mean(axis=0) @ self.cells["sizes"])
        tested = self.apart <= rule.reach
        visited = tested & (self.to_centers <= self.to_home + rule.margin * self.last)
        return float(visited.mean(axis=0) @ self.cells["sizes"] + tested.mean(axis=0).sum())

    def rule_within(self, miss: float, budget: float) -> Rule:
        """`rule`, missing more if it must to keep its cost within the budget."""
        while self.cost(rule := self.rule(miss)) > budget and miss < 0.8:
            miss += 0.05
        return rule
