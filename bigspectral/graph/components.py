"""Connected components of a blocked graph."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import Block, Blocks, Engine, Held
from bigspectral.graph.blocked import Graph
from bigspectral.graph.contraction import contract
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.graph.merging import connected_parts
from bigspectral.numerics.groups import find_root, number_trees, rank_by_size
from bigspectral.numerics.kernels import njit


@dataclass(frozen=True)
class Membership(Block):
    #: The number of each row's component.
    component: np.ndarray


@dataclass(frozen=True)
class Components:
    """Components numbered by falling mass."""

    blocks: Blocks[Membership]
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
        rows = np.split(rank_by_size(masses)[labels], graph.bounds[1:-1])
        order = np.argsort(-masses, kind="stable")
        return Components(
            engine.scatter([Held(Membership(part)) for part in rows]), masses[order], volumes[order]
        )
    groups = engine.map(block_components, graph.blocks)
    contraction = contract(engine, graph, groups)
    parts = contraction.coarse.gather(engine)
    count, labels = connected_components(parts.to_csr(engine), directed=False)
    block = parts.blocks[0].load()
    masses, volumes = (np.bincount(labels, x, count) for x in (block.mass, block.volume))
    order = np.argsort(-masses, kind="stable")
    numbers = np.split(np.argsort(order).astype(np.int32)[labels], contraction.bounds[1:-1])
    return Components(engine.map(_number_rows, groups, numbers), masses[order], volumes[order])


def block_components(block: GraphBlock | Csr, keys: np.ndarray | None = None) -> Aggregates:
    """The components inside a block, over the edges between rows with the same int64 key."""
    group = np.arange(block.n_rows, dtype=np.int32)
    keys = np.empty(0, np.int64) if keys is None else keys
    count = _join(block.indptr, block.indices, keys, group)
    return Aggregates(group, np.array(count))


def _number_rows(groups: Aggregates, numbers: np.ndarray) -> Membership:
    return Membership(numbers[groups.group])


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
