"""The way between the rows and a coarse level of the graph that fits in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.coarsening import GATHER_BELOW, last_graph
from bigspectral.graph.contraction import Contraction
from bigspectral.graph.graph_blocks import Aggregates, GraphBlock
from bigspectral.labels.communities import find_communities
from bigspectral.labels.criterion import Criterion, Partition
from bigspectral.labels.dendrogram import EVEN_POWER, Dendrogram, link
from bigspectral.labels.group_graph import BY_DEGREE
from bigspectral.labels.moves import improve
from bigspectral.labels.small_graph import SmallGraph, contract
from bigspectral.numerics.groups import offsets

#: The coarse level is the finest with at most this many nodes, unless the clusters need more.
COARSE_NODES = 30_000
# Edges between a network's communities are scaled by this, so that linkage crosses them last.
_ACROSS = 1e-9
# Each step of refinement within the coarse level has this many times the nodes of the last.
_FINER = 5


@dataclass(frozen=True)
class Masses:
    """How much a node counts towards its cluster's size. The mean over rows is 1."""

    per_row: float
    per_degree: float

    @classmethod
    def of(cls, mean_degree: float, is_network: bool) -> Masses:
        return cls(1 - BY_DEGREE, BY_DEGREE / mean_degree) if is_network else cls(1.0, 0.0)

    def graph(self, block: GraphBlock) -> SmallGraph:
        return SmallGraph(*block.csr, self.of_nodes(block))

    def of_nodes(self, block: GraphBlock) -> np.ndarray:
        return self.per_row * block.mass + self.per_degree * _degrees(block)


@dataclass(frozen=True)
class CoarseLevel:
    """Its nodes are those of the last contraction, then the components that each one dropped."""

    engine: Engine
    rows: Graph
    contractions: list[Contraction]
    masses: Masses
    graph: SmallGraph
    volumes: np.ndarray
    #: Where the dropped nodes of each block of each contraction start, and where the last end.
    bounds: np.ndarray
    seed: int

    @classmethod
    def of(
        cls,
        engine: Engine,
        rows: Graph,
        levels: Callable[[], list[Contraction]],
        masses: Masses,
        least: int,
        seed: int,
    ) -> CoarseLevel:
        """The level that is small enough, or the coarsest that has `least` nodes."""
        dropped: list[np.ndarray] = []
        chosen: list[Contraction] = []
        for level in [] if is_small(rows) else levels():
            fine = level.fine
            # Contraction that keeps most of the entries has mixed a network's communities.
            is_mixing = fine.n_entries <= min(GATHER_BELOW, 2 * level.coarse.n_entries)
            if (
                is_small(fine)
                or (masses.per_degree and is_mixing)
                or level.coarse.n_rows < least <= fine.n_rows
            ):
                break
            chosen.append(level)
            dropped += _dropped_masses(engine, level, masses)
        block = (last_graph(engine, chosen) if chosen else rows).gather(engine).blocks[0].load()
        kept = masses.graph(block)
        bounds = offsets([kept.n_nodes, *map(len, dropped)])
        graph = kept._replace(
            indptr=np.pad(kept.indptr, (0, bounds[-1] - bounds[1]), "edge"),
            masses=np.concatenate([kept.masses, *dropped]),
        )
        graph = contract(graph, np.arange(bounds[-1]))
        volumes = (
            np.pad(_degrees(block), (0, bounds[-1] - bounds[1])) if chosen else graph.degrees()
        )
        if masses.per_degree and not chosen:
            # Self-loops tie a node to no other, so they add nothing to its mass.
            graph = graph._replace(masses=masses.per_row + masses.per_degree * volumes)
        return cls(engine, rows, chosen, masses, graph, volumes, bounds[1:], seed)

    @cached_property
    def communities(self) -> np.ndarray:
        return find_communities(self.graph, self.volumes)

    @cached_property
    def linkage(self) -> Dendrogram:
        # Copies have no mass, so they merge with their originals before anything else does.
        graph = self.graph._replace(masses=np.maximum(self.graph.masses, 1e-9))
        if self.masses.per_degree:
            crosses = self.communities[graph.tails()] != self.communities[graph.indices]
            graph = graph._replace(weights=graph.weights * np.where(crosses, _ACROSS, 1.0))
        return link(graph, EVEN_POWER)

    @property
    def n_distinct(self) -> int:
        return int(np.count_nonzero(self.graph.masses))

    def to_rows(self, labels: np.ndarray) -> Blocks[Values]:
        """Each row's label, from each node's."""
        return self._carry(labels, None, None)

    def refined(self, labels: np.ndarray, n_groups: int, mean_degree: float) -> Blocks[Values]:
        """As `to_rows`, but on each level that has edges, nodes move to where they cost least."""
        between = contract(self.graph, labels)
        partition = Partition(
            labels.astype(np.int32), between.masses, between.degrees(), np.empty(0)
        )
        criterion = Criterion.of(partition.sizes, mean_degree)
        # Groups and their parts move first, since single nodes would hold one another back.
        while n_groups < self.graph.n_nodes / 2:
            parts = self.linkage.groups(n_groups)
            coarse = np.empty(parts.max() + 1, np.int32)
            coarse[parts] = partition.labels
            improve(contract(self.graph, parts), partition._replace(labels=coarse), criterion)
            partition.labels[:] = coarse[parts]
            n_groups *= _FINER
        improve(self.graph, partition, criterion)
        return self._carry(partition.labels, partition, criterion)

    def _carry(
        self, labels: np.ndarray, totals: Partition | None, criterion: Criterion | None
    ) -> Blocks[Values]:
        kept, *dropped = np.split(labels.astype(np.int32), self.bounds[:-1])
        blocks: Blocks = (self.contractions[-1].coarse if self.contractions else self.rows).split(
            kept
        )
        for level in reversed(self.contractions):
            fine, engine = level.fine, self.engine
            dropped, here = dropped[: -len(fine.blocks)], dropped[-len(fine.blocks) :]
            blocks = engine.map(_prolong_labels, level.up(blocks), level.groups, here)
            if totals is not None and fine.has_edges:
                # Each block moves its own nodes, and takes the others' as fixed.
                shared = {"totals": totals._replace(labels=kept[:0]), "criterion": criterion}
                halos = fine.halos(blocks)
                moved = engine.map(
                    _refine, fine.blocks, blocks, halos, masses=self.masses, **shared
                )
                sizes, cuts = sum(engine.pick(moved, "changes")) + np.array(totals[1:3])
                # Blocks that each take a part of a small cluster could empty it between them.
                if (sizes > totals.sizes / 100).all():
                    blocks, totals = moved, totals._replace(sizes=sizes, cuts=cuts)
        return blocks


