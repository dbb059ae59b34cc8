"""The cut on a graph in blocks: search a level that fits in memory, then refine level by level."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.graph.blocked import Graph, extended, size_of
from bigspectral.graph.coarsening import GATHER_BELOW
from bigspectral.graph.components import Components
from bigspectral.graph.contraction import Contraction
from bigspectral.labels.objective import Objective, Partition, improve
from bigspectral.labels.search import Facts
from bigspectral.labels.whole import Cut, Request, cut_whole, spread, subgraph
from bigspectral.numerics.groups import offsets

# The search takes the finest level with at most this many rows and entries. Coarsening mixes a
# network's communities quickly, so there it takes all the entries that the caller may hold.
_SEARCH_ROWS, _SEARCH_ENTRIES = 30_000, 1_000_000
# It takes a finer one rather than have fewer nodes per cluster than this.
_LEAST_NODES = 4
# A second round lets a block answer the moves made across its border.
_ROUNDS = 2
# In a network, this share of a node's mass comes from its degree and the rest from being a row.
_BY_DEGREE = 0.8


@dataclass(frozen=True)
class Masses:
    """How much a node counts towards its cluster's size. The mean over rows is 1."""

    per_row: float
    per_degree: float

    def of(self, block: Block) -> np.ndarray:
        degrees = np.maximum(block["volume"] - block.get("ground", 0), 0)
        return self.per_row * block["mass"] + self.per_degree * degrees * (block["mass"] > 0)


def measure(engine: Engine, graph: Graph, components: Components, stray_size: int) -> Facts:
    """The facts of the finest level."""
    volume, n_rows = components.volumes.sum(), components.masses.sum()
    first = graph.runner(engine).collect(list, graph.blocks[:1])[0]
    if "radius" in first or not volume:
        return Facts(float(volume / n_rows) or 1.0, 0.0, "radius" not in first, stray_size)
    squares = sum(graph.runner(engine).stream(_squared_weights, graph.blocks))
    return Facts(float(volume / n_rows), float(volume**2 / squares / 2 / n_rows), True, stray_size)


def _squared_weights(block: Block) -> float:
    return float(np.einsum("i,i", block["weights"], block["weights"], dtype=np.float64))


def cut_levels(
    engine: Engine,
    graph: Graph,
    levels: list[Contraction],
    request: Request,
    rng: np.random.Generator,
) -> Cut:
    """Labels for the rows of `graph`, whose hierarchy is `levels`."""
    masses = Masses(1.0, 0.0)
    if request.facts.is_network:
        masses = Masses(1 - _BY_DEGREE, _BY_DEGREE / request.facts.mean_degree)
    levels = _above_search(levels, request)
    coarse = (levels[-1].coarse if levels else graph).gather(engine).blocks[0].load()
    nodes = {key: coarse[key] for key in ("indptr", "indices", "weights")}
    nodes |= {"rows": coarse["mass"], "mass": masses.of(coarse)}
    if not request.facts.is_network:
        nodes["log_radius"] = _log_radii(engine, graph, levels) / np.maximum(coarse["mass"], 1)
    # Coarsening drops a component once it is a single node. They all rejoin the search.
    dropped = [
        level.fine.runner(engine).collect(_dropped, level.fine.blocks, level.groups, masses=masses)
        for level in levels
    ]
    nodes = _with_isolated(nodes, [part for parts in dropped for part in parts])
    cut = _cut_without_copies(nodes, request, rng)
    if not levels:
        return cut

    partition = Partition.of(nodes, cut.labels, int(cut.labels.max()) + 1)
    objective = cut.objective and cut.objective._replace(total=float(partition.sizes.sum()))
    counts = [size_of(coarse), *(part.shape[1] for parts in dropped for part in parts)]
    own, *isolated = np.split(cut.labels, offsets(counts)[1:-1])
    labels = levels[-1].coarse.split(labels=own)
    for level in reversed(levels):
        runner, n_blocks = level.fine.runner(engine), len(level.fine.blocks)
        isolated, here = isolated[:-n_blocks], isolated[-n_blocks:]
        labels = runner.map(_prolong_labels, level.up(labels, "labels"), level.groups, here)
        if objective is None:
            continue
        for _ in range(min(_ROUNDS, n_blocks)):
            labels, partition = _refine(runner, level.fine, labels, partition, objective, masses)
    return replace(cut, labels=graph.runner(engine).gather(labels, "labels"))


