"""Moves nodes between parts of bounded size: out of those too large, and to where less is cut."""

from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, Engine, Held
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.graph.merging import at_columns
from bigspectral.numerics.kernels import njit

# A search gives up this many moves after its last gain, or once it has lost the second's share of
# its first node's degree.
_PATIENCE, _DEPTH = 40, 0.7
# The gain of a node with more edges is found when its turn comes, not whenever a neighbour moves.
_MANY_EDGES = 32
# Passes end once one gains under this share of what all have, or after so many.
_LAST_GAIN, _PASSES = 0.05, 6


class Parts(NamedTuple):
    """Per part. Nodes move only within a family, whose parts have consecutive numbers."""

    families: np.ndarray
    #: The fewest and the most rows that it should have.
    floors: np.ndarray
    limits: np.ndarray


class Level(NamedTuple):
    engine: Engine
    graph: Graph
    #: The rows that each node stands for.
    rows: np.ndarray

    def relieve(self, labels: np.ndarray, parts: Parts) -> None:
        """Move nodes out of the parts over their limits, in place, the cheapest first.

        Across a border if the part there has room, and only then to any part that has.
        """
        for may_jump in (False, False, True)[-2 * len(self.graph.blocks) + 1 :]:
            if (np.bincount(labels, self.rows, len(parts.limits)) <= parts.limits).all():
                return
            self._sweep(labels, parts, None, may_jump)

    def improve(self, labels: np.ndarray, parts: Parts, rng: np.random.Generator) -> None:
        """Lower the weight cut, in place, by local searches after Fiduccia and Mattheyses."""
        self._sweep(labels, parts, int(rng.integers(2**31)), False)

    def _sweep(self, labels: np.ndarray, parts: Parts, seed: int | None, may_jump: bool) -> None:
        """The blocks take turns, so that no two fill the same room."""
        sizes = np.bincount(labels, self.rows, len(parts.limits))
        for block, start, stop in zip(
            self.graph.blocks, self.graph.starts, self.graph.bounds[1:], strict=True
        ):
            state = Held(_State(labels, self.rows[start:stop], sizes))
            ((labels[start:stop], sizes),) = self.engine.collect(
                _move_block, [block], [state], start=start, parts=parts, seed=seed, jumps=may_jump
            )


@dataclass(frozen=True)
class _State(Block):
    #: Every node's part, the rows of each node of one block, and the rows of each part.
    labels: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray


class _Search(NamedTuple):
    csr: Csr
    labels: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray
    families: np.ndarray
    floors: np.ndarray
    limits: np.ndarray
    #: Per part, zero between uses.
    pulls: np.ndarray