@dataclass(frozen=True)
class _Moved(Values):
    #: Per cluster, what the block's moves added to its size and to its cut.
    changes: np.ndarray


def _degrees(block: GraphBlock) -> np.ndarray:
    return np.maximum(block.volume - block.ground_or_zero, 0)


def is_small(graph: Graph) -> bool:
    return graph.n_rows <= COARSE_NODES and graph.n_entries <= GATHER_BELOW


def _dropped_masses(engine: Engine, level: Contraction, masses: Masses) -> list[np.ndarray]:
    """Few blocks drop any node, and the others may be costly to load."""
    if not any(level.drops):
        return [np.empty(0)] * len(level.drops)
    some = [b if drops else None for b, drops in zip(level.fine.blocks, level.drops, strict=True)]
    return engine.collect(_dropped, some, level.groups, masses=masses)


def _dropped(block: GraphBlock | None, groups: Aggregates, masses: Masses) -> np.ndarray:
    return np.empty(0) if block is None else masses.of_nodes(block)[groups.group < 0]


def _prolong_labels(coarse: Values, groups: Aggregates, dropped: np.ndarray) -> Values:
    labels = np.append(coarse.x, np.int32(0))[groups.group]
    labels[groups.group < 0] = dropped
    return Values(labels)


def _refine(
    block: GraphBlock,
    own: Values,
    halo: Iterable,
    totals: Partition,
    criterion: Criterion,
    masses: Masses,
) -> _Moved:
    labels = extended(block, own.x, halo)
    partition = Partition(labels, totals.sizes.copy(), totals.cuts.copy(), totals.squares)
    improve(masses.graph(block), partition, criterion)
    changes = np.array([partition.sizes - totals.sizes, partition.cuts - totals.cuts])
    return _Moved(labels[: block.n_rows].copy(), changes)
