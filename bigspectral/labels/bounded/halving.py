"""Clusters of at most so many rows, with as little weight between them as can be found.

The graph is coarsened, and on the way back each part is halved as soon as it has nodes enough. So
every halving is made on a small graph, and refined on each finer one.
"""

from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.graph.merging import merge
from bigspectral.labels.bounded.balance import Level, Parts
from bigspectral.labels.communities import settle
from bigspectral.labels.dendrogram import link
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.labels.leaf_tree import linkage_of
from bigspectral.labels.networks.community_tree import LEAVES_PER_CLUSTER
from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.groups import offsets

# A bound under this many times the mean size asks for even parts rather than natural ones.
_TIGHT = 1.15
# A part is halved once it has this many nodes.
_NODES = 50
# A coarser node has at most this many times the mean rows of a finer one, and a level that keeps
# over the second share of its nodes has stalled.
_GROWTH, _STALLED = 2.6, 0.85
# Each halving is tried up to this many times, within the second's entries in all.
_TRIES, _TRIED_ENTRIES = 6, 1_500_000
# The first halving may use this share of the room that the bound leaves, and the last all of it.
_FIRST_ROOM = 0.1
# The parts are refined again from the second's nodes each, up to the first times, as for tries.
_CYCLES, _CYCLE_NODES = 3, 12