def _move_block(
    block: GraphBlock, state: _State, start: int, parts: Parts, seed: int | None, jumps: bool
) -> tuple[np.ndarray, np.ndarray]:
    labels, sizes = at_columns(block, start, state.labels), state.sizes.copy()
    search = _Search(block.csr.unsigned(), labels, state.rows.copy(), sizes, *parts, 0 * sizes)
    size = block.n_rows
    if seed is None:
        firsts = np.searchsorted(parts.families, np.arange(parts.families[-1] + 1))
        _shed(search, firsts if jumps else firsts[:0])
        return labels[:size], sizes
    # Neighbours search one after another, from cache, in runs that come in a random order.
    runs = np.random.default_rng(seed).permutation(-(-size // 8))
    nodes = (8 * runs[:, None] + np.arange(8)).ravel()
    nodes, total = nodes[nodes < size], 0.0
    for _ in range(_PASSES):
        total += (gain := _climb(search, nodes, np.zeros(size, np.bool_), np.empty((size, 2), int)))
        if gain <= _LAST_GAIN * total:
            break
    return labels[:size], sizes


@njit(nogil=True, cache=True, _nrt=False)
def _best_move(search: _Search, node: int) -> tuple[float, int]:
    """The fall in the cut, and the neighbouring part with room that gives most; −1 if none."""
    (indptr, indices, weights), labels, rows, sizes, families, floors, limits, pulls = search
    own, inside, outside = labels[node], 0.0, 0.0
    for entry in range(indptr[node], indptr[node + 1]):
        part = labels[indices[entry]]
        if part != own:
            pulls[part] += weights[entry]
            outside += weights[entry]
        elif indices[entry] != node:
            inside += weights[entry]
    if not outside:
        return -inside, -1
    best, highest, may_leave = -1, 0.0, sizes[own] - rows[node] >= floors[own]
    for entry in range(indptr[node], indptr[node + 1]):
        part = labels[indices[entry]]
        pull, pulls[part] = pulls[part], 0.0
        has_room = sizes[part] + rows[node] <= limits[part] and families[part] == families[own]
        if pull > highest and has_room and may_leave:
            best, highest = part, pull
    return highest - inside, best


@njit(nogil=True, cache=True, _nrt=False)
def _put(search: _Search, node: int, part: int) -> None:
    search.sizes[search.labels[node]] -= search.rows[node]
    search.sizes[part] += search.rows[node]
    search.labels[node] = part


@njit(nogil=True, cache=True)
def _offer_neighbours(
    search: _Search, node: int, heap: list, is_done: np.ndarray, turn: int
) -> None:
    indptr, indices, _ = search.csr
    for entry in range(indptr[node], indptr[node + 1]):
        other = np.int64(indices[entry])
        is_free = other < len(is_done) and not is_done[other]
        if is_free and indptr[other + 1] - indptr[other] <= _MANY_EDGES:
            gain, part = _best_move(search, other)
            if part >= 0:
                heappush(heap, (-gain, turn, other))


@njit(nogil=True, cache=True)
def _climb(search: _Search, nodes: np.ndarray, is_done: np.ndarray, moves: np.ndarray) -> float:
    """From each node in turn make the best moves nearby, even at a loss, and keep the best run."""
    total, heap, (indptr, _, weights) = 0.0, [(0.0, 0, 0)], search.csr
    for first in nodes:
        if is_done[first] or _best_move(search, first)[1] < 0:
            continue
        depth = 0.0
        for entry in range(indptr[first], indptr[first + 1]):
            depth += _DEPTH * weights[entry]
        heap.clear()
        heap.append((np.inf, 0, first))
        gained, highest, n_moves, n_kept = 0.0, 0.0, 0, 0
        while len(heap) and n_moves - n_kept < _PATIENCE and gained >= highest - depth:
            loss, _, node = heappop(heap)
            if is_done[node]:
                continue
            gain, part = _best_move(search, node)
            if part < 0 or gain < -loss:
                continue
            moves[n_moves, 0], moves[n_moves, 1], is_done[node] = node, search.labels[node], True
            _put(search, node, part)
            gained, n_moves = gained + gain, n_moves + 1
            if gained >= highest:
                highest, n_kept = gained, n_moves
            _offer_neighbours(search, node, heap, is_done, -n_moves)
        for move in range(n_moves - 1, n_kept - 1, -1):
            _put(search, moves[move, 0], moves[move, 1])
        total += highest
    return total


@njit(nogil=True, cache=True)
def _shed(search: _Search, spares: np.ndarray) -> None:
    """`spares`, if any, holds the first part of each family, to which or past which nodes jump."""
    labels, rows, sizes, families, _, limits = search[1:7]
    heap, is_done, turn = [(0.0, 0, 0)], np.zeros(len(rows), np.bool_), 0
    heap.clear()
    for node in range(len(rows)):
        if sizes[labels[node]] > limits[labels[node]]:
            gain, part = _best_move(search, node)
            if part >= 0:
                heappush(heap, (-gain, 0, node))
    for node in range(-1, len(rows) if len(spares) else 0):
        if node >= 0 and sizes[labels[node]] > limits[labels[node]]:
            family = families[labels[node]]
            part = spares[family]
            while (
                part + 1 < len(sizes)
                and families[part + 1] == family
                and sizes[part] + 1 > limits[part]
            ):
                spares[family] = part = part + 1
            if sizes[part] + rows[node] <= limits[part]:
                _put(search, node, part)
                _offer_neighbours(search, node, heap, is_done, turn)
        while len(heap):
            loss, _, other = heappop(heap)
            if sizes[labels[other]] > limits[labels[other]]:
                gain, part = _best_move(search, other)
                turn += 1
                if part >= 0 and gain < -loss:
                    heappush(heap, (-gain, turn, other))
                elif part >= 0:
                    _put(search, other, part)
                    _offer_neighbours(search, other, heap, is_done, turn)
