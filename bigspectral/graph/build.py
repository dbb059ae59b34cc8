"""Graphs from neighbour lists and from pairs within a distance."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from bigspectral.blocks import (
    Blocks,
    Call,
    Engine,
    NeighborLists,
    Pairs,
    Wanted,
    drained,
    fetch,
    with_halo,
)
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.graph_blocks import Columns, DirectedEdges
from bigspectral.graph.symmetry import as_symmetric, symmetrize
from bigspectral.graph.weights import Weighting, local_weights, neighbor_weights

# Under automatic weights, a copy's edge is this light, so that it leaves the spectrum alone.
_COPY_WEIGHT = 0.01
# Fixed, so that outlier scores do not follow `n_neighbors`.
_SPACING_NEIGHBORS = 10


def radii(distances: np.ndarray) -> np.ndarray:
    """Each row's distance to its last neighbour; 0 if it has none."""
    last = distances[:, -1].copy()
    short = np.flatnonzero(np.isinf(last))
    last[short] = np.nan_to_num(distances[short], posinf=0).max(axis=1)
    return last


def spacings(distances: np.ndarray) -> np.ndarray:
    """Each row's mean distance to its nearest few neighbours; infinite if it has none."""
    nearest = distances[:, :_SPACING_NEIGHBORS]
    is_found = np.isfinite(nearest)
    counts = is_found.sum(axis=1, dtype=np.float32)
    return np.where(counts, nearest.sum(axis=1, where=is_found) / counts.clip(1), np.inf)


def sample_radii(engine: Engine, lists: Blocks[NeighborLists], to_metric: Callable) -> np.ndarray:
    """Positive radii of an even sample of rows, from which γ and ε are derived."""
    sample = np.concatenate(engine.collect(_sample_radii, lists))
    return to_metric(sample[sample > 0]).astype(np.float64) if sample.any() else np.ones(1)


def intrinsic_dimension(engine: Engine, lists: Blocks[NeighborLists]) -> float:
    """In d dimensions, the mean log ratio of the last neighbour's distance to the others' is 1/d.

    That is the estimate of Levina and Bickel, here from a sample of the rows.
    """
    ratios = np.concatenate(engine.collect(_sample_log_ratios, lists))
    # The median of an exponential is log 2 times its mean, and near-copies do not sway it.
    return float(np.clip(np.log(2) / max(np.median(ratios), 1e-9), 1, 30)) if len(ratios) else 1.0


def _sample_log_ratios(lists: NeighborLists) -> np.ndarray:
    distances = lists.distances[:: 1 + len(lists.distances) // 2000]
    distances = distances[(distances[:, 0] > 0) & np.isfinite(distances[:, -1])]
    return np.log(distances[:, -1:] / distances[:, :-1]).reshape(-1)


def _sample_radii(lists: NeighborLists) -> np.ndarray:
    return radii(lists.distances[:: 1 + len(lists.distances) // 5000])


def neighbor_graph(
    engine: Engine,
    lists: Blocks[NeighborLists],
    bounds: np.ndarray,
    weighting: Weighting,
    mutual: bool,
) -> Graph:
    """A copy joins only its original.

    It empties `lists`, whose room the graph needs.
    """

    local = engine.map(_find_halo, lists, bounds[:-1].tolist())
    halos = (
        fetch(lists, Wanted.of(engine, local, bounds), "found", math.inf)
        if weighting.is_adaptive
        else [None] * len(lists)
    )
    directed = engine.map(_weigh_neighbors, lists, local, halos, weighting=weighting)
    del local, halos
    lists.clear()
    entries: list = [Call(_as_entries, block) for block in drained(directed)]
    return symmetrize(engine, entries, bounds, average=weighting.is_adaptive, mutual=mutual)


def _as_entries(lines: DirectedEdges) -> DirectedEdges:
    """Until now each row's edges were one line, which spared holding its number for each."""
    rows = lines.rows.repeat(lines.columns.shape[1])
    return replace(lines, rows=rows, columns=lines.columns.ravel(), weights=lines.weights.ravel())


def _find_halo(lists: NeighborLists, start: int) -> Columns:
    found = lists.found.copy()
    copies = np.flatnonzero(lists.original >= 0)
    found[copies] = -1
    found[copies, 0] = lists.original[copies]
    columns, halo = localize(found, start, len(found))
    return Columns(halo, columns)


def _weigh_neighbors(
    lists: NeighborLists, local: Columns, halo: Iterable[np.ndarray] | None, weighting: Weighting
) -> DirectedEdges:
    columns, radius = local.columns, radii(lists.distances)
    size, k = columns.shape
    if halo is None:
        weights = weighting.fixed(lists.distances)
    else:
        weights = neighbor_weights(
            lists.distances, radius, columns, with_halo(lists.found, halo, len(local.halo))
        )
    is_copy = lists.original >= 0
    if is_copy.any():
        # However many they are, a row's copies weigh no more than k edges, or they form an island.
        originals = columns[is_copy, 0]
        shares = np.minimum(1, k / np.bincount(originals)[originals])
        weights[is_copy, 0] = shares * (1 if halo is None else _COPY_WEIGHT)
        radius[is_copy] = radius[np.where(originals < size, originals, np.flatnonzero(is_copy))]
    return DirectedEdges(
        halo=local.halo,
        rows=np.arange(size, dtype=np.int32),
        columns=columns,
        weights=weights,
        mass=1.0 - is_copy,
        radius=radius,
        spacing=spacings(lists.distances),
    )


def pair_graph(
    engine: Engine,
    pairs: Blocks[Pairs],
    lists: Blocks[NeighborLists],
    bounds: np.ndarray,
    weighting: Weighting,
    is_full: bool,
) -> Graph:
    """The ε graph, or with its self-loops the full Gaussian graph, from all pairs in range."""
    starts = bounds[:-1].tolist()
    directed = engine.map(_weigh_pairs, pairs, lists, starts, loops=is_full, weighting=weighting)
    if weighting.is_adaptive:
        return symmetrize(engine, directed, bounds, average=True)
    return as_symmetric(engine, directed, bounds)


def _weigh_pairs(
    pairs: Pairs, lists: NeighborLists, start: int, loops: bool, weighting: Weighting
) -> DirectedEdges:
    rows, radius = pairs.rows, radii(lists.distances)
    columns, halo = localize(pairs.columns, start, len(radius))
    if not loops:
        columns[columns == rows] = -1
    if weighting.is_adaptive:
        weights = local_weights(pairs.distances, radius[rows])
    else:
        weights = weighting.fixed(pairs.distances)
    mass = 1.0 - (lists.original >= 0)
    return DirectedEdges(halo, rows, columns, weights, mass, radius, spacings(lists.distances))