def _above_search(levels: list[Contraction], request: Request) -> list[Contraction]:
    n_clusters = request.n_clusters or request.max_clusters
    most_entries = GATHER_BELOW if request.facts.is_network else _SEARCH_ENTRIES
    for depth, level in enumerate(levels):
        is_small = level.fine.n_rows <= _SEARCH_ROWS and level.fine.n_entries <= most_entries
        is_last_resort = level.coarse.n_rows < _LEAST_NODES * n_clusters
        if is_small or (
            is_last_resort and level.fine.n_rows <= max(_SEARCH_ROWS, 100 * n_clusters)
        ):
            return levels[:depth]
    return levels


def _log_radii(engine: Engine, graph: Graph, levels: list[Contraction]) -> np.ndarray:
    """Per node of the searched level, the sum of log(radius) over its rows."""
    sums = graph.runner(engine).map(_log_radius, graph.blocks)
    for level in levels:
        runner = level.fine.runner(engine)
        sums = level.down(runner, runner.map(_sum_by_group, sums, level.groups), "x")
    return (levels[-1].coarse if levels else graph).runner(engine).gather(sums, "x")


def _log_radius(block: Block) -> Block:
    return {"x": block["mass"] * np.log(np.maximum(block["radius"], np.float32(1e-30)))}


def _sum_by_group(values: Block, groups: Block) -> Block:
    return {"x": np.bincount(groups["group"] + 1, values["x"], int(groups["count"]) + 1)[1:]}


def _dropped(block: Block, groups: Block, masses: Masses) -> np.ndarray:
    gone = groups["group"] < 0
    return np.array([block["mass"][gone], masses.of(block)[gone]])


def _with_isolated(nodes: Block, parts: list[np.ndarray]) -> Block:
    rows, mass = np.hstack([np.empty((2, 0)), *parts])
    if not len(rows):
        return nodes
    added = {"rows": rows, "mass": mass, "indptr": np.full(len(rows), nodes["indptr"][-1])}
    if "log_radius" in nodes:
        added["log_radius"] = np.full(len(rows), np.median(np.r_[nodes["log_radius"], 0]))
    return nodes | {key: np.concatenate([nodes[key], values]) for key, values in added.items()}


def _cut_without_copies(nodes: Block, request: Request, rng: np.random.Generator) -> Cut:
    """Copies have no mass, so they follow their originals and never make a cluster."""
    distinct = nodes["rows"] > 0
    cut = cut_whole(subgraph(nodes, distinct), request, rng)
    if distinct.all():
        return cut
    return replace(cut, labels=spread(nodes, distinct, cut.labels, 0))


def _prolong_labels(coarse: Block, groups: Block, isolated: np.ndarray) -> Block:
    labels = np.append(coarse["labels"], np.int32(0))[groups["group"]]
    labels[groups["group"] < 0] = isolated
    return {"labels": labels}


def _refine(
    engine: Engine,
    graph: Graph,
    labels: Blocks,
    totals: Partition,
    objective: Objective,
    masses: Masses,
) -> tuple[Blocks, Partition]:
    """One round, in which each block moves its own rows and takes the others' as fixed."""
    moved = engine.map(
        _refine_labels,
        graph.blocks,
        labels,
        graph.halos(labels, "labels"),
        sizes=totals.sizes,
        cuts=totals.cuts,
        objective=objective,
        masses=masses,
    )
    changes = np.sum(engine.pick(moved, "changes"), axis=0)
    after = replace(totals, sizes=totals.sizes + changes[0], cuts=totals.cuts + changes[1])
    # Blocks that each take a part of a small cluster can empty it between them.
    is_better = after.sizes.min() > 0.1 and after.cost(objective) < totals.cost(objective)
    return (moved, after) if is_better else (labels, totals)


def _refine_labels(
    block: Block,
    labels: Block,
    halo: Iterable,
    sizes: np.ndarray,
    cuts: np.ndarray,
    objective: Objective,
    masses: Masses,
) -> Block:
    partition = Partition(extended(block, labels["labels"], halo), sizes.copy(), cuts.copy())
    improve(block | {"mass": masses.of(block)}, partition, objective)
    changes = np.array([partition.sizes - sizes, partition.cuts - cuts])
    return {"labels": partition.labels[: size_of(block)].copy(), "changes": changes}
