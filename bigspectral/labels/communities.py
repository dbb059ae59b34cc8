"""A network's communities by modularity: the Louvain method, on a graph in any number of blocks.

Linkage makes pure groups of rows that lie in space. In a network single edges say too little, and
only the pull of a whole community tells where a node belongs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import HERE, Block, Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.graph.merging import at_columns, for_all, merge
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.kernels import njit

# The resolutions of the first levels. Small groups form first, so that no early giant swallows
# what a later level would have kept apart.
_FIRST_RESOLUTIONS = (4.0, 2.0)
# Sweeps end when no more than this share of the nodes move, or after so many.
_SETTLED, _SWEEPS = 0.015, 10
# A sweep takes the blocks in this many waves, each of which sees the moves of those before it.
_WAVES = 8


@dataclass(frozen=True)
class Levels:
    """A graph and its contractions. `steps[i]` gives each node of level i its node in the next."""

    engine: Engine
    graphs: list[Graph]
    #: Each node's degree, with the edges that contraction has hidden.
    volumes: list[np.ndarray]
    steps: list[np.ndarray]

    @classmethod
    def of(cls, engine: Engine, graph: Graph, volumes: np.ndarray) -> Levels:
        """Move nodes, contract their groups, and repeat until nothing merges."""
        levels = cls(engine, [graph], [volumes], [])
        for resolution in _FIRST_RESOLUTIONS:
            levels._add(resolution)
        return levels.coarser(1.0)

    def coarser(self, resolution: float) -> Levels:
        """These levels, and those that a lower resolution adds to them."""
        levels = Levels(self.engine, self.graphs.copy(), self.volumes.copy(), self.steps.copy())
        while levels._add(resolution):
            pass
        return levels

    def _add(self, resolution: float) -> bool:
        graph, volumes = self.graphs[-1], self.volumes[-1]
        step = settle(self.engine, graph, volumes, None, resolution)
        if has_merged := step.max() + 1 < len(step):
            self.steps.append(step)
            self.graphs.append(merge(self.engine, graph, step))
            self.volumes.append(np.bincount(step, volumes))
        return bool(has_merged)

    def groups(self, depth: int) -> np.ndarray:
        """Each row's node at this level."""
        nodes = np.arange(len(self.volumes[depth]), dtype=np.int32)
        for step in self.steps[:depth][::-1]:
            nodes = nodes[step]
        return nodes

    def refined(self, resolution: float = 1.0) -> np.ndarray:
        """Each row's node at the last level, after nodes have moved on every level below it."""
        labels = np.arange(len(self.volumes[-1]), dtype=np.int32)
        for graph, volumes, step in [*zip(self.graphs, self.volumes, self.steps, strict=False)][
            ::-1
        ]:
            labels = settle(self.engine, graph, volumes, labels[step], resolution)
        return labels


def find_communities(graph: SmallGraph, volumes: np.ndarray) -> np.ndarray:
    """Each node's community, which is connected."""
    return graph.components(Levels.of(HERE, Graph.from_csr(graph.to_csr()), volumes).refined())


