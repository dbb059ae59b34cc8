"""Coarsens a graph by PyAMG's plain aggregation, block by block, until it is small."""

from dataclasses import replace

import numpy as np
from pyamg.amg_core import standard_aggregation

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.contraction import Contraction, contract
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.numerics.kernels import njit

#: Entries plus rows of the largest graph that the caller may hold whole.
GATHER_BELOW = 2_000_000

# An edge is strong if it has this share of its row's heaviest weight.
_STRENGTH = 0.6
# It must have a share of the other row's heaviest too, or a row on a border would glue the groups
# on its two sides together. For single rows, whose weights are noisy, this share is enough. It
# grows as the root of the rows that the other stands for, up to `_STRENGTH`.
_MUTUAL_STRENGTH = 0.05
# A row whose conductance is under this share of the usual is already a cluster. Merging it
# would hide a small eigenvalue from every coarser level.
_CLOSED = 0.25
# A row stops growing at this many times the mean volume of its level, or of a level of this many
# rows if that is more. Heavy rows attract all others, and the bulk of the graph would end as a
# handful of rows among many fragments, with none of its own low modes.
_LARGEST = 4
_GUARDED_ROWS = 4000
# A level with these shares of the rows above it is hardly, and not at all, worth its cost.
_SLOW = 0.8
_STALLED = 0.9
# In many dimensions level after level has most of the entries. A large one keeps its edges only if
# it is this much smaller than the last that did, so all together are at most twice the graph.
_SHRINKAGE = 1.5


def coarsen(engine: Engine, graph: Graph, n_rows: int) -> list[Contraction]:
    """Contractions down to a gathered graph of at most `n_rows` rows; none if already that small.

    Rows with no edge to another row are dropped on the way, as no coarser level can affect them.
    """
    levels: list[Contraction] = []
    if graph.n_rows > n_rows:
        total = sum(engine.collect(_total_volume, graph.blocks))
    gather_below, block_size = max(GATHER_BELOW, n_rows * (n_rows + 1) + 1), _block_size(graph)
    last_kept = np.inf
    while graph.n_rows > n_rows:
        largest = total * _LARGEST / min(graph.n_rows, _GUARDED_ROWS)
        groups = engine.map(_aggregate, graph.blocks, largest=largest)
        is_kept = graph.gathered or graph.n_entries * _SHRINKAGE < last_kept
        last_kept = graph.n_entries if is_kept else last_kept
        level = contract(engine, graph, groups, gather_below, block_size, is_kept)
        if levels:
            levels[-1] = replace(levels[-1], coarse=level.fine)
        levels.append(level)
        graph = level.coarse
    return levels


def last_graph(engine: Engine, levels: list[Contraction]) -> Graph:
    """What the first few levels of a hierarchy lead to, with its edges made again if need be."""
    *above, last = levels
    if last.coarse.has_edges:
        return last.coarse
    fine = last_graph(engine, above) if above else last.fine
    return contract(engine, fine, last.groups, block_size=_block_size(levels[0].fine)).coarse


def _block_size(graph: Graph) -> float:
    return 1.2 * (graph.n_entries + graph.n_rows) / len(graph.blocks)


def _total_volume(block: GraphBlock) -> float:
    return block.volume.sum()