def within_bound(
    engine: Engine,
    graph: Graph,
    labels: np.ndarray,
    count: int | None,
    bound: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`count` clusters of at most `bound` rows: these labels themselves, if they will do.

    With no count, each cluster that is too large is divided into as few as can hold it.
    """
    sizes = np.bincount(labels)
    if count is None:
        counts = -(-sizes // bound)
        return subdivide(engine, graph, labels, counts, bound, rng) if counts.max() > 1 else labels
    is_loose = bound * count >= _TIGHT * len(labels)
    if count == 1 or (len(sizes) == count and sizes.max() <= bound and is_loose):
        return labels
    options = [_repair(engine, graph, labels, bound, rng)] if len(sizes) == count else []
    options.append(subdivide(engine, graph, 0 * labels, np.array([count]), bound, rng))
    return min(options, key=lambda option: merge(engine, graph, option).to_csr(engine).sum())


def subdivide(
    engine: Engine,
    graph: Graph,
    labels: np.ndarray,
    counts: np.ndarray,
    bound: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each row's part, when cluster c is divided into `counts[c]` of at most `bound` rows."""
    rows = Level(engine, graph, np.ones(graph.n_rows))
    division, n_open = _Division.of(labels, counts, bound), int(np.sum(counts > 1))
    levels, steps, labels = _coarsen(rows, labels, 2 * (_NODES * n_open + len(counts)))
    for level, step in zip(levels, steps, strict=True):
        labels = division.refined(level, labels[step], rng)
        while (is_open := division.counts > 1).any():
            if level is not rows and is_open[labels].sum() < _NODES * is_open.sum():
                break
            labels, division = division.halved(level, labels, rng)
            labels = division.refined(level, labels, rng)
    # Coarsened within the parts, groups of rows can cross a border that single rows cannot.
    parts = division.parts(rows)
    for _ in range(np.clip(_CYCLES * _TRIED_ENTRIES // (graph.n_entries + 1), 1, _CYCLES)):
        levels, steps, labels = _coarsen(rows, labels, _CYCLE_NODES * len(division.counts))
        for level, step in zip(levels, steps, strict=True):
            level.improve(labels := labels[step], parts, rng)
    return _without_empty_parts(labels, len(division.counts))


def _coarsen(
    level: Level, labels: np.ndarray, n_nodes: int
) -> tuple[list[Level], list[np.ndarray], np.ndarray]:
    """Levels from the coarsest, each node's node in the level before, and the coarsest's labels."""
    levels, steps = [level], []
    while level.graph.n_rows > n_nodes:
        steps.append(step := _pair_up(level, labels))
        coarse = merge(level.engine, level.graph, step)
        levels.append(level := Level(level.engine, coarse, np.bincount(step, level.rows)))
        labels = labels[_one_of_each(step)]
    return levels[::-1], [np.arange(len(labels)), *steps[::-1]], labels


def _repair(
    engine: Engine, graph: Graph, labels: np.ndarray, bound: int, rng: np.random.Generator
) -> np.ndarray:
    """The same clusters, after those that are too large have given rows to the others."""
    sizes, level, labels = (
        np.bincount(labels),
        Level(engine, graph, np.ones(len(labels))),
        labels.copy(),
    )
    parts = Parts(
        0 * sizes, np.ceil(np.minimum(sizes, bound) / 2), np.full(len(sizes), float(bound))
    )
    level.relieve(labels, parts)
    level.improve(labels, parts, rng)
    return labels


def tree_around(
    engine: Engine, graph: Graph, labels: np.ndarray, rng: np.random.Generator
) -> Hierarchy:
    """A tree that has these clusters, connected or not: halves below them, and linkage above."""
    sizes, level = np.bincount(labels), Level(engine, graph, np.ones(len(labels)))
    counts = np.minimum(-(-sizes * LEAVES_PER_CLUSTER * len(sizes) // len(labels)), sizes)
    above = link(SmallGraph.of(engine, merge(engine, graph, labels), sizes.astype(float)))
    division, splits = _Division.of(labels, counts, len(labels)), []
    while division.counts.max() > 1:
        # Each part's leaves have consecutive numbers.
        firsts, halves = offsets(division.counts)[:-1], (division.counts + 1) // 2
        splits.append(np.column_stack([firsts, firsts + halves])[division.counts > 1])
        labels, division = division.halved(level, labels, rng, most_tries=1)
    firsts = offsets(counts)[:-1]
    apart = np.column_stack([firsts[1:], firsts[:-1]])[::-1]
    pairs = np.concatenate([*splits[::-1], firsts[above.pairs()], apart])
    return Hierarchy(labels, linkage_of(pairs, int(counts.sum())), [len(sizes)])


class _Division(NamedTuple):
    """Per part: its cluster, and the number of parts that it is to become."""

    clusters: np.ndarray
    counts: np.ndarray
    #: Per cluster: its number of parts in the end, and the mean and the most rows in one.
    totals: np.ndarray
    means: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, counts: np.ndarray, bound: int) -> _Division:
        means = np.bincount(labels) / counts
        return cls(
            np.arange(len(counts)),
            counts,
            counts,
            means,
            np.minimum(np.ceil(_TIGHT * means), bound),
        )

    def parts(self, level: Level) -> Parts:
        totals, means, bounds = (values[self.clusters] for values in self[2:])
        kept = (1 - _FIRST_ROOM) * np.log(self.counts) / np.log(np.maximum(totals / 2, 1.5))
        limits = np.ceil(self.counts * (bounds - np.minimum(kept, 1) * (bounds - means)))
        # Coarse nodes cannot fill a part exactly.
        floors = np.maximum(self.counts * means / 2, self.counts)
        return Parts(self.clusters, floors, limits + (level.rows.mean() - 1))

    def refined(self, level: Level, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(self.counts) > len(self.totals):
            level.relieve(labels, parts := self.parts(level))
            level.improve(labels, parts, rng)
        return labels

    def halved(
        self, level: Level, labels: np.ndarray, rng: np.random.Generator, most_tries: int = _TRIES
    ) -> tuple[np.ndarray, _Division]:
        """Grow the second half of each part from a random node, and keep the best of some tries."""
        counts = np.column_stack([(self.counts + 1) // 2, self.counts // 2]).ravel()
        parents, counts = np.flatnonzero(counts) // 2, counts[counts > 0]
        firsts = np.searchsorted(parents, np.arange(len(self.counts))).astype(np.int32)
        halves = self._replace(clusters=self.clusters[parents], counts=counts)
        shares = (np.bincount(labels, level.rows, len(firsts)) / self.counts)[parents] * counts
        even = np.ceil(shares) + (level.rows.mean() - 1)
        _, floors, limits = halves.parts(level)
        parts = Parts(parents, floors, np.maximum(limits, even))
        best, lowest = labels, np.full(len(firsts), np.inf)
        for _ in range(
            tries := np.clip(_TRIED_ENTRIES // (level.graph.n_entries + 1), 1, most_tries)
        ):
            order = rng.permutation(len(labels))
            seeds = order[_one_of_each(labels[order])]
            tried = firsts[labels]
            tried[seeds] += self.counts[labels[seeds]] > 1
            level.relieve(tried, Parts(parents, 0 * floors, even))
            level.improve(tried, parts, rng)
            if tries == 1:
                return tried, halves
            cuts = _between_halves(level, tried, parents)
            best, lowest = np.where((cuts < lowest)[labels], tried, best), np.minimum(cuts, lowest)
        return best, halves


def _between_halves(level: Level, labels: np.ndarray, parents: np.ndarray) -> np.ndarray:
    nothing = np.zeros(int(labels.max()) + 1)
    halves = SmallGraph.of(level.engine, merge(level.engine, level.graph, labels), nothing)
    owners = parents[halves.tails()]
    return np.bincount(
        owners, halves.weights * (owners == parents[halves.indices]), parents[-1] + 1
    )


def _one_of_each(labels: np.ndarray) -> np.ndarray:
    """For each label that occurs, a place where it does."""
    places = np.full(int(labels.max()) + 1, -1)
    places[labels] = np.arange(len(labels))
    return places[places >= 0]


def _pair_up(level: Level, labels: np.ndarray) -> np.ndarray:
    """Groups of two or three closely tied nodes, each within one label."""
    engine, graph, rows = level
    unit = sum(engine.collect(_sum_weights, graph.blocks)) / (graph.n_entries + 1)
    # So low a resolution only breaks ties, in favour of the lighter group.
    resolution = 1e-3 * unit * rows.sum() / rows.mean() ** 2
    groups = settle(engine, graph, rows, None, resolution, _GROWTH / len(rows))
    if labels.max() > 0:
        groups = np.unique(labels.astype(np.int64) << 32 | groups, return_inverse=True)[1]
    if groups.max() > _STALLED * len(rows):
        # The leaves of a hub, and nodes with no edges, can only be paired as they come.
        owners = labels[_one_of_each(groups)].astype(np.int64)
        ranks = np.argsort(np.argsort(owners, kind="stable"))
        groups = np.unique(owners << 32 | ranks // 2, return_inverse=True)[1][groups]
    return groups.astype(np.int32)


def _sum_weights(block: GraphBlock) -> float:
    return block.weights.sum(dtype=float)


def _without_empty_parts(labels: np.ndarray, count: int) -> np.ndarray:
    """Each part that has come out empty takes a row that another can spare."""
    if len(empty := np.flatnonzero(np.bincount(labels, minlength=count) == 0)):
        labels[np.delete(np.arange(len(labels)), _one_of_each(labels))[: len(empty)]] = empty
    return labels
