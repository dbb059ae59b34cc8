"""Turns directed edges into the blocks of a symmetric graph.

A directed block has `rows`, `columns` (numbered as in a graph block, −1 for none), `weights`,
`halo`, and the per-row `mass` and perhaps `radius` and `spacing`.
"""

from collections.abc import Iterable

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, joined, slices
from bigspectral.graph.blocked import Graph, localize, sum_entries, volumes
from bigspectral.numerics.groups import sort_by_group


def symmetrize(
    engine: Engine, directed: Blocks, bounds: np.ndarray, average: bool, mutual: bool = False
) -> Graph:
    """Join rows where either lists the other, or under `mutual` where both do.

    With `average` an edge is the mean of its two directions; otherwise one is enough for the full
    weight. Mutual graphs keep the edges of rows without mass, which nobody lists.
    """
    starts = bounds[:-1].tolist()
    outgoing = engine.map(_reverse_border_edges, directed, starts, bounds=bounds)
    incoming = slices(
        outgoing, ("rows", "columns", "weights", "votes"), np.array(engine.pick(outgoing, "cuts"))
    )
    blocks = engine.map(_symmetrize, directed, incoming, starts, average=average, mutual=mutual)
    return Graph.of(engine, blocks, bounds)


def as_symmetric(engine: Engine, directed: Blocks, bounds: np.ndarray) -> Graph:
    """The graph of edges that already come in both directions."""
    return Graph.of(engine, engine.map(_assemble_graph, directed), bounds)


def _assemble_graph(block: Block) -> Block:
    shape = len(block["mass"]), len(block["mass"]) + len(block["halo"])
    return _finish(
        sum_entries(block["rows"], block["columns"], block["weights"], shape, loops=True),
        block["halo"],
        block,
    )


def _finish(csr: Block, halo: np.ndarray, directed: Block) -> Block:
    per_row = {key: directed[key] for key in ("mass", "radius", "spacing") if key in directed}
    return csr | per_row | {"halo": halo, "volume": volumes(csr)}


def _votes(block: Block, entries: np.ndarray | slice) -> np.ndarray:
    """An edge with two votes is mutual."""
    return np.where(block["mass"] > 0, np.float32(1), np.float32(2))[block["rows"][entries]]


def _reverse_border_edges(block: Block, start: int, bounds: np.ndarray) -> Block:
    size = len(block["mass"])
    entries = np.flatnonzero(block["columns"] >= size)
    places = block["columns"][entries] - size
    owners = np.searchsorted(bounds, block["halo"], "right") - 1
    order, cuts = sort_by_group(owners[places], len(bounds) - 1)
    entries = entries[order]
    return {
        "rows": block["halo"][places[order]],
        "columns": block["rows"][entries] + np.int32(start),
        "weights": block["weights"][entries],
        "votes": _votes(block, entries),
        "cuts": cuts,
    }


def _symmetrize(
    block: Block, pieces: Iterable[Block], start: int, average: bool, mutual: bool
) -> Block:
    size, incoming = len(block["mass"]), joined(pieces)
    outside, halo = localize(np.concatenate([block["halo"], incoming["columns"]]), start, size)
    renumbered = np.concatenate(
        [np.arange(size), outside[: len(block["halo"])], [-1]], dtype=np.int32
    )
    inside = np.where(block["columns"] < size, block["columns"], np.int32(-1))
    rows = np.concatenate([block["rows"], inside, incoming["rows"] - np.int32(start)])
    columns = np.concatenate(
        [renumbered.take(block["columns"]), block["rows"], outside[len(block["halo"]) :]]
    )
    weights = np.concatenate([block["weights"], block["weights"], incoming["weights"]])
    shape = size, size + len(halo)
    csr = sum_entries(rows, columns, weights, shape, loops=True)
    if average:
        csr["weights"] /= 2
    else:
        csr["weights"] /= sum_entries(rows, columns, np.sign(weights), shape, loops=True)["weights"]
    if mutual:
        own = _votes(block, slice(None))
        votes = np.concatenate([own, own, incoming["votes"]]) * np.sign(weights)
        is_mutual = sum_entries(rows, columns, votes, shape, loops=True)["weights"] > 1
        kept = np.append(0, np.cumsum(is_mutual))
        csr = {
            "indptr": kept[csr["indptr"]],
            "indices": csr["indices"][is_mutual],
            "weights": csr["weights"][is_mutual],
        }
    return _finish(csr, halo, block)
