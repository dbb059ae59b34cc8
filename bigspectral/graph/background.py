"""Removes the similarity that every pair of a dense matrix has, which says nothing of clusters."""

import numpy as np

from bigspectral.blocks import Block, Engine
from bigspectral.graph.blocked import Graph, entry_rows, volumes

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


def _lightest(block: Block, n: int) -> float:
    weights = block["weights"][block["indices"] != entry_rows(block)]
    return (
        float(weights.min(initial=np.inf)) if len(weights) == len(block["mass"]) * (n - 1) else 0.0
    )


def _subtract(block: Block, amount: float) -> Block:
    is_loop = block["indices"] == entry_rows(block)
    block = block | {"weights": np.where(is_loop, 0, block["weights"] - np.float32(amount))}
    return block | {"volume": volumes(block)}
