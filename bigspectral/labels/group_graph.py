"""The graph between groups of rows, summed from the rows' own edges in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.labels.borders import Borders, Densities
from bigspectral.labels.small_graph import SmallGraph, entries_of
from bigspectral.numerics import simd
from bigspectral.numerics.groups import offsets
from bigspectral.numerics.kernels import njit

# Density scales an edge by at most this factor, either way.
_DENSITY_RANGE = 4.0
# In a network, this share of a node's mass comes from its degree and the rest from being a row.
BY_DEGREE = 0.8


@dataclass(frozen=True)
class Scale:
    """The median distance to the last neighbour, and the intrinsic dimension of the rows."""

    radius: float
    dimension: float

    @classmethod
    def of(cls, engine: Engine, graph: Graph, dimension: float) -> Scale:
        radii = np.concatenate(engine.collect(_sample_radii, graph.blocks))
        return cls(float(np.median(radii)) if len(radii) else 1.0, dimension)

    def closeness(self, block: GraphBlock) -> np.ndarray:
        """Per row, log(median radius / its radius): its log density over the dimension."""
        return -np.log(np.clip(block.radius / np.float32(self.radius), 1e-6, 1e6))


def _sample_radii(block: GraphBlock) -> np.ndarray:
    radii = block.radius[:: 1 + block.n_rows // 2000]
    return radii[radii > 0]


@dataclass(frozen=True)
class GroupGraph:
    """Weights are in mean degrees, and scaled by density where the rows have positions."""

    graph: SmallGraph
    densities: Densities
    #: Per group, its distinct rows and the sum of their degrees.
    rows: np.ndarray
    volumes: np.ndarray

    def borders(self, labels: np.ndarray, count: int) -> Borders:
        return Borders.of(self.graph, self.densities, labels, count)

    def only(self, is_kept: np.ndarray) -> GroupGraph:
        """The graph of these groups, which are whole components."""
        if is_kept.all():
            return self
        (indptr, indices, weights, masses), (nodes, entries) = self.graph, self.densities
        has_entry, numbers = is_kept[indices], np.cumsum(is_kept, dtype=np.int32) - np.int32(1)
        edges = offsets(np.diff(indptr)[is_kept]), numbers[indices[has_entry]], weights[has_entry]
        graph, densities = SmallGraph(*edges, masses[is_kept]), (nodes[is_kept], entries[has_entry])
        return GroupGraph(graph, Densities(*densities), self.rows[is_kept], self.volumes[is_kept])

    def merged(self, groups: np.ndarray) -> GroupGraph:
        """The graph between unions of these groups."""
        graph, (nodes, entries) = self.graph, self.densities
        edges = _Edges(groups[graph.tails()], groups[graph.indices], graph.weights, entries)
        totals = self.rows, self.volumes, graph.masses, nodes * self.rows
        return _assemble(edges, *(np.bincount(groups, values) for values in totals))


class _Edges(NamedTuple):
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    densities: np.ndarray


def _assemble(
    edges: _Edges, rows: np.ndarray, volumes: np.ndarray, masses: np.ndarray, sums: np.ndarray
) -> GroupGraph:
    n = len(rows)
    tails, heads, weights, densities = (x[edges.tails != edges.heads] for x in edges)
    pairs, places = np.unique(tails.astype(np.int64) * n + heads, return_inverse=True)
    totals = np.bincount(places, weights, len(pairs))
    means = np.bincount(places, weights * densities, len(pairs)) / np.maximum(totals, 1e-300)
    indptr, indices = offsets(np.bincount(pairs // n, minlength=n)), (pairs % n).astype(np.int32)
    # No edge may round to nothing, or a connected graph would come apart.
    graph = SmallGraph(indptr, indices, np.maximum(totals, 1e-30).astype(np.float32), masses)
    return GroupGraph(graph, Densities(sums / np.maximum(rows, 1), means), rows, volumes)


def sum_groups(
    engine: Engine, graph: Graph, groups: Blocks[Values], count: int, scale: Scale | None
) -> GroupGraph:
    """`groups` has the group of each row."""
    own = engine.map(_row_values, graph.blocks, groups, scale=scale)
    # Along a line every cut is thin, and only the density tells a valley from a chance gap.
    least_factor = _DENSITY_RANGE ** -(4.0 if scale and scale.dimension < 1.3 else 1.0)
    parts, totals = [], np.zeros((count, 3))
    halos = graph.halos(own, row_bytes=_ROW.itemsize)
    for edges, present, sums in engine.stream(
        _sum_block, graph.blocks, own, halos, count=count, least_factor=least_factor
    ):
        parts.append(edges)
        totals[present] += sums
    edges = _Edges(*map(np.concatenate, zip(*parts, strict=True)))
    rows, volumes, closeness = totals.T.copy()
    mean_degree, dimension = volumes.sum() / rows.sum() or 1.0, scale.dimension if scale else 0
    edges = edges._replace(
        weights=edges.weights / mean_degree, densities=dimension * edges.densities
    )
    volumes /= mean_degree
    masses = rows if scale else rows + BY_DEGREE * (volumes - rows)
    return _assemble(edges, rows, volumes, masses, dimension * closeness)


#: What an edge needs to know of its two rows, side by side so that one read finds it all.
_ROW = np.dtype([("group", np.int32), ("nearness", np.float32), ("closeness", np.float32)])


def _row_values(block: GraphBlock, groups: Values, scale: Scale | None) -> Values:
    values = np.empty(block.n_rows, _ROW)
    values["group"] = groups.x
    values["closeness"] = closeness = scale.closeness(block) if scale else np.float32(0)
    values["nearness"] = np.exp(closeness)
    return Values(values.view(np.int32).reshape(-1, 3))


def _sum_block(
    block: GraphBlock, own: Values, halo: Iterable, count: int, least_factor: float
) -> tuple[_Edges, np.ndarray, np.ndarray]:
    values = extended(block, own.x, halo).view(_ROW).reshape(-1)
    graph = SmallGraph(*block.csr, block.mass)
    groups = own.x[:, 0]
    order = np.argsort(groups.astype(np.uint16) if count <= 1 << 16 else groups, kind="stable")
    room = min(len(graph.indices), count * count)
    edges = _Edges(np.empty(room, np.int32), np.empty(room, np.int32), *np.empty((2, room)))
    sums = np.zeros((count, 3))
    size = _sum_edges(graph, values, order, edges, sums, np.full(count, -1), least_factor)
    tails, heads, weights, weighted = (x[:size].copy() for x in edges)
    present = np.flatnonzero(sums.any(axis=1))
    return (
        _Edges(tails, heads, weights, weighted / np.maximum(weights, 1e-300)),
        present,
        sums[present],
    )


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _sum_edges(
    graph: SmallGraph,
    values: np.ndarray,
    order: np.ndarray,
    edges: _Edges,
    sums: np.ndarray,
    places: np.ndarray,
    least_factor: float,
) -> int:
    """Add up the edges between groups, and per group its rows, volume and closeness."""
    indptr, indices, weights, masses = graph
    tails, heads, totals, weighted = edges
    size, first, current = 0, 0, -1
    for place in range(len(order)):
        # The rows of a group lie far apart, so their edges are fetched well before their turn.
        simd.prefetch(indptr, order[min(place + 2 * simd.ROWS_AHEAD, len(order) - 1)])
        soon = indptr[order[min(place + simd.ROWS_AHEAD, len(order) - 1)]]
        for step in (0, 16):
            simd.prefetch(indices, soon + step)
            simd.prefetch(weights, soon + step)
        # So are the values at the other ends of the next row's, which have arrived by now.
        for entry in entries_of(indptr, order[min(place + 1, len(order) - 1)]):
            simd.prefetch(values, np.int64(indices[entry]))
        row = order[place]
        here, degree = values[row], 0.0
        if here.group != current:
            current, first = here.group, size
        for entry in entries_of(indptr, row):
            there = values[np.uint32(indices[entry])]
            # The sparser end scales an edge, and one between unlike densities counts for little.
            low, high = min(here.nearness, there.nearness), max(here.nearness, there.nearness)
            factor = min(max(low, least_factor), _DENSITY_RANGE) * (low / high) ** 2
            weight = weights[entry] * factor
            degree += weight * (indices[entry] != row)
            if there.group != current:
                if places[there.group] < first:
                    places[there.group], tails[size], heads[size] = size, current, there.group
                    totals[size] = weighted[size] = 0.0
                    size += 1
                totals[places[there.group]] += weight
                weighted[places[there.group]] += weight * min(here.closeness, there.closeness)
        sums[current, 0] += masses[row]
        sums[current, 1] += degree
        sums[current, 2] += masses[row] * here.closeness
    return size
