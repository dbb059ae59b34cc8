"""How firmly each row sits in its cluster, and how much each cluster leaks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.blocks.per_row import PerRow, RowValues, in_blocks
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.labels.group_graph import Scale
from bigspectral.labels.small_graph import entries_of
from bigspectral.numerics.groups import one_if
from bigspectral.numerics.kernels import njit

# One step sees only a row's own neighbours; each further one costs a pass over the graph.
_STEPS = 2
# A row loses confidence once it lies this many times as sparsely as its neighbours.
_SPARSER = 20.0


@dataclass(frozen=True)
class _FirstStep(Values):
    #: Per cluster, the block's share of its cut and of its volume.
    totals: np.ndarray


def assess(
    engine: Engine, graph: Graph, labels: RowValues, count: int, scale: Scale | None
) -> tuple[PerRow, np.ndarray, float]:
    """Per row, the chance that a short random walk from it stays in its cluster; per cluster
    the conductance, cut / min(volume, volume of the rest); and the modularity.
    """
    own = in_blocks(labels, graph.bounds)
    halos = graph.halos(own)
    walks: Blocks = engine.map(_first_step, graph.blocks, own, halos, count=count)
    cuts, volumes = np.sum(engine.pick(walks, "totals"), axis=0)
    for _ in range(_STEPS - 1):
        walks = engine.map(_next_step, graph.blocks, own, halos, walks, graph.halos(walks))
    smaller = np.minimum(volumes, volumes.sum() - volumes)
    conductances = np.divide(cuts, smaller, out=np.zeros(count), where=smaller > 0)
    if scale is not None:
        walks = engine.map(
            _discount, graph.blocks, walks, graph.halos(graph.blocks, "radius"), scale=scale
        )
    total = volumes.sum() or 1
    modularity = float(np.sum((volumes - cuts) / total - (volumes / total) ** 2))
    return PerRow(walks, graph.bounds), conductances, modularity


def _discount(block: GraphBlock, walks: Values, halo: Iterable, scale: Scale) -> Values:
    """A row has neighbours however far away they are, so a walk alone cannot tell an outlier."""
    radii = extended(block, block.radius, halo)
    matrix = csr_array((block.weights, block.indices, block.indptr), (block.n_rows, len(radii)))
    ratios = matrix @ radii / np.maximum(matrix.sum(axis=1) * block.radius, 1e-30)
    tied = np.minimum(_SPARSER * np.minimum(ratios, 1) ** scale.dimension, 1)
    if block.spacing is not None:
        # With sets, a row that shares nothing with any other is equally far from them all.
        tied[(block.spacing > 0.9999 * block.radius) & (ratios < 0.95)] = 0
    return Values(walks.x * np.where(block.radius > 0, tied, 1).astype(np.float32))


def _first_step(block: GraphBlock, own: Values, halo: Iterable, count: int) -> _FirstStep:
    labels = extended(block, own.x, halo)
    chances, kept, degrees = _walk(block, labels, np.ones(len(labels), np.float32))
    totals = [np.bincount(own.x, x, count) for x in (degrees - kept, degrees)]
    return _FirstStep(chances, np.array(totals))


def _next_step(
    block: GraphBlock, own: Values, halo: Iterable, earlier: Values, earlier_halo: Iterable
) -> Values:
    before = extended(block, earlier.x, earlier_halo)
    return Values(_walk(block, extended(block, own.x, halo), before)[0])


def _walk(block: GraphBlock, labels: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, ...]:
    """Per row: the chance of staying for one more step, the weight that stays, and the degree."""
    kept, degrees = np.zeros((2, block.n_rows))
    _step(block.csr, labels, before, kept, degrees)
    return (kept / np.maximum(degrees, 1e-300)).astype(np.float32), kept, degrees


@njit(nogil=True, cache=True)
def _step(
    csr: Csr, labels: np.ndarray, before: np.ndarray, kept: np.ndarray, degrees: np.ndarray
) -> None:
    indptr, indices, weights = csr
    for row in range(len(kept)):
        inside, degree, own = 0.0, 0.0, labels[row]
        for entry in entries_of(indptr, row):
            other = np.uint32(indices[entry])
            degree += weights[entry]
            inside += weights[entry] * before[other] * one_if(labels[other] == own)
        kept[row], degrees[row] = inside, degree
