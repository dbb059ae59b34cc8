"""What a given graph's degrees and weights say about it. Self-loops are left out."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.graph.precomputed import is_ragged


class Degrees(NamedTuple):
    of_rows: np.ndarray
    #: How many equal edges per row would say as much as the graph's own.
    edges_per_row: float
    is_ragged: bool

    @classmethod
    def of(cls, engine: Engine, graph: Graph) -> Degrees:
        degrees, entries, roots = zip(*engine.collect(_measure_rows, graph.blocks), strict=True)
        of_rows = np.concatenate(degrees)
        edges = sum(roots) ** 2 / (of_rows.sum() or 1) / 2
        return cls(of_rows, edges / graph.n_rows, is_ragged(np.concatenate(entries)))


def _measure_rows(block: GraphBlock) -> tuple[np.ndarray, np.ndarray, float]:
    """The degrees, the entries of each row, and the sum of the roots of the weights."""
    size, indptr = block.n_rows, block.indptr.astype(np.int32)
    shape = size, size + len(block.halo)
    loops = csr_array((block.weights, block.indices, indptr), shape).diagonal()
    roots = np.sqrt(block.weights).sum(dtype=float) - np.sqrt(loops).sum(dtype=float)
    return np.maximum(block.volume - block.ground_or_zero - loops, 0), np.diff(indptr), roots