def _aggregate(block: GraphBlock, largest: float) -> Aggregates:
    """Spare closed rows, ties to other blocks and heavy rows, as far as the level still shrinks."""
    size, outward = block.n_rows, block.csr.degrees()
    connected = outward > 0
    conductance = outward / np.where(connected, block.volume, 1)
    median = np.median(conductance[connected][:: 1 + size // 4096]) if connected.any() else 0
    # The median alone would follow the many fragments that block borders leave.
    typical = min(median, outward.sum() / (block.volume[connected].sum() or 1))
    if block.ground is not None:
        # With regularisation a whole component still has an eigenvalue of its own.
        connected |= block.volume > 1.001 * block.ground
    mutual = np.minimum(_MUTUAL_STRENGTH * np.sqrt(np.maximum(block.mass, 1)), _STRENGTH)
    is_light = block.volume < largest
    is_unclosed = is_light & (conductance >= _CLOSED * typical)
    for is_open, sees_halo, share in (
        (is_unclosed, True, _SLOW),
        (is_light, True, _SLOW),
        (is_light, False, _STALLED),
        (np.ones(size, bool), False, _STALLED),
    ):
        # Two rows in different blocks that are each other's strongest would otherwise never merge.
        weights = block.weights if sees_halo else block.weights * (block.indices < size)
        group = _group_open_rows(block.csr._replace(weights=weights), is_open, connected, mutual)
        if group.max(initial=-1) < share * size:
            return _in_row_order(group)
    # Nothing in this block is related, and only pairing rows as they come still makes progress.
    return _in_row_order(group // 2)


def _group_open_rows(
    csr: Csr, is_open: np.ndarray, is_kept: np.ndarray, mutual: np.ndarray
) -> np.ndarray:
    size = csr.n_rows
    anchors, heaviest = -np.arange(1, size + 1), np.zeros(size, np.float32)
    _find_anchors(csr.unsigned(), is_open, anchors, heaviest)
    outward = np.where(heaviest > 0, _STRENGTH * heaviest.astype(np.float64), np.inf)
    inward = np.where(is_open, mutual * heaviest, np.inf).astype(np.float32)
    indptr, indices = np.zeros(size + 1, np.int32), np.empty(len(csr.indices) + 1, np.int32)
    _strong_edges(csr.unsigned(), outward, inward, indptr, indices)
    group, roots = np.full(size, -1, np.int32), np.empty(size, np.int32)
    count = standard_aggregation(size, indptr, indices, group, roots) if indptr[-1] else 0
    _reclaim(indptr, indices, roots[:count], group)
    # A row left over may still follow its strongest neighbour.
    followers = np.flatnonzero((group < 0) & (anchors >= 0) & (anchors < size))
    group[followers] = group[anchors[followers]]
    # The rest, whose strongest neighbour is closed or in another block, merge if it is the same.
    alone = np.flatnonzero((group < 0) & is_kept)
    group[alone] = count + np.unique(anchors[alone], return_inverse=True)[1]
    return group


def _in_row_order(group: np.ndarray) -> Aggregates:
    """Renumber groups by their first row, which keeps the coarse rows in locality order."""
    kept = np.flatnonzero(group >= 0)[::-1]
    first = np.full(group.max(initial=-1) + 1, len(group))
    first[group[kept]] = kept
    is_first = np.zeros(len(group) + 1, np.int32)
    is_first[first] = 1
    numbers = np.append(np.cumsum(is_first, dtype=np.int32)[first] - 1, np.int32(-1))
    return Aggregates(numbers[group], np.array(is_first[:-1].sum()))


@njit(nogil=True, cache=True, _nrt=False)
def _find_anchors(csr: Csr, is_open: np.ndarray, anchors: np.ndarray, heaviest: np.ndarray) -> None:
    """Each open row's strongest neighbour, and the weight of that edge."""
    indptr, indices, weights = csr
    for row in range(len(is_open)):
        anchor, most = anchors[row], np.float32(0)
        for entry in range(indptr[row], indptr[row + 1] if is_open[row] else indptr[row]):
            is_heavier = (weights[entry] > most) & (indices[entry] != row)
            anchor = np.int64(indices[entry]) if is_heavier else anchor
            most = weights[entry] if is_heavier else most
        anchors[row], heaviest[row] = anchor, most


@njit(nogil=True, cache=True, _nrt=False)
def _strong_edges(
    csr: Csr, outward: np.ndarray, inward: np.ndarray, ends: np.ndarray, heads: np.ndarray
) -> None:
    """The edges in the block that weigh at least their row's `outward` and the other's `inward`.

    The places of those that pass the first test are listed first, so that neither loop branches.
    """
    (indptr, indices, weights), count = csr, np.uint64(0)
    for row in range(len(outward)):
        first = count
        for entry in range(indptr[row], indptr[row + 1]):
            heads[count], other = entry - indptr[row], indices[entry]
            is_inside = (other < len(outward)) & (other != row)
            count += np.uint64(is_inside & (weights[entry] >= outward[row]))
        stop, count = count, first
        for place in range(first, stop):
            entry = indptr[row] + np.uint64(heads[place])
            heads[count] = indices[entry]
            count += np.uint64(weights[entry] >= inward[indices[entry]])
        ends[row + 1] = count


@njit(nogil=True, cache=True, _nrt=False)
def _reclaim(ends: np.ndarray, heads: np.ndarray, roots: np.ndarray, group: np.ndarray) -> None:
    """Give each root back its later neighbours from the group before, which may lie anywhere.

    PyAMG's last pass numbers them one too low. Only edges that go one way bring rows that far.
    """
    for number in range(1, len(roots)):
        root = roots[number]
        for entry in range(ends[root], ends[root + 1]):
            if heads[entry] > root and group[heads[entry]] == number - 1:
                group[heads[entry]] = number
