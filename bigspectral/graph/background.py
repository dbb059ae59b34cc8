"""Removes the similarity that every pair of a dense matrix has, which says nothing of clusters."""

from dataclasses import replace

import numpy as np

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import GraphBlock

# This much of the background stays, so that the graph keeps all its edges.
_KEPT = 1e-3


def without_background(engine: Engine, graph: Graph) -> Graph:
    """A complete graph less its lightest weight. Any other graph is returned as it is."""
    n = graph.n_rows
    if n < 3 or graph.n_entries < n * (n - 1):
        return graph
    if not (lightest := min(engine.collect(_lightest, graph.blocks, n=n))):
        return graph
    return graph.with_blocks(engine.map(_subtract, graph.blocks, amount=lightest * (1 - _KEPT)))


def _lightest(block: GraphBlock, n: int) -> float:
    weights = block.weights[block.indices != block.csr.entry_rows()]
    return float(weights.min(initial=np.inf)) if len(weights) == len(block.mass) * (n - 1) else 0.0


def _subtract(block: GraphBlock, amount: float) -> GraphBlock:
    is_loop = block.indices == block.csr.entry_rows()
    block = replace(block, weights=np.where(is_loop, 0, block.weights - np.float32(amount)))
    return replace(block, volume=block.csr.degrees())