def settle(
    engine: Engine,
    graph: Graph,
    volumes: np.ndarray,
    labels: np.ndarray | None,
    resolution: float,
    largest: float = np.inf,
) -> np.ndarray:
    """The labels, by default one for each node, after nodes have moved to raise the modularity.

    No node joins a community that would then have over the share `largest` of the volume.
    """
    n, n_blocks, starts = graph.n_rows, len(graph.blocks), graph.starts
    is_fresh = labels is None
    labels = np.arange(n, dtype=np.int32) if labels is None else renumber(labels)
    shares = (volumes / (volumes.sum() or 1)).astype(np.float32)
    is_pending = np.ones(n, bool)
    n_waves = min(_WAVES, -(-n_blocks // 2))
    for sweep in range(_SWEEPS):
        totals, n_moved = np.bincount(labels, shares).astype(np.float32), 0
        # Two blocks in one wave can swap each other's labels for ever, so the waves vary.
        order = np.roll(np.arange(n_blocks), sweep)
        for wave in np.array_split(order, n_waves) if n_waves > 1 else [order]:
            state = _State(labels, shares, is_pending, totals)
            results = engine.collect(
                _sweep_block,
                [graph.blocks[b] for b in wave],
                for_all(engine, graph, state)[: len(wave)],
                [starts[b] for b in wave],
                rule=_Rule(
                    np.float32(resolution * volumes.sum()),
                    np.float32(largest),
                    sweep > 0 or not is_fresh,
                ),
            )
            for b in wave:
                is_pending[starts[b] : graph.bounds[b + 1]] = is_fresh and not sweep
            for moved, targets, woken in results:
                if n_waves > 1:
                    np.subtract.at(totals, labels[moved], shares[moved])
                    np.add.at(totals, targets, shares[moved])
                labels[moved], is_pending[woken], n_moved = targets, True, n_moved + len(moved)
        labels = renumber(labels)
        if n_moved <= _SETTLED * n:
            break
    return labels


@dataclass(frozen=True)
class _State(Block):
    #: Per node: its community, its share of the volume, and whether it is due a visit.
    labels: np.ndarray
    shares: np.ndarray
    is_pending: np.ndarray
    #: Each community's share.
    totals: np.ndarray


class _Nodes(NamedTuple):
    """As in `_State`, for the columns of one block."""

    labels: np.ndarray
    shares: np.ndarray
    is_pending: np.ndarray


class _Rule(NamedTuple):
    #: The resolution times the total volume.
    penalty: np.float32
    largest: np.float32
    #: Whether to mark the neighbours of a node that moves. After a first sweep, all would be.
    wakes: bool


def _sweep_block(
    block: GraphBlock, state: _State, start: int, rule: _Rule
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that move, their new labels, and the rows that should now be visited."""
    size = block.n_rows
    own, labels = slice(start, start + size), at_columns(block, start, state.labels)
    is_pending = np.zeros(len(labels), bool)
    is_pending[:size] = state.is_pending[own]
    # Side by side, so that one read finds both: each community's volume, and its pull on a node.
    communities = np.zeros((len(state.totals), 2), np.float32)
    communities[:, 0] = state.totals
    nodes = _Nodes(labels.view(np.uint32), state.shares[own].copy(), is_pending)
    touched = np.empty(len(labels) + 1, np.uint32)
    _move_nodes(block.csr.unsigned(), nodes, communities.reshape(-1), touched, rule)
    moved = np.flatnonzero(labels[:size] != state.labels[own])
    woken = [start + np.flatnonzero(is_pending[:size]), block.halo[is_pending[size:]]]
    return start + moved, labels[moved], np.concatenate(woken, dtype=np.int32)


@njit(nogil=True, cache=True)
def _move_nodes(
    csr: Csr, nodes: _Nodes, communities: np.ndarray, touched: np.ndarray, rule: _Rule
) -> None:
    """Each pending node joins the community whose pull most exceeds what chance would give."""
    indptr, indices, weights = csr
    labels, shares, is_pending = nodes
    volumes, pulls = communities[0::2], communities[1::2]
    for node in range(len(shares)):
        if not is_pending[node]:
            continue
        first, degree = indptr[node], indptr[node + 1] - indptr[node]
        own, share, is_pending[node] = labels[node], shares[node], False
        for tie in range(degree):
            touched[tie] = labels[indices[first + tie]]
        for tie in range(degree):
            pulls[touched[tie]] += weights[first + tie] * np.float32(indices[first + tie] != node)
        volumes[own] -= share
        best, rate = own, rule.penalty * share
        # The margin keeps rounding from moving a node back and forth.
        highest = pulls[own] - rate * (volumes[own] - np.float32(1e-7))
        for tie in range(degree):
            other = touched[tie]
            gain, pulls[other] = pulls[other] - rate * volumes[other], 0
            if gain > highest and volumes[other] + share <= rule.largest:
                best, highest = other, gain
        volumes[best] += share
        if best != own:
            labels[node] = best
            for tie in range(degree if rule.wakes else np.uint64(0)):
                is_pending[indices[first + tie]] |= touched[tie] != best
