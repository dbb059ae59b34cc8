"""Graphs from neighbour lists and from pairs within a distance."""

from collections.abc import Callable, Iterable

import numpy as np

from bigspectral.blocks import Block, Blocks, Call, Engine, Wanted, fetch, with_halo
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.symmetry import as_symmetric, symmetrize
from bigspectral.graph.weights import fixed_weights, local_weights, neighbor_weights
from bigspectral.pipeline.settings import Settings

#: Turns searched distances into those of the user's metric.
ToMetric = Callable[[np.ndarray], np.ndarray]

# Under automatic weights, a copy's edge is this light, so that it leaves the spectrum alone.
_COPY_WEIGHT = 0.01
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


def sample_radii(engine: Engine, lists: Blocks, to_metric: ToMetric) -> np.ndarray:
    """Positive radii of an even sample of rows, from which γ and ε are derived."""
    sample = np.concatenate(engine.collect(_sample_radii, lists))
    return to_metric(sample[sample > 0]).astype(np.float64) if sample.any() else np.ones(1)


def intrinsic_dimension(engine: Engine, lists: Blocks) -> float:
    """In d dimensions, the mean log ratio of the last neighbour's distance to the others' is 1/d.

    That is the estimate of Levina and Bickel, here from a sample of the rows.
    """
    ratios = np.concatenate(engine.collect(_sample_log_ratios, lists))
    # The median of an exponential is log 2 times its mean, and near-copies do not sway it.
    return float(np.clip(np.log(2) / max(np.median(ratios), 1e-9), 1, 30)) if len(ratios) else 1.0


def _sample_log_ratios(lists: Block) -> np.ndarray:
    distances = lists["distances"][:: 1 + len(lists["distances"]) // 2000]
    distances = distances[(distances[:, 0] > 0) & np.isfinite(distances[:, -1])]
    return np.log(distances[:, -1:] / distances[:, :-1]).reshape(-1)


def _sample_radii(lists: Block) -> np.ndarray:
    return radii(lists["distances"][:: 1 + len(lists["distances"]) // 5000])


def neighbor_graph(
    engine: Engine,
    lists: Blocks,
    bounds: np.ndarray,
    settings: Settings,
    gamma: float | None,
    to_metric: ToMetric,
) -> Graph:
    """From blocks of `found`, `distances` and `original`. A copy joins only its original.

    It empties `lists`, whose room the graph needs.
    """
    is_auto = settings.weights == "auto"
    local = engine.map(_find_halo, lists, bounds[:-1].tolist())
    halos = (
        fetch(lists, "found", Wanted.of(engine, local, bounds)) if is_auto else [None] * len(lists)
    )
    directed = engine.map(_weigh_neighbors, lists, local, halos, gamma=gamma, to_metric=to_metric)
    del local, halos
    lists.clear()
    entries: list = [Call(_as_entries, block) for block in directed]
    return symmetrize(
        engine, entries, bounds, average=is_auto, mutual=settings.affinity == "mutual_neighbors"
    )


def _as_entries(directed: Block) -> Block:
    size, k = directed["columns"].shape
    flat = {key: directed[key].reshape(-1) for key in ("columns", "weights")}
    return directed | flat | {"rows": np.repeat(np.arange(size, dtype=np.int32), k)}


def _find_halo(lists: Block, start: int) -> Block:
    found = lists["found"].copy()
    copies = np.flatnonzero(lists["original"] >= 0)
    found[copies] = -1
    found[copies, 0] = lists["original"][copies]
    columns, halo = localize(found, start, len(found))
    return {"columns": columns, "halo": halo}


def _weigh_neighbors(
    lists: Block,
    local: Block,
    halo: Iterable[np.ndarray] | None,
    gamma: float | None,
    to_metric: ToMetric,
) -> Block:
    columns, radius = local["columns"], radii(lists["distances"])
    size, k = columns.shape
    if halo is None:
        weights = fixed_weights(to_metric(lists["distances"]), gamma)
    else:
        weights = neighbor_weights(
            lists["distances"], radius, columns, with_halo(lists["found"], halo, len(local["halo"]))
        )
    is_copy = lists["original"] >= 0
    if is_copy.any():
        # However many they are, a row's copies weigh no more than k edges, or they form an island.
        originals = columns[is_copy, 0]
        shares = np.minimum(1, k / np.bincount(originals)[originals])
        weights[is_copy, 0] = shares * (1 if halo is None else _COPY_WEIGHT)
        radius[is_copy] = radius[np.where(originals < size, originals, np.flatnonzero(is_copy))]
    return {
        "columns": columns,
        "weights": weights,
        "halo": local["halo"],
        "mass": 1.0 - is_copy,
        "radius": radius,
        "spacing": spacings(lists["distances"]),
    }


def pair_graph(
    engine: Engine,
    pairs: Blocks,
    lists: Blocks,
    bounds: np.ndarray,
    settings: Settings,
    gamma: float | None,
    to_metric: ToMetric,
) -> Graph:
    """The ε graph, or with its self-loops the full Gaussian graph, from all pairs in range."""
    is_full = settings.affinity == "rbf"
    is_local = settings.weights == "auto" and not is_full
    directed = engine.map(
        _weigh_pairs,
        pairs,
        lists,
        bounds[:-1].tolist(),
        loops=is_full,
        is_local=is_local,
        gamma=gamma,
        to_metric=to_metric,
    )
    return (
        symmetrize(engine, directed, bounds, average=True)
        if is_local
        else as_symmetric(engine, directed, bounds)
    )


def _weigh_pairs(
    pairs: Block,
    lists: Block,
    start: int,
    loops: bool,
    is_local: bool,
    gamma: float | None,
    to_metric: ToMetric,
) -> Block:
    rows, radius = pairs["rows"], radii(lists["distances"])
    columns, halo = localize(pairs["columns"], start, len(radius))
    if not loops:
        columns[columns == rows] = -1
    if is_local:
        weights = local_weights(pairs["distances"], radius[rows])
    else:
        weights = fixed_weights(to_metric(pairs["distances"]), gamma)
    return {
        "rows": rows,
        "columns": columns,
        "weights": weights,
        "halo": halo,
        "mass": 1.0 - (lists["original"] >= 0),
        "radius": radius,
        "spacing": spacings(lists["distances"]),
    }
