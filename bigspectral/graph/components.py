"""Connected components of a blocked graph."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.graph.blocked import Graph, size_of
from bigspectral.graph.contraction import contract
from bigspectral.graph.merging import connected_parts
from bigspectral.numerics.groups import find_root, number_trees, rank_by_size
from bigspectral.numerics.kernels import njit


@dataclass(frozen=True)
class Components:
    """Components numbered by falling mass. Each of `blocks` has `component`, per row."""

    blocks: Blocks
    masses: np.ndarray
    volumes: np.ndarray


def find_components(engine: Engine, graph: Graph) -> Components:
    """Join each block's own components through the few edges that cross blocks."""
    if len(graph.blocks) == 1 or graph.cuts[:, -1].sum() > graph.n_rows / 2:
        # No edge crosses, or so many do that a graph of the blocks' components would be as large.
        labels = connected_parts(engine, graph, np.zeros(graph.n_rows, np.int64))
        masses, volumes = (
            np.bincount(labels, engine.gather(graph.blocks, key)) for key in ("mass", "volume")
        )
        rows = graph.split(component=rank_by_size(masses)[labels])
        order = np.argsort(-masses, kind="stable")
        return Components(engine.map(dict, rows), masses[order], volumes[order])
    groups = engine.map(block_components, graph.blocks)
    contraction = contract(engine, graph, groups)
    parts = contraction.coarse.gather(engine)
    count, labels = connected_components(parts.to_csr(engine), directed=False)
    block = parts.blocks[0].load()
    masses, volumes = (np.bincount(labels, block[key], count) for key in ("mass", "volume"))
    order = np.argsort(-masses, kind="stable")
    numbers = np.split(np.argsort(order).astype(np.int32)[labels], contraction.bounds[1:-1])
    return Components(engine.map(_number_rows, groups, numbers), masses[order], volumes[order])


def block_components(block: Block, keys: np.ndarray | None = None) -> Block:
    """The components inside a block, over the edges between rows with the same int64 key."""
    group = np.arange(size_of(block), dtype=np.int32)
    keys = np.empty(0, np.int64) if keys is None else keys
    count = _join(block["indptr"], block["indices"], keys, group)
    return {"group": group, "count": np.array(count)}


def _number_rows(groups: Block, numbers: np.ndarray) -> Block:
    return {"component": numbers[groups["group"]]}


@njit(nogil=True, cache=True)
def _join(indptr: np.ndarray, indices: np.ndarray, keys: np.ndarray, parents: np.ndarray) -> int:
    """Union-find in which a parent never follows its child; leaves consecutive labels."""
    for row in range(len(parents)):
        root = row
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[entry]
            if other < row and (not len(keys) or keys[other] == keys[row]):
                other = find_root(parents, other)
                parents[max(root, other)] = root = min(root, other)
    return number_trees(parents)
